"""Removal of flying pixels: values on the ramp between two surfaces."""

from __future__ import annotations

from .morphology import compute_window_extrema, reduce_windows
from .namespace import ArrayOrTensor, get_namespace

_MIN_RADIUS = 4
# An edge spans at least this fraction of the value range within the window.
_MIN_STEP_FRACTION = 0.04
# The steepest slope in an edge's window exceeds the mean slope, and the slope nearby, by these factors.
_MIN_PEAK_TO_MEAN_SLOPE = 1.5
_MIN_PEAK_TO_SURFACE_SLOPE = 3
# A pixel is on a surface if it is within this fraction of the step from it,
_MAX_SURFACE_DISTANCE = 0.05
# or if its 3x3 neighborhood varies by less than this fraction, as on a third surface between the two.
_MAX_SURFACE_SLOPE = 0.02


def snap_to_surfaces(image: ArrayOrTensor, scale: float, value_range: ArrayOrTensor) -> ArrayOrTensor:
    """Replace each pixel on the ramp of an edge by the nearer of its window's minimum and maximum.

    This is the morphological toggle mapping, restricted to edges: a plane of any slope is unchanged.

    Args:
        image: A finite HxWxC array or tensor.
        scale: The upsampling factor. The window's radius is 3/4 of it, and at least 4 pixels.
        value_range: The range of the target's values, for each channel.

    Returns:
        A new image, differentiable in `image`.
    """
    xp = get_namespace(image)
    radius = max(round(0.75 * scale), _MIN_RADIUS)
    low, high = compute_window_extrema(image, radius)
    step = high - low
    neighbor_low, neighbor_high = compute_window_extrema(image, 1)
    slope = neighbor_high - neighbor_low
    peak_slope = reduce_windows(slope, radius, xp.maximum)
    is_edge = (
        (step > _MIN_STEP_FRACTION * value_range)
        & (peak_slope * radius > _MIN_PEAK_TO_MEAN_SLOPE * step)
        & (peak_slope > _MIN_PEAK_TO_SURFACE_SLOPE * reduce_windows(slope, 2 * radius, xp.minimum))
    )
    margin = _MAX_SURFACE_DISTANCE * step
    is_flying = is_edge & (image - low > margin) & (high - image > margin) & (slope > _MAX_SURFACE_SLOPE * step)
    return xp.where(is_flying, xp.where(image - low < high - image, low, high), image)
