"""The inputs of a completion network: candidate values for each hole, and the density of the samples around it."""

import torch
from torch import Tensor
from torch.nn import functional

from ..ops.differences import compute_gradient
from .structures import CONTRAST_FLOOR, Inputs, encode_color_distance

# The radius of the context that the inputs of one pixel depend on.
CONTEXT_RADIUS = 48

_BLUR_SIGMAS = (2, 6, 16)
_EXTREMUM_RADII = (6, 24)
# The density at which a mean of samples is replaced by the mean of the filled target.
_MIN_DENSITY = 1e-4


def _blur_gaussian(image: Tensor, sigma: float) -> Tensor:
    """Return the Gaussian mean over the pixels within 3 `sigma`."""
    matrices = []
    for size in image.shape[2:]:
        indices = torch.arange(size, device=image.device)
        distances = (indices[:, None] - indices).abs()
        weights = (distances <= 3 * sigma) * (distances.square() / (-2 * sigma**2)).clamp_min(-20).exp()
        matrices.append((weights / weights.sum(1, keepdim=True)).to(image))
    return matrices[0] @ image @ matrices[1].T


def _compute_extrema(image: Tensor, radius: int) -> Tensor:
    """Return the maximum and the minimum over a square window, as two channels."""
    signed = torch.cat([image, -image], 1)
    signed = functional.max_pool2d(signed, (1, 2 * radius + 1), 1, (0, radius))
    maximum, negated_minimum = functional.max_pool2d(signed, (2 * radius + 1, 1), 1, (radius, 0)).split(1, 1)
    return torch.cat([maximum, -negated_minimum], 1)


def _encode_guide(guide: Tensor, sample_color: Tensor) -> Tensor:
    detail = guide - functional.avg_pool2d(functional.pad(guide, (2, 2, 2, 2), mode="replicate"), 5, 1)
    color_offset = guide - sample_color
    differences = (color_offset, detail, compute_gradient(guide, 2), compute_gradient(guide, 3))
    distances = torch.cat([difference.square().sum(1, keepdim=True) for difference in differences], 1)
    return torch.cat([guide * 2 - 1, color_offset * 6, encode_color_distance(distances)], 1)


def _encode_region(target: Tensor, valid_mask: Tensor, guide: Tensor) -> list[Tensor]:
    """Return the per-pixel fields of `Inputs`: base, spread, target, guide, grid and flaws."""
    weights = valid_mask.to(target)
    blurred = [_blur_gaussian(torch.cat([target, weights], 1), sigma) for sigma in _BLUR_SIGMAS]
    means = torch.cat([pair[:, :1] for pair in blurred], 1)
    densities = torch.cat([pair[:, 1:] for pair in blurred], 1)
    near_extrema, far_extrema = (_compute_extrema(target, radius) for radius in _EXTREMUM_RADII)

    far_range = far_extrema[:, :1] - far_extrema[:, 1:]
    sums = _blur_gaussian(torch.cat([far_range, weights * target, weights * guide], 1), _BLUR_SIGMAS[1])
    local_range = sums[:, :1] + CONTRAST_FLOOR
    prior = torch.cat([means[:, 1:2], guide], 1)
    sample_means = (sums[:, 1:] + _MIN_DENSITY * prior) / (densities[:, 1:2] + _MIN_DENSITY)

    candidates = torch.cat([means, sample_means[:, :1], near_extrema, far_extrema], 1)
    zeros = torch.zeros_like(target)
    return [
        target,
        local_range * (1 - weights),
        (candidates - target) * (3 / local_range),
        _encode_guide(guide, sample_means[:, 1:]),
        torch.cat([weights * 3, (densities + _MIN_DENSITY).log() / 3 + 1.5, local_range.log() / 2 + 1, zeros], 1),
        torch.cat([1 - weights, zeros], 1),
    ]


def encode_completion_inputs(target: Tensor, valid_mask: Tensor, guide: Tensor, rows: slice, columns: slice) -> Inputs:
    """Return the inputs for one window of a target with holes.

    `base` is the filled target, and `spread` its local range, or 0 at a sample. `target` holds eight candidates less
    `base`: three blurs, the local mean of the samples, and two pairs of extrema. `guide` holds the guide, its offset
    from the mean color of the nearby samples, and four log color distances. `grid` holds the mask, the log density
    of the samples at three widths, and the log of the local range.

    Args:
        target: Nx1xHxW in the unit range, with each hole filled from its nearest sample.
        valid_mask: Nx1xHxW, true at the samples.
        guide: Nx3xHxW in [0, 1].
        rows: The window's rows.
        columns: The window's columns.
    """
    top, left = max(rows.start - CONTEXT_RADIUS, 0), max(columns.start - CONTEXT_RADIUS, 0)
    region = (..., slice(top, rows.stop + CONTEXT_RADIUS), slice(left, columns.stop + CONTEXT_RADIUS))
    window = (..., slice(rows.start - top, rows.stop - top), slice(columns.start - left, columns.stop - left))
    fields = _encode_region(target[region], valid_mask[region], guide[region])
    base, spread, candidates, guide_features, grid, flaws = (field[window] for field in fields)
    return Inputs(base, spread, candidates, guide_features, grid, base.new_ones(len(base), 2, 1, 1), flaws)
