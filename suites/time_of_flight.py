"""RGB-D-D and TOFDSR: a phone's time-of-flight depth, with ground truth from an industrial camera.

Neither set can be downloaded automatically. Files are found by their suffix at any depth, so flat copies work too.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import jointbench as jb
from jointbench.io.pairing import find_image_files, index_by_name, pair_files

from .tasks import COMPLETION_PROTOCOLS, DEPTH, get_published_csv_path

_RGBDD = jb.Source("rgbdd", "He et al. 2021", "https://github.com/lingzhi96/RGB-D-D-Dataset")
_TOFDSR = jb.Source("tofdsr", "Yan et al. 2024", "https://yanzq95.github.io/projectpage/TOFDC/index.html")
# The suffixes of the ground truth, the guide and the sensor's target.
_RGBDD_SUFFIXES = ("_HR_gt.png", "_RGB.jpg", "_LR_fill_depth.png")
_TOFDSR_SUFFIXES = ("_tgv_gt_crop.png", "_rgb_crop.png", "_depth_crop_fill.png")
_TOFDSR_RANGE_MILLIMETERS = (100, 5000)

_SYNTHETIC = DEPTH | {"unit": "cm", "protocols": ("bicubic-aa", *COMPLETION_PROTOCOLS)}
_REAL = DEPTH | {"unit": "cm", "protocols": ("sensor+border=6", "bicubic-aa", *COMPLETION_PROTOCOLS)}


def _get_directory_words(path: Path, directory: Path) -> set[str]:
    return set(re.findall("[a-z]+", path.parent.relative_to(directory).as_posix().lower()))


def _index_split_files(directory: Path, suffix: str, split: str) -> dict[str, Path]:
    """Return the files of `split` that end in `suffix`, by the rest of their name.

    A file's split is the word "train" or "test" in its directories. A copy without either word is the test set.
    """
    paths_by_split: dict[str, list[Path]] = {"train": [], "test": [], "": []}
    for path in find_image_files(directory, re.escape(suffix) + "$"):
        words = _get_directory_words(path, directory)
        # RGB-D-D's 430 "lights" pairs are in neither published split.
        if "lights" not in words:
            paths_by_split[next((word for word in ("train", "test") if word in words), "")].append(path)
    paths = paths_by_split[split]
    if split == "test" and not paths and not paths_by_split["train"]:
        paths = paths_by_split[""]
    return index_by_name((path.name[: -len(suffix)], path) for path in paths)


def _pair_split_files(directory: Path, suffixes: Sequence[str], split: str) -> dict[str, tuple[Path, ...]]:
    return pair_files(*(_index_split_files(directory, suffix, split) for suffix in suffixes))


def _load_centimeters(path: Path) -> np.ndarray:
    return jb.read(path).astype(np.float32) / np.float32(10)


def _load_tofdsr_truth(path: Path) -> np.ndarray:
    minimum, maximum = (millimeters / 10 for millimeters in _TOFDSR_RANGE_MILLIMETERS)
    depth = _load_centimeters(path)
    return np.where((depth >= minimum) & (depth <= maximum), depth, np.float32(np.nan))


def _find_rgbdd_real_samples(directory: Path, split: str) -> Iterator[jb.Sample]:
    for name, (truth, guide, target) in _pair_split_files(directory, _RGBDD_SUFFIXES, split).items():
        yield jb.Sample(name, partial(_load_centimeters, truth), guide, partial(_load_centimeters, target))


def _find_tofdsr_samples(directory: Path, split: str) -> Iterator[jb.Sample]:
    for name, (truth, guide, target) in _pair_split_files(directory, _TOFDSR_SUFFIXES, split).items():
        yield jb.Sample(name, partial(_load_tofdsr_truth, truth), guide, partial(_load_centimeters, target))


@jb.suite("rgbdd", source=_RGBDD, size=405, published=get_published_csv_path("rgbdd"), **_SYNTHETIC)
def find_rgbdd_samples(directory: Path) -> Iterator[jb.Sample]:
    """RGB-D-D's test pairs, downsampled; zeros are scored, as in papers. Tested on synthetic files only."""
    for name, (truth, guide) in _pair_split_files(directory, _RGBDD_SUFFIXES[:2], "test").items():
        yield jb.Sample(name, partial(_load_centimeters, truth), guide)


@jb.suite("rgbdd-real", source=_RGBDD, size=405, published=get_published_csv_path("rgbdd-real"), **_REAL)
def find_rgbdd_real_test_samples(directory: Path) -> Iterator[jb.Sample]:
    """RGB-D-D's test pairs with the phone's depth, at ratio 8/3 (x4 in papers). Tested on synthetic files only."""
    return _find_rgbdd_real_samples(directory, "test")


@jb.suite("rgbdd-real-train", source=_RGBDD, size=2215, split="train", **_REAL)
def find_rgbdd_real_training_samples(directory: Path) -> Iterator[jb.Sample]:
    """RGB-D-D's training pairs with the phone's depth. Tested on synthetic files only."""
    return _find_rgbdd_real_samples(directory, "train")


@jb.suite("tofdsr", source=_TOFDSR, size=560, published=get_published_csv_path("tofdsr"), **_REAL)
def find_tofdsr_test_samples(directory: Path) -> Iterator[jb.Sample]:
    """TOFDSR's test pairs with the phone's depth, scored from 0.1 to 5 m. Tested on synthetic files only."""
    return _find_tofdsr_samples(directory, "test")


@jb.suite("tofdsr-train", source=_TOFDSR, size=9999, split="train", **_REAL)
def find_tofdsr_training_samples(directory: Path) -> Iterator[jb.Sample]:
    """TOFDSR's training pairs with the phone's depth. Tested on synthetic files only."""
    return _find_tofdsr_samples(directory, "train")
