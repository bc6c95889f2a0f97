"""The figure of the factorized weight matrix, after Figures 5 and 6 of its paper."""

from pathlib import Path
from typing import cast

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import jointbench as jb
from jointbench.filtering.array_pipeline import ArrayPipeline
from jointbench.image.color import reduce_guide_channels
from jointbench.image.sampling_modes import resolve_sampling
from jointbench.image.validation import convert_guide, convert_target
from jointbench.io.atomic import atomic_write
from jointbench.tensors import Batch

from .inference.conditioning import condition_batch
from .inference.loading import load_network
from .inputs import encode_inputs
from .models.fwm.model import EPSILON, FWM, Factors
from .registry import DEFAULT_TILE_SIZE, get_network_spec

_PATCH_SIZE = 40


def _center_window(center: int, length: int, size: int) -> slice:
    """Return up to `length` indices around `center`, shifted to lie in [0, `size`)."""
    start = max(min(center - length // 2, size - length), 0)
    return slice(start, min(start + length, size))


def compute_low_rank_block(factors: Factors, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the block of L between the flat pixel indices `rows` and `columns`, before the gain."""
    queries = factors.queries[0, rows]
    keys = factors.keys[0]
    return (queries @ keys[columns].T / (queries @ keys.sum(0) + EPSILON)[:, None]).numpy()


def compute_sparse_block(factors: Factors, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """Return the block of S among the pixels (`ys`, `xs`) by eq. 3, without the diagonal that zeroes its row sums."""
    height, width = factors.eta.shape[2:]
    eta = factors.eta[0].numpy()[:, ys, xs]
    kappa = factors.kappa[0].numpy()[:, :, ys, xs]

    def compute_linear_weights(offsets: np.ndarray, coordinates: np.ndarray, size: int) -> np.ndarray:
        return np.maximum(1 - np.abs((coordinates + offsets).clip(0, size - 1)[:, None] - coordinates), 0)

    block = np.zeros((len(ys), len(ys)))
    for weights, (dx, dy) in zip(eta, kappa, strict=True):
        block += weights[:, None] * compute_linear_weights(dx, xs, width) * compute_linear_weights(dy, ys, height)
    return block


def _plot_taps(figure: Figure, axes: Axes, factors: Factors, guide: np.ndarray, x: int, y: int) -> None:
    eta = factors.eta[0, :, y, x].numpy()
    dx, dy = factors.kappa[0, :, :, y, x].numpy().T
    radius = max(np.abs([dx, dy]).max(initial=0) + 4, _PATCH_SIZE / 2)
    max_weight = np.abs(eta).max(initial=1e-3)
    axes.imshow(guide.clip(0, 1), cmap="gray")
    markers = axes.scatter(
        x + dx, y + dy, c=eta, cmap="bwr", vmin=-max_weight, vmax=max_weight, s=90, edgecolors="black"
    )
    axes.set(xlim=(x - radius, x + radius), ylim=(y + radius, y - radius), title="its sampled positions and weights")
    figure.colorbar(markers, ax=axes, shrink=0.8)


def _create_figure(factors: Factors, guide: np.ndarray, base: np.ndarray, x: int, y: int) -> Figure:
    height, width = base.shape
    rows = _center_window(y, _PATCH_SIZE, height)
    columns = _center_window(x, _PATCH_SIZE, width)
    xs, ys = (axis.ravel() for axis in np.mgrid[columns, rows])  # Column-major, as in the paper.
    figure = Figure(figsize=(13, 8), layout="constrained")
    (guide_axes, low_rank_axes, sparse_axes), (base_axes, row_axes, tap_axes) = figure.subplots(2, 3)

    for axes, image, colormap, title in (
        (guide_axes, guide, "gray", "guide"),
        (base_axes, base, "turbo", "bicubic input x"),
    ):
        axes.imshow(image.clip(0, 1), cmap=colormap)
        size = (columns.stop - columns.start, rows.stop - rows.start)
        axes.add_patch(Rectangle((columns.start - 0.5, rows.start - 0.5), *size, fill=False, color="red"))
        axes.set_title(f"{title}, with the patch")
    low_rank_axes.imshow(compute_low_rank_block(factors, ys * width + xs, ys * width + xs))
    low_rank_axes.set_title("L on the patch")
    magnitudes = np.abs(compute_sparse_block(factors, ys, xs))
    sparse_axes.imshow(magnitudes, cmap="gray_r", vmin=0, vmax=np.percentile(magnitudes, 99.7) or 1)
    sparse_axes.set_title("|S| on the patch")
    row_axes.imshow(
        compute_low_rank_block(factors, np.array([y * width + x]), np.arange(base.size)).reshape(base.shape)
    )
    row_axes.set_title(f"the pixel's row of L, which has gain {factors.gain[0, 0, y, x]:.2g}")
    _plot_taps(figure, tap_axes, factors, guide, x, y)
    for axes in (guide_axes, base_axes, row_axes, tap_axes):
        axes.plot(x, y, "+", color="yellow", markersize=10)
    for axes in figure.axes[:6]:
        axes.set_axis_off()
    return figure


@torch.inference_mode()
def plot_weight_matrix(
    target: np.ndarray,
    guide: np.ndarray,
    pixel: tuple[int, int],
    output_path: Path,
    *,
    weights: str | None = None,
    sampling_mode: str | None = None,
) -> None:
    """Save the figure of fwm's weight matrix in the tile around one pixel.

    Args:
        target: The low-resolution image, of which the first channel is used.
        guide: Its guide.
        pixel: X and Y on the guide.
        output_path: The figure's file.
        weights: A checkpoint of fwm; None for the pretrained one.
        sampling_mode: As `sampling` of `jointbench.apply`.

    Raises:
        InputError: `pixel` lies outside the guide, or an image or the checkpoint is invalid.
    """
    target = convert_target(target, "the target", True)
    guide = reduce_guide_channels(convert_guide(guide), 3)
    x, y = pixel
    height, width = guide.shape[:2]
    if not (0 <= x < width and 0 <= y < height):
        raise jb.InputError(f"--pixel {x} {y} lies outside the guide, which is {width}x{height}")
    sampling = resolve_sampling(sampling_mode, target.shape, guide.shape)
    problem = ArrayPipeline(target, guide, sampling, "upsample").get_problem(0)[0]
    spec = get_network_spec("fwm")
    network = load_network(spec.name, spec.build, spec.select_checkpoint(weights), "cpu")
    ((batch, degradation),) = condition_batch(Batch.from_problem(problem, torch.device("cpu")), network)
    rows = _center_window(y, DEFAULT_TILE_SIZE, height)
    columns = _center_window(x, DEFAULT_TILE_SIZE, width)
    inputs = encode_inputs(batch, rows, columns, degradation)
    factors = cast(FWM, network.module).compute_factors(inputs)
    base = inputs.base[0, 0].numpy()
    figure = _create_figure(factors, problem.guide[rows, columns], base, x - columns.start, y - rows.start)
    with atomic_write(output_path) as temporary_path:
        figure.savefig(temporary_path, dpi=100)
