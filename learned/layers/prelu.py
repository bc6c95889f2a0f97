"""In-place PReLU with one slope for all channels. On a CPU, `nn.PReLU` takes a third of a training step."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class _InPlacePReLU(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, slope: Tensor) -> Tensor:
        context.slope = slope.item()
        context.mark_dirty(x)
        context.save_for_backward(functional.leaky_relu_(x, context.slope))
        return x

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        (y,) = context.saved_tensors
        (gradient,) = gradients
        # The slope is positive, so y has the sign of x, and a negative x equals y / slope.
        slope_gradient = y.clamp_max(0).mul_(gradient).sum().float() / context.slope
        return torch.ops.aten.leaky_relu_backward(gradient, y, context.slope, True), slope_gradient


class PReLU(nn.Module):
    """max(x, 0) + slope min(x, 0), with a learned positive slope. It may overwrite x."""

    def __init__(self) -> None:
        super().__init__()
        self.log_slope = nn.Parameter(torch.tensor(0.2).log())

    def forward(self, x: Tensor) -> Tensor:
        slope = self.log_slope.exp()
        if x.is_cpu and not torch.compiler.is_compiling():  # a traced graph cannot read the slope's value
            return _InPlacePReLU.apply(x, slope)
        return functional.prelu(x, slope.to(x.dtype)[None])
