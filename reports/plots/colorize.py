"""Depth, flow and error maps as RGB images."""

from __future__ import annotations

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from jointbench.benchmark.cases import EvaluationCase
from jointbench.image.colorize import HOLE_INTENSITY, colorize, compute_display_range

_ERROR_COLORMAP = "inferno"


class Colorizer:
    """One color scale for all maps of a sample, set by its ground truth. The holes of each map are mid-gray.

    Attributes:
        minimum: The value at the start of the scale.
        maximum: The value at the end of the scale.
    """

    def __init__(self, case: EvaluationCase) -> None:
        self._truth = np.atleast_3d(case.degraded.truth)
        is_grayscale = case.degraded.guide is None or "f_measure" in case.experiment.suite.metrics
        self._colormap = "gray" if is_grayscale else "turbo"
        self.minimum, self.maximum = compute_display_range(self._truth)

    def colorize(self, image: np.ndarray) -> np.ndarray:
        """Return uint8 RGB: flow as hue and saturation, three channels unchanged, otherwise false color."""
        return colorize(image, self.minimum, self.maximum, colormap=self._colormap)

    def get_value_scale(self) -> ScalarMappable | None:
        """Return the scale for a color bar, or None if the maps have several channels."""
        if self._truth.shape[2] > 1:
            return None
        return ScalarMappable(Normalize(self.minimum, self.maximum), self._colormap)

    def compute_error(self, prediction: np.ndarray) -> np.ndarray:
        """Return the Euclidean norm of each pixel's error, which is NaN in the holes of the ground truth."""
        difference = np.atleast_3d(prediction) - self._truth
        return np.linalg.norm(np.where(np.isfinite(difference), difference, np.nan), axis=2)


def make_error_scale(errors: list[np.ndarray]) -> ScalarMappable:
    """Return the color scale of the error maps `errors`, from 0 to the median of their 99th percentiles."""
    maximum = float(np.median([np.nanpercentile(error, 99) for error in errors] or [0]))
    return ScalarMappable(Normalize(0, maximum or 1), _ERROR_COLORMAP)


def colorize_error(error: np.ndarray, scale: ScalarMappable) -> np.ndarray:
    """Return an error map as uint8 RGB on `scale`, with mid-gray for NaN."""
    rgb = scale.to_rgba(np.nan_to_num(error), bytes=True)[..., :3]
    return np.where(np.isnan(error)[..., None], np.uint8(HOLE_INTENSITY), rgb)


def convert_guide_to_rgb(guide: np.ndarray) -> np.ndarray:
    """Return a guide as uint8 RGB. Unless it has three channels, the result shows its first."""
    guide = np.atleast_3d(guide)
    if guide.dtype != np.uint8:
        guide = (guide.clip(0, 1) * 255).astype(np.uint8)
    return guide if guide.shape[2] == 3 else np.repeat(guide[..., :1], 3, axis=2)
