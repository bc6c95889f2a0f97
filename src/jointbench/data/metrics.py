"""Metrics of one prediction against its ground truth."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import Skip, make_unknown_name_error
from ..image.holes import compute_valid_mask

# Two adjacent pixels form an edge if they differ by more than this fraction of the ground truth's range.
_EDGE_STEP_FRACTION = 0.05
_EDGE_RADIUS = 3
# A flying pixel is farther than this fraction of the step from both surfaces.
_SURFACE_MARGIN_FRACTION = 0.1
_SSIM_WINDOW_SIZE = 11
_F_MEASURE_BETA_SQUARED = 0.3


def _compute_mean(values: np.ndarray) -> float:
    # NumPy sums float32 pairwise, which keeps six digits at any size.
    return float(values.mean()) if values.size else math.nan


def _take_pixels(image: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the NxC pixels of an image with channels last, at flat indices."""
    return image.reshape(-1, image.shape[-1]).take(indices, axis=0)


class Scorer:
    """Scores predictions against one ground truth, and caches what depends only on it.

    Args:
        truth: float32, HxW or HxWxC, not finite in its holes.
        border: The number of pixels at each side that are not scored.
        peak: The peak intensity for PSNR, SSIM and the F-measure.
        score_mask: bool, HxW, true at the pixels to score. By default every valid pixel is scored.

    Raises:
        Skip: No valid pixel is left to score.
    """

    def __init__(
        self, truth: np.ndarray, border: int = 0, peak: float = 255, score_mask: np.ndarray | None = None
    ) -> None:
        self.interior = np.s_[border : truth.shape[0] - border, border : truth.shape[1] - border]
        self.peak = peak
        self.truth = np.atleast_3d(truth[self.interior])
        self.valid_mask = compute_valid_mask(self.truth)
        if not self.valid_mask.all():
            self.truth = np.where(self.valid_mask[..., None], self.truth, np.float32(np.nan))
        self.score_mask = self.valid_mask if score_mask is None else self.valid_mask & score_mask[self.interior]
        self.pixel_count = int(np.count_nonzero(self.score_mask))
        if not self.pixel_count:
            raise Skip("the truth has no valid pixel to score")
        self.excluded_indices = np.flatnonzero(~self.score_mask)

    @cached_property
    def truth_range(self) -> float:
        """The maximum minus the minimum of the valid ground truth."""
        return float(np.fmax.reduce(self.truth, axis=None)) - float(np.fmin.reduce(self.truth, axis=None))

    @cached_property
    def edge_indices(self) -> np.ndarray:
        """The flat indices of the scored pixels within `_EDGE_RADIUS` of an edge of the ground truth."""
        import cv2

        edge_mask = np.zeros(self.valid_mask.shape, bool)
        for plane in np.moveaxis(self.truth, 2, 0):
            for first, second in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
                if plane[first].size:
                    is_step = cv2.absdiff(plane[first], plane[second]) > _EDGE_STEP_FRACTION * self.truth_range
                    edge_mask[first] |= is_step
                    edge_mask[second] |= is_step
        footprint = np.ones((2 * _EDGE_RADIUS + 1,) * 2, np.uint8)
        return np.flatnonzero(cv2.dilate(edge_mask.view(np.uint8), footprint).astype(bool) & self.score_mask)

    @cached_property
    def edge_surfaces(self) -> tuple[np.ndarray, np.ndarray]:
        """The minimum and the maximum of the valid ground truth around each pixel of `edge_indices`."""
        import cv2

        # One more pixel than `_EDGE_RADIUS` reaches across the edge.
        footprint = np.ones((2 * _EDGE_RADIUS + 3,) * 2, np.uint8)
        surfaces = []
        for filter_extremum, neutral_value in ((cv2.erode, np.inf), (cv2.dilate, -np.inf)):
            truth = self.truth
            if not self.valid_mask.all():
                truth = np.where(self.valid_mask[..., None], truth, np.float32(neutral_value))
            surfaces.append(_take_pixels(np.atleast_3d(filter_extremum(truth, footprint)), self.edge_indices))
        return surfaces[0], surfaces[1]

    def score(self, prediction: np.ndarray, metrics: Iterable[str]) -> dict[str, float]:
        """Compute metrics.

        Args:
            prediction: An array of the ground truth's shape.
            metrics: Keys of `METRICS`.

        Returns:
            The value of each metric; NaN if it is undefined on this ground truth.

        Raises:
            InputError: A metric is unknown.
        """
        comparison = _Comparison(self, np.atleast_3d(prediction[self.interior]))
        return {name: get_metric(name).compute(comparison) for name in metrics}


@dataclass
class _Comparison:
    """One prediction against a `Scorer`, with the intermediate results that several metrics share."""

    scorer: Scorer
    prediction: np.ndarray

    def _subtract_truth(self, prediction: np.ndarray) -> np.ndarray:
        """Return the HxWxC error, with 0 at the pixels that are not scored."""
        error = np.subtract(prediction, self.scorer.truth, order="C")
        error.reshape(-1, error.shape[2])[self.scorer.excluded_indices] = 0
        return error

    def _average_over_values(self, total: float) -> float:
        return float(total) / (self.scorer.pixel_count * self.prediction.shape[2])

    def _compute_mean_square(self, error: np.ndarray) -> float:
        # Each row is summed in float32 and the rows in float64, which keeps six digits.
        rows = error.reshape(len(error), -1)
        return self._average_over_values(np.einsum("ij,ij->i", rows, rows).sum(dtype=float))

    @cached_property
    def absolute_error(self) -> np.ndarray:
        error = self._subtract_truth(self.prediction)
        return np.abs(error, out=error)

    @cached_property
    def rmse(self) -> float:
        return math.sqrt(self._compute_mean_square(self.absolute_error))

    @cached_property
    def edge_error(self) -> np.ndarray:
        return _take_pixels(self.absolute_error, self.scorer.edge_indices)

    @cached_property
    def clipped_prediction(self) -> np.ndarray:
        return self.prediction.clip(0, self.scorer.peak)

    def compute_rmse(self) -> float:
        return self.rmse

    def compute_rmse_255(self) -> float:
        return self.rmse * 255 / self.scorer.truth_range if self.scorer.truth_range else math.nan

    def compute_rmse_edge(self) -> float:
        return math.sqrt(_compute_mean(np.square(self.edge_error)))

    def compute_mae(self) -> float:
        return self._average_over_values(self.absolute_error.sum())

    def compute_epe(self) -> float:
        squared_lengths = sum(np.square(plane) for plane in np.moveaxis(self.absolute_error, 2, 0))
        return float(np.sqrt(squared_lengths).sum()) / self.scorer.pixel_count

    def compute_within_5_percent(self) -> float:
        is_accurate = self.absolute_error <= np.float32(0.05) * np.abs(self.scorer.truth)
        return self._average_over_values(int(np.count_nonzero(is_accurate & self.scorer.score_mask[..., None])))

    def compute_flying_pixels(self) -> float:
        """The fraction of edge pixels that are between the two surfaces, and not at their own true value."""
        minimum, maximum = self.scorer.edge_surfaces
        margin = np.float32(_SURFACE_MARGIN_FRACTION) * (maximum - minimum)
        values = _take_pixels(self.prediction, self.scorer.edge_indices)
        is_flying = (values > minimum + margin) & (values < maximum - margin) & (self.edge_error > margin)
        return _compute_mean(is_flying.any(axis=1))

    def compute_psnr(self) -> float:
        mean_square = self._compute_mean_square(self._subtract_truth(self.clipped_prediction))
        return 10 * math.log10(self.scorer.peak**2 / mean_square) if mean_square else math.inf

    def compute_ssim(self) -> float:
        """The SSIM of Wang et al. 2004, over the windows that lie inside the image and contain no hole."""
        from scipy.ndimage import minimum_filter
        from skimage.metrics import structural_similarity

        scorer = self.scorer
        window_mask = minimum_filter(scorer.valid_mask, _SSIM_WINDOW_SIZE, mode="constant", cval=False)
        if not window_mask.any():
            return math.nan
        _, similarity = structural_similarity(
            np.where(scorer.valid_mask[..., None], scorer.truth, 0).astype(np.float64),
            self.clipped_prediction.astype(np.float64),
            data_range=scorer.peak,
            channel_axis=2,
            gaussian_weights=True,
            use_sample_covariance=False,
            full=True,
        )
        return _compute_mean(similarity[window_mask & scorer.score_mask])

    def compute_f_measure(self) -> float:
        """The F-measure of salient object detection, with both masks thresholded at half the peak."""
        threshold = self.scorer.peak / 2
        predicted = (self.prediction > threshold) & self.scorer.score_mask[..., None]
        expected = (self.scorer.truth > threshold) & self.scorer.score_mask[..., None]
        denominator = _F_MEASURE_BETA_SQUARED * np.count_nonzero(expected) + np.count_nonzero(predicted)
        if not denominator:
            return 1.0
        return float((1 + _F_MEASURE_BETA_SQUARED) * np.count_nonzero(predicted & expected) / denominator)


@dataclass(frozen=True)
class Metric:
    """A metric and its presentation.

    Attributes:
        title: The heading in reports.
        compute: Maps a comparison to the value.
        unit: The unit; None for that of the suite.
        higher_is_better: The direction of the ranking.
        digits: The number of decimals in reports.
    """

    title: str
    compute: Callable[[_Comparison], float]
    unit: str | None = None
    higher_is_better: bool = False
    digits: int = 2


METRICS = {
    "rmse": Metric("RMSE", _Comparison.compute_rmse),
    "rmse_255": Metric("RMSE", _Comparison.compute_rmse_255, "1/255 of the true range"),
    "rmse_edge": Metric("RMSE near edges", _Comparison.compute_rmse_edge),
    "mae": Metric("MAE", _Comparison.compute_mae),
    "epe": Metric("EPE", _Comparison.compute_epe, digits=3),
    "psnr": Metric("PSNR", _Comparison.compute_psnr, "dB", higher_is_better=True),
    "ssim": Metric("SSIM", _Comparison.compute_ssim, "", higher_is_better=True, digits=4),
    "f_measure": Metric("F-measure", _Comparison.compute_f_measure, "", higher_is_better=True, digits=4),
    "within_5_percent": Metric(
        "Fraction within 5 %", _Comparison.compute_within_5_percent, "", higher_is_better=True, digits=4
    ),
    "flying_pixels": Metric("Fraction of flying pixels", _Comparison.compute_flying_pixels, "", digits=4),
}


def get_metric(name: str) -> Metric:
    """Return the metric `name`, or raise `InputError` with the valid names."""
    if name not in METRICS:
        raise make_unknown_name_error("metric", name, METRICS)
    return METRICS[name]
