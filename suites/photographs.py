"""The gray photographs of image denoising, from DnCNN's release."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

import jointbench as jb
from jointbench.image.color import LUMA
from jointbench.io.pairing import find_image_files

from .tasks import IMAGE_DENOISING, get_published_csv_path, load_first_channel

_HOMEPAGE_URL = "https://github.com/cszn/DnCNN"
_URLS = {f"{_HOMEPAGE_URL}/archive/e93b27812d3ff523a3a79d19e5e50d233d7a8d0a.zip": None}
_BERKELEY = "Martin, Fowlkes, Tal and Malik 2001; Zhang et al. 2017"
_SET12 = jb.Source("set12", "Zhang et al. 2017", _HOMEPAGE_URL, _URLS, r"^[^/]+/testsets/Set12/")
_BSD68 = jb.Source("bsd68", _BERKELEY, _HOMEPAGE_URL, _URLS, r"^[^/]+/testsets/BSD68/")
_BSD400 = jb.Source(
    "bsd400",
    "Arbelaez, Maire, Fowlkes and Malik 2011",
    "https://github.com/BIDS/BSDS500",
    {"https://github.com/BIDS/BSDS500/archive/a04b7c6c3a9f0ace74bf205c72a43d32e1c72722.zip": None},
    r"(^|/)(train|test)/\d+\.jpg$",
)
_TRAIN400 = jb.Source("train400", _BERKELEY, _HOMEPAGE_URL, _URLS, r"DnCNN_TrainingCodes_v1\.0/data/Train400/")


@jb.suite("bsd68", source=_BSD68, size=68, published=get_published_csv_path("bsd68"), **IMAGE_DENOISING)
@jb.suite("set12", source=_SET12, size=12, published=get_published_csv_path("set12"), **IMAGE_DENOISING)
def find_photographs(directory: Path) -> Iterator[jb.Sample]:
    """Gray photographs with noise, each its own guide."""
    for path in find_image_files(directory, r"\.png$"):
        yield jb.Sample(path.stem, partial(load_first_channel, path))


def _load_luma(path: Path) -> np.ndarray:
    return (jb.read(path)[..., :3] @ LUMA).round()


@jb.suite("bsd400", source=_BSD400, size=400, split="train", **IMAGE_DENOISING)
def find_bsd400_samples(directory: Path) -> Iterator[jb.Sample]:
    """The 400 `train` and `test` photographs of BSDS500 in gray, none of which is in BSD68. For denoisers only."""
    for path in find_image_files(directory, _BSD400.member_pattern):
        yield jb.Sample(path.stem, partial(_load_luma, path))


@jb.suite("train400", source=_TRAIN400, size=392, split="train", **IMAGE_DENOISING)
def find_train400_samples(directory: Path) -> Iterator[jb.Sample]:
    """DnCNN's 400 training crops, except those of `train400-val`."""
    return (sample for index, sample in enumerate(find_photographs(directory), 1) if index % 50)


@jb.suite("train400-val", source=_TRAIN400, size=8, split="validation", **IMAGE_DENOISING)
def find_train400_validation_samples(directory: Path) -> Iterator[jb.Sample]:
    """Every 50th of DnCNN's training crops, for choosing checkpoints and settings."""
    return islice(find_photographs(directory), 49, None, 50)
