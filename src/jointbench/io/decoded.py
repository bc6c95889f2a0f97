"""The contract of every file reader: its result, its size limit, and no output on the standard streams."""

import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..image.orientation import UPRIGHT
from ..image.validation import MAX_PIXELS, check_size

MAX_FILE_VALUES = 4 * MAX_PIXELS

# Without it, a second thread would save the null device as the original descriptor, and restore that.
_redirection_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class DecodedImage:
    """The pixels of a file and the metadata that determines their meaning.

    Attributes:
        values: HxW or HxWxC, in the stored dtype and the stored orientation.
        orientation: The EXIF orientation, from 1 to 8.
        has_alpha: Whether the file declares its last channel as alpha.
        white_level: The value of full intensity, if the header states one.
        nodata: The value that the header declares as a hole.
        palette: The flat RGB color table of a palette image, whose `values` are its colors.
        palette_indices: The HxW indices into `palette`.
    """

    values: np.ndarray
    orientation: int = UPRIGHT
    has_alpha: bool = False
    white_level: int | None = None
    nodata: float | None = None
    palette: list[int] | None = None
    palette_indices: np.ndarray | None = None


def check_decoded_size(path: Path, shape: Sequence[int]) -> None:
    """Raise `InputError` if an image of `shape` (height, width, ...) exceeds `MAX_PIXELS` or `MAX_FILE_VALUES`."""
    check_size(shape[0], shape[1], str(path))
    check_value_count(path, math.prod(shape))


def check_value_count(path: Path, value_count: int) -> None:
    """Raise `InputError` if `value_count` exceeds `MAX_FILE_VALUES`."""
    if value_count > MAX_FILE_VALUES:
        raise InputError(f"{path} holds {value_count} values; the limit is {MAX_FILE_VALUES // 10**6} million")


@contextmanager
def suppress_native_output() -> Iterator[None]:
    """Discard the diagnostics that OpenEXR and libtiff print for a corrupt file before they raise."""
    with _redirection_lock, Path(os.devnull).open("w") as null_file, redirect_stdout(null_file):
        saved_descriptor = os.dup(2)
        os.dup2(null_file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved_descriptor, 2)
            os.close(saved_descriptor)
