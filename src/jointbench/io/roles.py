"""Interpretation of a file by its role: as a map (a target or a ground truth), or as the guide of a map."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from ..errors import InputError
from ..image.orientation import UPRIGHT, apply_exif_orientation, select_aligned_guide
from ..image.validation import convert_target
from .atomic import atomic_write
from .containers import Selector
from .decoded import DecodedImage
from .formats import decode_file, get_supported_dtypes, insert_holes, mask_nodata, write
from .pairing import ROLE_NAMES
from .raster import KITTI_STEPS_PER_PIXEL, write_palette_png

GuideOrientation = Literal["auto", "upright", "stored"]

_EXR_DEPTH_NAMES = ("z", "depth")
_GUIDE_NAMES = (*ROLE_NAMES["guide"], "combined")
_MAX_DISPLAY_INTENSITY = 2
_DISPLAY_GAMMA = 2.2


@dataclass(frozen=True, eq=False)
class MapFile:
    """A file that was read as a map.

    Attributes:
        values: HxW or HxWxC, upright, with NaN in the holes that the file declares.
        stored_dtype: The file's dtype, which is an integer type even if `values` had to become float for NaN.
        orientation: The EXIF orientation that was applied.
        palette: The flat RGB color table, if `values` are palette indices.
    """

    values: np.ndarray
    stored_dtype: np.dtype
    orientation: int
    palette: list[int] | None = None


def _is_gray(values: np.ndarray) -> bool:
    """Return whether HxWxC `values` have one channel, or three equal ones."""
    return values.shape[2] in (1, 3) and all(
        np.array_equal(values[..., 0], values[..., channel], equal_nan=True) for channel in range(1, values.shape[2])
    )


def _extract_map_channels(path: Path, image: DecodedImage) -> np.ndarray:
    values = mask_nodata(image)
    if values.ndim == 2:
        return values
    if path.suffix.lower() == ".pfm" and not np.nan_to_num(values[..., 2]).any():
        return values[..., :2]  # PFM has 1 or 3 channels, so flow is stored with a third channel of 0
    if image.has_alpha:
        colors = values[..., :-1]
        alpha = image.values[..., -1]
        is_opaque = alpha == (np.iinfo(alpha.dtype).max if alpha.dtype.kind in "iu" else 1)
        is_transparent = alpha == 0
        if is_opaque.all():
            values = colors
        elif _is_gray(colors) and (is_opaque | is_transparent).all():
            return insert_holes(colors[..., 0], is_transparent)
    return values[..., 0] if _is_gray(values) else values


def read_map(path: Path, selector: Selector, *, as_labels: bool = False) -> MapFile:
    """Read a target or a ground truth.

    Opaque alpha is dropped, three equal channels become one, and the transparent pixels of a gray image become holes.
    A PFM file whose third channel is 0 is flow. An EXR file's Z channel or depth layer is its default image.

    Args:
        path: The file.
        selector: Selects the image, if the file holds several.
        as_labels: Return a palette image's indices instead of its colors.

    Raises:
        InputError: As for `read`.
    """
    if path.suffix.lower() == ".exr":
        selector = replace(selector, default_names=_EXR_DEPTH_NAMES)
    image = decode_file(path, selector)
    if as_labels and image.palette_indices is not None:
        indices = apply_exif_orientation(image.palette_indices, image.orientation)
        return MapFile(indices, indices.dtype, image.orientation, image.palette)
    values = apply_exif_orientation(_extract_map_channels(path, image), image.orientation)
    return MapFile(np.ascontiguousarray(values), image.values.dtype, image.orientation)


def _extract_guide_channels(path: Path, image: DecodedImage) -> np.ndarray:
    values = image.values[..., :-1] if image.has_alpha else image.values
    if image.white_level not in (None, 0, 255, 65535):
        return values / np.float32(image.white_level)
    if path.suffix.lower() == ".exr":
        values = np.nan_to_num(values, nan=0).clip(min=0)  # NaN lies outside the data window
        if values.max() > _MAX_DISPLAY_INTENSITY:  # high dynamic range: Reinhard's operator, then gamma
            return (values / (1 + values)) ** (1 / _DISPLAY_GAMMA)
    return values


def read_guide(
    path: Path, load_target: Callable[[], MapFile], selector: Selector, *, orientation: GuideOrientation = "auto"
) -> np.ndarray:
    """Read a guide, without alpha and scaled by a PGM or PPM header's maximum.

    Args:
        path: The guide's file.
        load_target: Returns the map that the guide must be aligned with. It is called only for a rotated guide.
        selector: Without its key, the image with a name such as "rgb" or "color" is selected.
        orientation: Whether to apply an EXIF orientation. "auto" applies it if the map has one too, and otherwise
            decides by `select_aligned_guide`.

    Raises:
        InputError: As for `read`, or "auto" cannot determine the orientation.
    """
    image = decode_file(path, replace(selector, default_names=_GUIDE_NAMES))
    values = _extract_guide_channels(path, image)
    if orientation == "stored" or image.orientation not in range(2, 9):
        return values
    target = load_target()
    if orientation == "upright" or target.orientation != UPRIGHT:
        return np.ascontiguousarray(apply_exif_orientation(values, image.orientation))
    guide = select_aligned_guide(convert_target(target.values, "the map", True), values, image.orientation)
    if guide is None:
        raise InputError(
            f"{path} has the EXIF orientation {image.orientation} and its map has none, and their edges do not show "
            "whether to apply it; remove the tag, or pass --guide-orientation upright or stored to apply"
        )
    return np.ascontiguousarray(guide)


def _round_to_integers(result: np.ndarray, dtype: np.dtype, hole_values: tuple[float, ...]) -> np.ndarray:
    """Round `result` to `dtype`, with 0 in its holes. No valid value is clipped onto one of `hole_values`."""
    limits = np.iinfo(dtype)
    low = limits.min + 1 if limits.min in hole_values else limits.min
    high = limits.max - 1 if limits.max in hole_values else limits.max
    # float64 rounds the maximum of a 64-bit type up, so the limit is the preceding float.
    clipped = result.astype(np.float64).round().clip(low, high if float(high) <= high else np.nextafter(high, 0))
    return np.where(np.isnan(result), 0, clipped).astype(dtype)


def write_map(
    path: Path,
    result: np.ndarray,
    dtype: np.dtype,
    hole_values: tuple[float, ...] = (),
    *,
    palette: list[int] | None = None,
) -> None:
    """Write a filtered map in its input's dtype, if the format of `path` has that dtype.

    Args:
        path: The output file. Flow is rounded to 1/64 pixel in a PNG file, and gets a third channel of 0 in a PFM file.
        result: HxW or HxWxC, with NaN in its holes. An integer file gets 0 there.
        dtype: The input's dtype.
        hole_values: The values that marked holes in the input.
        palette: The color table of a label map, which a PNG file keeps.

    Raises:
        InputError: The format cannot hold the values.
    """
    supported_dtypes = get_supported_dtypes(path)
    is_flow = result.shape[2:] == (2,)
    if is_flow and path.suffix.lower() == ".pfm":
        result = np.dstack([result, np.zeros_like(result[..., 0])])
    if palette is not None and path.suffix.lower() == ".png":
        with atomic_write(path) as temporary_path:
            write_palette_png(temporary_path, result, palette)
    elif supported_dtypes == (np.float32,) or result.dtype.kind != "f":
        write(path, result)
    elif dtype.kind == "b":
        write(path, result > 0.5)
    elif dtype.kind in "iu":
        write(path, _round_to_integers(result, dtype, hole_values))
    elif is_flow and path.suffix.lower() == ".png":
        write(path, np.round(result * KITTI_STEPS_PER_PIXEL) / KITTI_STEPS_PER_PIXEL)
    elif supported_dtypes or np.fmax.reduce(np.abs(result), axis=None) > float(np.finfo(dtype).max):
        write(path, result)  # float16 would overflow to infinity
    else:
        write(path, result.astype(dtype))
