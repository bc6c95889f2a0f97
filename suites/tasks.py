"""The declarations and loaders that several suites share.

Every built-in suite declares `holes=None`: its loader returns NaN in the holes, and no value is guessed to be one.
"""

from pathlib import Path
from typing import Any

import numpy as np

import jointbench as jb

COMPLETION_PROTOCOLS = ("random-points=500", "scan-lines=16", "occlusion-holes")

DEPTH: dict[str, Any] = {
    "holes": None,
    "protocols": ("nearest-last", "nearest-center", "bicubic-aa", *COMPLETION_PROTOCOLS),
}
FLOW: dict[str, Any] = {"holes": None, "unit": "px", "metrics": ("epe", "rmse"), "protocols": ("bilinear-aa",)}
EIGHT_BIT: dict[str, Any] = {"holes": None, "unit": "8-bit levels"}
_DENOISING = EIGHT_BIT | {"metrics": ("psnr", "ssim", "rmse"), "protocols": ("gaussian-noise",)}
DEPTH_DENOISING: dict[str, Any] = _DENOISING | {"sigmas": (20,)}
IMAGE_DENOISING: dict[str, Any] = _DENOISING | {"sigmas": (15, 25, 50)}


def get_published_csv_path(name: str) -> Path:
    """Return the path of `published/NAME.csv`."""
    return Path(__file__).with_name("published") / f"{name}.csv"


def load_first_channel(path: Path) -> np.ndarray:
    """Return a gray image as HxW, also if it was saved with three equal channels."""
    return np.atleast_3d(jb.read(path))[..., 0]


def scale_to_8_bit_range(depth: np.ndarray) -> np.ndarray:
    """Return `depth` scaled so that its largest finite value is 255, without rounding."""
    return depth * np.float32(255 / depth[np.isfinite(depth)].max())
