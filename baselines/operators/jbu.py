"""The operator `jointbench::bilateral_upsample` and its gradient."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from jointbench.tensors import Batch

from ..common.constants import MIN_CONFIDENCE
from ..torch_kernels import jbu as plain
from . import dispatch


class _Inputs(NamedTuple):
    """The operator's tensor arguments, in order."""

    target: Tensor
    guide: Tensor
    sample_guide: Tensor
    log_confidence: Tensor
    sigma_space: Tensor
    sigma_color: Tensor
    row_coordinates: Tensor
    column_coordinates: Tensor


_DIFFERENTIABLE_INPUT_COUNT = 6


def _check_arguments(inputs: _Inputs, radius: int, **others: Any) -> None:
    batch_size, _, *sample_shape = inputs.target.shape
    guide_count, height, width = (max(size, 1) for size in inputs.guide.shape[-3:])
    shapes = [
        (batch_size, guide_count, height, width),
        (batch_size, guide_count, *sample_shape),
        (batch_size, 1, *sample_shape),
        *[(), (), (height,), (width,)],
    ]
    expected = dict(zip(inputs._fields[1:], zip(inputs[1:], shapes, strict=True), strict=True))
    dispatch.check_arguments(radius, inputs.target, **expected, **others)


def _prepare_tensors(inputs: _Inputs) -> tuple[Tensor, ...]:
    """Return the kernels' arguments, in the order of `kernels.jbu.UpsamplingInputs`."""
    scales = dispatch.compute_scales(inputs.sigma_space, inputs.sigma_color)
    features = torch.cat([inputs.sample_guide * scales[1], inputs.log_confidence / -math.log(2)], 1)
    return inputs.target, features, inputs.guide, inputs.row_coordinates, inputs.column_coordinates, scales


def _iterate_numba_inputs(tensors: tuple[Tensor, ...], radius: int) -> Iterator[Any]:
    from ..kernels.jbu import UpsamplingInputs

    rows, columns = (coordinates.double().contiguous().numpy(force=True) for coordinates in tensors[3:5])
    for target, features, guide in zip(*map(dispatch.get_input_array, tensors[:3]), strict=True):
        yield UpsamplingInputs(target, features, guide, rows, columns, tensors[5].numpy(force=True), radius)


def _allocate_outputs(target: Tensor, guide: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    output = dispatch.allocate_image(target, (*target.shape[:2], *guide.shape[2:]))
    return output, target.new_empty((target.shape[0], *guide.shape[2:], 2))


def _allocate_gradients(
    output_gradient: Tensor, output: Tensor, normalizers: Tensor, tensors: list[Tensor], radius: int
) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in tensors[:_DIFFERENTIABLE_INPUT_COUNT]]


@torch.library.custom_op("jointbench::bilateral_upsample", mutates_args=(), device_types=dispatch.DEVICE_TYPES)
def _forward(
    target: Tensor,
    guide: Tensor,
    sample_guide: Tensor,
    log_confidence: Tensor,
    sigma_space: Tensor,
    sigma_color: Tensor,
    row_coordinates: Tensor,
    column_coordinates: Tensor,
    radius: int,
) -> tuple[Tensor, Tensor]:
    """Return the upsampled target, and for the backward pass each pixel's minimum cost and sum of weights."""
    sigmas = (sigma_space, sigma_color)
    inputs = _Inputs(target, guide, sample_guide, log_confidence, *sigmas, row_coordinates, column_coordinates)
    _check_arguments(inputs, radius)
    tensors = _prepare_tensors(inputs)
    output, normalizers = _allocate_outputs(target, guide)
    if dispatch.uses_triton(target):
        from ..triton_kernels.jbu import launch_upsampling

        launch_upsampling([tensor.contiguous() for tensor in tensors], radius, output, normalizers)
        return output, normalizers
    from ..kernels.jbu import run_bilateral_upsampling

    for index, arrays in enumerate(_iterate_numba_inputs(tensors, radius)):
        run_bilateral_upsampling(arrays, dispatch.get_output_array(output)[index], normalizers[index].numpy())
    return output, normalizers


def _compute_terms(tensors: tuple[Tensor, ...], radius: int, results: tuple[Tensor, ...]) -> list[Tensor]:
    """Return the three results of `kernels.jbu.compute_upsampling_gradients` for the batch, as NxCxHxW."""
    target, features, guide = tensors[:3]
    pixel_shape = (guide.shape[0], guide.shape[1] + 2, *guide.shape[2:])
    terms = [target.new_zeros(shape) for shape in (target.shape, features.shape, pixel_shape)]
    if dispatch.uses_triton(target):
        from ..triton_kernels.jbu import launch_upsampling_backward

        launch_upsampling_backward([tensor.contiguous() for tensor in (*tensors, *results)], radius, terms)
        return terms
    from ..kernels.jbu import compute_upsampling_gradients

    outputs, gradients = dispatch.get_input_array(results[0]), dispatch.get_input_array(results[2])
    normalizers = results[1].contiguous().numpy(force=True)
    for index, arrays in enumerate(_iterate_numba_inputs(tensors, radius)):
        item_terms = compute_upsampling_gradients(arrays, outputs[index], normalizers[index], gradients[index])
        for tensor, array in zip(terms, item_terms, strict=True):
            tensor[index] = torch.from_numpy(array).permute(2, 0, 1)
    return terms


@torch.library.custom_op("jointbench::bilateral_upsample_backward", mutates_args=(), device_types=dispatch.DEVICE_TYPES)
def _backward(
    output_gradient: Tensor, output: Tensor, normalizers: Tensor, tensors: list[Tensor], radius: int
) -> list[Tensor]:
    """Return the gradients of the forward operator's tensor arguments `tensors`, except the coordinates."""
    inputs = _Inputs(*tensors)
    output_shape = (*inputs.target.shape[:2], *inputs.guide.shape[2:])
    results = {"output_gradient": (output_gradient, output_shape), "output": (output, output_shape)}
    _check_arguments(inputs, radius, normalizers=(normalizers, (output.shape[0], *output_shape[2:], 2)), **results)
    prepared = _prepare_tensors(inputs)
    target_gradient, feature_terms, pixel_terms = _compute_terms(
        prepared, radius, (output, normalizers, output_gradient)
    )
    # A weight is 2 ** -cost and a cost is quadratic.
    factor = 2 * math.log(2)
    color_factor = factor * prepared[-1][1]
    return [
        target_gradient,
        pixel_terms[:, :-2] * color_factor,
        feature_terms[:, :-1] * color_factor,
        feature_terms[:, -1:].clone(memory_format=torch.contiguous_format),
        pixel_terms[:, -2].sum() * factor / inputs.sigma_space,
        pixel_terms[:, -1].sum() * factor / inputs.sigma_color,
    ]


def _save_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.radius = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(*output, *tensors)


def _compute_gradients(ctx: Any, output_gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    output, normalizers, *inputs = ctx.saved_tensors
    if dispatch.needs_plain_backward(output, uses_atomics=True):
        return *dispatch.compute_plain_gradients(plain.bilateral_upsample, inputs, ctx.radius, output_gradient), None
    return *_backward(output_gradient, output, normalizers, inputs, ctx.radius), None, None, None


_forward.register_fake(_allocate_outputs)
_backward.register_fake(_allocate_gradients)
_forward.register_autograd(_compute_gradients, setup_context=_save_context)


def bilateral_upsample(
    target: Tensor,
    guide: Tensor,
    radius: int,
    sigma_space: float | Tensor,
    sigma_color: float | Tensor,
    *,
    sample_guide: Tensor,
    coordinates: tuple[Tensor, Tensor],
    confidence: Tensor | None = None,
) -> Tensor:
    """Return the joint bilateral upsampling of `target` to the guide's size. All tensors have one dtype.

    Args:
        target: float32 or float64, NxCxhxw.
        guide: NxGxHxW.
        sample_guide: NxGxhxw: the guide, sampled as the target was.
        coordinates: The positions of the guide's H rows and W columns, in samples.
        confidence: Nx1xhxw factors of the samples' weights, in [0, 1].
    """
    if confidence is None:
        log_confidence = torch.zeros_like(target[:, :1])
    else:
        log_confidence = confidence.clamp_min(MIN_CONFIDENCE).log()
    sigmas = (dispatch.convert_scalar(sigma_space, target), dispatch.convert_scalar(sigma_color, target))
    inputs = (target, guide, sample_guide, log_confidence, *sigmas, *coordinates)
    if dispatch.can_use_operator(*inputs):
        return _forward(*inputs, radius)[0]
    return plain.bilateral_upsample(*inputs, radius)


def upsample_batch(batch: Batch, radius: int, sigma_space: float, sigma_color: float) -> Tensor:
    """Return `bilateral_upsample` of `batch`, with its sampling and confidence."""
    rows, columns = (
        batch.target.new_tensor(batch.sampling.compute_coordinates(axis, size)) for axis, size in enumerate(batch.shape)
    )
    return bilateral_upsample(
        batch.target,
        batch.guide,
        radius,
        sigma_space,
        sigma_color,
        sample_guide=batch.downsample_guide(),
        coordinates=(rows, columns),
        confidence=batch.confidence,
    )
