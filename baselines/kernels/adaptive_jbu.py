"""Joint bilateral completion, whose window is a fixed number of nearest samples."""

from collections.abc import Iterator
from typing import NamedTuple

import numba
import numpy as np
from scipy.spatial import KDTree

import jointbench as jb
from jointbench.jit import jit_parallel, prange

from .primitives import Array

# Bounds the memory of the neighbor lists.
_MAX_TAPS_PER_CHUNK = 1 << 21


class Windows(NamedTuple):
    """The windows of N pixels, with K samples each. Indices are flat.

    Attributes:
        pixel_indices: N.
        sample_indices: NxK.
        spatial_costs: NxK, the negative logarithm of the spatial weight.
    """

    pixel_indices: Array
    sample_indices: Array
    spatial_costs: Array


def find_windows(confidence: Array, radius: int, sigma_space: float) -> Iterator[Windows]:
    """Yield the windows of all pixels with an HxW `confidence` below 1, in chunks.

    A window has the K = (2 `radius` + 1)^2 nearest samples, as on a regular grid. The unit of `sigma_space` is the
    local sample spacing d sqrt(pi / K), where d is the distance to the farthest of them.
    """
    sample_indices = np.flatnonzero(confidence > 0)
    pixel_indices = np.flatnonzero(confidence < 1)
    width = confidence.shape[1]
    tree = KDTree(np.column_stack(np.divmod(sample_indices, width)), balanced_tree=False, compact_nodes=False)
    tap_count = min((2 * radius + 1) ** 2, len(sample_indices))
    chunk_size = _MAX_TAPS_PER_CHUNK // tap_count
    for start in range(0, len(pixel_indices), chunk_size):
        chunk = pixel_indices[start : start + chunk_size]
        points = np.column_stack(np.divmod(chunk, width))
        distances, neighbors = tree.query(points, range(1, tap_count + 1), workers=numba.get_num_threads())
        squared_spacing = np.maximum(distances[:, -1:], 1) ** 2 * (np.pi / tap_count)
        costs = np.square(distances) / (2 * sigma_space**2 * squared_spacing)
        yield Windows(chunk, sample_indices[neighbors], costs)


@jit_parallel
def _average_windows(
    windows: Windows, target: Array, guide: Array, confidence: Array, color_rate: float, out: Array
) -> None:
    """Write each window's weighted mean to `out`. Images are flat, and `windows.spatial_costs` is overwritten."""
    pixel_indices, sample_indices, all_costs = windows
    for i in prange(len(pixel_indices)):
        pixel, samples, costs = pixel_indices[i], sample_indices[i], all_costs[i]
        for tap in range(len(samples)):
            for channel in range(guide.shape[1]):
                costs[tap] += color_rate * (guide[pixel, channel] - guide[samples[tap], channel]) ** 2
        # Costs are relative to the smallest one, so that no window underflows.
        min_cost = costs.min()
        total_weight = 0.0
        for tap in range(len(samples)):
            costs[tap] = confidence[samples[tap]] * np.exp(min_cost - costs[tap])
            total_weight += costs[tap]
        for channel in range(target.shape[1]):
            total = 0.0
            for tap in range(len(samples)):
                total += costs[tap] * target[samples[tap], channel]
            out[pixel, channel] = total / total_weight


def complete_bilateral(problem: jb.Problem, radius: int, sigma_space: float, sigma_color: float) -> Array:
    """Return the target with each pixel of confidence below 1 replaced by the weighted mean of its window."""
    target = problem.target.reshape(problem.confidence.size, -1)
    guide = problem.guide.reshape(len(target), -1)
    result = target.copy()
    for windows in find_windows(problem.confidence, radius, sigma_space):
        _average_windows(windows, target, guide, problem.confidence.ravel(), 0.5 / sigma_color**2, result)
    return result.reshape(problem.target.shape)
