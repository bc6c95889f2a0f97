"""Routing `torch.conv2d` through the Winograd kernels. They load numba, so they are imported on first use."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# With fewer input channels, the transforms cost more than the saved multiplications.
_MIN_INPUT_CHANNELS = 12


@cache
@torch.inference_mode(False)
def _build_kernel_transform(kernel_size: int) -> Tensor:
    from .winograd_kernels import TILE_SIZE, build_vandermonde_matrix

    matrix = build_vandermonde_matrix(TILE_SIZE + kernel_size - 1, kernel_size)
    return torch.tensor(np.kron(matrix, matrix), dtype=torch.float32)


def _to_nhwc_array(image: Tensor) -> np.ndarray:
    return image.detach().permute(0, 2, 3, 1).contiguous().numpy()


def _convolve(image: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    from .winograd_kernels import LANES, TILE_SIZE, convolve_tiles

    out_channels, in_channels, kernel_size, _ = weight.shape
    patch_size = TILE_SIZE + kernel_size - 1
    taps = weight.detach().unflatten(0, (-1, LANES)).permute(3, 4, 0, 2, 1).reshape(kernel_size**2, -1)
    kernels = (_build_kernel_transform(kernel_size) @ taps).view(patch_size, patch_size, -1, in_channels, LANES)
    result = torch.empty(len(image), out_channels, *image.shape[2:], memory_format=torch.channels_last)
    bias_array = bias.detach().contiguous().numpy()
    convolve_tiles(_to_nhwc_array(image), kernels.numpy(), bias_array, _to_nhwc_array(result), torch.get_num_threads())
    return result


def _compute_weight_gradient(image: Tensor, gradient: Tensor, weight_shape: torch.Size) -> Tensor:
    from .winograd_kernels import LANES, TILE_SIZE, correlate_tiles

    out_channels, in_channels, kernel_size, _ = weight_shape
    patch_size = TILE_SIZE + kernel_size - 1
    kernels = torch.zeros(torch.get_num_threads(), patch_size, patch_size, out_channels // LANES, in_channels, LANES)
    correlate_tiles(_to_nhwc_array(image), _to_nhwc_array(gradient), kernels.numpy())
    taps = _build_kernel_transform(kernel_size).T @ kernels.sum(0).view(patch_size**2, -1)
    return taps.view(kernel_size, kernel_size, -1, in_channels, LANES).permute(2, 4, 3, 0, 1).flatten(0, 1)


class _WinogradConv2d(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, image: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(image, weight)
        return _convolve(image, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        image, weight = context.saved_tensors
        needs_image, needs_weight, needs_bias = context.needs_input_grad
        gradient = gradients[0].contiguous(memory_format=torch.channels_last)
        return (
            _convolve(gradient, weight.transpose(0, 1).flip(2, 3), torch.zeros(image.shape[1]))
            if needs_image
            else None,
            _compute_weight_gradient(image, gradient, weight.shape) if needs_weight else None,
            gradient.sum((0, 2, 3)) if needs_bias else None,
        )


def _dispatch_conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    out_channels, in_channels, kernel_size, kernel_width = weight.shape
    is_dense = all(value in (1, (1, 1)) for value in (stride, dilation, groups))
    is_same_padded = padding in (kernel_size // 2, (kernel_size // 2,) * 2, "same")
    has_supported_kernel = kernel_size == kernel_width in (3, 5) and in_channels >= _MIN_INPUT_CHANNELS
    has_supported_input = input.dtype == torch.float32 and input.ndim == 4 and input.shape[1] == in_channels
    if not (is_dense and is_same_padded and has_supported_kernel and has_supported_input):
        return torch.conv2d(input, weight, bias, stride, padding, dilation, groups)
    from .winograd_kernels import LANES

    in_padding = -in_channels % LANES
    out_padding = -out_channels % LANES
    bias = torch.zeros(out_channels) if bias is None else bias
    if in_padding:
        input = functional.pad(input.permute(0, 2, 3, 1), (0, in_padding)).permute(0, 3, 1, 2)
    if in_padding or out_padding:
        weight = functional.pad(weight, (0, 0, 0, 0, 0, in_padding, 0, out_padding))
        bias = functional.pad(bias, (0, out_padding))
    result = _WinogradConv2d.apply(input, weight, bias)
    return result[:, :out_channels].clone(memory_format=torch.channels_last) if out_padding else result


class WinogradMode(TorchFunctionMode):
    """A context in which dense, same-padded 3x3 and 5x5 convolutions of CPU tensors use Winograd's algorithm."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_dispatch_conv2d if func is torch.conv2d else func)(*args, **kwargs or {})
