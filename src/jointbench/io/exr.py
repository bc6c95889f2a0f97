"""OpenEXR."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ..errors import InputError
from .containers import Selector
from .decoded import DecodedImage, check_decoded_size, check_value_count, suppress_native_output

# This header attribute is set by `write_exr`, whose equal channels must read back as separate channels.
_WRITER_ATTRIBUTE = "jointbench"
# Channels of one layer that form one image, in the order of its last axis.
_CHANNEL_GROUPS = ("RGB", "RG", "XYZ", "XY", "UV")
# Alpha and subsampled chroma.
_AUXILIARY_CHANNELS = {"A", "RY", "BY"}


def _import_openexr() -> ModuleType:
    try:
        import OpenEXR
    except ImportError as error:
        raise InputError("EXR files need one more package: pip install OpenEXR") from error
    return OpenEXR


def _group_channels(channel_names: Iterable[str]) -> dict[str, list[str]]:
    """Return the images of one part, such as "RGB", "Z" or "layer.RGB", each with its channel names."""
    layers: dict[str, dict[str, str]] = defaultdict(dict)
    for name in channel_names:
        layer, separator, component = name.rpartition(".")
        layers[layer + separator][component.upper()] = name
    images = {}
    for prefix, channels in layers.items():
        is_single_channel = len(channels) == 1
        for group in _CHANNEL_GROUPS:
            if channels.keys() >= set(group):
                images[prefix + group] = [channels.pop(component) for component in group]
        for component, name in channels.items():
            if is_single_channel or component not in _AUXILIARY_CHANNELS:
                images[name] = [name]
    return images


def _select_channels(path: Path, parts: list[Any], selector: Selector) -> tuple[int, list[str]]:
    """Return the part index and the channel names of the selected image. A key may also name any single channel."""
    images: dict[str, tuple[int, list[str]]] = {}
    for index, part in enumerate(parts):
        prefix = f"{part.name()}/" if len(parts) > 1 else ""
        channel_names = [channel.name for channel in part.header["channels"]]
        for name in channel_names:
            if selector.key == prefix + name:
                return index, [name]
        images |= {prefix + name: (index, names) for name, names in _group_channels(channel_names).items()}
    return images[selector.select_name(path, images)]


def _get_window_shape(window: tuple[np.ndarray, np.ndarray]) -> tuple[int, int]:
    (left, top), (right, bottom) = (corner.tolist() for corner in window)
    return bottom - top + 1, right - left + 1


def _check_size(path: Path, parts: list[Any]) -> None:
    """Apply the size limit to all parts together, because the library decodes them all."""
    value_count = 0
    for part in parts:
        if "deep" in str(part.header.get("type", "")):
            raise InputError(f"{path} holds deep samples, which are not supported; flatten it first")
        height, width = _get_window_shape(part.header["dataWindow"])
        check_decoded_size(path, (height, width))
        check_decoded_size(path, _get_window_shape(part.header["displayWindow"]))
        value_count += height * width * len(part.header["channels"])
    check_value_count(path, value_count)


def _fit_to_display_window(image: np.ndarray, header: dict[str, Any]) -> np.ndarray:
    """Crop the HxWxC data window to the display window, and pad it with NaN."""
    display_shape = _get_window_shape(header["displayWindow"])
    left, top = (header["dataWindow"][0].astype(np.int64) - header["displayWindow"][0]).tolist()
    if (top, left) == (0, 0) and image.shape[:2] == display_shape:
        return image
    display = np.full((*display_shape, image.shape[2]), np.nan, np.float32)
    source = image[max(-top, 0) :, max(-left, 0) :]
    destination = display[max(top, 0) :, max(left, 0) :][: source.shape[0], : source.shape[1]]
    destination[...] = source[: destination.shape[0], : destination.shape[1]]
    return display


@suppress_native_output()
def read_exr(path: Path, selector: Selector) -> DecodedImage:
    """Read the image that `selector` selects, as float32 on the display window. Equal R, G and B become one channel."""
    exr = _import_openexr()
    parts = exr.File(str(path), header_only=True).parts
    _check_size(path, parts)
    part_index, channel_names = _select_channels(path, parts, selector)
    channels = exr.File(str(path), separate_channels=True).channels(part_index)
    planes = [channels[name].pixels for name in channel_names]
    header = parts[part_index].header
    is_foreign_color = len(planes) == 3 and _WRITER_ATTRIBUTE not in header
    if is_foreign_color and all(np.array_equal(plane, planes[0], equal_nan=True) for plane in planes[1:]):
        planes = planes[:1]
    image = _fit_to_display_window(np.stack(planes, axis=2, dtype=np.float32), header)
    return DecodedImage(image[..., 0] if len(planes) == 1 else image)


def write_exr(path: Path, image: np.ndarray) -> None:
    """Write 1 to 3 channels of float32 as Y, RG or RGB."""
    exr = _import_openexr()
    planes = np.moveaxis(np.atleast_3d(image), 2, 0)
    names = {1: "Y", 2: "RG", 3: "RGB"}[len(planes)]
    header = {"compression": exr.ZIP_COMPRESSION, "type": exr.scanlineimage, _WRITER_ATTRIBUTE: 1}
    exr.File(header, {name: plane.copy() for name, plane in zip(names, planes, strict=True)}).write(str(path))
