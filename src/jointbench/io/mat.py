"""MATLAB's MAT files. Version 5 is parsed here, because one corrupt byte can crash the reader of SciPy 1.18."""

import math
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ..errors import InputError
from .containers import LazyArray, Selector, select_array
from .decoded import DecodedImage
from .hdf5 import list_datasets

_Element = tuple[int, memoryview]

_HEADER_BYTES = 128
_MATRIX_TYPE = 14
_COMPRESSED_TYPE = 15
_STRUCT_CLASS = 2
_COMPLEX_FLAG = 0x800
_ELEMENT_DTYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_CLASS_DTYPES = dict(enumerate(["f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], 6))
# An upper bound on the size of a matrix's flags, shape and name.
_MAX_PREAMBLE_BYTES = 1024
_MAX_STRUCT_BYTES = 2**28


def _iterate_elements(data: memoryview, byte_order: str) -> Iterator[_Element]:
    """Yield each element's type and content. Content of up to 4 bytes is stored inside the tag."""
    while len(data) >= 8:
        element_type, size = struct.unpack_from(f"{byte_order}2I", data)
        if inline_size := element_type >> 16:
            yield element_type & 0xFFFF, data[4 : 4 + inline_size]
            data = data[8:]
        else:
            yield element_type, data[8 : 8 + size]
            padding = 0 if element_type == _COMPRESSED_TYPE else -size % 8
            data = data[8 + size + padding :]


def _iterate_subelements(element: _Element, byte_order: str, max_bytes: int) -> Iterator[_Element]:
    """Iterate over the elements of a matrix, decompressing at most `max_bytes`."""
    element_type, content = element
    if element_type == _COMPRESSED_TYPE:
        decompressor = zlib.decompressobj()
        decompressed = decompressor.decompress(content, max_bytes)
        if len(decompressed) < max_bytes and not decompressor.eof:
            raise ValueError("a compressed variable is truncated")
        element_type, content = next(_iterate_elements(memoryview(decompressed), byte_order))
    if element_type != _MATRIX_TYPE:
        raise ValueError("a variable is not a matrix")
    return _iterate_elements(content, byte_order)


def _load_matrix(element: _Element, byte_order: str, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    _, _, _, (value_type, content) = _iterate_subelements(
        element, byte_order, _MAX_PREAMBLE_BYTES + 8 * math.prod(shape)
    )
    # MATLAB stores a matrix in the narrowest type that holds its values.
    values = np.frombuffer(content, byte_order + _ELEMENT_DTYPES[value_type])
    return values.reshape(shape, order="F").astype(dtype, order="C")


def _iterate_fields(path: Path, element: _Element, byte_order: str) -> Iterator[tuple[str, _Element]]:
    """Yield the name and the matrix of each field of a 1x1 struct."""
    _, _, _, (_, name_length), (_, names), *fields = _iterate_subelements(element, byte_order, _MAX_STRUCT_BYTES)
    if sum(len(content) for _, content in fields) > _MAX_STRUCT_BYTES - len(names) - _MAX_PREAMBLE_BYTES:
        raise InputError(f"{path} holds a struct that exceeds the limit of {_MAX_STRUCT_BYTES >> 20} MiB")
    (stride,) = struct.unpack(f"{byte_order}I", name_length)
    for index, field in enumerate(fields):
        yield bytes(names[index * stride : (index + 1) * stride]).partition(b"\0")[0].decode(), field


def _iterate_variables(
    path: Path, element: _Element, byte_order: str, field_path: str = ""
) -> Iterator[tuple[str, LazyArray | None]]:
    """Yield a variable, or the fields of a struct as "struct/field". None stands for one without real numbers."""
    subelements = _iterate_subelements(element, byte_order, _MAX_PREAMBLE_BYTES)
    (flags,) = struct.unpack_from(f"{byte_order}I", next(subelements)[1])
    matrix_class = flags & 0xFF
    if flags & _COMPLEX_FLAG or matrix_class not in (_STRUCT_CLASS, *_CLASS_DTYPES):
        yield field_path, None
        return
    shape = tuple(np.frombuffer(next(subelements)[1], f"{byte_order}u4").tolist())
    name = field_path or bytes(next(subelements)[1]).decode()
    if matrix_class != _STRUCT_CLASS:
        load = partial(_load_matrix, element, byte_order, shape, _CLASS_DTYPES[matrix_class])
        yield name, LazyArray(path, shape, load)
    elif shape == (1, 1):
        for field_name, field in _iterate_fields(path, element, byte_order):
            if len(field[1]):  # an unset field is an empty element
                yield from _iterate_variables(path, field, byte_order, f"{name}/{field_name}")
    else:
        yield name, None


def _list_version_5_variables(path: Path) -> dict[str, LazyArray | None]:
    data = path.read_bytes()
    byte_order = {b"IM": "<", b"MI": ">"}[data[_HEADER_BYTES - 2 : _HEADER_BYTES]]
    elements = _iterate_elements(memoryview(data)[_HEADER_BYTES:], byte_order)
    return dict(variable for element in elements for variable in _iterate_variables(path, element, byte_order))


def read_mat(path: Path, selector: Selector) -> DecodedImage:
    """Read the variable or struct field that `selector` selects, from a file of version 5 or 7.3."""
    import h5py

    if not h5py.is_hdf5(path):
        return select_array(path, _list_version_5_variables(path), selector)
    # Version 7.3 is HDF5 with the axes reversed. The group "#refs#" holds the contents of cell arrays.
    with h5py.File(path, "r") as file:
        arrays = {
            name: None if dataset is None else LazyArray(path, dataset.shape[::-1], partial(np.transpose, dataset))
            for name, dataset in list_datasets(file).items()
            if not name.startswith("#")
        }
        return select_array(path, arrays, selector)


def write_mat(path: Path, image: np.ndarray) -> None:
    """Write a file of version 5 with the variable "image"."""
    import scipy.io

    scipy.io.savemat(path, {"image": image}, appendmat=False)
