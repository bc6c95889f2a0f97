"""NumPy's NPY and NPZ formats. Pickled arrays are never loaded."""

import zipfile
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from ..image.validation import validate_image
from .containers import LazyArray, Selector, select_array
from .decoded import DecodedImage, check_decoded_size


def read_npy(path: Path) -> DecodedImage:
    """Read an NPY file. It is memory-mapped first, so that the size limit applies before any value is read."""
    mapped_array = npy_format.open_memmap(path, "r")
    if mapped_array.ndim >= 2:
        check_decoded_size(path, mapped_array.shape)
    return DecodedImage(np.array(validate_image(mapped_array, str(path))))


def write_npy(path: Path, image: np.ndarray) -> None:
    """Write an NPY file."""
    with path.open("wb") as file:
        np.save(file, image, allow_pickle=False)


def _load_member(archive: zipfile.ZipFile, member_name: str) -> np.ndarray:
    with archive.open(member_name) as file:
        return npy_format.read_array(file, allow_pickle=False)


def _open_member(path: Path, archive: zipfile.ZipFile, member_name: str) -> LazyArray | None:
    """Parse a member's header. Return None unless it holds real numbers."""
    with archive.open(member_name) as file:
        is_version_1 = npy_format.read_magic(file) == (1, 0)
        read_array_header = npy_format.read_array_header_1_0 if is_version_1 else npy_format.read_array_header_2_0
        shape, _, dtype = read_array_header(file)
    return LazyArray(path, shape, partial(_load_member, archive, member_name)) if dtype.kind in "buif" else None


def read_npz(path: Path, selector: Selector) -> DecodedImage:
    """Read the array of an NPZ archive that `selector` selects."""
    with zipfile.ZipFile(path) as archive:
        member_names = [name for name in archive.namelist() if name.endswith(".npy")]
        arrays = {name.removesuffix(".npy"): _open_member(path, archive, name) for name in member_names}
        return select_array(path, arrays, selector)


def write_npz(path: Path, image: np.ndarray) -> None:
    """Write an NPZ archive with the array "image"."""
    with path.open("wb") as file:
        np.savez(file, image=image, allow_pickle=False)
