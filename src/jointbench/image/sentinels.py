"""Detection of sentinels: the finite values with which cameras and renderers mark holes."""

from __future__ import annotations

import numpy as np

LOW_SENTINELS = (0, -1, -16, -999, -9999, -32767, -32768, -99999)
HIGH_SENTINELS = (9999, 32767, 65504, 65535, 99999)
# Covers 1e10, and the limits of int32, uint32, float32 and float64.
HUGE_MAGNITUDE = 1e9
_MASK_MAXIMA = (1, 255, 65535)
MIN_DISTINCT_COUNT = 24
MIN_GAP_FRACTION = 0.05
MIN_GAP_SPACINGS = 4
_MAX_SENTINELS_PER_END = 4
# A map may be stored as gray RGB. More channels are features.
_MAX_EQUAL_CHANNELS = 4


def find_sentinels(array: np.ndarray) -> tuple[float, ...]:
    """Return the values of `array` that mark holes, in ascending order.

    A sentinel is a conventional number (0, -1, -16, -999, -9999, -32767, -32768, -99999; 9999, 32767, 65504, 65535,
    99999; any magnitude from 1e9) at an end of the range, separated by a gap from the other values. The gap must
    exceed 4 times the spacing of the 24 nearest distinct values, and either their whole span or 5 % of the distance
    to the median. Masks, mattes, label maps and photographs have no such gap at 0. An image whose channels differ,
    such as optical flow, can only have sentinels of magnitude 1e9 or more.

    Args:
        array: HxW or HxWxC, of any real dtype. NaN and infinity are ignored.

    Returns:
        The sentinels, exactly as `array` stores them; empty if there is none.
    """
    if array.dtype.kind == "b" or not array.size:
        return ()
    if array.dtype == np.float16:
        array = array.astype(np.float32)
    low, high = float(np.fmin.reduce(array, axis=None)), float(np.fmax.reduce(array, axis=None))
    if not may_have_sentinels(low, high, array.shape[2] if array.ndim == 3 else 1):
        return ()
    if array.ndim == 3 and not _has_equal_channels(array):
        if max(-low, high) < HUGE_MAGNITUDE:
            return ()
        return tuple(value for value in _select_sentinels(array.ravel()) if abs(value) >= HUGE_MAGNITUDE)
    plane = array[..., 0] if array.ndim == 3 else array
    if low == 0 and not _is_high_candidate(high) and _is_dense_near_zero(plane):
        return ()
    return _select_sentinels(plane.ravel())


def may_have_sentinels(low: float, high: float, channel_count: int) -> bool:
    """Return False if the extrema `low` and `high` of an image already rule out any sentinel."""
    if channel_count > _MAX_EQUAL_CHANNELS:
        return max(-low, high) >= HUGE_MAGNITUDE
    return _is_low_candidate(low) or _is_high_candidate(high)


def _is_low_candidate(value: float) -> bool:
    return value in LOW_SENTINELS or value <= -HUGE_MAGNITUDE


def _is_high_candidate(value: float) -> bool:
    return value in HIGH_SENTINELS or value >= HUGE_MAGNITUDE


def _is_dense_near_zero(plane: np.ndarray) -> bool:
    """Return True if the smallest positive values show that 0 has no gap. This saves a sort of the whole image."""
    if plane.dtype.kind != "f":
        return bool((plane == 1).any())
    subsample = plane[::8, ::8]
    ordered = np.unique(subsample[subsample > 0])
    if len(ordered) < MIN_DISTINCT_COUNT:
        return False
    # These are the values up to the subsample's 24th, so they include the image's 24 smallest.
    nearest = np.unique(plane[(plane > 0) & (plane <= ordered[MIN_DISTINCT_COUNT - 1])])[:MIN_DISTINCT_COUNT]
    return bool(nearest[0] <= MIN_GAP_SPACINGS * np.median(np.diff(nearest)))


def _has_equal_channels(array: np.ndarray) -> bool:
    # The subsample rejects a color image at a fraction of the cost.
    return all(
        np.array_equal(image[..., 0], image[..., channel], equal_nan=True)
        for image in (array[::16, ::16], array)
        for channel in range(1, array.shape[2])
    )


def _count_finite_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct finite values in ascending order, as float64, and the count of each."""
    if values.dtype in (np.uint8, np.uint16):  # counting is several times faster than sorting these
        counts = np.bincount(values)
        distinct = np.flatnonzero(counts)
        return distinct.astype(np.float64), counts[distinct]
    distinct, counts = np.unique(values, return_counts=True)
    finite_mask = np.isfinite(distinct)
    return distinct[finite_mask].astype(np.float64), counts[finite_mask]


def _select_sentinels(values: np.ndarray) -> tuple[float, ...]:
    distinct, counts = _count_finite_values(values)
    is_uint16 = values.dtype == np.uint16
    if len(distinct) < 2:
        return (0.0,) if is_uint16 and distinct[0] == 0 else ()
    # distinct[start:stop] are the values. Start without all candidates, and take back each that has no gap.
    start, stop = 0, len(distinct)
    while start < min(stop - 1, _MAX_SENTINELS_PER_END) and _is_low_candidate(distinct[start]):
        start += 1
    while stop > max(start + 1, len(distinct) - _MAX_SENTINELS_PER_END) and _is_high_candidate(distinct[stop - 1]):
        stop -= 1
    while stop < len(distinct) and not _has_gap(distinct[stop], distinct[start:stop][::-1], counts[start:stop][::-1]):
        stop += 1
    while start > 0:
        candidate, others = distinct[start - 1], distinct[start:stop]
        if _has_gap(candidate, others, counts[start:stop]) or _is_conventional_hole(candidate, others, is_uint16):
            break
        start -= 1
    return tuple(map(float, (*distinct[:start], *distinct[stop:])))


def _has_gap(candidate: float, others: np.ndarray, counts: np.ndarray) -> bool:
    """Return whether `candidate` is separated from the distinct values `others`, which are ordered nearest first."""
    gap = abs(others[0] - candidate)
    if abs(candidate) >= HUGE_MAGNITUDE:
        return bool(gap > abs(others[-1] - others[0]) and abs(others[0]) < abs(candidate) / 2)
    if len(others) < MIN_DISTINCT_COUNT:
        # Few values give no spacing. Only a large number far outside their range is unambiguous.
        magnitude = np.abs(others).max()
        return bool(abs(candidate) >= 999 and magnitude > 0 and gap > 2 * magnitude)
    spacings = np.abs(np.diff(others[:MIN_DISTINCT_COUNT]))
    if gap > spacings.sum():
        return True
    is_matte = others[-1] in (0, *_MASK_MAXIMA) and counts[-1] > counts.sum() / 4
    if is_matte:
        return False
    median = others[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    return bool(gap > MIN_GAP_SPACINGS * np.median(spacings) and gap > MIN_GAP_FRACTION * abs(median - candidate))


def _is_conventional_hole(candidate: float, others: np.ndarray, is_uint16: bool) -> bool:
    """Return whether the sign or the dtype identifies a low `candidate` as a hole, whatever its gap."""
    if len(others) >= MIN_DISTINCT_COUNT:
        return bool(candidate < 0 <= others[0])  # a disparity may start at 0, next to its sentinel -1 or -16
    return bool(is_uint16 and others[0] > 255 and others[-1] < 65535)  # a few planes in millimeters
