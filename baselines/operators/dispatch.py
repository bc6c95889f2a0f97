"""The choice between an operator and its plain torch version, and the argument handling that all operators share."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from jointbench import InputError

from ..common.constants import EXP2_SCALE

DEVICE_TYPES = ("cpu", "cuda")

_HAS_TRITON = find_spec("triton") is not None
# The Triton kernels index within one plane in 32 bits.
_MAX_TRITON_PIXELS = 2**30


def can_use_operator(*tensors: Tensor) -> bool:
    """Return whether a custom operator can serve `tensors`. Otherwise the plain torch version does.

    The operators have no forward-mode derivative, no rule for the `torch.func` transforms and no ONNX translation.
    """
    if tensors[0].is_cuda:
        if not _HAS_TRITON or tensors[1].shape[2] * tensors[1].shape[3] > _MAX_TRITON_PIXELS:
            return False
    elif not tensors[0].is_cpu:
        return False
    if torch.onnx.is_in_onnx_export() or torch._C._are_functorch_transforms_active():
        return False
    return torch.compiler.is_compiling() or all(forward_ad.unpack_dual(tensor).tangent is None for tensor in tensors)


def uses_triton(tensor: Tensor) -> bool:
    """Return whether an operator runs its Triton kernels on `tensor`."""
    return tensor.is_cuda


def needs_plain_backward(tensor: Tensor, *, uses_atomics: bool = False) -> bool:
    """Return whether a backward pass must be differentiable itself, or deterministic where its kernel is not."""
    is_nondeterministic = uses_atomics and uses_triton(tensor)
    return torch.is_grad_enabled() or (is_nondeterministic and torch.are_deterministic_algorithms_enabled())


def compute_plain_gradients(
    function: Callable[..., Tensor], inputs: Sequence[Tensor], radius: int, output_gradient: Tensor
) -> list[Tensor | None]:
    """Return the gradient of each of `inputs` that requires one, by autograd through the plain torch `function`."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views keep the gradients apart if one tensor is passed twice, or if one input was computed from another.
        views = [tensor.view_as(tensor) for tensor in inputs]
        variables = [view for view in views if view.requires_grad]
        output = function(*views, radius)
        gradients = iter(
            torch.autograd.grad(output, variables, output_gradient, create_graph=create_graph, allow_unused=True)
        )
    return [next(gradients) if view.requires_grad else None for view in views]


def check_arguments(radius: int, target: Tensor, **expected: tuple[Tensor, Sequence[int]]) -> None:
    """Check an operator's arguments, since its kernels do not check bounds.

    Args:
        expected: For each argument name, the tensor and its required shape.

    Raises:
        InputError: `radius` is negative, or a tensor has the wrong shape, dtype or device.
    """
    if radius < 0:
        raise InputError(f"radius must be at least 0, got {radius}")
    if target.ndim != 4 or 0 in target.shape[1:] or target.dtype not in (torch.float32, torch.float64):
        raise InputError(f"target must be float32 or float64 NxCxHxW, got {target.dtype} {tuple(target.shape)}")
    for name, (tensor, shape) in expected.items():
        if (tensor.shape, tensor.dtype, tensor.device) != (tuple(shape), target.dtype, target.device):
            raise InputError(
                f"{name} must be {target.dtype} {tuple(shape)} on {target.device}, "
                f"got {tensor.dtype} {tuple(tensor.shape)} on {tensor.device}"
            )


def convert_scalar(value: float | Tensor, like: Tensor) -> Tensor:
    """Return `value` as a 0-d tensor with the dtype and device of `like`, without a copy from the host."""
    return value.to(like) if isinstance(value, Tensor) else like.new_full((), value)


def compute_scales(sigma_space: Tensor, sigma_color: Tensor) -> Tensor:
    """Return the factors of spatial and color distances whose squares add up to -log2 of a bilateral weight."""
    return EXP2_SCALE / torch.stack([sigma_space, sigma_color])


def allocate_image(like: Tensor, shape: Sequence[int] | None = None) -> Tensor:
    """Return an uninitialized NxCxHxW tensor in the kernels' layout: channels-last on a CPU, contiguous on CUDA."""
    memory_format = torch.contiguous_format if uses_triton(like) else torch.channels_last
    return torch.empty(shape or like.shape, dtype=like.dtype, device=like.device, memory_format=memory_format)


def get_output_array(tensor: Tensor) -> np.ndarray:
    """Return the writable NxHxWxC view of a channels-last CPU tensor."""
    return tensor.detach().permute(0, 2, 3, 1).numpy()


def get_input_array(tensor: Tensor) -> np.ndarray:
    """Return an NxCxHxW CPU tensor as NxHxWxC. It is read-only like a `Problem`'s, so both share compiled code."""
    from ..kernels.simd import LANE_COUNT, interleave_channels

    if tensor.is_contiguous() and tensor.shape[1] >= LANE_COUNT:  # torch transposes many channels slowly
        pixels = tensor.new_empty(tensor.permute(0, 2, 3, 1).shape)
        interleave_channels(tensor.flatten(2).numpy(force=True), pixels.flatten(1, 2).numpy())
    else:
        pixels = tensor.permute(0, 2, 3, 1).contiguous()
    array = pixels.numpy(force=True)
    array.flags.writeable = False
    return array
