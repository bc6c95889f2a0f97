"""Raw little-endian float32 after a fixed header: Middlebury's FLO, Sintel's DPT, Gipuma's DMB and COLMAP's BIN."""

import re
import struct
from pathlib import Path

import numpy as np

from ..errors import InputError
from .binary import read_header, read_values, validate_shape
from .decoded import DecodedImage

_MIDDLEBURY_HEADER = re.compile(rb"PIEH(.{8})", re.DOTALL)
_DMB_HEADER = re.compile(rb"\x01\0\0\0(.{12})", re.DOTALL)
_COLMAP_HEADER = re.compile(rb"(\d{1,10})&(\d{1,10})&(\d{1,10})&")
_MAX_FLOW = 1e9


def _read_middlebury(path: Path, channel_count: int) -> np.ndarray:
    header = read_header(path, _MIDDLEBURY_HEADER)
    width, height = struct.unpack("<2I", header[1])
    return read_values(path, header.end(), validate_shape(path, width, height, channel_count), "<f4")


def write_middlebury(path: Path, image: np.ndarray) -> None:
    """Write the layout that FLO and DPT share: "PIEH", the width, the height and the interleaved channels."""
    path.write_bytes(b"PIEH" + struct.pack("<2I", image.shape[1], image.shape[0]) + image.astype("<f4").tobytes())


def read_flo(path: Path) -> DecodedImage:
    """Read optical flow. A vector with a component above 1e9 is unknown, and becomes NaN."""
    flow = _read_middlebury(path, 2)
    is_valid = np.abs(flow) <= _MAX_FLOW
    flow[~(is_valid[..., 0] & is_valid[..., 1])] = np.nan
    return DecodedImage(flow)


def write_flo(path: Path, flow: np.ndarray) -> None:
    """Write optical flow, with 1e10 for every component that is not finite."""
    write_middlebury(path, np.where(np.isfinite(flow), flow, 10 * _MAX_FLOW))


def read_dpt(path: Path) -> DecodedImage:
    """Read a Sintel depth map."""
    return DecodedImage(_read_middlebury(path, 1))


def read_dmb(path: Path) -> DecodedImage:
    """Read a map whose header is four int32: the type 1, the height, the width and the interleaved channel count."""
    header = read_header(path, _DMB_HEADER)
    height, width, channel_count = struct.unpack("<3I", header[1])
    return DecodedImage(read_values(path, header.end(), validate_shape(path, width, height, channel_count), "<f4"))


def write_dmb(path: Path, image: np.ndarray) -> None:
    """Write the format of `read_dmb`."""
    path.write_bytes(struct.pack("<4I", 1, *np.atleast_3d(image).shape) + image.astype("<f4").tobytes())


def read_colmap(path: Path) -> DecodedImage:
    """Read a COLMAP depth or normal map: the text "width&height&channels&", then one plane per channel."""
    try:
        header = read_header(path, _COLMAP_HEADER)
    except ValueError as error:
        raise InputError(f"{path} is not a COLMAP map: it does not start with 'width&height&channels&'") from error
    width, height, channel_count = map(int, header.groups())
    shape = validate_shape(path, width, height, channel_count)
    planes = read_values(path, header.end(), (channel_count, height, width), "<f4")
    return DecodedImage(np.moveaxis(planes, 0, 2).reshape(shape))


def write_colmap(path: Path, image: np.ndarray) -> None:
    """Write the format of `read_colmap`."""
    planes = np.moveaxis(np.atleast_3d(image), 2, 0)
    channel_count, height, width = planes.shape
    path.write_bytes(f"{width}&{height}&{channel_count}&".encode() + planes.astype("<f4").tobytes())
