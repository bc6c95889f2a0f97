import cv2
import numpy as np
import pytest
from skimage import data

from jointbench.learned.inference.estimation import estimate_white_noise_sigma, is_point_sampled
from jointbench.learned.inputs import UNKNOWN_SIGMA
from jointbench.plugins.resolution import resolve_suite


def make_disc_scene(seed):
    rng = np.random.default_rng(seed)
    depth = np.zeros((384, 384), np.float32)
    for _ in range(8):
        cv2.circle(depth, rng.integers(384, size=2).tolist(), int(rng.integers(40, 120)), rng.random(), -1)
    return depth


def load_demo_depth(scale):
    truth = resolve_suite("demo").list_samples()[0].load().truth[::scale, ::scale]
    return truth / np.nanmax(truth)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("scale", [4, 8])
def test_is_point_sampled_distinguishes_averages_beside_filled_holes(seed, scale):
    for interpolation, expected in ((cv2.INTER_AREA, False), (cv2.INTER_NEAREST, True), (cv2.INTER_LINEAR, True)):
        samples = cv2.resize(make_disc_scene(seed), None, fx=1 / scale, fy=1 / scale, interpolation=interpolation)
        valid_mask = np.indices(samples.shape)[1] % 24 > 3
        assert is_point_sampled(np.where(valid_mask, samples, 1), valid_mask) == expected


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (40, 40)])
def test_is_point_sampled_is_false_without_edges(shape):
    assert not is_point_sampled(np.zeros(shape), np.ones(shape, bool))


@pytest.mark.parametrize("scale", [2, 4, 8])
@pytest.mark.parametrize("sigma", [0.02, 0.1])
def test_white_noise_estimate_measures_noise_between_holes(scale, sigma):
    clean = load_demo_depth(scale)
    valid_mask = np.isfinite(clean)
    noisy = np.where(valid_mask, clean + np.random.default_rng(scale).normal(0, sigma, clean.shape), 0)
    assert estimate_white_noise_sigma(noisy, valid_mask) == pytest.approx(sigma, rel=0.15)


def test_white_noise_estimate_ignores_constant_region_and_outlier():
    noisy = np.random.default_rng(0).normal(0.5, 0.05, (60, 80))
    noisy[:, :45] = 1
    noisy[5, 60] = 1e6
    assert estimate_white_noise_sigma(noisy, np.ones(noisy.shape, bool)) == pytest.approx(0.05, rel=0.15)


@pytest.mark.parametrize("scale", [1, 2, 4, 8, 16])
def test_white_noise_estimate_is_unknown_for_scene_detail(scale):
    images = (data.camera(), data.astronaut()[..., 1], data.coffee()[..., 2], data.horse())
    for clean in (load_demo_depth(scale), *(image[::scale, ::scale] / image.max() for image in images)):
        assert estimate_white_noise_sigma(clean, np.isfinite(clean)) == UNKNOWN_SIGMA


@pytest.mark.parametrize("shape", [(1, 1), (2, 50), (50, 1), (9, 9)])
def test_white_noise_estimate_is_unknown_for_few_samples(shape):
    assert estimate_white_noise_sigma(np.random.default_rng(0).random(shape), np.ones(shape, bool)) == UNKNOWN_SIGMA
