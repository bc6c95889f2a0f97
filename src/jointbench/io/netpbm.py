"""PFM, PGM and PPM.

Libraries rescale PFM by the header's scale and PGM by the header's maximum, which changes measured values.
"""

import math
import re
from pathlib import Path

import numpy as np

from .binary import read_header, read_values, validate_shape
from .decoded import DecodedImage

_SEPARATOR = rb"(?:\s|#[^\r\n]*[\r\n])+"
_INTEGER_FIELD = _SEPARATOR + rb"(\d{1,10})"
_PNM_HEADER = re.compile(rb"P([2356])" + _INTEGER_FIELD * 3 + rb"\s")
_PFM_HEADER = re.compile(rb"P([Ff])" + _INTEGER_FIELD * 2 + _SEPARATOR + rb"([-+.\deE]{1,40})[ \t\r]*\n")


def read_pfm(path: Path) -> DecodedImage:
    """Read a PFM file. The scale's sign gives the byte order, and its magnitude is ignored. Infinity becomes NaN."""
    header = read_header(path, _PFM_HEADER)
    shape = validate_shape(path, int(header[2]), int(header[3]), 3 if header[1] == b"F" else 1)
    image = read_values(path, header.end(), shape, "<f4" if float(header[4]) < 0 else ">f4")[::-1].astype(np.float32)
    image[np.isinf(image)] = np.nan
    return DecodedImage(image)


def write_pfm(path: Path, image: np.ndarray) -> None:
    """Write 1 or 3 channels, with infinity for NaN."""
    magic = {(): "Pf", (3,): "PF"}[image.shape[2:]]
    values = np.where(np.isnan(image), np.inf, image)[::-1].astype("<f4")
    path.write_bytes(f"{magic}\n{image.shape[1]} {image.shape[0]}\n-1.0\n".encode() + values.tobytes())


def read_pnm(path: Path) -> DecodedImage:
    """Read a PGM or PPM file without rescaling. The header's maximum becomes `white_level`."""
    header = read_header(path, _PNM_HEADER)
    shape = validate_shape(path, int(header[2]), int(header[3]), 3 if header[1] in b"36" else 1)
    white_level = int(header[4])
    dtype = "u1" if white_level < 256 else ">u2"
    offset = header.end()
    if header[1] in b"23":
        values = np.array([int(token) for token in path.read_bytes()[offset:].split()], dtype)
        return DecodedImage(values.reshape(shape), white_level=white_level)
    surplus_size = path.stat().st_size - offset - math.prod(shape) * np.dtype(dtype).itemsize
    if header[0].endswith(b"\r") and surplus_size > 0:  # the header ends with CR LF
        offset += 1
    return DecodedImage(read_values(path, offset, shape, dtype), white_level=white_level)


def write_pnm(path: Path, image: np.ndarray) -> None:
    """Write 1 or 3 channels of uint8 or uint16."""
    magic = {(): "P5", (3,): "P6"}[image.shape[2:]]
    header = f"{magic}\n{image.shape[1]} {image.shape[0]}\n{np.iinfo(image.dtype).max}\n"
    path.write_bytes(header.encode() + image.astype(image.dtype.newbyteorder(">")).tobytes())
