"""SUN RGB-D's Kinect v2 frames."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import jointbench as jb
from jointbench.io.pairing import find_image_files

from .tasks import DEPTH, get_published_csv_path

_FRAME_PATTERN = r"align_kv2/[^/]+/"
_SOURCE = jb.Source(
    "sun",
    "Song, Lichtenberg and Xiao 2015",
    "https://rgbd.cs.princeton.edu/",
    {"https://rgbd.cs.princeton.edu/data/SUNRGBD.zip": None},
    _FRAME_PATTERN + "(image|depth_bfx)/",
)


def _load_centimeters(path: Path) -> np.ndarray:
    """Decode a file of millimeters that are rotated left by three bits."""
    stored = jb.read(path).astype(np.uint16)
    return np.where(stored == 0, np.nan, (stored >> 3 | stored << 13) * np.float32(0.1))


@jb.suite("sun", unit="cm", source=_SOURCE, size=299, published=get_published_csv_path("sun"), **DEPTH)
def find_samples(directory: Path) -> Iterator[jb.Sample]:
    """The `align_kv2` frames of SUN RGB-D, with the in-painted depth of `depth_bfx`."""
    for depth in find_image_files(directory, _FRAME_PATTERN + r"depth_bfx/[^/]+\.png$"):
        frame = depth.parents[1]
        guide_path = next(find_image_files(frame / "image"), frame / "image" / f"{depth.stem}.jpg")
        yield jb.Sample(frame.name, partial(_load_centimeters, depth), guide_path)
