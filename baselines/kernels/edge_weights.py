"""Neighbor differences and exponential weights, in the 2xHxW edge layout of `GridSolver`."""

import numpy as np

from jointbench.jit import jit_parallel, prange

from .primitives import Array, approximate_exp2_negative


@jit_parallel
def compute_neighbor_differences(image: Array, use_max_norm: bool) -> Array:
    """Return the distance from each pixel of an HxWxC image to its right and its lower neighbor, as 2xHxW.

    The distance is the squared Euclidean norm or, with `use_max_norm`, the maximum norm. It is 0 at the border.
    """
    height, width, channel_count = image.shape
    out = np.zeros((2, height, width), np.float32)
    for y in prange(height):
        row = image[y]
        next_row = image[min(np.int64(y) + 1, height - 1)]
        for direction, neighbors, distances in ((0, row[1:], out[0, y]), (1, next_row, out[1, y])):
            for channel in range(channel_count):
                for x in range(width - 1 + direction):
                    delta = np.float32(row[x, channel]) - np.float32(neighbors[x, channel])
                    distances[x] = max(distances[x], abs(delta)) if use_max_norm else distances[x] + delta * delta
    return out


@jit_parallel
def _apply_exp2_decay(values: Array, rate: float) -> None:
    for i in prange(len(values)):
        values[i] = approximate_exp2_negative(values[i] * rate)


def apply_exponential_decay(values: Array, rate: float) -> Array:
    """Replace the contiguous float32 `values` by exp(-rate * values), and return them."""
    _apply_exp2_decay(values.reshape(-1), np.float32(rate / np.log(2)))
    return values
