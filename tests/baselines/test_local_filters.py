"""The guided and bilateral filters against float64 versions of their equations."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import reference_filters
from support.baseline_inputs import normalize_range
from support.factories import make_scene

import jointbench as jb

SHAPES = [(48, 64), (75, 31), (3, 2), (1, 1), (1, 40)]


def list_guide_variants(guide_rgb):
    """Return an RGB, a grayscale and a float guide, each with its float64 value."""
    gray = guide_rgb[..., 1]
    return [(guide_rgb, guide_rgb / 255), (gray, gray / 255), (guide_rgb / 255, guide_rgb / 255)]


@pytest.mark.parametrize("shape", [*SHAPES, (150, 140)])
@pytest.mark.parametrize("radius", [1, 2, 7, 16, 31, 64])
@pytest.mark.parametrize("eps", [1e-6, 1e-4, 1e-2])
def test_guided_matches_equation(shape, radius, eps):
    depth, guide_rgb = make_scene(*shape)
    target = normalize_range(depth)
    for guide, guide_float64 in list_guide_variants(guide_rgb):
        expected = reference_filters.apply_guided(target, guide_float64, radius, eps)
        assert_allclose(jb.apply(target, guide, "guided", holes=None, radius=radius, eps=eps), expected, atol=1e-4)


@pytest.mark.parametrize("eps", [1e-10, 1e-6, 1e-5, 1e-4])
def test_guided_matches_equation_with_three_equal_channels(eps):
    depth, guide_rgb = make_scene()
    target = normalize_range(depth)
    guide = guide_rgb[..., :1].repeat(3, 2)
    expected = reference_filters.apply_guided(target, guide / 255, 3, eps)
    assert_allclose(jb.apply(target, guide, "guided", holes=None, radius=3, eps=eps), expected, atol=3e-4)


def test_guided_matches_opencv():
    depth, guide = make_scene()
    expected = cv2.ximgproc.guidedFilter(guide, depth, 4, 1e-3 * 255**2)
    assert_allclose(jb.apply(depth, guide, "guided", radius=4, eps=1e-3), expected, atol=0.1)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("radius", "sigma_space", "sigma_color"), [(0, 1, 0.1), (2, 1.5, 0.02), (7, 4, 0.2), (17, 9, 1)]
)
def test_bilateral_matches_equation(shape, radius, sigma_space, sigma_color):
    depth, guide_rgb = make_scene(*shape)
    target = normalize_range(depth)
    params = {"radius": radius, "sigma_space": sigma_space, "sigma_color": sigma_color}
    for guide, guide_float64 in list_guide_variants(guide_rgb):
        expected = reference_filters.apply_bilateral(target, guide_float64, **params)
        assert_allclose(jb.apply(target, guide, "bilateral", holes=None, **params), expected, atol=2e-5)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (3, 1), (4, 3), (8, 0)])
@pytest.mark.parametrize(("radius", "sigma_space", "sigma_color"), [(2, 0.5, 0.1), (1, 2, 0.01)])
def test_jbu_matches_equation(scale, offset, radius, sigma_space, sigma_color):
    depth, guide_rgb = make_scene(27, 34)
    target = np.ascontiguousarray(normalize_range(depth)[offset::scale, offset::scale])
    params = {"radius": radius, "sigma_space": sigma_space, "sigma_color": sigma_color}
    for guide, guide_float64 in list_guide_variants(guide_rgb)[:2]:
        expected = reference_filters.apply_jbu(target, guide_float64, scale, offset, **params)
        actual = jb.apply(target, guide, "jbu", sampling=jb.Sampling(scale, offset), holes=None, clip=False, **params)
        assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(("channel_count", "guide_count"), [(16, 3), (70, 1), (19, 5), (2, 16)])
def test_filters_match_equations_for_many_channels(channel_count, guide_count):
    rng = np.random.default_rng(channel_count)
    target = rng.random((6, 170, channel_count), np.float32)
    guide = rng.random((6, 170, guide_count), np.float32)
    sigmas = {"sigma_space": 1.5, "sigma_color": 0.4}
    guided = jb.apply(target, guide, "guided", radius=4, eps=1e-2)
    bilateral = jb.apply(target, guide, "bilateral", radius=4, **sigmas)
    jbu = jb.apply(target[::2, ::2], guide, "jbu", sampling="nearest-first", radius=1, **sigmas)
    for channel in (0, -1):
        plane = target[..., channel]
        assert_allclose(guided[..., channel], reference_filters.apply_guided(plane, guide, 4, 1e-2), atol=1e-4)
        assert_allclose(
            bilateral[..., channel], reference_filters.apply_bilateral(plane, guide, 4, **sigmas), atol=1e-4
        )
        expected = reference_filters.apply_jbu(plane[::2, ::2], guide, 2, 0, 1, **sigmas)
        assert_allclose(jbu[..., channel], expected, atol=1e-4)


@pytest.mark.parametrize("device", ["cpu", "cpu:0"])
def test_jbu_weighs_samples_by_confidence(device):
    options = {"radius": 1, "sigma_space": 1e4, "sigma_color": 1, "device": device}
    result = jb.apply(np.float32([[10, 20]]), np.zeros((2, 4), np.uint8), "jbu", confidence=[[1, 0.25]], **options)
    assert_allclose(result, (10 + 0.25 * 20) / 1.25, rtol=1e-4)


def test_matte_preset_moves_coarse_mask_to_guide_edges():
    depth, guide_rgb = make_scene(96, 128)
    mask = depth < 1500
    coarse_mask = np.kron(mask[4::8, 4::8], np.ones((8, 8), np.float32))
    matte = jb.apply(coarse_mask, guide_rgb, "guided:matte")
    assert 0 <= matte.min() < matte.max() <= 1
    assert np.count_nonzero((matte > 0.5) != mask) < 0.2 * np.count_nonzero(coarse_mask != mask)
