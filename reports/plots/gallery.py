"""A figure at print size of one sample through several methods, with a magnified crop and error maps."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from scipy.ndimage import uniform_filter

from jointbench.benchmark.cases import EvaluationCase
from jointbench.data.metrics import METRICS
from jointbench.errors import InputError

from ..tables.model import format_experiment, format_score
from .colorize import Colorizer, colorize_error, convert_guide_to_rgb, make_error_scale

_DPI = 300
_FONT_SIZE = 7
_MAX_COLUMN_COUNT = 8
# The height of the automatic crop, as a fraction of the image's.
_CROP_FRACTION = 0.2
# Lengths in inches.
_GAP = 0.03
_TITLE_HEIGHT = 0.27
_CAPTION_HEIGHT = 0.16
_COLOR_BAR_SPACE = 0.55
_COLOR_BAR_WIDTH = 0.06


class Crop(NamedTuple):
    """A rectangle in pixels of the ground truth."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class _Panel:
    title: str
    image: np.ndarray
    error_image: np.ndarray | None = None


def find_crop(predictions: Sequence[np.ndarray], truth: np.ndarray) -> Crop:
    """Return the crop in which `predictions` differ most from each other, or a single one from `truth`."""
    height, width = truth.shape[:2]
    crop_height = max(round(height * _CROP_FRACTION), min(height, 16))
    crop_width = max(round(crop_height * width / height), 1)
    images = [*predictions, truth] if len(predictions) == 1 else predictions
    variance = np.var([np.atleast_3d(image) for image in images], axis=0).sum(axis=2)
    # Nothing is scored in the holes of the ground truth, so differences there do not count.
    variance = np.where(np.isfinite(np.atleast_3d(truth)).all(axis=2), variance, 0)
    size = (crop_height, crop_width)
    # Filtering twice weights the window toward its center, which centers the crop on the difference.
    means = uniform_filter(uniform_filter(variance, size, mode="constant"), size, mode="constant")
    y, x = np.unravel_index(means.argmax(), means.shape)
    left = int(np.clip(x - crop_width // 2, 0, width - crop_width))
    top = int(np.clip(y - crop_height // 2, 0, height - crop_height))
    return Crop(left, top, crop_width, crop_height)


def _check_crop(crop: Crop, shape: tuple[int, ...]) -> None:
    height, width = shape[:2]
    if min(crop.width, crop.height) < 1 or crop.x + crop.width > width or crop.y + crop.height > height:
        raise InputError(
            f"--crop {','.join(map(str, crop))} must be a nonempty rectangle in the {width}x{height} image"
        )


class _Canvas:
    """A figure whose axes are placed in inches from its top left corner."""

    def __init__(self, width: float, height: float, image_shape: tuple[int, ...]) -> None:
        self.figure = Figure(figsize=(width, height), dpi=_DPI)
        self._extent = (0, image_shape[1], image_shape[0], 0)

    def _add_axes(self, left: float, top: float, width: float, height: float) -> Axes:
        figure_width, figure_height = self.figure.get_size_inches()
        bottom = figure_height - top - height
        return self.figure.add_axes(
            (left / figure_width, bottom / figure_height, width / figure_width, height / figure_height)
        )

    def add_image(self, image: np.ndarray, view: Crop, left: float, top: float, width: float) -> Axes:
        """Show the rectangle `view` of `image`, which is stretched to the size of the ground truth."""
        axes = self._add_axes(left, top, width, width * view.height / view.width)
        is_magnified = view.width * image.shape[1] / self._extent[1] < width * _DPI
        axes.imshow(image, extent=self._extent, interpolation="nearest" if is_magnified else "auto", aspect="auto")
        axes.set(xlim=(view.x, view.x + view.width), ylim=(view.y + view.height, view.y))
        axes.set_axis_off()
        return axes

    def add_color_bar(self, scale: ScalarMappable, label: str, top: float, height: float) -> None:
        """Draw `scale` at the right edge."""
        left = self.figure.get_figwidth() - _COLOR_BAR_SPACE + _GAP
        bar = self.figure.colorbar(scale, cax=self._add_axes(left, top + _GAP, _COLOR_BAR_WIDTH, height - 2 * _GAP))
        bar.ax.tick_params(labelsize=_FONT_SIZE - 1, length=2, width=0.4, pad=1)
        bar.ax.set_ylabel(label, fontsize=_FONT_SIZE - 1, labelpad=2, parse_math=False)
        bar.ax.spines["outline"].set_linewidth(0.4)


def _lay_out(
    panels: list[_Panel],
    crop: Crop,
    shape: tuple[int, ...],
    scales: list[tuple[ScalarMappable | None, str]],
    width: float,
) -> Figure:
    """Draw each panel as a column: the whole image, the crop, and its error if there are two `scales`."""
    band_count = math.ceil(len(panels) / _MAX_COLUMN_COUNT)
    column_count = math.ceil(len(panels) / band_count)
    panel_width = (width - _COLOR_BAR_SPACE) / column_count - _GAP
    whole_view = Crop(0, 0, shape[1], shape[0])
    image_height = panel_width * whole_view.height / whole_view.width + _GAP
    crop_height = panel_width * crop.height / crop.width + _GAP
    band_height = _TITLE_HEIGHT + image_height + crop_height * len(scales)
    canvas = _Canvas(width, band_count * band_height + _CAPTION_HEIGHT, shape)
    for index, panel in enumerate(panels):
        band_index, column_index = divmod(index, column_count)
        left = column_index * (panel_width + _GAP)
        top = band_index * band_height + _TITLE_HEIGHT
        axes = canvas.add_image(panel.image, whole_view, left, top, panel_width)
        # A character is about 0.6 em wide, and an inch has 72 points.
        font_size = min(_FONT_SIZE, panel_width * 72 / 0.6 / max(map(len, panel.title.splitlines())))
        axes.set_title(panel.title, fontsize=font_size, pad=2, parse_math=False)
        axes.add_patch(Rectangle(crop[:2], crop.width, crop.height, fill=False, edgecolor="white", linewidth=0.7))
        canvas.add_image(panel.image, crop, left, top + image_height, panel_width)
        if panel.error_image is not None:
            canvas.add_image(panel.error_image, crop, left, top + image_height + crop_height, panel_width)
    spans = [(_TITLE_HEIGHT, image_height + crop_height), (_TITLE_HEIGHT + image_height + crop_height, crop_height)]
    for (scale, label), (top, height) in zip(scales, spans, strict=False):
        if scale is not None:
            canvas.add_color_bar(scale, label, top, height - _GAP)
    return canvas.figure


def draw_gallery(
    case: EvaluationCase,
    predictions_by_label: Mapping[str, np.ndarray],
    *,
    crop: Crop | None = None,
    with_errors: bool = False,
    width: float,
) -> Figure:
    """Draw the guide, the input, each method's prediction with its score, and the ground truth.

    Args:
        case: The sample and its experiment.
        predictions_by_label: Each method's prediction on the grid of the ground truth.
        crop: The rectangle to magnify. Defaults to the one in which the predictions differ most.
        with_errors: Whether to add the absolute error of each prediction in the crop.
        width: The width of the figure in inches.

    Raises:
        InputError: `crop` is not inside the image.
    """
    degraded = case.degraded
    experiment = case.experiment
    if crop is not None:
        _check_crop(crop, degraded.truth.shape)
    metric = experiment.suite.metrics[0]
    colorizer = Colorizer(case)
    predictions = list(predictions_by_label.values())
    errors = [colorizer.compute_error(prediction) for prediction in predictions]
    error_scale = make_error_scale(errors)

    panels = [] if degraded.guide is None else [_Panel("guide", convert_guide_to_rgb(degraded.guide))]
    panels.append(_Panel("input", colorizer.colorize(degraded.target)))
    for label, prediction, error in zip(predictions_by_label, predictions, errors, strict=True):
        score = format_score(case.score(prediction, [metric])[metric], metric)
        title = f"{label}\n{METRICS[metric].title} {score}"
        error_image = colorize_error(error, error_scale) if with_errors else None
        panels.append(_Panel(title, colorizer.colorize(prediction), error_image))
    panels.append(_Panel("ground truth", colorizer.colorize(degraded.truth)))

    scales = [(colorizer.get_value_scale(), experiment.suite.unit)]
    if with_errors:
        scales.append((error_scale, "error"))
    figure = _lay_out(panels, crop or find_crop(predictions, degraded.truth), degraded.truth.shape, scales, width)
    protocol_name = experiment.protocol.name
    names = [experiment.suite.name, case.sample.name, protocol_name]
    names.append(format_experiment(protocol_name, experiment.scale, experiment.sigma))
    caption = ", ".join(filter(None, names))
    figure.text(0, _GAP / figure.get_figheight(), caption, fontsize=_FONT_SIZE - 1, va="bottom", parse_math=False)
    return figure
