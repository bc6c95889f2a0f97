"""Hole detection and filling for NxCxhxw tensors, without data-dependent shapes or branches.

This mirrors `image/sentinels.py` and `image/holes.py`, so that the steps stay on a device and export to ONNX.
"""

import torch
from torch import Tensor
from torch.nn import functional

from jointbench.image import sentinels
from jointbench.image.holes import NEIGHBOR_OFFSETS
from jointbench.tensors import copy_to_device

type HoleValues = str | tuple[float, ...] | None

# Larger than any valid value. Unlike infinity, it gives no NaN in a difference.
LARGE_VALUE = 1e30


def _match_values(target: Tensor, values: tuple[float, ...]) -> Tensor:
    return (target[..., None] == copy_to_device(values, target)).any(-1)


def _measure_end(values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return the minimum of each row of `values` under `mask`, and the gap that separates a sentinel from it."""
    ordered = torch.where(mask, values, LARGE_VALUE).sort(1).values
    minimum = ordered[:, :1]
    is_new = ordered != torch.cat([minimum, ordered[:, :-1]], 1)
    is_near = (is_new.long().cumsum(1) < sentinels.MIN_DISTINCT_COUNT) & (ordered < LARGE_VALUE)
    near_span = torch.where(is_near, ordered, minimum).amax(1, keepdim=True) - minimum
    median = ordered.gather(1, (mask.sum(1, keepdim=True) - 1).clamp_min(0) // 2)
    # The mean spacing stands for the median spacing of `find_sentinels`.
    spacing_gap = near_span * (sentinels.MIN_GAP_SPACINGS / (sentinels.MIN_DISTINCT_COUNT - 1))
    median_gap = (median - minimum) * (sentinels.MIN_GAP_FRACTION / (1 - sentinels.MIN_GAP_FRACTION))
    return minimum, near_span.minimum(spacing_gap.maximum(median_gap))


def _find_sentinels(target: Tensor, finite_mask: Tensor) -> Tensor:
    """Return the mask of the conventional hole values that a gap separates from the other values of their item."""
    values = target.flatten(1)
    is_low, is_high = (_match_values(values, end) for end in (sentinels.LOW_SENTINELS, sentinels.HIGH_SENTINELS))
    other_mask = finite_mask.flatten(1) & ~is_low & ~is_high
    minimum, low_gap = _measure_end(values, other_mask)
    negated_maximum, high_gap = _measure_end(-values, other_mask)
    is_low &= (values < minimum - low_gap) | ((values < 0) & (minimum >= 0))
    is_high &= -values < negated_maximum - high_gap
    return ((is_low | is_high) & other_mask.any(1, keepdim=True)).view_as(target)


def compute_valid_mask(target: Tensor, holes: HoleValues) -> Tensor:
    """Return the Nx1xhxw mask of the samples of `target` that are not holes.

    Args:
        holes: The values that mark holes beside NaN and infinity. "auto" detects sentinels in a single channel.
    """
    mask = target.abs() < (sentinels.HUGE_MAGNITUDE if holes == "auto" else LARGE_VALUE)
    if isinstance(holes, tuple):
        mask = mask & ~_match_values(target, holes).all(1, keepdim=True)
    elif holes == "auto" and target.shape[1] == 1:
        mask = mask & ~_find_sentinels(target, mask)
    return mask.all(1, keepdim=True)


def _find_nearest_valid(valid_mask: Tensor) -> Tensor:
    """Return the Nx1x(h w) flat index of each sample's nearest valid one, by jump flooding.

    A candidate's key orders by distance, then by column, then by row, as SciPy's distance transform does.
    """
    height, width = valid_mask.shape[2:]
    sample_count = height * width
    y = torch.arange(height, device=valid_mask.device)
    x = torch.arange(width, device=valid_mask.device)
    max_key = (height**2 + width**2) * sample_count
    keys = torch.where(valid_mask[:, 0], x * height + y[:, None], max_key)
    jumps = [1 << bit for bit in reversed(range(max(height, width).bit_length()))]
    # The extra passes correct the rare errors of plain jump flooding.
    for jump in [1, *jumps, 2, 1]:
        rows = torch.cat([y - jump, y, y + jump]).clamp(0, height - 1)
        columns = torch.cat([x - jump, x, x + jump]).clamp(0, width - 1)
        has_source = (keys < max_key).long()
        sources = keys % sample_count
        planes = torch.stack([has_source, sources // height, sources % height])
        is_set, source_x, source_y = (
            planes.index_select(2, rows).index_select(3, columns).view(3, -1, 3, height, 3, width).unbind()
        )
        dx, dy = source_x - x, source_y - y[:, None, None]
        candidates = (dx * dx + dy * dy) * sample_count + source_x * height + source_y
        keys = torch.where(is_set > 0, candidates, max_key).amin((1, 3))
    sources = keys % sample_count
    return (sources % height * width + sources // height).view(-1, 1, sample_count)


def _stack_neighbors(image: Tensor) -> Tensor:
    """Return the eight neighbors of each sample along a new first dimension, with zeros outside the image."""
    height, width = image.shape[2:]
    padded = functional.pad(image, (1, 1, 1, 1))
    return torch.stack([padded[..., y : y + height, x : x + width] for y, x in (NEIGHBOR_OFFSETS + 1).tolist()])


def fill_holes(target: Tensor, valid_mask: Tensor) -> Tensor:
    """Fill each hole with the mean of the opposite valid neighbors that differ least, or else the nearest sample."""
    target = torch.where(valid_mask, target, 0)
    indices = _find_nearest_valid(valid_mask).expand(-1, target.shape[1], -1)
    nearest = target.flatten(2).gather(2, indices).view_as(target)
    neighbor_mask = _stack_neighbors(valid_mask.to(target)) > 0
    neighbors = torch.where(neighbor_mask, _stack_neighbors(target), nearest)
    pair_mask = neighbor_mask[:4] & neighbor_mask[4:]
    differences = torch.where(pair_mask, (neighbors[:4] - neighbors[4:]).abs().sum(2, keepdim=True), LARGE_VALUE)
    # Differences that are equal up to rounding are ties, which the first pair wins.
    tolerance = 2e-6 * neighbors.abs().amax(0).amax(1, keepdim=True)
    is_best = pair_mask & (differences <= differences.amin(0) + tolerance)
    filled = nearest
    for pair in reversed(range(4)):
        filled = torch.where(is_best[pair], neighbors[pair] / 2 + neighbors[pair + 4] / 2, filled)
    return torch.where(valid_mask, target, filled)
