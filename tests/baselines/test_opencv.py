"""The methods that call OpenCV's ximgproc module."""

from functools import partial
from types import ModuleType

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import reference_completion, reference_filters
from support.factories import make_scene

import jointbench as jb


@pytest.mark.parametrize("method", ["fgs", "domain-transform", "weighted-median"])
@pytest.mark.parametrize("has_stub_package", [False, True])
def test_missing_ximgproc_gives_installation_hint(monkeypatch, run_failing_command, method, has_stub_package):
    if has_stub_package:
        monkeypatch.setattr(cv2, "ximgproc", ModuleType("cv2.ximgproc"))
    else:
        monkeypatch.delattr(cv2, "ximgproc")
    depth, guide = make_scene()
    jb.write("depth.npy", depth[::4, ::4])
    jb.write("guide.png", guide)
    message = run_failing_command("apply", "depth.npy", "--guide", "guide.png", "-m", method, "-o", "out.npy")
    assert f"{method} requires cv2.ximgproc" in message
    assert "opencv-contrib-python-headless" in message


@pytest.mark.parametrize("use_float_guide", [False, True])
def test_fgs_matches_equation(use_float_guide):
    depth, guide = make_scene()
    expected = reference_completion.smooth_fgs(depth, guide / 255, 20, 0.1)
    actual = jb.apply(depth, guide / 255 if use_float_guide else guide, "fgs", smoothness=20, sigma_color=0.1)
    assert_allclose(actual, expected, atol=0.05)


def test_domain_transform_matches_equation():
    depth, guide = make_scene()
    expected = reference_filters.apply_domain_transform(depth, guide / 255, 8, 0.2)
    assert_allclose(jb.apply(depth, guide, "domain-transform", sigma_space=8, sigma_color=0.2), expected, atol=0.05)


def test_weighted_median_preserves_thin_structure_of_guide():
    target = np.zeros((20, 20), np.float32)
    target[:, 10] = 1
    guide = np.where(target > 0, 200, 20).astype(np.uint8)
    apply_median = partial(jb.apply, target, guide, "weighted-median", radius=3)
    assert_allclose(apply_median(sigma_color=0.1), target, atol=0.01)
    assert_allclose(apply_median(sigma_color=10), 0, atol=0.01)


def test_weighted_median_is_independent_of_opencv_rng():
    depth, guide = make_scene()
    results = []
    for seed in (1, 2):
        cv2.setRNGSeed(seed)
        results.append(jb.apply(depth, guide, "weighted-median", radius=3, sigma_color=0.03))
    assert_array_equal(*results)
