"""Clipping of a result to the range of the valid samples nearby."""

from __future__ import annotations

import math

import numpy as np

from .morphology import Reduction, compute_window_extrema, reduce_blocks, reduce_windows
from .namespace import ArrayOrTensor, convert_like, get_namespace, split_row_bands, take_indices
from .sampling import Sampling

RADIUS = 4
MIN_COVERAGE = 0.9
MIN_COVERAGE_AT_VALID_SAMPLE = 0.5


def _find_covered_cells(valid_mask: np.ndarray) -> list[np.ndarray]:
    """Return, for each pyramid level, the mask of the cells whose window has enough cells with a valid sample."""
    window_area = (2 * RADIUS + 1) ** 2
    covered_masks: list[np.ndarray] = []
    while not covered_masks or not covered_masks[-1].all():
        counts = reduce_windows(valid_mask.view(np.uint8), RADIUS, np.add)
        covered_mask = counts > int(MIN_COVERAGE * window_area)
        if not covered_masks:
            covered_mask |= valid_mask & (counts > int(MIN_COVERAGE_AT_VALID_SAMPLE * window_area))
        covered_masks.append(covered_mask)
        valid_mask = reduce_blocks(valid_mask, np.logical_or)
    return covered_masks


def _reduce_pyramid(image: ArrayOrTensor, covered_masks: list[np.ndarray], reduce: Reduction) -> ArrayOrTensor:
    """Reduce each pixel's window at the finest level that covers it."""
    bound = reduce_windows(image, RADIUS, reduce)
    if len(covered_masks) == 1:
        return bound
    coarse_bound = _reduce_pyramid(reduce_blocks(image, reduce), covered_masks[1:], reduce)
    for axis in (1, 0):
        coarse_bound = take_indices(coarse_bound, np.arange(image.shape[axis]) // 2, axis)
    return get_namespace(image).where(convert_like(covered_masks[0][..., None], image), bound, coarse_bound)


def compute_local_bounds(target: ArrayOrTensor, valid_mask: np.ndarray) -> tuple[ArrayOrTensor, ArrayOrTensor]:
    """Return the minimum and the maximum of the valid samples near each sample.

    The window is 9x9 samples. Where holes dominate it, it doubles until 90 % of its 9x9 cells contain a valid sample,
    so that a hole may take the value of any surface around it.

    Args:
        target: An hxwxC array or tensor. Its values in holes are ignored.
        valid_mask: bool, hxw, with at least one valid sample.

    Returns:
        Two finite hxwxC images, differentiable in `target`.
    """
    xp = get_namespace(target)
    if valid_mask.all():
        return compute_window_extrema(target, RADIUS)
    covered_masks = _find_covered_cells(valid_mask)
    channel_mask = convert_like(valid_mask[..., None], target)
    return (
        _reduce_pyramid(xp.where(channel_mask, target, math.inf), covered_masks, xp.minimum),
        _reduce_pyramid(xp.where(channel_mask, target, -math.inf), covered_masks, xp.maximum),
    )


def clip_to_local_range(
    result: ArrayOrTensor, target: ArrayOrTensor, valid_mask: np.ndarray, sampling: Sampling
) -> ArrayOrTensor:
    """Clip each pixel of `result` to the `compute_local_bounds` of its nearest sample.

    Args:
        result: An HxWxC array, which is modified in place, or a tensor.
        target: hxwxC, in the unit of `result`.
        valid_mask: bool, hxw.
        sampling: The positions of the samples on the grid of `result`.

    Returns:
        The clipped result.
    """
    rows, columns = (sampling.find_nearest_samples(axis, target.shape[axis], result.shape[axis]) for axis in (0, 1))
    low, high = compute_local_bounds(target, valid_mask)
    if not np.array_equal(columns, np.arange(target.shape[1])):
        low, high = take_indices(low, columns, 1), take_indices(high, columns, 1)
    if not isinstance(result, np.ndarray):
        return result.clamp(take_indices(low, rows, 0), take_indices(high, rows, 0))
    for band_rows in split_row_bands(result):
        band = result[band_rows]
        sample_rows = rows[band_rows]
        # A band within one row of samples broadcasts that row's bounds instead of copying them.
        index = sample_rows[0] if sample_rows[0] == sample_rows[-1] else sample_rows
        np.maximum(band, low[index], out=band)
        np.minimum(band, high[index], out=band)
    return result
