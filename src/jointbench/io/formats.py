"""Reading and writing of images, depth maps and flow, in the format that a file's suffix names."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, format_error, make_unknown_name_error
from ..image.orientation import apply_exif_orientation
from ..image.validation import validate_image
from ..typedefs import PathLike
from . import exr, hdf5, mat, netpbm, npy, raster, raw_float, tiff
from .atomic import atomic_write
from .containers import Selector
from .decoded import DecodedImage

_Reader = Callable[[Path, Selector], DecodedImage]


class _Format(NamedTuple):
    """`write` is None for a lossy format. `dtypes` are the storable ones, narrowest first, or empty for any."""

    read: _Reader
    write: Callable[[Path, np.ndarray], None] | None = None
    dtypes: tuple[type, ...] = ()


def _reject_key(read_image: Callable[[Path], DecodedImage]) -> _Reader:
    """Adapt the reader of a format that holds one image."""

    def read_only_image(path: Path, selector: Selector) -> DecodedImage:
        if selector.key is not None:
            raise InputError(f"{path} holds one image without a name; omit {selector.option} {selector.key!r}")
        return read_image(path)

    return read_only_image


_UNSIGNED = (np.uint8, np.uint16)
_FLOAT32 = (np.float32,)
_FORMATS = {
    ".png": _Format(_reject_key(raster.read_raster), raster.write_png, _UNSIGNED),
    ".bmp": _Format(_reject_key(raster.read_raster), raster.write_bmp, (np.uint8,)),
    ".pfm": _Format(_reject_key(netpbm.read_pfm), netpbm.write_pfm, _FLOAT32),
    ".flo": _Format(_reject_key(raw_float.read_flo), raw_float.write_flo, _FLOAT32),
    ".dpt": _Format(_reject_key(raw_float.read_dpt), raw_float.write_middlebury, _FLOAT32),
    ".dmb": _Format(_reject_key(raw_float.read_dmb), raw_float.write_dmb, _FLOAT32),
    ".bin": _Format(_reject_key(raw_float.read_colmap), raw_float.write_colmap, _FLOAT32),
    ".exr": _Format(exr.read_exr, exr.write_exr, _FLOAT32),
    ".npy": _Format(_reject_key(npy.read_npy), npy.write_npy),
    ".npz": _Format(npy.read_npz, npy.write_npz),
    ".mat": _Format(mat.read_mat, mat.write_mat),
    **dict.fromkeys([".h5", ".hdf5"], _Format(hdf5.read_hdf5, hdf5.write_hdf5)),
    **dict.fromkeys([".tif", ".tiff"], _Format(tiff.read_tiff, tiff.write_tiff)),
    **dict.fromkeys([".pgm", ".ppm", ".pnm"], _Format(_reject_key(netpbm.read_pnm), netpbm.write_pnm, _UNSIGNED)),
    **dict.fromkeys([".jpg", ".jpeg", ".webp"], _Format(_reject_key(raster.read_raster))),
}
SUFFIXES = frozenset(_FORMATS)


def _get_format(path: Path) -> _Format:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: {make_unknown_name_error('file type', path.suffix, _FORMATS)}")
    return _FORMATS[path.suffix.lower()]


def decode_file(path: Path, selector: Selector) -> DecodedImage:
    """Return the image that `selector` selects in the file `path`, as stored. It raises like `read`."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    file_format = _get_format(path)
    try:
        image = file_format.read(path, selector)
        return replace(image, values=validate_image(image.values, str(path)))
    except InputError:
        raise
    except (PermissionError, MemoryError, ImportError) as error:
        raise InputError(f"cannot read {path} ({format_error(error)})") from error
    except Exception as error:  # each decoder has its own exception types
        raise InputError(f"{path} cannot be decoded as a {path.suffix} file ({format_error(error)})") from error


def insert_holes(values: np.ndarray, hole_mask: np.ndarray) -> np.ndarray:
    """Return `values` with NaN where `hole_mask` is true. Integers become floats only if there is a hole."""
    if not hole_mask.any():
        return values
    return np.where(hole_mask, np.nan, values.astype(np.promote_types(values.dtype, np.float32)))


def mask_nodata(image: DecodedImage) -> np.ndarray:
    """Return the values with NaN for `image.nodata`."""
    if image.nodata is None:
        return image.values
    with np.errstate(over="ignore"):
        return insert_holes(image.values, image.values == image.nodata)


def read(path: PathLike, *, key: str | int | None = None) -> np.ndarray:
    """Read an image, a depth map or a flow field.

    Args:
        path: The file. Its suffix names the format.
        key: The image to read from a file that holds several: an array of NPZ, HDF5 or MAT, a part, layer or channel
            of EXR, or a page index of TIFF. "name[3]" is frame 3 of a stack.

    Returns:
        HxW or HxWxC, upright, in the file's dtype and unit, with colors as RGB. Holes that the format declares are NaN.
        Sentinels such as 0 are unchanged; `apply` detects them.

    Raises:
        InputError: The file is missing, undecodable or over the size limit, or `key` does not select one image.
    """
    image = decode_file(Path(path).expanduser(), Selector(None if key is None else str(key)))
    return np.ascontiguousarray(apply_exif_orientation(mask_nodata(image), image.orientation))


def get_supported_dtypes(path: Path) -> tuple[type, ...]:
    """Return the dtypes that the format of `path` stores, or () for any. Raise `InputError` if it is not writable."""
    file_format = _get_format(path)
    if file_format.write is None:
        raise InputError(f"{path}: {path.suffix} is lossy and would change the values; use .png, .tiff or .npy")
    return file_format.dtypes


def _has_equal_values(image: np.ndarray, copy: np.ndarray) -> bool:
    """Compare integers exactly, and floats to float32 precision with all non-finite values as equal."""
    if np.atleast_3d(image).shape != np.atleast_3d(copy).shape:
        return False
    copy = copy.reshape(image.shape)
    if np.array_equal(image, copy):
        return True
    if image.dtype.kind != "f":
        return False
    is_valid = np.isfinite(image)
    return np.array_equal(is_valid, np.isfinite(copy)) and np.allclose(copy[is_valid], image[is_valid], 1e-7, 0)


def _convert_for_storage(path: Path, image: np.ndarray) -> np.ndarray:
    """Return `image` in the narrowest dtype of the format of `path` that holds it, or else in the widest."""
    dtypes = get_supported_dtypes(path)
    if not dtypes:
        return image
    if image.shape[2:] == (1,):
        image = image[..., 0]
    with np.errstate(invalid="ignore", over="ignore"):
        if path.suffix.lower() == ".png" and image.dtype.kind == "f" and image.shape[2:] == (2,):
            return raster.encode_kitti_flow(image)
        if image.dtype in dtypes:
            return image
        return image.astype(next((d for d in dtypes if _has_equal_values(image, image.astype(d))), dtypes[-1]))


def write(path: PathLike, array: ArrayLike) -> None:
    """Write an image atomically, such that `read` returns the same values.

    Args:
        path: The file. Its suffix names the format. Missing directories are created.
        array: HxW or HxWxC real numbers.

    Raises:
        InputError: The format cannot hold the values. An existing file is then unchanged.
    """
    file_path = Path(path).expanduser()
    image = validate_image(array, "the image")
    stored_image = np.ascontiguousarray(_convert_for_storage(file_path, image))
    write_image = _get_format(file_path).write
    assert write_image is not None
    message = (
        f"{file_path}: {file_path.suffix} cannot hold these {image.dtype} values of shape {image.shape}; "
        "use .npy or .tiff"
    )
    with atomic_write(file_path) as temporary_path:
        try:
            write_image(temporary_path, stored_image)
            is_preserved = _has_equal_values(image, read(temporary_path))
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(message) from error
        if not is_preserved:
            raise InputError(message)
