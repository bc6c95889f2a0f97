"""Salient object masks: MSRA10K and ECSSD."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import jointbench as jb
from jointbench.io.pairing import find_image_files, index_by_name, pair_files

from .tasks import EIGHT_BIT, get_published_csv_path, load_first_channel

_MSRA = jb.Source(
    "msra10k",
    "Cheng et al. 2015",
    "https://mmcheng.net/msra10k/",
    {"http://mftp.mmcheng.net/Data/MSRA10K_Imgs_GT.zip": None},
)
_HOMEPAGE_URL = "https://www.cse.cuhk.edu.hk/leojia/projects/hsaliency/"
_ECSSD = jb.Source(
    "ecssd",
    "Shi, Yan, Xu and Jia",
    _HOMEPAGE_URL,
    {f"{_HOMEPAGE_URL}data/ECSSD/images.zip": None, f"{_HOMEPAGE_URL}data/ECSSD/ground_truth_mask.zip": None},
)

_SALIENCY = EIGHT_BIT | {"metrics": ("rmse", "mae", "f_measure"), "protocols": ("nearest-last",), "scales": (2, 4)}


def _load_mask(path: Path) -> np.ndarray:
    return np.where(load_first_channel(path) > 127, np.float32(255), np.float32(0))


@jb.suite("msra10k", source=_MSRA, size=10_000, published=get_published_csv_path("msra10k"), **_SALIENCY)
@jb.suite("ecssd", source=_ECSSD, size=1000, **_SALIENCY)
def find_samples(directory: Path) -> Iterator[jb.Sample]:
    """Saliency: an object's mask as 0 or 255, guided by its photograph."""
    paths_by_role = [
        index_by_name((path.stem, path) for path in find_image_files(directory, rf"(^|/)\d+\.{suffix}$"))
        for suffix in ("png", "jpg")
    ]
    for name, (mask_path, guide_path) in pair_files(*paths_by_role).items():
        yield jb.Sample(name, partial(_load_mask, mask_path), guide_path)
