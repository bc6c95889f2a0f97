"""The optimization-based methods against float64 versions of their equations."""

from dataclasses import replace
from functools import partial

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import reference_completion, reference_filters
from support.baseline_inputs import make_multichannel_guide, normalize_range
from support.factories import make_scene

import jointbench as jb
from jointbench.baselines.common.data_term import build_data_term, build_dense_data_term

apply_unclipped = partial(jb.apply, holes=None, clip=False)
upsample_x4 = partial(apply_unclipped, sampling=jb.Sampling(4, 3))

MRF_PARAMS = {"smoothness": 0.5, "sigma_color": 0.05, "floor": 1e-3}
SD_PARAMS = {"smoothness": 2, "static": 50, "dynamic": 20, "floor": 1e-3, "steps": 4}
TGV_PARAMS = {"first": 0.02, "second": 0.03, "beta": 10, "gamma": 0.75, "rate": 2}
MUGIF_PARAMS = {"alpha": 0.002, "eps": 0.01, "eps_guide": 0.02, "steps": 4}
MUJF_PARAMS = {"radius": 3, "eps": 5e-4, "eps_guide": 1e-4, "fidelity": 30, "fidelity_guide": 1, "steps": 5}


def make_upsampling_problem(height=48, width=64):
    """Return a target for `upsample_x4`, its guide, and the weights and the right-hand side of its data term."""
    depth, guide = make_scene(height, width)
    target = normalize_range(depth[3::4, 3::4])
    return target, guide, *reference_filters.scatter_samples(target, depth.shape, 4, 3)


def test_mrf_matches_equation():
    target, guide, weights, rhs = make_upsampling_problem()
    expected = reference_filters.apply_mrf(weights, rhs, guide / 255, **MRF_PARAMS)
    assert_allclose(upsample_x4(target, guide, "mrf", anchor=0, **MRF_PARAMS), expected, atol=2e-4)


def test_mrf_weights_samples_by_confidence():
    target, guide, *_ = make_upsampling_problem()
    confidence = np.random.default_rng(0).uniform(0.01, 1, target.shape)
    confidence[0, 0] = 1
    _, weights = reference_filters.scatter_samples(confidence, guide.shape, 4, 3)
    _, rhs = reference_filters.scatter_samples(confidence * target, guide.shape, 4, 3)
    expected = reference_filters.apply_mrf(weights, rhs, guide / 255, **MRF_PARAMS)
    actual = upsample_x4(target, guide, "mrf", confidence=confidence, anchor=0, **MRF_PARAMS)
    assert_allclose(actual, expected, atol=2e-4)


def test_mrf_published_smooths_center_aligned_bicubic():
    target, guide, weights, _ = make_upsampling_problem()
    bicubic = apply_unclipped(target, guide, "bicubic")
    expected = reference_filters.apply_mrf(np.ones_like(weights), bicubic, guide / 255, 1, 10 / 255, 1e-5)
    assert_allclose(upsample_x4(target, guide, "mrf:published"), expected, atol=1e-4)


def test_sd_matches_equation():
    target, guide, weights, rhs = make_upsampling_problem()
    expected = reference_filters.apply_sd(weights, rhs, guide / 255, **SD_PARAMS)
    assert_allclose(upsample_x4(target, guide, "sd", anchor=0, **SD_PARAMS), expected, atol=1e-3)


@pytest.mark.parametrize("alpha_guide", [0, 0.002])
def test_mugif_matches_equation(alpha_guide):
    depth, guide = make_scene()
    target = normalize_range(depth)
    params = MUGIF_PARAMS | {"alpha_guide": alpha_guide}
    expected = reference_filters.apply_mugif(target, guide / 255, **params)
    assert_allclose(apply_unclipped(target, guide, "mugif", **params), expected, atol=2e-4)


@pytest.mark.parametrize("shape", [(48, 64), (75, 31), (3, 2)])
def test_mujf_matches_equation(shape):
    depth, guide = make_scene(*shape)
    target = normalize_range(depth)
    expected = reference_filters.apply_mujf(target, guide / 255, **MUJF_PARAMS)
    assert_allclose(apply_unclipped(target, guide, "mujf", **MUJF_PARAMS), expected, atol=5e-4)


@pytest.mark.parametrize("cell", [3, 8])
@pytest.mark.parametrize("use_float_guide", [False, True], ids=["uint8", "float"])
def test_fbs_matches_equation(cell, use_float_guide):
    target, guide, weights, rhs = make_upsampling_problem(47, 61)
    params = {"cell": cell, "luma": 7.7001, "chroma": 6.3001, "smoothness": 0.5, "steps": 25}
    anchor_weight = 0.1 / 4**2
    rhs += anchor_weight * upsample_x4(target, guide, "bicubic")
    expected = reference_filters.apply_fbs(weights + anchor_weight, rhs, guide, **params)
    input_guide = guide / 255 if use_float_guide else guide
    assert_allclose(upsample_x4(target, input_guide, "fbs", anchor=0.1, **params), expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(100, 24), (8, 5)])
@pytest.mark.parametrize("steps", [1, 37])
@pytest.mark.parametrize("band_count", [1, 2])
def test_tgv_matches_equation(monkeypatch, shape, steps, band_count):
    monkeypatch.setattr(numba, "get_num_threads", lambda: band_count)
    target, guide, weights, rhs = make_upsampling_problem(*shape)
    initial = upsample_x4(target, guide, "bicubic").astype(float)
    gray = guide @ [0.299, 0.587, 0.114] / 255
    expected = reference_filters.apply_tgv(initial, weights, rhs, gray, steps=steps, **TGV_PARAMS)
    assert_allclose(upsample_x4(target, guide, "tgv", anchor=0, steps=steps, **TGV_PARAMS), expected, atol=2e-5)


@pytest.mark.parametrize("channel_count", [2, 4, 16])
class TestMultichannelGuide:
    def test_mrf_uses_all_channels(self, channel_count):
        target, _, weights, rhs = make_upsampling_problem()
        guide = make_multichannel_guide(channel_count)
        expected = reference_filters.apply_mrf(weights, rhs, guide, **MRF_PARAMS)
        assert_allclose(upsample_x4(target, guide, "mrf", anchor=0, **MRF_PARAMS), expected, atol=2e-4)

    def test_sd_uses_all_channels(self, channel_count):
        target, _, weights, rhs = make_upsampling_problem()
        guide = make_multichannel_guide(channel_count)
        expected = reference_filters.apply_sd(weights, rhs, guide, **SD_PARAMS)
        assert_allclose(upsample_x4(target, guide, "sd", anchor=0, **SD_PARAMS), expected, atol=1e-3)

    def test_tgv_follows_largest_gradient(self, channel_count):
        target, *_ = make_upsampling_problem()
        gray = make_multichannel_guide(1)
        guide = gray * np.linspace(0.1, 1, channel_count)
        expected = upsample_x4(target, gray, "tgv", steps=30, **TGV_PARAMS)
        assert_allclose(upsample_x4(target, guide, "tgv", steps=30, **TGV_PARAMS), expected, atol=1e-6)

    def test_mugif_uses_all_channels(self, channel_count):
        target = normalize_range(make_scene()[0])
        guide = make_multichannel_guide(channel_count)
        expected = reference_filters.apply_mugif(target, guide, alpha_guide=0, **MUGIF_PARAMS)
        assert_allclose(apply_unclipped(target, guide, "mugif", **MUGIF_PARAMS), expected, atol=2e-4)

    def test_mujf_uses_all_channels(self, channel_count):
        target = normalize_range(make_scene()[0])
        guide = make_multichannel_guide(channel_count)
        expected = reference_filters.apply_mujf(target, guide, **MUJF_PARAMS)
        assert_allclose(apply_unclipped(target, guide, "mujf", **MUJF_PARAMS), expected, atol=5e-4)

    def test_colorization_uses_all_channels(self, channel_count):
        target = normalize_range(make_scene(20, 24)[0])
        guide = make_multichannel_guide(channel_count, 20, 24)
        hole_mask = np.random.default_rng(0).random(target.shape) < 0.9
        expected = reference_completion.complete_colorization(target, 1.0 * ~hole_mask, guide, 1, 0.6)
        actual = jb.apply(target, guide, "colorization", holes=hole_mask, clip=False)
        assert_allclose(actual[hole_mask], expected[hole_mask], atol=1e-3)


@pytest.mark.parametrize("method", ["guided", "bilateral", "jbu", "mrf", "tgv", "mujf", "fbs", "bm3d"])
def test_result_is_independent_of_thread_count(method):
    thread_count = numba.get_num_threads()
    if thread_count == 1:
        pytest.skip("numba has only one thread")
    depth, guide = make_scene(128, 64)
    target = depth if method == "bm3d" else depth[::4, ::4]
    expected = jb.apply(target, guide, method)
    numba.set_num_threads(1)
    try:
        assert_allclose(jb.apply(target, guide, method), expected, atol=0.05)
    finally:
        numba.set_num_threads(thread_count)


@pytest.mark.parametrize("build_term", [partial(build_data_term, anchor=2), build_dense_data_term])
def test_data_term_is_proportional_to_uniform_confidence(build_term):
    target, guide, *_ = make_upsampling_problem()
    problem = jb.Problem(target.astype(np.float32), guide, jb.Sampling(4, 3), np.ones(target.shape, bool))
    unweighted = build_term(problem)
    weighted = build_term(replace(problem, sample_weights=np.full(target.shape, 0.25, np.float32)))
    assert_allclose(weighted.weights, 0.25 * unweighted.weights, atol=1e-6)
    assert_allclose(weighted.rhs, 0.25 * unweighted.rhs, atol=1e-6)
