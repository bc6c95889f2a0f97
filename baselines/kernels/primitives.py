"""Aligned buffers, row loads and stores, and a vectorizable exponential."""

from typing import Any

import numba
import numpy as np
from numba import types

from jointbench.jit import intrinsic, jit_no_alloc, jit_serial

Array = np.ndarray


def count_row_bands(row_count: int, min_band_height: int) -> int:
    """Return the number of row bands to process in parallel: one per thread, each of `min_band_height` rows or more."""
    return max(min(numba.get_num_threads(), row_count // max(min_band_height, 1)), 1)


@intrinsic
def _bitcast_to_float32(_: Any, bits: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.float32))

    return types.float32(types.int32), generate_code


@jit_no_alloc
def store_row(plane: Array, row: Array, channel: int) -> None:
    """Copy the planar row `plane` into `channel` of the WxC `row`."""
    if row.shape[1] == 1:
        values = row.flat
        for x in range(len(row)):
            values[x] = plane[x]
    else:
        for x in range(len(row)):
            row[x, channel] = plane[x]


@jit_serial
def allocate_aligned(plane_count: int, row_count: int, min_width: int, like: Array) -> Array:
    """Return zeros with the dtype of `like`, in rows of at least `min_width` elements aligned to 64 bytes."""
    pitch = (min_width + 15) // 16 * 16
    if pitch % 256 == 0:  # rows with a power-of-two pitch would map to the same cache sets
        pitch += 16
    size = plane_count * row_count * pitch
    buffer = np.zeros(size + 16, like.dtype)
    offset = -np.int64(buffer.ctypes.data) % 64 // buffer.itemsize
    return buffer[offset : offset + size].reshape(plane_count, row_count, pitch)


@jit_no_alloc
def approximate_exp2_negative(exponent: np.float32) -> np.float32:
    """Return 2 ** -min(exponent, 60) for `exponent` >= 0, to a relative error of 4e-6. Unlike `exp`, it vectorizes."""
    x = -min(exponent, np.float32(60))
    integer = np.floor(x)
    fraction = x - integer
    series = (np.float32(0.0134266845) * fraction + np.float32(0.0522424746)) * fraction + np.float32(0.2412802148)
    series = (series * fraction + np.float32(0.6930448449)) * fraction + np.float32(1)
    return series * _bitcast_to_float32(np.int32((np.int32(integer) + np.int32(127)) << np.int32(23)))


@jit_no_alloc
def reflect_index(index: int, size: int) -> int:
    """Map `index` into [0, size) by symmetric reflection: c b a | a b c | c b a."""
    index %= 2 * size
    return index if index < size else 2 * size - 1 - index


@jit_no_alloc
def load_row(image: Array, y: int, scale: float, offset: float, margin: int, planes: Array) -> None:
    """Write `image[y] * scale + offset` of an HxWxC image to C planar rows, with `margin` reflected pixels per side."""
    height, width, channel_count = image.shape
    row = image[reflect_index(y, height)]
    values = row.flat
    if channel_count == 3:
        red, green, blue = planes[0, margin:], planes[1, margin:], planes[2, margin:]
        for x in range(width):
            red[x] = planes.dtype.type(values[3 * x]) * scale + offset
            green[x] = planes.dtype.type(values[3 * x + 1]) * scale + offset
            blue[x] = planes.dtype.type(values[3 * x + 2]) * scale + offset
    elif channel_count == 1:
        gray = planes[0, margin:]
        for x in range(width):
            gray[x] = planes.dtype.type(values[x]) * scale + offset
    else:
        for channel in range(channel_count):
            plane = planes[channel, margin:]
            for x in range(width):
                plane[x] = planes.dtype.type(row[x, channel]) * scale + offset
    for x in range(margin):
        left_source = margin + reflect_index(-1 - x, width)
        right_source = margin + reflect_index(width + x, width)
        for channel in range(channel_count):
            planes[channel, margin - 1 - x] = planes[channel, left_source]
            planes[channel, margin + width + x] = planes[channel, right_source]
