"""Selection of one image in a file that can hold several: NPZ, HDF5, MAT, EXR and TIFF."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..errors import InputError, format_name_list
from .decoded import DecodedImage, check_decoded_size, check_value_count

# Camera and pose matrices have at most 4 rows and columns.
_MAX_MATRIX_SIZE = 4
# A longer last axis of three is a width, so the first axis holds channels or frames.
_MAX_LAST_AXIS_CHANNELS = 64
_MAX_FIRST_AXIS_CHANNELS = 4
_FRAME_KEY = re.compile(r"(.*)\[(\d{1,9})\]")


class StoredArray(Protocol):
    """An array that is decoded when it is indexed, such as an `h5py.Dataset`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: Any, /) -> np.ndarray: ...


@dataclass(frozen=True)
class LazyArray:
    """A `StoredArray` of the file `path` that `load` can only decode completely."""

    path: Path
    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]

    def __getitem__(self, index: Any, /) -> np.ndarray:
        check_value_count(self.path, math.prod(self.shape))
        return self.load()[index]


@dataclass(frozen=True)
class Selector:
    """The rule that selects one of a file's images.

    Attributes:
        key: An image's name, or a unique run of its components, which "/" and "." separate.
        default_names: Without `key`, the image with a component in these lowercase names is selected, if it is unique.
        option: The name of the argument that sets `key`, for error messages.
    """

    key: str | None = None
    default_names: tuple[str, ...] = ()
    option: str = "key="

    def select_name(self, path: Path, names: Collection[str]) -> str:
        """Return the selected one of `names`, or raise an `InputError` that lists them."""
        if not names:
            raise InputError(f"{path} holds no image")
        if self.key is not None:
            if self.key in names:
                return self.key
            pattern = re.compile(rf"(^|[/.]){re.escape(self.key.strip('/'))}($|[/.])")
            matches = [name for name in names if pattern.search(name)]
            if len(matches) != 1:
                raise InputError(f"{path}: {self.option} {self.key!r} must name one of: {format_name_list(names)}")
            return matches[0]
        matches = [name for name in names if set(re.split(r"[/.]", name.lower())) & set(self.default_names)]
        if len(matches) != 1 and len(names) > 1:
            raise InputError(f"{path} holds several images; select one with {self.option}: {format_name_list(names)}")
        return (matches or list(names))[0]


def _could_be_image(shape: tuple[int, ...]) -> bool:
    return sum(length > _MAX_MATRIX_SIZE for length in shape) >= 2


def _load_image(path: Path, name: str, array: StoredArray, index: tuple[int, ...], option: str) -> np.ndarray:
    """Decode `array[index]` as HxW or HxWxC, without leading axes of length 1 and with the channels last."""
    shape = array.shape[len(index) :]
    while len(shape) > 2 and shape[0] == 1 and (len(shape) > 3 or shape[2] > _MAX_FIRST_AXIS_CHANNELS):
        index += (0,)
        shape = shape[1:]
    is_width_last = len(shape) == 3 and shape[2] > _MAX_LAST_AXIS_CHANNELS
    if len(shape) > 3 or (is_width_last and shape[0] > _MAX_FIRST_AXIS_CHANNELS):
        raise InputError(f"{path}: {name} is a stack of shape {shape}; select a frame with {option} '{name}[0]'")
    if len(shape) < 2:
        raise InputError(f"{path}: {name} has shape {shape}, and an image must be HxW or HxWxC")
    check_decoded_size(path, (*shape[1:], shape[0]) if is_width_last else shape)
    return np.moveaxis(array[index], 0, 2) if is_width_last else array[index]


def select_array(path: Path, arrays: Mapping[str, StoredArray | None], selector: Selector) -> DecodedImage:
    """Decode the one of `arrays` that `selector` selects. The key `name[3]` is frame 3 of the stack `name`.

    Args:
        path: The file, for error messages.
        arrays: Every variable of the file by name; None for one that is not an array of real numbers.
        selector: Without its key, scalars, vectors and camera matrices are ignored beside other variables.

    Raises:
        InputError: No array or several match, or the selected one is not an image within the size limit.
    """
    numeric_arrays = {name: array for name, array in arrays.items() if array is not None}
    index: tuple[int, ...] = ()
    if selector.key not in arrays and (frame_key := _FRAME_KEY.fullmatch(selector.key or "")):
        selector = Selector(frame_key[1] or None, selector.default_names, selector.option)
        index = (int(frame_key[2]),)
    if selector.key is None and len(arrays) > 1:
        numeric_arrays = {name: array for name, array in numeric_arrays.items() if _could_be_image(array.shape)}
    name = selector.select_name(path, numeric_arrays)
    array = numeric_arrays[name]
    if index and (len(array.shape) < 3 or index[0] >= array.shape[0]):
        raise InputError(f"{path}: {name} has shape {array.shape}, so it has no frame {index[0]}")
    return DecodedImage(_load_image(path, name, array, index, selector.option))
