"""Interpolation against Pillow and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy.ndimage import map_coordinates
from support.factories import make_scene

import jointbench as jb


@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_published_preset_matches_pillow(method):
    depth, guide = make_scene()
    target = depth[3::4, 3::4].copy()
    expected = np.asarray(Image.fromarray(target).resize((64, 48), Image.Resampling[method.upper()]))
    actual = jb.apply(target, guide, f"{method}:published", sampling="nearest-last", clip=False)
    assert_allclose(actual[6:-6, 6:-6], expected[6:-6, 6:-6], atol=0.01)


@pytest.mark.parametrize(("method", "order"), [("nearest", 0), ("bilinear", 1)])
def test_interpolation_uses_true_sample_positions(method, order):
    depth, guide = make_scene(45, 60)
    target = depth[2::3, 2::3]
    expected = map_coordinates(target, (np.indices(depth.shape) - 2) / 3, order=order, mode="nearest")
    assert_allclose(jb.apply(target, guide, method, sampling=jb.Sampling(3, 2))[2:, 2:], expected[2:, 2:], atol=0.01)
