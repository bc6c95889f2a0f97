"""The labeled frames of NYU Depth v2."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import jointbench as jb
from jointbench.data.suites import Checksum

from .nyu_layouts import MAT_FILE_NAME, TEST_INDICES, Layout, MatLayout, find_layouts
from .tasks import DEPTH, DEPTH_DENOISING, IMAGE_DENOISING, get_published_csv_path, scale_to_8_bit_range

_TRAIN_INDICES = range(950)
_VALIDATION_INDICES = range(950, 1000)

_SOURCE = jb.Source(
    "nyu",
    "Silberman, Hoiem, Kohli and Fergus 2012",
    "https://cs.nyu.edu/~fergus/datasets/nyu_depth_v2.html",
    {
        f"http://horatio.cs.nyu.edu/mit/silberman/nyu_depth_v2/{MAT_FILE_NAME}": Checksum(
            "md5:520609c519fba3ba5ac58c8fefcc3530",
            "six public download scripts, which agree (that of NVlabs/pacnet differs)",
            2_972_037_809,
        )
    },
)


class _Signature(NamedTuple):
    """Identifies a frame's content. The depth has statistics and no hash, because DKN's normalization rounds it."""

    guide_crc32: int
    mean_depth: float
    mean_horizontal_step: float


# Every 64th test frame of github.com/zhwzhong/DAGF, on which the published bicubic row is reproduced.
_EXACT_SIGNATURES = {
    1000: _Signature(0x5B3BDC8F, 2.638911, 0.00914989),
    1064: _Signature(0x54630643, 2.171537, 0.00510759),
    1128: _Signature(0x68CDCB5A, 3.215845, 0.00762534),
    1192: _Signature(0x4F76C7C1, 3.216415, 0.00814946),
    1256: _Signature(0xC8B20AA5, 3.780489, 0.01623222),
    1320: _Signature(0xEE9A4AE2, 2.485376, 0.00625747),
    1384: _Signature(0x8BAC8230, 3.177667, 0.01746640),
    1448: _Signature(0x9226A463, 3.053799, 0.01583053),
}


def _compute_signature(layout: Layout, index: int) -> _Signature:
    depth = layout.load_depth(index)
    guide_crc32 = zlib.crc32(layout.load_guide(index).tobytes())
    return _Signature(guide_crc32, depth.mean(dtype=float), np.abs(np.diff(depth)).mean(dtype=float))


def _is_exact_frame(layout: Layout, index: int) -> bool:
    actual = _compute_signature(layout, index)
    expected = _EXACT_SIGNATURES[index]
    return (
        actual.guide_crc32 == expected.guide_crc32
        and math.isclose(actual.mean_depth, expected.mean_depth, rel_tol=1e-5)
        and math.isclose(actual.mean_horizontal_step, expected.mean_horizontal_step, rel_tol=1e-4)
    )


def _select_frames(directory: Path, split_indices: range) -> list[tuple[Layout, int]]:
    """Return the layout and index of each frame of a split, from the copy that has the most of them."""
    copies = []
    for layout in find_layouts(directory):
        present_indices = layout.list_indices()
        copies.append([(layout, index) for index in split_indices if index in present_indices])
    return max(copies, key=len, default=[])


def _get_caveat(split_indices: range, directory: Path) -> str:
    frames = _select_frames(directory, split_indices)
    if any(isinstance(layout, MatLayout) and layout.is_official() for layout, _ in frames[:1]):
        return ""
    matches = []
    for layout, index in frames:
        if index in _EXACT_SIGNATURES:
            # The run reports a frame that does not load as a failed row.
            with suppress(jb.InputError):
                matches.append(_is_exact_frame(layout, index))
    if not matches:
        return "NYU was read from a copy that could not be compared with the official file."
    return "" if all(matches) else "NYU was read from an approximate copy, not from the official file."


def _load_centimeters(layout: Layout, index: int) -> np.ndarray:
    return layout.load_depth(index) * np.float32(100)


def _load_8_bit_range(layout: Layout, index: int) -> np.ndarray:
    return scale_to_8_bit_range(_load_centimeters(layout, index))


def _load_photograph(layout: Layout, index: int) -> np.ndarray:
    import cv2

    gray = cv2.cvtColor(layout.load_guide(index)[8:-8, 8:-8], cv2.COLOR_RGB2GRAY)
    return cv2.resize(gray, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _find_samples(
    directory: Path, split_indices: range, load_truth: Callable[[Layout, int], np.ndarray] = _load_centimeters
) -> Iterator[jb.Sample]:
    for layout, index in _select_frames(directory, split_indices):
        yield jb.Sample(f"{index:04}", partial(load_truth, layout, index), partial(layout.load_guide, index))


def _declare_split(split: str, indices: range) -> dict[str, object]:
    return {"source": _SOURCE, "split": split, "size": len(indices), "caveat": partial(_get_caveat, indices)}


_TRAIN = _declare_split("train", _TRAIN_INDICES)
_VALIDATION = _declare_split("validation", _VALIDATION_INDICES)


@jb.suite("nyu", unit="cm", published=get_published_csv_path("nyu"), **_declare_split("test", TEST_INDICES), **DEPTH)
def find_test_samples(directory: Path) -> Iterator[jb.Sample]:
    """Kinect depth of rooms: frames 1000 to 1448 of NYU Depth v2."""
    return _find_samples(directory, TEST_INDICES)


@jb.suite("nyu-train", unit="cm", **_TRAIN, **DEPTH)
def find_training_samples(directory: Path) -> Iterator[jb.Sample]:
    """Frames 0 to 949 of NYU Depth v2, for training and tuning."""
    return _find_samples(directory, _TRAIN_INDICES)


@jb.suite("nyu-val", unit="cm", **_VALIDATION, **DEPTH)
def find_validation_samples(directory: Path) -> Iterator[jb.Sample]:
    """Frames 950 to 999 of NYU Depth v2, for choosing checkpoints and settings."""
    return _find_samples(directory, _VALIDATION_INDICES)


@jb.suite("nyu-train-denoise", **_TRAIN, **DEPTH_DENOISING)
def find_denoising_training_samples(directory: Path) -> Iterator[jb.Sample]:
    """The training frames with their depth as 0 to 255, for depth denoisers."""
    return _find_samples(directory, _TRAIN_INDICES, _load_8_bit_range)


@jb.suite("nyu-val-denoise", **_VALIDATION, **DEPTH_DENOISING)
def find_denoising_validation_samples(directory: Path) -> Iterator[jb.Sample]:
    """The validation frames with their depth as 0 to 255, for depth denoisers."""
    return _find_samples(directory, _VALIDATION_INDICES, _load_8_bit_range)


@jb.suite("nyu-train-photos", **_TRAIN, **IMAGE_DENOISING)
def find_photograph_samples(directory: Path) -> Iterator[jb.Sample]:
    """The training frames' images in gray, without their white margin and at half size, for image denoisers."""
    for layout, index in _select_frames(directory, _TRAIN_INDICES):
        yield jb.Sample(f"{index:04}", partial(_load_photograph, layout, index))
