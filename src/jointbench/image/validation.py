"""Validation of users' arrays, and their conversion to the dtypes that methods receive."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .sentinels import find_sentinels

MAX_PIXELS = 100_000_000
MAX_CHANNELS = 2048
MAX_GUIDE_CHANNELS = 16
# Pixels times channels, which is 8 GiB of float32.
MAX_VALUES = 2**31

_GUIDE_BIT_DEPTHS = (10, 12, 14, 16)

Holes = float | Sequence[float] | np.ndarray | Literal["auto"] | None


def check_size(height: int, width: int, description: str, channel_count: int = 1) -> None:
    """Raise `InputError`, naming `description`, for an image that reaches `MAX_PIXELS` or exceeds `MAX_VALUES`."""
    if height * width >= MAX_PIXELS:
        raise InputError(f"{description} is {width}x{height}; the limit is {MAX_PIXELS // 10**6} million pixels")
    if height * width * channel_count > MAX_VALUES:
        raise InputError(
            f"{description} is {width}x{height} with {channel_count} channels; the limit is {MAX_VALUES} values"
        )


def check_shape(shape: tuple[int, ...], description: str) -> None:
    """Raise `InputError`, naming `description`, unless `shape` is a non-empty HxW or HxWxC within the limits."""
    if len(shape) not in (2, 3) or 0 in shape:
        raise InputError(f"{description} must be HxW or HxWxC and not empty, but its shape is {shape}")
    channel_count = shape[2] if len(shape) == 3 else 1
    if channel_count > MAX_CHANNELS:
        raise InputError(f"{description} has shape {shape}; channels come last, and the limit is {MAX_CHANNELS}")
    check_size(shape[0], shape[1], description, channel_count)


def _convert_to_array(value: object, description: str) -> np.ndarray:
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{description} cannot be converted to an array: {error}") from error


def validate_image(image: ArrayLike, description: str) -> np.ndarray:
    """Return `image` as an HxW or HxWxC array in native byte order. A masked array's masked values become NaN.

    Raises:
        InputError: `image` is not real, has another shape or exceeds a size limit. The message names `description`.
    """
    array = _convert_to_array(image, description)
    if array.dtype.kind not in "buif":
        raise InputError(f"{description} must be an array of real numbers, not of {array.dtype}")
    check_shape(array.shape, description)
    if isinstance(image, np.ma.MaskedArray):
        return np.where(image.mask, np.nan, array)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def validate_holes(holes: object) -> Literal["auto"] | tuple[float, ...] | np.ndarray:
    """Return a `holes` argument as "auto", a tuple of values (empty for None) or a boolean mask.

    Raises:
        InputError: `holes` is none of these.
    """
    if holes is None:
        return ()
    if isinstance(holes, str) and holes == "auto":
        return "auto"
    array = _convert_to_array(list(holes) if isinstance(holes, set | frozenset) else holes, "holes")
    if array.dtype.kind == "b" and array.ndim >= 2:
        return array
    if array.dtype.kind in "uif" and array.ndim <= 1:
        return tuple(array.ravel().tolist())
    received = f"an array of {array.dtype} with shape {array.shape}" if array.ndim >= 2 else repr(holes)
    raise InputError(f"holes must be 'auto', None, one or several numbers, or a boolean mask, got {received}")


def resolve_hole_values(array: np.ndarray, guided: bool, holes: Holes = "auto") -> tuple[float, ...]:
    """Return the finite values that mark holes in `array`.

    Args:
        array: A validated target or ground truth.
        guided: Whether it has a guide. A uint8 image without one is a photograph, whose 0 is a value.
        holes: "auto" applies `find_sentinels`. None and a mask give no values.

    Raises:
        InputError: `holes` is invalid.
    """
    holes = validate_holes(holes)
    if isinstance(holes, str):
        return find_sentinels(array) if guided or array.dtype != np.uint8 else ()
    return holes if isinstance(holes, tuple) else ()


def _find_hole_mask(array: np.ndarray, guided: bool, holes: Holes) -> np.ndarray | None:
    """Return the HxW mask of the holes that `holes` marks, or None if it marks none."""
    holes = validate_holes(holes)
    if isinstance(holes, np.ndarray):
        if holes.shape not in (array.shape, array.shape[:2], (*array.shape[:2], 1)):
            raise InputError(f"the holes mask has shape {holes.shape}, but the target has shape {array.shape}")
        return np.atleast_3d(holes).any(axis=2)
    hole_values = resolve_hole_values(array, guided, holes)
    if not hole_values:
        return None
    with np.errstate(over="ignore"):
        mask = np.logical_or.reduce([array == value for value in hole_values])
    if mask.ndim == 2:
        return mask
    # An explicit value may be valid in a single channel, as 0 is in flow. A detected sentinel is valid in none.
    return mask.any(axis=2) if isinstance(holes, str) else mask.all(axis=2)


def convert_target(image: ArrayLike, description: str, guided: bool, holes: Holes = "auto") -> np.ndarray:
    """Convert a target or a ground truth to float32 that is not finite in its holes.

    Args:
        image: HxW or HxWxC, of any real dtype.
        description: Names the image in error messages.
        guided: Whether the image has a guide; see `resolve_hole_values`.
        holes: "auto", None, one or several values, or a boolean mask that is true in the holes.

    Returns:
        An array of the shape of `image`, which may be `image` itself.

    Raises:
        InputError: `image` or `holes` is invalid.
    """
    array = validate_image(image, description)
    hole_mask = _find_hole_mask(array, guided, holes)
    with np.errstate(over="ignore"):
        values = array.astype(np.float32, copy=hole_mask is not None)
    if hole_mask is not None:
        values[hole_mask] = np.nan
    return values


def has_constant_alpha(guide: np.ndarray) -> bool:
    """Return whether an HxWxC array or tensor has 2 or 4 channels, of which the last is constant."""
    return guide.shape[2] in (2, 4) and bool((guide[..., -1] == guide[0, 0, -1]).all())


def convert_guide(image: ArrayLike, description: str = "the guide") -> np.ndarray:
    """Convert a guide to HxWxC, as uint8 or as float32 in [0, 1].

    Integers are divided by the maximum of the smallest bit depth that holds them: 8, 10, 12, 14 or 16. A constant
    second or fourth channel is alpha, and is dropped.

    Args:
        image: HxW or HxWxC with up to 16 channels; integers from 0 to 65535, or floats in [0, 1].
        description: Names the image in error messages.

    Raises:
        InputError: `image` has too many channels, or values that are out of range or not finite.
    """
    array = np.atleast_3d(validate_image(image, description))
    if array.shape[2] > MAX_GUIDE_CHANNELS:
        raise InputError(
            f"{description} must have at most {MAX_GUIDE_CHANNELS} channels, with the channels last, "
            f"but its shape is {array.shape}"
        )
    if has_constant_alpha(array):
        array = array[..., :-1]
    if array.dtype == np.uint8:
        return array
    low, high = float(array.min()), float(array.max())
    if not np.isfinite(low + high):
        raise InputError(f"{description} contains NaN or infinity; only the target may have holes")
    if array.dtype.kind in "iu":
        if low < 0 or high > 65535:
            raise InputError(f"{description} ranges from {low:g} to {high:g}; pass uint8, uint16 or floats in [0, 1]")
        if high <= 255:
            return array.astype(np.uint8)
        white_level = next(2**bit_depth - 1 for bit_depth in _GUIDE_BIT_DEPTHS if high < 2**bit_depth)
        return np.multiply(array, np.float32(1 / white_level), dtype=np.float32)
    # The margin admits noise and ringing, and rejects a guide in 0-255.
    if low < -1 or high > 2:
        raise InputError(
            f"{description} ranges from {low:g} to {high:g}; a float guide must lie in [0, 1], so scale it"
        )
    return array.astype(np.float32, copy=False)


def convert_confidence(confidence: ArrayLike, target_shape: tuple[int, ...]) -> np.ndarray:
    """Convert the weights of a target's samples to float32 hxw in [0, 1].

    Floats in [0, 1] are kept. Any other scale, such as ARKit's 0, 1 and 2, is divided by its maximum. NaN is 0.

    Raises:
        InputError: `confidence` does not have the target's height and width, or has a negative or infinite value.
    """
    array = validate_image(confidence, "confidence")
    if array.shape not in (target_shape[:2], (*target_shape[:2], 1)):
        raise InputError(f"confidence has shape {array.shape}, but must have the target's {target_shape[:2]}")
    weights = np.where(np.isnan(array), 0, array).reshape(target_shape[:2]).astype(np.float64)
    low, high = weights.min(), weights.max()
    if low < 0 or not 0 < high < np.inf:
        raise InputError(f"confidence ranges from {low:g} to {high:g}; it must be finite, at least 0 and not all 0")
    return (weights / max(high, 1)).astype(np.float32)
