"""The three layouts in which NYU Depth v2 is distributed. Frame indices count from 0, as in the official file."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

import jointbench as jb
from jointbench.io.pairing import find_image_files

if TYPE_CHECKING:
    import h5py

MAT_FILE_NAME = "nyu_depth_v2_labeled.mat"
TEST_INDICES = range(1000, 1449)

_DKN_FILE_NAMES = ("test_depth.npy", "test_images_v2.npy", "test_minmax.npy")


class Layout(Protocol):
    """A copy of some of NYU's frames."""

    def list_indices(self) -> Collection[int]:
        """Return the indices of the frames that are present."""

    def load_depth(self, index: int) -> np.ndarray:
        """Return a frame's depth in meters, as float32 HxW."""

    def load_guide(self, index: int) -> np.ndarray:
        """Return a frame's color image, as uint8 HxWx3."""


@dataclass(frozen=True)
class MatLayout:
    """The official MAT file: HDF5, with the axes of each frame reversed."""

    path: Path

    @contextmanager
    def _open_file(self) -> Iterator[h5py.File]:
        import h5py

        try:
            # A Python stream takes no HDF5 lock, which would conflict with a handle that the caller has open.
            with self.path.open("rb") as stream, h5py.File(stream, "r") as file:
                yield file
        except (OSError, KeyError) as error:
            raise jb.InputError(
                f"{self.path} is truncated or is not NYU's file; delete it and run: jointbench data nyu"
            ) from error

    def is_official(self) -> bool:
        """Return whether the file has the raw depth maps, which repacked copies lack."""
        with self._open_file() as file:
            return "rawDepths" in file

    def list_indices(self) -> Collection[int]:
        with self._open_file() as file:
            return range(len(file["depths"]))

    def load_depth(self, index: int) -> np.ndarray:
        import cv2

        with self._open_file() as file:
            return cv2.transpose(file["depths"][index])

    def load_guide(self, index: int) -> np.ndarray:
        import cv2

        with self._open_file() as file:
            return cv2.merge([cv2.transpose(plane) for plane in file["images"][index]])


def _convert_to_uint8(image: np.ndarray) -> np.ndarray:
    """Return an 8-bit image that was stored as integers, as floats in [0, 1] or as floats in [0, 255]."""
    if image.dtype == np.uint8:
        return np.array(image)
    peak = 255 if image.dtype.kind == "f" and image.max() <= 1 else 1
    return np.rint(image * peak).clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class DagfLayout:
    """`gt/N.npy` in meters and `rgb/N.npy`, where N counts from 1 (github.com/zhwzhong/DAGF)."""

    directory: Path

    def list_indices(self) -> Collection[int]:
        return {int(path.stem) - 1 for path in find_image_files(self.directory / "gt", r"^[1-9][0-9]*\.npy$")}

    def load_depth(self, index: int) -> np.ndarray:
        return jb.read(self.directory / "gt" / f"{index + 1}.npy").astype(np.float32, copy=False)

    def load_guide(self, index: int) -> np.ndarray:
        return _convert_to_uint8(jb.read(self.directory / "rgb" / f"{index + 1}.npy"))


@dataclass(frozen=True)
class DknLayout:
    """The test arrays of github.com/cvlab-yonsei/dkn: depth normalized per frame, and each frame's range in meters.

    The release's training arrays are not read, because it has no ranges for them.
    """

    directory: Path

    def _map_arrays(self) -> list[np.ndarray]:
        arrays: list[np.ndarray] = []
        for name in _DKN_FILE_NAMES:
            try:
                arrays.append(np.lib.format.open_memmap(self.directory / name, "r"))
            except (OSError, ValueError) as error:
                raise jb.InputError(
                    f"{self.directory / name} is missing or truncated; DKN's layout has {', '.join(_DKN_FILE_NAMES)}"
                ) from error
        depths, images, ranges = arrays
        count = len(TEST_INDICES)
        if depths.shape[:1] != (count,) or images.shape != (*depths.shape[:3], 3) or ranges.shape != (2, count):
            raise jb.InputError(
                f"{', '.join(_DKN_FILE_NAMES)} in {self.directory} have shapes {depths.shape}, {images.shape} and "
                f"{ranges.shape}; expected ({count}, H, W), ({count}, H, W, 3) and (2, {count})"
            )
        return arrays

    def list_indices(self) -> Collection[int]:
        return TEST_INDICES

    def load_depth(self, index: int) -> np.ndarray:
        depths, _, ranges = self._map_arrays()
        offset = TEST_INDICES.index(index)
        # Code that reads this file disagrees on which of its two rows is the minimum.
        minimum, maximum = sorted(ranges[:, offset].tolist())
        normalized = np.asarray(depths[offset], np.float64).reshape(depths.shape[1:3])
        return (minimum + normalized * (maximum - minimum)).astype(np.float32)

    def load_guide(self, index: int) -> np.ndarray:
        return _convert_to_uint8(self._map_arrays()[1][TEST_INDICES.index(index)])


def find_layouts(directory: Path) -> list[Layout]:
    """Return the copies of NYU at any depth under `directory`, the lossless layouts first."""
    # DAGF keeps `Lu/gt/1.npy` and `Middlebury/gt/1.npy` beside `test/gt`. Those are not NYU's frames.
    depth_paths = find_image_files(directory, r"(^|(^|/)(test|train)/)gt/[0-9]+\.npy$")
    layouts: list[Layout] = list(dict.fromkeys(DagfLayout(path.parents[1]) for path in depth_paths))
    layouts += [MatLayout(path) for path in find_image_files(directory, f"(^|/){MAT_FILE_NAME}$")]
    layouts += [DknLayout(path.parent) for path in find_image_files(directory, f"(^|/){_DKN_FILE_NAMES[0]}$")]
    return layouts
