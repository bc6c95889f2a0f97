"""The completion methods against float64 versions of their equations, and their common properties."""

from typing import NamedTuple

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import griddata
from scipy.spatial import ConvexHull, Delaunay
from support import reference_completion, reference_filters
from support.factories import make_scene

import jointbench as jb
from jointbench.baselines.common.delaunay import interpolate_linear, triangulate_holes
from jointbench.baselines.kernels import adaptive_jbu

GUIDED_METHODS = ["mrf", "sd", "fbs", "tgv", "jbu", "fgs", "colorization"]
LUMA = np.array([0.299, 0.587, 0.114])


class SparseScene(NamedTuple):
    """`target` is 0 in its holes, where `confidence` is 0. Its samples span [0, 1]."""

    target: np.ndarray
    confidence: np.ndarray
    guide: np.ndarray
    is_weighted: bool

    def complete(self, method, **params):
        target = np.where(self.confidence > 0, self.target, np.nan)
        confidence = self.confidence if self.is_weighted else None
        return jb.apply(target, self.guide, method, holes=None, confidence=confidence, clip=False, **params)

    def restore_samples(self, solution):
        return self.confidence * self.target + (1 - self.confidence) * solution


def has_unique_triangulation(valid_mask):
    points = np.argwhere(valid_mask)
    lifted_planes = Delaunay(points).equations
    return len(np.unique(lifted_planes.round(10), axis=0)) == len(lifted_planes)


@pytest.fixture(params=[False, True], ids=["unweighted", "weighted"])
def scene(request):
    depth, guide = make_scene(37, 45)
    rng = np.random.default_rng(0)
    while True:
        valid_mask = rng.random(depth.shape) < 0.025
        valid_mask[::36, ::44] = True
        if has_unique_triangulation(valid_mask):
            break
    confidence = valid_mask * (rng.uniform(0.1, 1, depth.shape) if request.param else 1.0)
    target = (depth.astype(float) - depth[valid_mask].min()) / np.ptp(depth[valid_mask])
    return SparseScene(target * valid_mask, confidence / confidence.max(), guide, request.param)


def test_linear_matches_griddata(scene):
    expected, _ = reference_completion.interpolate_linear(scene.target, scene.confidence)
    assert_allclose(scene.complete("linear"), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_interpolate_linear_is_delaunay_on_any_mask(seed):
    """All Delaunay triangulations interpolate a paraboloid equally, and every other triangulation lies above them."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(rng.integers(12, 60, 2))
    masks = [rng.random(y.shape) < 0.05, rng.random(y.shape) < 0.8, y % 5 == 1, np.hypot(y - 6, x - seed) > 9]
    valid_mask = masks[seed % 4]
    paraboloid = (y * y + x * x).astype(np.float32)
    expected = griddata(np.argwhere(valid_mask), paraboloid[valid_mask], (y, x), fill_value=-1)
    actual = interpolate_linear(np.where(valid_mask, paraboloid, np.float32(-1))[..., None], valid_mask)
    assert_allclose(actual[..., 0], expected, atol=1e-3)


def test_triangulate_holes_covers_convex_hull_of_wide_image():
    valid_mask = np.random.default_rng(0).random((60, 16000)) < 3e-4
    triangles = triangulate_holes(valid_mask)
    area = abs(np.linalg.det(triangles[:, 1:] - triangles[:, :1])).sum() / 2
    assert area == pytest.approx(ConvexHull(np.argwhere(valid_mask)).volume, rel=0.01)


def test_linear_takes_nearest_sample_outside_hull():
    target = np.full((20, 20), np.nan)
    target[[5, 5, 14], [5, 14, 5]] = 1, 2, 4
    actual = jb.apply(target, method="linear")
    assert_allclose(actual[[0, 0, 19, 8], [0, 19, 0, 8]], [1, 2, 4, 7 / 3], rtol=1e-6)


@pytest.mark.parametrize("anchor", [0, 0.3])
def test_mrf_matches_equation(scene, anchor):
    params = {"smoothness": 0.5, "sigma_color": 0.05, "floor": 1e-3}
    weights, rhs = reference_completion.build_data_term(scene.target, scene.confidence, anchor)
    expected = reference_filters.apply_mrf(weights, rhs, scene.guide / 255, **params)
    assert_allclose(scene.complete("mrf", anchor=anchor, **params), scene.restore_samples(expected), atol=2e-4)


def test_sd_matches_equation(scene):
    params = {"smoothness": 0.5, "static": 50, "dynamic": 5, "floor": 1e-3, "steps": 3}
    weights, rhs = reference_completion.build_data_term(scene.target, scene.confidence, 0.1)
    expected = reference_filters.apply_sd(weights, rhs, scene.guide / 255, **params)
    assert_allclose(scene.complete("sd", anchor=0.1, **params), scene.restore_samples(expected), atol=1e-3)


def test_fbs_converges_to_equation(scene):
    params = {"cell": 2, "luma": 21.7, "chroma": 26.3, "smoothness": 0.05}
    weights, rhs = reference_completion.build_data_term(scene.target, scene.confidence, 1e-3)
    expected = reference_filters.apply_fbs(weights, rhs, scene.guide, steps=5000, **params)
    assert_allclose(scene.complete("fbs", anchor=1e-3, **params), scene.restore_samples(expected), atol=3e-4)


def test_tgv_matches_equation(scene):
    params = {"first": 0.02, "second": 0.03, "beta": 10, "gamma": 0.75, "rate": 2, "steps": 30}
    weights, rhs = reference_completion.build_data_term(scene.target, scene.confidence, 0.1)
    gray = scene.guide @ LUMA / 255
    gradient = reference_filters.compute_differences(gray)[..., 0]
    norm = np.hypot(*gradient)
    tensor_diagonal = 1 - (1 - np.exp(-10 * norm**0.75)) * (gradient / np.maximum(norm, 1e-10)) ** 2
    initial = reference_filters.solve_grid(weights, 0.25 * (tensor_diagonal**2 + 1e-3), rhs)
    expected = reference_filters.apply_tgv(initial, weights, rhs, gray, **params)
    assert_allclose(scene.complete("tgv", anchor=0.1, **params), scene.restore_samples(expected), atol=1e-4)


def test_fgs_matches_normalized_equation(scene):
    params = {"smoothness": 30, "sigma_color": 0.05}
    weights, rhs = reference_completion.build_data_term(scene.target, scene.confidence, 1e-6)
    denominator, numerator = (reference_completion.smooth_fgs(a, scene.guide / 255, **params) for a in (weights, rhs))
    assert_allclose(scene.complete("fgs", **params), scene.restore_samples(numerator / denominator), atol=1e-4)


@pytest.mark.parametrize("device", ["cpu", "cpu:0"], ids=["numba", "torch"])
@pytest.mark.parametrize("radius", [1, 2])
def test_jbu_matches_equation(scene, monkeypatch, radius, device):
    monkeypatch.setattr(adaptive_jbu, "_MAX_TAPS_PER_CHUNK", 5000)
    params = {"radius": radius, "sigma_space": 0.7, "sigma_color": 0.1}
    expected = reference_completion.complete_jbu(scene.target, scene.confidence, scene.guide / 255, **params)
    is_unambiguous = np.isfinite(expected)
    assert is_unambiguous.mean() > 0.8
    actual = scene.complete("jbu", device=device, **params)
    assert_allclose(actual[is_unambiguous], scene.restore_samples(expected)[is_unambiguous], atol=1e-5)


def test_jbu_completes_batch_with_gradients():
    rng = np.random.default_rng(0)
    valid_mask = torch.tensor(rng.random((2, 1, 6, 7)) < 0.4)
    values, guide = (torch.tensor(rng.random((2, count, 6, 7)), requires_grad=True) for count in (1, 3))

    def complete(values, guide):
        return jb.apply(values.where(valid_mask, torch.nan), guide, "jbu", clip=False)

    assert_allclose(complete(values, guide).detach(), complete(values.detach(), guide.detach()), atol=1e-5)
    assert torch.autograd.gradcheck(complete, (values, guide), fast_mode=True)


@pytest.mark.parametrize(("alpha", "variance_factor"), [(1, 0.6), (5, 0.3)])
def test_colorization_matches_equation(scene, alpha, variance_factor):
    scene.guide[:8, :8] = 90  # the minimum bandwidth applies here
    scene.guide[4, 4] = 91
    gray = (scene.guide @ LUMA / 255)[..., None]
    expected = reference_completion.complete_colorization(scene.target, scene.confidence, gray, alpha, variance_factor)
    actual = scene.complete("colorization", alpha=alpha, variance_factor=variance_factor)
    assert_allclose(actual, scene.restore_samples(expected), atol=1e-3)


@pytest.mark.parametrize("method", GUIDED_METHODS)
def test_defaults_keep_samples_and_beat_linear(method):
    depth, guide = make_scene(96, 128)
    guide[depth > 1500] //= 3  # without this, the disc and the wall have nearly the same luma
    valid_mask = np.random.default_rng(0).random(depth.shape) < 0.02
    target = np.where(valid_mask, depth, np.nan)
    actual = jb.apply(target, guide, method)
    assert_allclose(actual[valid_mask], depth[valid_mask], rtol=1e-6)
    linear_error = abs(jb.apply(target, guide, "linear") - depth).mean()
    assert abs(actual - depth).mean() < 0.7 * linear_error


@pytest.mark.parametrize("method", [*GUIDED_METHODS, "linear"])
@pytest.mark.parametrize(
    ("shape", "samples"),
    [((1, 9), np.s_[0, ::4]), ((9, 1), np.s_[::4, 0]), ((30, 40), np.s_[7, 3:9]), ((30, 40), np.s_[::29, 5])],
    ids=["row", "column", "collinear", "two-samples"],
)
def test_degenerate_samples_give_result_within_their_range(method, shape, samples):
    depth, guide = make_scene(*shape)
    target = np.full(shape, np.nan, np.float32)
    target[samples] = depth[samples]
    actual = jb.apply(target, guide, method, clip=False)
    margin = 0.25 * np.ptp(depth[samples])  # tgv extrapolates slopes
    assert depth[samples].min() - margin <= actual.min() <= actual.max() <= depth[samples].max() + margin


@pytest.mark.parametrize("method", [*GUIDED_METHODS, "linear"])
def test_channels_are_completed_independently(method):
    depth, guide = make_scene(30, 40)
    target = np.where(np.random.default_rng(0).random(depth.shape) < 0.1, depth, np.nan)
    expected = jb.apply(target, guide, method)
    assert_allclose(jb.apply(np.dstack([target, -target]), guide, method), np.dstack([expected, -expected]), atol=5)


@pytest.mark.parametrize(
    ("method", "scale"),
    [*((method, 1) for method in GUIDED_METHODS), *((method, 4) for method in ["mrf", "sd", "fbs", "tgv", "fgs"])],
)
def test_low_confidence_suppresses_outlier(method, scale):
    depth, guide = make_scene()
    target = depth[::scale, ::scale].copy()
    if scale == 1:
        target[np.random.default_rng(0).random(depth.shape) > 0.1] = np.nan
    outlier = (8 // scale, 8 // scale)
    target[outlier] = 1000
    confidence = np.ones(target.shape)
    confidence[outlier] = 1e-3
    unweighted_error, weighted_error = (
        abs(jb.apply(target, guide, method, confidence=weights) - depth)[4:14, 4:14].sum()
        for weights in (None, confidence)
    )
    assert weighted_error < 0.5 * unweighted_error


@pytest.mark.parametrize("method", ["mrf", "fbs", "fgs"])
def test_unit_confidence_does_not_change_upsampling(method):
    depth, guide = make_scene()
    target = depth[::4, ::4]
    actual = jb.apply(target, guide, method, confidence=np.ones(target.shape))
    assert_allclose(actual, jb.apply(target, guide, method), atol=0.05)


@pytest.mark.parametrize("method", ["linear", "colorization"])
def test_target_without_holes_is_unchanged(method):
    target = np.arange(17, dtype=np.float32).reshape(1, 17).repeat(3, 0) + 1
    assert_array_equal(jb.apply(target, method=method), target)


@pytest.mark.parametrize("method", ["mrf", "sd", "tgv", "fbs", "fbs:paper", "colorization"])
def test_thin_object_does_not_spread_over_empty_region(method):
    """Lidar has no samples in the sky, where the nearest sample of many pixels is on top of a pole."""
    depth = np.full((90, 120), 50, np.float32)
    guide = np.full((90, 120, 3), 220, np.uint8)
    depth[30:, 58:62] = 5
    guide[30:, 58:62] = 40
    guide[5:9, 10:30] = (255, 0, 0)  # a region without samples
    valid_mask = np.zeros(depth.shape, bool)
    valid_mask[60::3, ::2] = True
    valid_mask[31::3, 58:62] = True
    actual = jb.apply(np.where(valid_mask, depth, np.nan), guide, method, holes=None)
    assert np.median(actual[12:28, 35:85]) > (5 + 50) / 2


def test_mrf_dense_smooths_linear_interpolation(scene):
    params = {"smoothness": 0.5, "sigma_color": 0.05, "floor": 1e-3}
    linear, weights = reference_completion.interpolate_linear(scene.target, scene.confidence)
    expected = reference_filters.apply_mrf(weights, weights * linear, scene.guide / 255, **params)
    assert_allclose(scene.complete("mrf", dense=True, **params), scene.restore_samples(expected), atol=2e-4)


def test_fbs_solves_grid_components_far_from_samples():
    y, x = np.indices((40, 400))
    guide = (x // 40 % 2 * 255).astype(np.uint8)
    target = np.where((x < 20) & ((x + y) % 2 == 0), 1 + y / 40, np.nan)
    actual = jb.apply(target, guide, "fbs", cell=2, smoothness=1e3, anchor=0, clip=False)
    # Each stripe is a separate component, which takes a weighted mean of the nearest-sample fill.
    assert_allclose(actual[:, 40:], 1.5, atol=0.05)
