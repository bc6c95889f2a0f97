"""The positions of a target's samples on the guide's grid, and resampling between the two grids."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from ..errors import InputError, make_unknown_name_error
from ..typedefs import Shape

if TYPE_CHECKING:
    from scipy.sparse import csr_array


Kind = Literal["point", "average", "gaussian", "area"]
Kernel = Literal["nearest", "bilinear", "bicubic"]

_SUPPORT = {"nearest": 0.5, "bilinear": 1.0, "bicubic": 2.0}


def _evaluate_kernel(kernel: Kernel, distances: np.ndarray) -> np.ndarray:
    d = np.abs(distances)
    if kernel == "nearest":
        return np.ones_like(d)
    if kernel == "bilinear":
        return np.maximum(1 - d, 0)
    # Keys' cubic with a = -0.5, as in Pillow and MATLAB. OpenCV's has a = -0.75.
    return np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, np.where(d < 2, ((2.5 - 0.5 * d) * d - 4) * d + 2, 0))


@lru_cache(maxsize=256)
def build_resampling_matrix(
    first: float, step: float, count: int, size: int, kernel: Kernel, stretch: float = 1
) -> csr_array:
    """Return the count x size matrix that interpolates a line of `size` values at the positions first + step * i.

    The kernel is `stretch` times its usual width. As in Pillow, taps outside the line are dropped and the rest
    are scaled to sum to 1. Positions are clamped to half a pixel outside the line.
    """
    positions = np.clip(first + step * np.arange(count), -0.5, size - 0.5 - 1e-9)[:, None]
    radius = _SUPPORT[kernel] * stretch
    indices = (
        np.floor(positions - radius + 1e-10).astype(np.int32) + 1 + np.arange(math.ceil(2 * radius), dtype=np.int32)
    )
    weights = _evaluate_kernel(kernel, (indices - positions) / stretch)
    return _make_normalized_matrix(np.where((indices >= 0) & (indices < size), weights, 0), indices, size)


@lru_cache(maxsize=256)
def _build_area_matrix(first: float, step: float, count: int, size: int) -> csr_array:
    """Return the count x size matrix of exact means over blocks of width `step`, centered at first + step * i."""
    centers = np.clip(first + step * np.arange(count), -0.5, size - 0.5)[:, None]
    starts = np.maximum(centers + 0.5 - step / 2, 0)
    stops = np.minimum(centers + 0.5 + step / 2, size)
    indices = starts.astype(np.int32) + np.arange(math.ceil(step) + 1, dtype=np.int32)
    overlaps = np.minimum(indices + 1, stops) - np.maximum(indices, starts)
    return _make_normalized_matrix(np.where(overlaps > 1e-9, overlaps, 0), indices, size)


def _make_normalized_matrix(weights: np.ndarray, indices: np.ndarray, column_count: int) -> csr_array:
    """Return the matrix whose row i has `weights[i]`, scaled to sum to 1, in the columns `indices[i]`."""
    from scipy.sparse import csr_array

    weights = weights / weights.sum(axis=1, keepdims=True)
    nonzero_mask = weights != 0
    row_starts = np.concatenate([[0], nonzero_mask.sum(axis=1).cumsum()]).astype(np.int32)
    entries = (weights[nonzero_mask].astype(np.float32), indices[nonzero_mask], row_starts)
    return csr_array(entries, shape=(len(weights), column_count))


def _resample_axis(axis: int, matrix: csr_array, image: np.ndarray) -> np.ndarray:
    if matrix.format == "csr" and matrix.nnz == matrix.shape[0]:  # a pure selection: convert only the selected values
        return image.take(matrix.indices, axis).astype(np.result_type(image, np.float32), copy=False)
    lines = image.swapaxes(0, axis)
    resampled = (matrix @ lines.reshape(len(lines), -1)).reshape(-1, *lines.shape[1:])
    return np.ascontiguousarray(resampled.swapaxes(0, axis))


def _resample(image: np.ndarray, rows: csr_array, columns: csr_array) -> np.ndarray:
    # The pass along the rows transposes, so it runs on whichever image has fewer rows.
    if rows.shape[0] > len(image):
        return _resample_axis(0, rows, _resample_axis(1, columns, image))
    return _resample_axis(1, columns, _resample_axis(0, rows, image))


@dataclass(frozen=True, init=False)
class Sampling:
    """Sample (i, j) of the target lies at guide pixel (offset[0] + i step[0], offset[1] + j step[1]).

    `kind` says how the samples were made: "point" values, the anti-aliased bicubic "average" over about one step,
    the wider "gaussian" average of scikit-image's `resize`, or exact block means ("area"). One number for `step` or
    `offset` serves both axes. The kind is `assumed` if the user named none; a method may then infer it.

    Raises:
        InputError: `kind` is unknown, a step is under 1, or a number is not finite.
    """

    step: tuple[float, float]
    offset: tuple[float, float]
    kind: Kind
    assumed: bool = field(compare=False, repr=False)

    def __init__(
        self,
        step: float | tuple[float, float],
        offset: float | tuple[float, float],
        kind: Kind = "point",
        assumed: bool = False,
    ) -> None:
        for name, value in (("step", step), ("offset", offset)):
            y, x = value if isinstance(value, Iterable) else (value, value)
            object.__setattr__(self, name, (float(y), float(x)))
        object.__setattr__(self, "kind", kind)
        object.__setattr__(self, "assumed", assumed)
        if kind not in get_args(Kind):
            raise make_unknown_name_error("kind of sampling", kind, get_args(Kind))
        if not (all(map(math.isfinite, self.step + self.offset)) and min(self.step) >= 1):
            raise InputError(f"a sampling needs finite offsets and steps of at least 1, not {self}")

    @classmethod
    def centered(cls, target_shape: Shape, guide_shape: Shape, kind: Kind = "average") -> Sampling:
        """Return the sampling in which both grids cover the same area, with each sample at its block's center."""
        y, x = guide_shape[0] / target_shape[0], guide_shape[1] / target_shape[1]
        return cls((y, x), ((y - 1) / 2, (x - 1) / 2), "point" if y == x == 1 else kind)

    @property
    def scale(self) -> float:
        """The distance between samples in guide pixels: the geometric mean of the two steps."""
        return math.sqrt(self.step[0] * self.step[1])

    def compute_positions(self, axis: int, count: int) -> np.ndarray:
        """Return the positions of the first `count` samples along `axis`, in guide pixels."""
        return self.offset[axis] + self.step[axis] * np.arange(count)

    def compute_coordinates(self, axis: int, count: int) -> np.ndarray:
        """Return the coordinates of the first `count` guide pixels along `axis`, in samples."""
        return (np.arange(count) - self.offset[axis]) / self.step[axis]

    def find_nearest_samples(self, axis: int, sample_count: int, pixel_count: int) -> np.ndarray:
        """Return the index of the sample nearest to each guide pixel along `axis`."""
        return (
            np.floor(self.compute_coordinates(axis, pixel_count) + (0.5 + 1e-10))
            .astype(np.intp)
            .clip(0, sample_count - 1)
        )

    def build_upsampling_matrix(self, axis: int, sample_count: int, pixel_count: int, kernel: Kernel) -> csr_array:
        """Return the pixel_count x sample_count matrix that interpolates along `axis`."""
        return build_resampling_matrix(
            -self.offset[axis] / self.step[axis], 1 / self.step[axis], pixel_count, sample_count, kernel
        )

    def build_downsampling_matrix(self, axis: int, sample_count: int, pixel_count: int) -> csr_array:
        """Return the sample_count x pixel_count matrix that takes samples of this kind along `axis`."""
        offset, step = self.offset[axis], self.step[axis]
        if self.kind == "area":
            return _build_area_matrix(offset, step, sample_count, pixel_count)
        if self.kind == "average":
            return build_resampling_matrix(offset, step, sample_count, pixel_count, "bicubic", step)
        # A triangle of 1.2 steps has the variance of scikit-image's Gaussian.
        return build_resampling_matrix(
            offset, step, sample_count, pixel_count, "bilinear", 1 if self.kind == "point" else 1.2 * step
        )

    def upsample(self, target: np.ndarray, shape: Shape, kernel: Kernel = "bicubic") -> np.ndarray:
        """Return a new array of the guide's `shape`, interpolated from `target` at the samples' true positions."""
        return _resample(
            target, *(self.build_upsampling_matrix(axis, target.shape[axis], shape[axis], kernel) for axis in (0, 1))
        )

    def downsample(self, image: np.ndarray, shape: Shape) -> np.ndarray:
        """Return `image`, which is on the guide's grid, sampled as the target of `shape` was."""
        return _resample(
            image, *(self.build_downsampling_matrix(axis, shape[axis], image.shape[axis]) for axis in (0, 1))
        )

    def splat(self, target: np.ndarray, shape: Shape) -> np.ndarray:
        """Return zeros of the guide's `shape`, with each sample of `target` added bilinearly around its position."""
        points = Sampling(self.step, self.offset)
        return _resample(
            target, *(points.build_downsampling_matrix(axis, target.shape[axis], shape[axis]).T for axis in (0, 1))
        )
