"""The depth upsampling set of ARKitScenes: an iPad's lidar, with ground truth from a laser scanner."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import jointbench as jb
from jointbench.io.pairing import find_image_files

from .tasks import COMPLETION_PROTOCOLS, DEPTH

_SOURCE = jb.Source("arkitscenes", "Baruch et al. 2021", "https://github.com/apple/ARKitScenes")
# The counterclockwise rotation that makes a frame upright, by its `sky_direction`.
_QUARTER_TURNS = {"Up": 0, "Right": 1, "Down": 2, "Left": 3}
_MAX_INVALID_MILLIMETERS = 10
_VALIDATION_VIDEO_COUNT = 287

_LIDAR = DEPTH | {
    "source": _SOURCE,
    "unit": "m",
    "metrics": ("mae", "rmse", "rmse_edge", "flying_pixels"),
    "protocols": ("sensor-resized", "sensor", "bicubic-aa", *COMPLETION_PROTOCOLS),
    "scales": (2, 4, 8),
}


def _read_quarter_turns(path: Path) -> dict[str, int]:
    """Return the rotation of each video in a `metadata.csv`."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return {row["video_id"]: _QUARTER_TURNS[row["sky_direction"]] for row in csv.DictReader(file)}
    except (OSError, KeyError, ValueError, csv.Error) as error:
        raise jb.InputError(
            f"{path} is missing or invalid; expected the columns video_id and sky_direction "
            f"({', '.join(_QUARTER_TURNS)}), as Apple's download_data.py writes them"
        ) from error


def _load_meters(path: Path) -> np.ndarray:
    millimeters = jb.read(path).astype(np.float32)
    return np.where(millimeters > _MAX_INVALID_MILLIMETERS, millimeters / np.float32(1000), np.float32(np.nan))


def _find_samples(directory: Path, fold: str) -> Iterator[jb.Sample]:
    quarter_turns_by_file: dict[Path, dict[str, int]] = {}
    for truth_path in find_image_files(directory, rf"(^|/){fold}/[^/]+/highres_depth/[^/]+\.png$"):
        video_directory = truth_path.parents[1]
        metadata_path = video_directory.parents[1] / "metadata.csv"
        if metadata_path not in quarter_turns_by_file:
            quarter_turns_by_file[metadata_path] = _read_quarter_turns(metadata_path)
        quarter_turns = quarter_turns_by_file[metadata_path].get(video_directory.name)
        if quarter_turns is None:
            raise jb.InputError(f"{metadata_path} has no row with video_id {video_directory.name}")
        # Apple's loader reads `wide`, and its README names the directory `color`.
        guide_paths = [video_directory / name / truth_path.name for name in ("wide", "color")]
        yield jb.Sample(
            truth_path.stem,
            partial(_load_meters, truth_path),
            next(filter(Path.exists, guide_paths), guide_paths[0]),
            partial(_load_meters, video_directory / "lowres_depth" / truth_path.name),
            quarter_turns=quarter_turns,
        )


def _get_caveat(directory: Path) -> str:
    paths = find_image_files(directory, r"(^|/)Validation/[^/]+/highres_depth/")
    video_count = len({path.parents[1] for path in paths})
    if video_count >= _VALIDATION_VIDEO_COUNT:
        return ""
    return f"Only {video_count} of the {_VALIDATION_VIDEO_COUNT} validation videos of ARKitScenes are present."


@jb.suite("arkitscenes", caveat=_get_caveat, **_LIDAR)
def find_validation_samples(directory: Path) -> Iterator[jb.Sample]:
    """The validation videos of ARKitScenes with the lidar's depth, upright. Tested on synthetic files only."""
    return _find_samples(directory, "Validation")


@jb.suite("arkitscenes-train", split="train", **_LIDAR)
def find_training_samples(directory: Path) -> Iterator[jb.Sample]:
    """The training videos of ARKitScenes with the lidar's depth, upright. Tested on synthetic files only."""
    return _find_samples(directory, "Training")
