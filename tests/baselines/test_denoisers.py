"""Block matching, BM3D and WNNM against direct float64 implementations."""

from functools import partial

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import reference_filters
from support.baseline_inputs import normalize_range
from support.factories import make_scene

import jointbench as jb
from jointbench.baselines.kernels.block_matching import match_blocks
from jointbench.baselines.kernels.bm3d import WAVELET


def make_noisy_image(height, width):
    _, guide = make_scene(height, width)
    noise = np.random.default_rng(1).normal(0, 0.05, (height, width))
    return normalize_range(guide[..., 0] / 255 + noise).astype(np.float32)


@pytest.mark.parametrize(("patch_size", "max_distance"), [(8, 1e30), (6, 0.008), (7, 1e30)])
def test_match_blocks_finds_most_similar_patches(patch_size, max_distance):
    image = make_noisy_image(25, 30)
    groups = match_blocks(
        image, patch_size=patch_size, stride=4, search_radius=5, group_size=9, max_distance=max_distance
    )
    patches = np.lib.stride_tricks.sliding_window_view(image, (patch_size, patch_size))
    assert groups.rows[-1] == 25 - patch_size
    for i, j in np.ndindex(groups.counts.shape):
        y, x = groups.rows[i], groups.columns[j]
        distances = ((patches - patches[y, x]) ** 2).mean((2, 3))
        smallest = np.sort(distances[max(y - 5, 0) : y + 6, max(x - 5, 0) : x + 6], axis=None)[:9]
        dy, dx = groups.shifts[i, j, : groups.counts[i, j]].T
        assert_allclose(distances[y + dy, x + dx], smallest[smallest < max_distance], rtol=1e-3)


def test_bm3d_wavelet_is_bior15():
    """The coarsest rows of a periodic bior1.5 transform of length 8 are the mean and an antisymmetric step."""
    assert_allclose(WAVELET[0], 8**-0.5)
    assert_allclose(WAVELET[4:], np.kron(np.eye(4), [1, -1]) / 2**0.5)
    # The difference of the two halves of the twice low-passed signal, with taps (3, -3, -22, 22, 128, 128, ...).
    lowpass = np.array([3, -3, -22, 22, 128, 128, 22, -22, -3, 3])
    twice_lowpass = np.convolve(np.kron(lowpass, [1, 0]), lowpass)
    periodic = np.bincount((np.arange(len(twice_lowpass)) - 12) % 8, twice_lowpass)
    step = periodic - np.roll(periodic, 4)
    assert_allclose(WAVELET[1], step / np.linalg.norm(step))


@pytest.mark.parametrize("shape", [(8, 8), (60, 170)])
def test_bm3d_matches_both_passes(shape):
    noisy = make_noisy_image(*shape)
    find_groups = partial(match_blocks, patch_size=8, stride=3, search_radius=19)
    groups = find_groups(noisy, group_size=16, max_distance=8 * 0.05**2)
    pilot = reference_filters.apply_bm3d_pass(noisy, groups, WAVELET, 2.7 * 0.05)
    groups = find_groups(pilot, group_size=32, max_distance=0.05**2)
    expected = reference_filters.apply_bm3d_pass(noisy, groups, reference_filters.COSINE, 0.05, pilot)
    # float32 may decide differently for a coefficient at the threshold, or for a tie between patches.
    assert abs(jb.apply(noisy, method="bm3d", sigma=0.05, holes=None) - expected).mean() < 2e-5


def test_bm3d_decorrelates_color_channels():
    """Three equal channels with the noise sigma are one channel with the noise sigma / sqrt(3)."""
    noisy = make_noisy_image(40, 40)
    expected = jb.apply(noisy, method="bm3d", sigma=0.05, holes=None)
    actual = jb.apply(np.dstack([noisy] * 3), method="bm3d", sigma=0.05 * 3**0.5, holes=None)
    assert abs(actual - expected[..., None]).mean() < 5e-4


@pytest.mark.parametrize(
    ("sigma_255", "settings"), [(19, (6, 70, 8, 0.54)), (39, (7, 90, 12, 0.56)), (41, (8, 120, 14, 0.58))]
)
def test_wnnm_matches_svd_with_published_settings(sigma_255, settings):
    noisy = make_noisy_image(18, 80 if sigma_255 < 20 else 22)
    sigma = sigma_255 / 220 * float(np.ptp(cv2.blur(noisy, (5, 5))))
    expected = reference_filters.apply_wnnm(noisy, sigma, *settings, 4, match_blocks)
    assert abs(jb.apply(noisy, method="wnnm", sigma=sigma, holes=None) - expected).mean() < 1e-5


def test_bm3d_pads_small_image_symmetrically():
    noisy = make_noisy_image(5, 3)
    denoise = partial(jb.apply, method="bm3d", sigma=0.2, holes=None)
    assert_allclose(denoise(noisy), denoise(np.pad(noisy, [(0, 3), (0, 5)], "symmetric"))[:5, :3], atol=1e-6)
