"""The operator `jointbench::guided_filter` and its gradient."""

from typing import Any

import torch
from torch import Tensor

from ..common.constants import MIN_FLOAT32_EPS
from ..torch_kernels import guided as plain
from . import dispatch

_MAX_TRITON_GUIDE_CHANNELS = 3
# The backward pass holds coefficients for this many target channels at a time.
_BACKWARD_GROUP_SIZE = 8


def _run_filter(target: Tensor, guide: Tensor, eps: Tensor, radius: int, coefficients: Tensor | None = None) -> Tensor:
    """Return the filtered target. `coefficients` is an optional NxCx(1+G)xHxW output for each window's b and a."""
    output = dispatch.allocate_image(target)
    if dispatch.uses_triton(target):
        from ..triton_kernels.guided import launch_guided_filter

        launch_guided_filter(target.contiguous(), guide.contiguous(), eps, radius, output, coefficients)
        return output
    from ..kernels.guided import run_guided_filter

    targets, guides = dispatch.get_input_array(target), dispatch.get_input_array(guide)
    for index, out in enumerate(dispatch.get_output_array(output)):
        saved = None if coefficients is None else coefficients[index].numpy()
        run_guided_filter(targets[index], guides[index], radius, eps.item(), out, dtype=out.dtype, coefficients=saved)
    return output


def _compute_box_mean(planes: Tensor, radius: int) -> Tensor:
    means = planes.new_empty(planes.shape)
    source = planes.contiguous().flatten(0, -3)
    if dispatch.uses_triton(planes):
        from ..triton_kernels.guided import launch_box_mean

        launch_box_mean(source, radius, means)
    else:
        from ..kernels.box_filter import compute_box_means

        compute_box_means(source.numpy(force=True), radius, means.flatten(0, -3).numpy())
    return means


def _check_arguments(target: Tensor, guide: Tensor, eps: Tensor, radius: int, **others: Any) -> None:
    guide_count = max(guide.shape[1], 1)
    if dispatch.uses_triton(target):
        guide_count = min(guide_count, _MAX_TRITON_GUIDE_CHANNELS)
    guide_shape = (target.shape[0], guide_count, *target.shape[2:])
    dispatch.check_arguments(radius, target, guide=(guide, guide_shape), eps=(eps, ()), **others)


@torch.library.custom_op("jointbench::guided_filter", mutates_args=(), device_types=dispatch.DEVICE_TYPES)
def _forward(target: Tensor, guide: Tensor, eps: Tensor, radius: int) -> Tensor:
    _check_arguments(target, guide, eps, radius)
    return _run_filter(target, guide, eps, radius)


@torch.library.custom_op("jointbench::guided_filter_backward", mutates_args=(), device_types=dispatch.DEVICE_TYPES)
def _backward(
    output_gradient: Tensor, target: Tensor, guide: Tensor, eps: Tensor, radius: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of the target, the guide and eps.

    The filter is a symmetric linear map of the target p, so the gradient of p is the filtered output gradient g. With
    the coefficients (a, b) of p and (a', b') of g, the box mean B and the guide I, and summing over channels,
    dI = g B(a) + p B(a') - B(a b' + a' b) - B(a a'^T + a' a^T) I, and d eps = -sum(a . a').
    """
    _check_arguments(target, guide, eps, radius, output_gradient=(output_gradient, target.shape))
    guide_count = guide.shape[1]
    target_gradient = dispatch.allocate_image(target)
    guide_gradient = guide.new_zeros(guide.shape)
    # For each guide channel i, the planes a[i] b' + a'[i] b, then a[i] a'[j] + a'[i] a[j] for each j >= i.
    cross_terms = guide.new_zeros((guide_count, guide.shape[0], *guide.shape[2:]))
    slope_terms = [guide.new_zeros((guide.shape[0], guide_count - i, *guide.shape[2:])) for i in range(guide_count)]
    for start in range(0, target.shape[1], _BACKWARD_GROUP_SIZE):
        group = slice(start, start + _BACKWARD_GROUP_SIZE)
        values, gradients = target[:, group], output_gradient[:, group]
        model, adjoint = target.new_empty((2, *values.shape[:2], 1 + guide_count, *values.shape[2:]))
        _run_filter(values, guide, eps, radius, model)
        target_gradient[:, group] = _run_filter(gradients, guide, eps, radius, adjoint)
        for first, second, factor in ((model, adjoint, gradients), (adjoint, model, values)):
            slope_means = _compute_box_mean(first[:, :, 1:], radius)
            for channel in range(values.shape[1]):
                guide_gradient.addcmul_(slope_means[:, channel], factor[:, channel, None])
                for i in range(guide_count):
                    cross_terms[i].addcmul_(first[:, channel, 1 + i], second[:, channel, 0])
                    slope_terms[i].addcmul_(first[:, channel, 1 + i, None], second[:, channel, 1 + i :])
    guide_gradient -= _compute_box_mean(cross_terms, radius).transpose(0, 1)
    colors = guide - 0.5
    for i, terms in enumerate(slope_terms):
        means = _compute_box_mean(terms, radius)
        guide_gradient[:, i:].addcmul_(means, colors[:, i, None], value=-1)
        for j in range(i + 1, guide_count):
            guide_gradient[:, i].addcmul_(means[:, j - i], colors[:, j], value=-1)
    eps_gradient = torch.stack([terms[:, 0].sum() for terms in slope_terms]).sum() / -2
    return target_gradient, guide_gradient, eps_gradient


@_forward.register_fake
def _allocate_output(target: Tensor, guide: Tensor, eps: Tensor, radius: int) -> Tensor:
    return dispatch.allocate_image(target)


@_backward.register_fake
def _allocate_gradients(
    output_gradient: Tensor, target: Tensor, guide: Tensor, eps: Tensor, radius: int
) -> tuple[Tensor, Tensor, Tensor]:
    return dispatch.allocate_image(target), guide.new_empty(guide.shape), eps.new_empty(())


def _save_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.radius = inputs
    ctx.save_for_backward(*tensors)


def _compute_gradients(ctx: Any, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
    target, guide, eps = ctx.saved_tensors
    if dispatch.needs_plain_backward(target):
        inputs = (target, guide, eps)
        return *dispatch.compute_plain_gradients(plain.guided_filter, inputs, ctx.radius, output_gradient), None
    if not any(ctx.needs_input_grad[1:]):
        return _forward(output_gradient, guide, eps, ctx.radius), None, None, None
    return *_backward(output_gradient, target, guide, eps, ctx.radius), None


_forward.register_autograd(_compute_gradients, setup_context=_save_context)


def guided_filter(target: Tensor, guide: Tensor, radius: int, eps: float | Tensor, *, use_float64: bool) -> Tensor:
    """Return the guided filter of `target`, in its dtype.

    Args:
        target: float32 or float64, NxCxHxW.
        guide: NxGxHxW in [0, 1], of the same dtype.
        use_float64: Compute in float64 if the device has it. See `needs_float64`.
    """
    output_dtype = target.dtype
    if use_float64 and not target.is_mps:
        target, guide = target.double(), guide.double()
    eps = dispatch.convert_scalar(eps, target)
    has_kernel = not dispatch.uses_triton(target) or guide.shape[1] <= _MAX_TRITON_GUIDE_CHANNELS
    function = _forward if has_kernel and dispatch.can_use_operator(target, guide, eps) else plain.guided_filter
    return function(target, guide, eps, radius).to(output_dtype)


def needs_float64(eps: float) -> bool:
    """Return whether the rounding of float32 variances would show beside `eps`."""
    return eps < MIN_FLOAT32_EPS
