"""The guided filter, and the choice between its two kernels."""

import numpy as np
from numpy.typing import DTypeLike

import jointbench as jb

from ...common.constants import MIN_FLOAT32_EPS
from ..primitives import Array, count_row_bands
from ..simd import can_vectorize_channels
from . import interleaved, planar

# Above this radius, the margins of the interleaved kernel's tiles outweigh its gain.
_MAX_INTERLEAVED_RADIUS = 32


def run_guided_filter(
    target: Array,
    guide: Array,
    radius: int,
    eps: float,
    out: Array,
    *,
    dtype: DTypeLike,
    guide_scale: float = 1,
    target_center: float = 0,
    coefficients: Array | None = None,
) -> None:
    """Write the guided filter of `target` to `out`, with symmetric padding.

    Args:
        target: HxWxC, like `out`.
        guide: HxWxG, in [0, 1] after multiplication by `guide_scale`.
        dtype: The type of the arithmetic.
        target_center: The middle of the target's range. It affects only rounding errors.
        coefficients: An optional Cx(1+G)xHxW output for each window's b and a, for the guide minus 0.5.
    """
    constants = np.array([eps, guide_scale, target_center], dtype)
    band_count = count_row_bands(len(out), 2 * radius)
    if coefficients is None:
        is_vectorizable = can_vectorize_channels(out) and guide.shape[2] <= interleaved.GUIDE_COUNT
        if is_vectorizable and constants.dtype == np.float32 and radius <= _MAX_INTERLEAVED_RADIUS:
            interleaved.filter_bands(target, guide, radius, constants, out, band_count)
            return
        coefficients = np.empty((0, 0, 0, 0), dtype)
    planar.filter_bands(target, guide, radius, constants, out, coefficients, band_count)


def apply_guided_filter(problem: jb.Problem, radius: int, eps: float) -> Array:
    """Return the guided filter of the upsampled HxWxC target of `problem`."""
    target = problem.upsampled(copy=False)
    guide = problem.raw_guide
    out = np.empty(target.shape, np.float32)
    min_eps = MIN_FLOAT32_EPS
    guide_scale = 1.0
    if guide.dtype == np.uint8:
        # In units of 1/256 the guide's running sums are exact, which permits a smaller eps.
        min_eps /= 10
        guide_scale = 1 / 256
    dtype = np.float32 if eps >= min_eps else np.float64
    scaled_eps = eps * (255 / 256) ** 2 if guide.dtype == np.uint8 else eps
    run_guided_filter(target, guide, radius, scaled_eps, out, dtype=dtype, guide_scale=guide_scale, target_center=0.5)
    return out
