"""The guided filter, the joint bilateral filter and joint bilateral upsampling as modules."""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn

from jointbench import InputError
from jointbench.baselines.operators.bilateral import bilateral_filter
from jointbench.baselines.operators.guided import guided_filter, needs_float64
from jointbench.baselines.operators.jbu import bilateral_upsample
from jointbench.plugins.resolution import resolve_method

from .inputs import convert_inputs, convert_output, resize_like


class _LocalFilter(nn.Module):
    """A filter with a radius and positive constants. A learnable constant `x` is stored as the parameter `log_x`."""

    _METHOD_NAME: ClassVar[str]

    def __init__(self, radius: int, learnable: bool, **constants: float) -> None:
        super().__init__()
        # The method of the same filter declares the valid ranges.
        params = resolve_method(self._METHOD_NAME).with_parameters(None, {"radius": radius, **constants}).params
        self.radius: int = params["radius"]
        self.learnable = learnable
        self._initial_values: dict[str, float] = {name: params[name] for name in constants}
        if learnable:
            for name, value in self._initial_values.items():
                self.register_parameter(f"log_{name}", nn.Parameter(torch.tensor(math.log(value))))

    def _get_constant(self, name: str) -> float | Tensor:
        if not self.learnable:
            return self._initial_values[name]
        logarithm = getattr(self, f"log_{name}")
        return logarithm.to(torch.promote_types(logarithm.dtype, torch.float32)).exp()

    def extra_repr(self) -> str:
        options = {"radius": self.radius, **self._initial_values, "learnable": self.learnable}
        return ", ".join(f"{name}={value}" for name, value in options.items())


class GuidedFilter(_LocalFilter):
    """The guided filter of He, Sun and Tang (TPAMI 2013), as the method `guided` computes it.

    In each window, a = (cov(I, I) + eps)^-1 cov(I, p) and b = mean(p) - a . mean(I), for the guide I and the target
    p. The result is mean(a) . I + mean(b).

    Args:
        radius: The window has 2 `radius` + 1 pixels per side.
        eps: The regularization, for a guide in [0, 1]. An initial value below 1e-4 selects float64 arithmetic.
        learnable: Train `eps`, through the parameter `log_eps`.

    Raises:
        InputError: `radius` or `eps` is out of range.
    """

    _METHOD_NAME = "guided"

    def __init__(self, radius: int, eps: float, *, learnable: bool = False) -> None:
        super().__init__(radius, learnable, eps=eps)

    @property
    def eps(self) -> float | Tensor:
        """The current regularization."""
        return self._get_constant("eps")

    def forward(self, target: Tensor, guide: Tensor) -> Tensor:
        """Return the NxCxhxw `target`, upsampled bicubically to the NxGxHxW `guide` and filtered."""
        values, colors = convert_inputs(target, guide)
        use_float64 = needs_float64(self._initial_values["eps"])
        output = guided_filter(resize_like(values, colors), colors, self.radius, self.eps, use_float64=use_float64)
        return convert_output(output, target)


class _BilateralWeights(_LocalFilter):
    def __init__(self, radius: int, sigma_space: float, sigma_color: float, *, learnable: bool = False) -> None:
        super().__init__(radius, learnable, sigma_space=sigma_space, sigma_color=sigma_color)

    @property
    def sigma_space(self) -> float | Tensor:
        """The current standard deviation of the spatial Gaussian."""
        return self._get_constant("sigma_space")

    @property
    def sigma_color(self) -> float | Tensor:
        """The current standard deviation of the color Gaussian."""
        return self._get_constant("sigma_color")


class JointBilateralFilter(_BilateralWeights):
    """The joint bilateral filter of Petschnigg et al. (SIGGRAPH 2004), as the method `bilateral` computes it.

    Neighbor q has the weight exp(-|p - q|^2 / 2 sigma_space^2 - |I_p - I_q|^2 / 2 sigma_color^2) for pixel p.

    Args:
        radius: The window has 2 `radius` + 1 pixels per side.
        sigma_space: In pixels.
        sigma_color: For a guide in [0, 1].
        learnable: Train both sigmas, through the parameters `log_sigma_space` and `log_sigma_color`.

    Raises:
        InputError: `radius` or a sigma is out of range.
    """

    _METHOD_NAME = "bilateral"

    def forward(self, target: Tensor, guide: Tensor) -> Tensor:
        """Return the NxCxhxw `target`, upsampled bicubically to the NxGxHxW `guide` and filtered."""
        values, colors = convert_inputs(target, guide)
        output = bilateral_filter(resize_like(values, colors), colors, self.radius, self.sigma_space, self.sigma_color)
        return convert_output(output, target)


def _compute_coordinates(sample_count: int, pixel_count: int, like: Tensor) -> Tensor:
    """Return the position of each pixel in samples, for grids that cover the same interval."""
    numerators = (2 * torch.arange(pixel_count, device=like.device) + 1) * sample_count - pixel_count
    return numerators.to(like.dtype) / (2 * pixel_count)


class JointBilateralUpsample(_BilateralWeights):
    """Joint bilateral upsampling of Kopf et al. (SIGGRAPH 2007), as the method `jbu` computes it.

    Sample q has the weight exp(-|p - q|^2 / 2 sigma_space^2 - |I_p - I_q|^2 / 2 sigma_color^2) for pixel p, where I_q
    is the bicubically downsampled guide.

    Args:
        radius: Samples to each side of the nearest one.
        sigma_space: In samples.
        sigma_color: For a guide in [0, 1].
        learnable: Train both sigmas, through the parameters `log_sigma_space` and `log_sigma_color`.

    Raises:
        InputError: `radius` or a sigma is out of range.
    """

    _METHOD_NAME = "jbu"

    def forward(self, target: Tensor, guide: Tensor, confidence: Tensor | None = None) -> Tensor:
        """Return the NxCxhxw `target`, upsampled to the NxGxHxW `guide`.

        Args:
            confidence: Nx1xhxw factors of the samples' weights, in [0, 1].
        """
        values, colors = convert_inputs(target, guide)
        expected_shape = (values.shape[0], 1, *values.shape[2:])
        if confidence is not None and confidence.shape != expected_shape:
            raise InputError(f"confidence must have shape {expected_shape}, got {tuple(confidence.shape)}")
        rows = _compute_coordinates(values.shape[2], colors.shape[2], values)
        columns = _compute_coordinates(values.shape[3], colors.shape[3], values)
        output = bilateral_upsample(
            values,
            colors,
            self.radius,
            self.sigma_space,
            self.sigma_color,
            sample_guide=resize_like(colors, values),
            coordinates=(rows, columns),
            confidence=None if confidence is None else confidence.to(values),
        )
        return convert_output(output, target)
