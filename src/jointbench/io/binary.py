"""Parsing of formats that consist of a short header and raw values."""

import math
import re
from pathlib import Path

import numpy as np

from .decoded import check_decoded_size

_MAX_HEADER_BYTES = 4096


def read_header(path: Path, pattern: re.Pattern[bytes]) -> re.Match[bytes]:
    """Match `pattern` at the start of the file, or raise `ValueError`."""
    with path.open("rb") as file:
        header = pattern.match(file.read(_MAX_HEADER_BYTES))
    if header is None:
        raise ValueError("invalid header")
    return header


def validate_shape(path: Path, width: int, height: int, channel_count: int) -> tuple[int, ...]:
    """Return the shape HxW or HxWxC, or raise `InputError` if it exceeds the size limit."""
    check_decoded_size(path, (height, width, channel_count))
    return (height, width) if channel_count == 1 else (height, width, channel_count)


def read_values(path: Path, offset: int, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """Read the array that extends from `offset` to the end of the file, or raise `ValueError` if its size differs."""
    expected_size = math.prod(shape) * np.dtype(dtype).itemsize
    actual_size = path.stat().st_size - offset
    # A line terminator of up to 2 bytes may follow the values.
    if not expected_size <= actual_size <= expected_size + 2:
        raise ValueError(f"the header declares {expected_size} bytes of values, but {actual_size} follow it")
    return np.fromfile(path, dtype, math.prod(shape), offset=offset).reshape(shape)
