"""Suites that need no download: Middlebury's 2014 motorcycle, which comes with scikit-image."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

import jointbench as jb

from .tasks import DEPTH, DEPTH_DENOISING, FLOW, scale_to_8_bit_range


@cache
def _load_motorcycle() -> tuple[np.ndarray, np.ndarray]:
    from skimage.data import stereo_motorcycle

    left_image, _, disparity = stereo_motorcycle()
    return left_image, disparity


def _load_guide() -> np.ndarray:
    return _load_motorcycle()[0].copy()


def _load_disparity() -> np.ndarray:
    return np.nan_to_num(_load_motorcycle()[1], nan=np.nan, posinf=np.nan)


def _load_8_bit_disparity() -> np.ndarray:
    return scale_to_8_bit_range(_load_disparity())


def _compute_flow() -> np.ndarray:
    """Each point moves left by its disparity, and away from the center as under a forward camera motion."""
    disparity = _load_disparity()
    y, x = np.indices(disparity.shape) / disparity.shape[1]
    return np.dstack([disparity * (x - 1.5), disparity * (y - y.mean())])


@jb.suite("demo", unit="px", size=1, is_disparity=True, **DEPTH)
def find_disparity_sample(_: Path) -> Iterator[jb.Sample]:
    """The disparity of scikit-image's stereo motorcycle (Scharstein et al. 2014), with its holes."""
    yield jb.Sample("motorcycle", _load_disparity, _load_guide)


@jb.suite("demo-flow", size=1, scales=(8,), **FLOW)
def find_flow_sample(_: Path) -> Iterator[jb.Sample]:
    """The flow of the motorcycle scene for a camera that moves right and forward."""
    yield jb.Sample("motorcycle", _compute_flow, _load_guide)


@jb.suite("demo-denoise", size=1, **DEPTH_DENOISING)
def find_denoising_sample(_: Path) -> Iterator[jb.Sample]:
    """The motorcycle's disparity as 0 to 255, with noise and a clean guide."""
    yield jb.Sample("motorcycle", _load_8_bit_disparity, _load_guide)
