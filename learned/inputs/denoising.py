"""The inputs of a denoising network: local contrast in units of the noise."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from ..ops.differences import compute_gradient
from .structures import Inputs, clamp_outliers, encode_color_distance

_MAX_BLUR_RADIUS = 16
_BLUR_SIGMAS = (4, 1, 2, 7)
# Below this noise level, the contrast is divided by it instead of by sigma, so that it stays bounded.
_MIN_CONTRAST_UNIT = 0.015
# Values in the unit range have a contrast of at most 0.5, so this limit affects only outliers.
_MAX_CONTRAST = 0.75
# `Inputs.step`, in pixels, for networks that measure sampling offsets in steps.
_STEP = 3


def _blur_window(image: Tensor, sigma: float, rows: slice, columns: slice) -> Tensor:
    """Return a window of the Gaussian blur of `image`, truncated at 4 `sigma` and at `_MAX_BLUR_RADIUS`."""
    matrices = []
    supports = []
    for window, size in zip((rows, columns), image.shape[2:], strict=True):
        support = slice(max(window.start - _MAX_BLUR_RADIUS, 0), min(window.stop + _MAX_BLUR_RADIUS, size))
        window_indices = torch.arange(window.start, window.stop, device=image.device)
        offsets = window_indices[:, None] - torch.arange(support.start, support.stop, device=image.device)
        weights = (offsets.square() / (-2 * sigma**2)).clamp_min(-20).exp()
        weights = weights.where(offsets.abs() <= min(_MAX_BLUR_RADIUS, 4 * sigma), 0)
        matrices.append((weights / weights.sum(1, keepdim=True)).to(image))
        supports.append(support)
    return matrices[0] @ image[..., supports[0], supports[1]] @ matrices[1].T


def _encode_guide(guide: Tensor, rows: slice, columns: slice) -> Tensor:
    window = guide[..., rows, columns]
    height, width = window.shape[2:]
    padded = functional.pad(window, (1, 1, 1, 1), mode="replicate")
    neighbors = (padded[..., y : y + height, x : x + width] for y, x in ((0, 1), (1, 0), (1, 2), (2, 1)))
    distances = torch.cat([(neighbor - window).square().sum(1, keepdim=True) for neighbor in neighbors], 1)
    detail = window - _blur_window(guide, _BLUR_SIGMAS[0], rows, columns)
    return torch.cat([window * 2 - 1, detail * 6, encode_color_distance(distances)], 1)


def encode_denoising_inputs(target: Tensor, guide: Tensor | None, sigma: float, rows: slice, columns: slice) -> Inputs:
    """Return the inputs for the window `rows`, `columns` of noisy targets.

    `base` is the target and `spread` is `sigma`. `target` holds, in the contrast unit max(`sigma`, 0.015), the target
    minus its Gaussian blurs of 4, 1, 2 and 7 px and the two gradients of the 1 px blur; then the log of the local
    contrast and the log of the unit. `guide` holds the guide, its high frequencies, and the log color distance to
    the four neighbors. `grid` holds `sigma` relative to the unit, whether the target guides itself, and zeros.

    Args:
        target: Nx1xHxW in the unit range.
        guide: Nx3xHxW in [0, 1], or None if the targets guide themselves.
        sigma: The standard deviation of the noise.
    """
    unit = max(sigma, _MIN_CONTRAST_UNIT)
    base = target[..., rows, columns]
    blurs = [_blur_window(target, blur_sigma, rows, columns) for blur_sigma in _BLUR_SIGMAS]
    gradients = [compute_gradient(blurs[1], dim) for dim in (2, 3)]
    contrast = torch.cat([(base - blur) / 2 for blur in blurs] + gradients, 1)
    contrast = contrast.clamp(-_MAX_CONTRAST, _MAX_CONTRAST) / unit
    log_contrast = (contrast[:, 4:].square().sum(1, keepdim=True) + 0.05).log() / 2 + 0.5

    def make_constant_channels(*values: float) -> Tensor:
        return base.new_tensor(values)[:, None, None].expand(len(base), -1, *base.shape[2:])

    if guide is None:
        guide_features = torch.cat(
            [(clamp_outliers(base) * 2 - 1).expand(-1, 3, -1, -1), make_constant_channels(*[0] * 7)], 1
        )
    else:
        guide_features = _encode_guide(guide, rows, columns)
    return Inputs(
        base=base,
        spread=make_constant_channels(sigma),
        target=torch.cat([contrast, log_contrast, make_constant_channels(math.log(unit) + 3)], 1),
        guide=guide_features,
        grid=make_constant_channels(sigma / unit - 1, float(guide is None), 0, 0, 0, 0),
        step=base.new_full((len(base), 2, 1, 1), _STEP),
        flaws=make_constant_channels(0, 0),
    )
