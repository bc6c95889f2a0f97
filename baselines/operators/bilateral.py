"""The operator `jointbench::bilateral_filter` and its gradient."""

import math
from typing import Any

import torch
from torch import Tensor

from ..torch_kernels import bilateral as plain
from . import dispatch


def _check_arguments(
    target: Tensor, guide: Tensor, sigma_space: Tensor, sigma_color: Tensor, radius: int, **others: Any
) -> None:
    guide_shape = (target.shape[0], max(guide.shape[1], 1), *target.shape[2:])
    sigmas = {"sigma_space": (sigma_space, ()), "sigma_color": (sigma_color, ())}
    dispatch.check_arguments(radius, target, guide=(guide, guide_shape), **sigmas, **others)


def _allocate_outputs(target: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return dispatch.allocate_image(target), target.new_empty((target.shape[0], *target.shape[2:]))


def _allocate_gradients(
    output_gradient: Tensor, output: Tensor, weight_sums: Tensor, target: Tensor, guide: Tensor, *_: Any
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return target.new_empty(target.shape), guide.new_empty(guide.shape), guide.new_empty(()), guide.new_empty(())


@torch.library.custom_op("jointbench::bilateral_filter", mutates_args=(), device_types=dispatch.DEVICE_TYPES)
def _forward(
    target: Tensor, guide: Tensor, sigma_space: Tensor, sigma_color: Tensor, radius: int
) -> tuple[Tensor, Tensor]:
    """Return the filtered target, and the NxHxW sums of the weights for the backward pass."""
    _check_arguments(target, guide, sigma_space, sigma_color, radius)
    output, weight_sums = _allocate_outputs(target)
    scales = dispatch.compute_scales(sigma_space, sigma_color)
    if dispatch.uses_triton(target):
        from ..triton_kernels.bilateral import launch_bilateral_filter

        launch_bilateral_filter(target.contiguous(), guide.contiguous(), scales, radius, output, weight_sums)
        return output, weight_sums
    from ..kernels.bilateral import run_bilateral_filter

    targets, guides = dispatch.get_input_array(target), dispatch.get_input_array(guide)
    for index, out in enumerate(dispatch.get_output_array(output)):
        run_bilateral_filter(
            targets[index], guides[index], radius, scales.numpy(force=True), out, weight_sums[index].numpy()
        )
    return output, weight_sums


@torch.library.custom_op("jointbench::bilateral_filter_backward", mutates_args=(), device_types=dispatch.DEVICE_TYPES)
def _backward(
    output_gradient: Tensor,
    output: Tensor,
    weight_sums: Tensor,
    target: Tensor,
    guide: Tensor,
    sigma_space: Tensor,
    sigma_color: Tensor,
    radius: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the gradients of the target, the guide, sigma_space and sigma_color."""
    results = {"output_gradient": (output_gradient, target.shape), "output": (output, target.shape)}
    sums_shape = (target.shape[0], *target.shape[2:])
    _check_arguments(target, guide, sigma_space, sigma_color, radius, weight_sums=(weight_sums, sums_shape), **results)
    scales = dispatch.compute_scales(sigma_space, sigma_color)
    values = torch.cat([target, output, output_gradient / weight_sums[:, None]], 1)
    # The planes are the target's gradient, the guide's up to a factor, and the two sums over costs.
    terms = target.new_empty((target.shape[0], target.shape[1] + guide.shape[1] + 2, *target.shape[2:]))
    if dispatch.uses_triton(target):
        from ..triton_kernels.bilateral import launch_bilateral_backward

        launch_bilateral_backward(values.contiguous(), guide.contiguous(), scales, radius, terms)
    else:
        from ..kernels.bilateral import compute_bilateral_gradients

        value_arrays, guide_arrays = map(dispatch.get_input_array, (values, guide))
        for index, (value_array, guide_array) in enumerate(zip(value_arrays, guide_arrays, strict=True)):
            image_terms = compute_bilateral_gradients(value_array, guide_array, radius, scales.numpy(force=True))
            terms[index] = torch.from_numpy(image_terms).transpose(0, 1)
    target_terms, guide_terms, space_terms, color_terms = terms.split([target.shape[1], guide.shape[1], 1, 1], 1)
    # A weight is 2 ** -cost and a cost is quadratic, which gives 2 ln 2. The sums over costs count each pair twice.
    return (
        target_terms.clone(memory_format=torch.contiguous_format),
        guide_terms * (2 * math.log(2) * scales[1]),
        space_terms.sum() * math.log(2) / sigma_space,
        color_terms.sum() * math.log(2) / sigma_color,
    )


def _save_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.radius = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(*output, *tensors)


def _compute_gradients(ctx: Any, output_gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    output, weight_sums, *inputs = ctx.saved_tensors
    if dispatch.needs_plain_backward(output):
        return *dispatch.compute_plain_gradients(plain.bilateral_filter, inputs, ctx.radius, output_gradient), None
    return *_backward(output_gradient, output, weight_sums, *inputs, ctx.radius), None


_forward.register_fake(_allocate_outputs)
_backward.register_fake(_allocate_gradients)
_forward.register_autograd(_compute_gradients, setup_context=_save_context)


def bilateral_filter(
    target: Tensor, guide: Tensor, radius: int, sigma_space: float | Tensor, sigma_color: float | Tensor
) -> Tensor:
    """Return the joint bilateral filter of `target`.

    Args:
        target: float32 or float64, NxCxHxW.
        guide: NxGxHxW, of the same dtype.
    """
    inputs = (target, guide, dispatch.convert_scalar(sigma_space, target), dispatch.convert_scalar(sigma_color, target))
    if dispatch.can_use_operator(*inputs):
        return _forward(*inputs, radius)[0]
    return plain.bilateral_filter(*inputs, radius)
