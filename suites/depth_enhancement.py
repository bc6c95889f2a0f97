"""The Middlebury and Lu sets, which come in one archive with Lu, Ren and Liu's depth enhancement paper."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jointbench as jb
from jointbench.io.pairing import find_image_files, index_by_name, pair_files

from .tasks import DEPTH, DEPTH_DENOISING, get_published_csv_path, load_first_channel

_HOMEPAGE_URL = "https://web.cecs.pdx.edu/~fliu/project/depth-enhance/"
_URLS = {f"{_HOMEPAGE_URL}Depth_Enh.zip": None}
_MIDDLEBURY = jb.Source(
    "middlebury", "Scharstein et al.; Lu, Ren and Liu 2014", _HOMEPAGE_URL, _URLS, r"Middlebury_\d+_out?put"
)
_LU = jb.Source("lu", "Lu, Ren and Liu 2014", _HOMEPAGE_URL, _URLS, r"RGBD_\d+_out?put")
_DISPARITY = DEPTH | {"unit": "8-bit levels", "is_disparity": True}
_DENOISING = DEPTH_DENOISING | {"published": get_published_csv_path("depth-denoise")}


def _find_pairs(directory: Path, prefix: str) -> Iterator[jb.Sample]:
    def index_files(role: str) -> dict[str, Path]:
        # Lu's color files are spelled "ouput".
        files = find_image_files(directory, rf"(^|/){prefix}_\d+_out?put_{role}\.\w+$")
        return index_by_name((path.stem.rsplit("_", 2)[0], path) for path in files)

    for name, (depth_path, guide_path) in pair_files(index_files("depth"), index_files("color")).items():
        yield jb.Sample(name, partial(load_first_channel, depth_path), guide_path)


@jb.suite("middlebury", source=_MIDDLEBURY, size=30, published=get_published_csv_path("middlebury"), **_DISPARITY)
@jb.suite("middlebury-denoise", source=_MIDDLEBURY, size=30, **_DENOISING)
def find_middlebury_samples(directory: Path) -> Iterator[jb.Sample]:
    """Disparity of Middlebury's stereo scenes, with the holes filled."""
    return _find_pairs(directory, "Middlebury")


@jb.suite("lu", source=_LU, size=6, published=get_published_csv_path("lu"), **_DISPARITY)
@jb.suite("lu-denoise", source=_LU, size=6, **_DENOISING)
def find_lu_samples(directory: Path) -> Iterator[jb.Sample]:
    """Depth from an ASUS Xtion Pro."""
    return _find_pairs(directory, "RGBD")
