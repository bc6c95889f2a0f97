"""The steps of `jointbench.apply` before and after a method, without data-dependent shapes or branches.

This mirrors `image/value_range.py` and `image/local_bounds.py`.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from jointbench import Sampling
from jointbench.image import local_bounds, value_range
from jointbench.tensors import copy_to_device

from .holes import LARGE_VALUE, HoleValues, compute_valid_mask, fill_holes


class PreparedTarget(NamedTuple):
    """A batch of targets, and what restores a result to their unit.

    Attributes:
        values: NxCxhxw in the unit range of each channel, with the holes filled.
        valid_mask: Nx1xhxw. An item without a valid sample counts as valid zeros.
        low, span: NxCx1x1. The target is `low + span * values`.
        lower_bound, upper_bound: NxCxHxW, the range of the valid samples near each pixel.
    """

    values: Tensor
    valid_mask: Tensor
    low: Tensor
    span: Tensor
    lower_bound: Tensor
    upper_bound: Tensor


def _compute_inlier_range(target: Tensor) -> tuple[Tensor, Tensor]:
    stride = math.ceil(math.sqrt(target.shape[2] * target.shape[3] / value_range.MAX_SUBSAMPLE_COUNT))
    subsample = target.detach()[..., ::stride, ::stride].flatten(2)
    if subsample.shape[2] >= value_range.MIN_SUBSAMPLE_COUNT:
        ordered = subsample.sort(2).values[..., None, None]
        tail_count = math.ceil(value_range.TAIL_FRACTION * subsample.shape[2])
        lower_quantile, upper_quantile = ordered[:, :, tail_count], ordered[:, :, -1 - tail_count]
        margin = value_range.FENCE_SPREADS * (upper_quantile - lower_quantile)
        is_outlier = (margin > 0) & ((target < lower_quantile - margin) | (target > upper_quantile + margin))
        target = torch.where(is_outlier, lower_quantile, target)
    return target.amin((2, 3), keepdim=True), target.amax((2, 3), keepdim=True)


def _compute_local_maximum(values: Tensor, valid: Tensor, is_finest_level: bool = True) -> Tensor:
    """Return the maximum of the window around each sample, at the finest pyramid level that valid samples cover.

    Args:
        values: -`LARGE_VALUE` in holes.
        valid: 1 at valid samples, and 0 in holes.
    """
    height, width = values.shape[2:]
    radius = local_bounds.RADIUS
    maximum = functional.max_pool2d(values, 2 * radius + 1, 1, radius)
    if height == width == 1:
        return maximum
    coverage = functional.avg_pool2d(functional.pad(valid, (radius,) * 4, mode="replicate"), 2 * radius + 1, 1)
    is_covered = coverage > local_bounds.MIN_COVERAGE
    if is_finest_level:
        is_covered = is_covered | ((valid > 0) & (coverage > local_bounds.MIN_COVERAGE_AT_VALID_SAMPLE))
    padding = (0, width % 2, 0, height % 2)
    coarse = [functional.max_pool2d(functional.pad(image, padding, mode="replicate"), 2) for image in (values, valid)]
    coarse_maximum = _compute_local_maximum(coarse[0], coarse[1], False)
    for dim, size in ((2, height), (3, width)):
        coarse_maximum = coarse_maximum.index_select(dim, torch.arange(size, device=values.device) // 2)
    return torch.where(is_covered, maximum, coarse_maximum)


def prepare_target(target: Tensor, shape: tuple[int, int], sampling: Sampling, holes: HoleValues) -> PreparedTarget:
    """Fill the holes of the NxCxhxw `target`, scale it to the unit range, and find its local bounds.

    Args:
        shape: The height and width of the guide.
        sampling: The positions of the samples on the guide's grid.
        holes: As for `compute_valid_mask`.
    """
    valid_mask = compute_valid_mask(target, holes)
    target = fill_holes(target, valid_mask)
    valid_mask = valid_mask | ~valid_mask.flatten(1).any(1)[:, None, None, None]
    low, high = _compute_inlier_range(target)
    span = high - low
    signed_values = torch.where(valid_mask, torch.cat([target, -target], 1), -LARGE_VALUE)
    bounds = _compute_local_maximum(signed_values, valid_mask.to(target))
    for axis in (1, 0):
        indices = sampling.find_nearest_samples(axis, int(target.shape[2 + axis]), shape[axis])
        bounds = bounds.index_select(2 + axis, copy_to_device(indices, bounds, torch.int64))
    upper_bound, negated_lower_bound = bounds.chunk(2, 1)
    values = (target - low) / torch.where(span > 0, span, 1)
    return PreparedTarget(values, valid_mask, low, span, -negated_lower_bound, upper_bound)


def restore_unit(result: Tensor, target: PreparedTarget, *, clip: bool) -> Tensor:
    """Return the NxCxHxW `result` in the unit of `target`, and with `clip`, within its local bounds."""
    result = target.low + target.span * result
    return result.clamp(target.lower_bound, target.upper_bound) if clip else result
