import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.metrics import peak_signal_noise_ratio
from support.factories import make_scene

from jointbench.data.metrics import METRICS, Scorer


def test_scorer_excludes_border_and_holes():
    truth = np.tile(np.float32([0, 0, 10, 50, 0]), (3, 1))
    truth[1, 1] = np.nan
    prediction = np.full((3, 5), 1e6, np.float32)
    prediction[1, 2:4] = 13, 46
    scores = Scorer(truth, border=1).score(prediction, ["rmse", "mae", "rmse_255"])
    assert scores == pytest.approx({"rmse": 12.5**0.5, "mae": 3.5, "rmse_255": 12.5**0.5 * 255 / 40})


def test_epe_is_mean_vector_length():
    prediction = np.float32([[[3, 4], [0, -1]]])
    assert Scorer(np.zeros_like(prediction)).score(prediction, ["epe"]) == {"epe": 3}


def test_psnr_and_ssim_match_equations_on_clipped_prediction():
    truth = make_scene()[1][..., 0].astype(np.float32)
    noisy = truth + np.random.default_rng(0).normal(0, 50, truth.shape).astype(np.float32)
    x, y = truth.astype(float), noisy.clip(0, 255).astype(float)
    mx, my, xx, yy, xy = (gaussian_filter(a, 1.5, radius=5)[5:-5, 5:-5] for a in (x, y, x * x, y * y, x * y))
    c1, c2 = 2.55**2, 7.65**2
    ssim = (2 * mx * my + c1) * (2 * (xy - mx * my) + c2) / ((mx**2 + my**2 + c1) * (xx + yy - mx**2 - my**2 + c2))
    expected = {"psnr": peak_signal_noise_ratio(x, y, data_range=255), "ssim": ssim.mean()}
    assert Scorer(truth).score(noisy, ["psnr", "ssim"]) == pytest.approx(expected, rel=1e-6)


def test_rmse_edge_covers_three_pixels_on_each_side():
    truth = np.where(np.arange(40) < 20, 0, 100) * np.ones((9, 1), np.float32)
    error = np.where(abs(np.arange(40) - 19.5) < 4, 2, 50)
    assert Scorer(truth.astype(np.float32)).score(truth + error, ["rmse_edge"]) == {"rmse_edge": 2}


def test_f_measure_matches_weighted_harmonic_mean():
    truth, prediction = np.float32([[255, 255, 255, 255, 0]]), np.float32([[200, 200, 0, 0, 200]])
    precision, recall = 2 / 3, 2 / 4
    expected = 1.3 * precision * recall / (0.3 * precision + recall)
    assert Scorer(truth).score(prediction, ["f_measure"])["f_measure"] == pytest.approx(expected)


@pytest.mark.parametrize("hole", [np.nan, np.inf])
def test_metrics_ignore_prediction_in_holes(hole):
    truth = make_scene()[0] / 10
    prediction = truth + 1
    truth[20:23, 30:33] = hole
    altered_prediction = np.where(np.isfinite(truth), prediction, 0)
    assert Scorer(truth).score(prediction, METRICS) == pytest.approx(Scorer(truth).score(altered_prediction, METRICS))


def test_scorer_scores_only_masked_pixels():
    truth = np.float32([[100, 100, -100, 100, np.nan]])
    prediction = np.float32([[0, 104, -104, 110, 0]])
    scorer = Scorer(truth, score_mask=np.array([[False, True, True, True, True]]))
    expected = {"mae": 6, "rmse": 44**0.5, "within_5_percent": 2 / 3}
    assert scorer.score(prediction, expected) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("edge_values", "flying_count"),
    [((100, 200), 0), ((200, 200), 0), ((105, 195), 0), ((90, 230), 0), ((100, 150), 1), ((130, 170), 2)],
)
def test_flying_pixels_counts_values_between_the_surfaces(edge_values, flying_count):
    truth = np.tile(np.where(np.arange(40) < 20, np.float32(100), np.float32(200)), (9, 1))
    prediction = truth.copy()
    prediction[:, 19:21] = edge_values
    prediction[:, 0] = 150
    assert Scorer(truth).score(prediction, ["flying_pixels"]) == pytest.approx({"flying_pixels": flying_count / 8})


def test_flying_pixels_is_zero_for_a_true_ramp_and_undefined_without_edges():
    ramp = np.tile(np.float32([0, 0, 0, 30, 60, 100, 100, 100]), (5, 1))
    assert Scorer(ramp).score(ramp, ["flying_pixels"]) == {"flying_pixels": 0}
    plane = np.ones((5, 8), np.float32)
    assert np.isnan(Scorer(plane).score(ramp, ["flying_pixels"])["flying_pixels"])


@pytest.mark.parametrize("seed", range(8))
def test_scorer_matches_float64_equations_on_random_input(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(8, 30, 2), rng.integers(1, 4))
    truth, prediction = rng.normal(0, 10.0 ** rng.integers(-3, 4), (2, *shape)).astype(np.float32)
    truth[rng.random(shape) < 0.05] = np.nan
    score_mask = rng.random(shape[:2]) < 0.7
    border = int(rng.integers(3))
    scored_mask = score_mask & np.isfinite(truth).all(axis=2)
    scored_mask &= np.pad(np.ones(np.subtract(shape[:2], 2 * border), bool), border)
    error = (prediction.astype(float) - truth)[scored_mask]
    expected = {"rmse": np.mean(error**2) ** 0.5, "mae": abs(error).mean(), "epe": np.linalg.norm(error, axis=1).mean()}
    assert Scorer(truth, border, score_mask=score_mask).score(prediction, expected) == pytest.approx(expected, rel=1e-5)
