"""Estimation of the noise standard deviation."""

from __future__ import annotations

import numpy as np

# The median absolute value of a standard normal variable.
_NORMAL_MAD = 0.6745
_MIN_VARYING_FRACTION = 0.05


def _find_constant_regions(constant_mask: np.ndarray) -> np.ndarray:
    """Return the 2x2 blocks in or beside an area of 3x3 constant blocks. Quantized noise has only isolated ones."""
    from scipy.ndimage import maximum_filter, minimum_filter

    return maximum_filter(minimum_filter(constant_mask, 3), 7)


def estimate_noise(image: np.ndarray, valid: np.ndarray) -> float:
    """Estimate the standard deviation of white noise from the median of the finest diagonal Haar coefficients.

    Holes and constant regions, such as padding or saturation, are excluded. An image that is constant almost
    everywhere has no noise.

    Args:
        image: HxW or HxWxC, finite.
        valid: bool, HxW.

    Returns:
        The estimate in the unit of `image`, or 0 if no 2x2 block is valid.
    """
    height, width = (size // 2 * 2 for size in valid.shape)
    corners = [np.s_[y:height:2, x:width:2] for y in (0, 1) for x in (0, 1)]
    block_mask = np.logical_and.reduce([valid[corner] for corner in corners])
    if not block_mask.any():
        return 0.0
    a, b, c, d = (np.atleast_3d(image)[corner] for corner in corners)
    constant_mask = (a == d) & (b == c) & (a == b)
    constant_mask = np.logical_and.reduce(np.ascontiguousarray(np.moveaxis(constant_mask, 2, 0)))
    if constant_mask.mean() > 0.01:
        varying_mask = block_mask & ~_find_constant_regions(constant_mask)
        if varying_mask.sum() > _MIN_VARYING_FRACTION * block_mask.sum():
            block_mask = varying_mask
    return float(np.median(np.abs(a - b - c + d)[block_mask])) / (2 * _NORMAL_MAD)
