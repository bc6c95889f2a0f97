"""Figures on the real data sets: the baselines that fix each protocol, and methods against their papers."""

import numpy as np
import pytest

import jointbench as jb
from jointbench.plugins import registry

SCALES = (4, 8, 16)


@pytest.fixture
def compute_means(require_real_data):
    def run(suite, method, metric="rmse", protocol=None, scales=None, sigmas=None):
        rows = jb.run(suite, method, protocol, scales, sigmas, data=require_real_data(suite))
        assert set(rows["status"]) == {"ok"}
        return rows.groupby(["scale", "sigma"])[metric].mean().to_numpy()

    return run


# Measured by an independent implementation, on a copy of NYU with JPEG color and of Sintel with 18 flows.
@pytest.mark.parametrize(
    ("protocol", "method", "suite", "metric", "scales", "expected"),
    [
        ("nearest-last", "bicubic:published", "middlebury", "rmse", SCALES, [4.436, 7.585, 11.876]),
        ("nearest-last", "bicubic:published", "lu", "rmse", SCALES, [5.065, 9.217, 14.274]),
        ("nearest-last", "bicubic:published", "nyu", "rmse", SCALES, [8.161, 14.234, 22.340]),
        ("nearest-last", "bicubic:published", "nyu", "rmse_255", (2, *SCALES), [2.091, 4.499, 7.851, 12.358]),
        ("nearest-last", "bicubic:published", "levin", "rmse", (2, 4), [10.97, 20.77]),
        ("nearest-last", "guided:published", "lu", "rmse", SCALES, [4.88, 8.85, 14.10]),
        ("nearest-last", "guided:published", "middlebury", "rmse", SCALES, [4.08, 7.24, 11.71]),
        ("nearest-last", "jbu:published", "lu", "rmse", SCALES, [2.98, 5.05, 7.50]),
        ("nearest-last", "jbu:published", "middlebury", "rmse", SCALES, [2.24, 3.56, 5.72]),
        ("nearest-center", "bilinear:published", "nyu", "rmse", SCALES, [5.458, 8.381, 12.920]),
        ("bicubic-aa", "bicubic", "middlebury", "rmse", SCALES, [2.30, 4.00, 6.34]),
        ("bicubic-aa", "bicubic", "lu", "rmse", SCALES, [2.47, 4.64, 7.52]),
    ],
)
def test_baseline_matches_independent_implementation(
    require_real_data, compute_means, protocol, method, suite, metric, scales, expected
):
    if suite == "nyu" and not registry.get_suites()["nyu"].caveat(require_real_data("nyu") / "nyu"):
        pytest.skip("the expected values are for the approximate copy of NYU")
    assert compute_means(suite, method, metric, protocol, scales) == pytest.approx(expected, rel=0.005)


def test_bicubic_matches_published_figures_on_exact_nyu_frames(require_real_data, compute_means):
    is_approximate = registry.get_suites()["nyu"].caveat(require_real_data("nyu") / "nyu")
    expected = [4.299, 7.187, 11.387] if is_approximate else [4.272, 7.168, 11.374]
    assert compute_means("nyu", "bicubic", protocol="bicubic-aa") == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize(
    ("suite", "count", "method", "metric", "expected", "tolerance"),
    [
        ("ecssd", 60, "bicubic:published", "rmse", [13.82, 23.57], 0.005),
        ("sintel", 18, "bilinear", "epe", [0.51, 0.96, 1.76], 0.01),
    ],
)
def test_baseline_matches_on_partial_suite(
    require_real_data, compute_means, suite, count, method, metric, expected, tolerance
):
    if len(registry.get_suites()[suite].list_samples(require_real_data(suite))) != count:
        pytest.skip(f"the figures are for a part of {suite} with {count} samples")
    assert compute_means(suite, method, metric) == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize(
    ("method", "suite", "published"),
    [
        ("mrf", "middlebury", [4.26, 7.43, 11.80]),
        ("mrf", "lu", [4.90, 9.03, 14.19]),
        ("sd", "middlebury", [3.14, 5.01, 8.81]),
        ("sd", "lu", [4.61, 7.50, 11.49]),
        ("fbs", "middlebury", [2.58, 4.19, 7.30]),
        ("fbs", "lu", [3.03, 5.77, 8.48]),
        ("tgv", "middlebury", [3.39, 5.41, 12.03]),
        ("tgv", "lu", [4.48, 7.58, 17.46]),
    ],
)
def test_upsampler_reaches_published_rmse(compute_means, method, suite, published):
    assert np.all(compute_means(suite, method) <= published)


@pytest.mark.parametrize(
    ("method", "published"), [("guided", 30.79), ("jbu", 26.08), ("mujf", 30.67), ("mugif", 34.07)]
)
def test_depth_denoiser_reaches_published_psnr(compute_means, method, published):
    assert compute_means("middlebury-denoise", method, "psnr") >= published


@pytest.mark.parametrize(
    ("suite", "published"),
    [("set12", [32.37, 29.97, 26.72]), pytest.param("bsd68", [31.07, 28.57, 25.62], marks=pytest.mark.slow)],
)
def test_bm3d_matches_published_psnr(compute_means, suite, published):
    assert compute_means(suite, "bm3d", "psnr") == pytest.approx(published, abs=0.1)


@pytest.mark.slow
def test_wnnm_matches_published_psnr(compute_means):
    assert compute_means("set12", "wnnm", "psnr", sigmas=25) == pytest.approx([30.28], abs=0.15)


@pytest.mark.parametrize("method", ["jcnp", "fwm", "jointnet"])
@pytest.mark.parametrize(("suite", "max_rmse"), [("middlebury", 3.5), ("lu", 4.4)])
def test_pretrained_network_meets_rmse_bound(compute_means, method, suite, max_rmse):
    assert compute_means(suite, method, scales=8) <= max_rmse
