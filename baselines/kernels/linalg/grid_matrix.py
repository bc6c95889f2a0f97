"""The matrix diag(data_weights) + L of a pixel grid with 4 neighbors, where L is the weighted Laplacian."""

import numpy as np

from jointbench.jit import jit_no_alloc, jit_parallel, prange

from ..primitives import Array
from .laplacian import Graph


@jit_no_alloc
def matvec_row(weights: Array, x: Array, y: int, out: Array) -> None:
    """Write row `y` of the product of the matrix `GridMatrix.weights` and the HxW vector `x` to `out`.

    Weights multiply differences, so that a constant stays in the Laplacian's null space in float32 too.
    """
    last = x.shape[1] - 1
    # For y = 0, index -1 selects the last row, whose vertical weights are 0.
    data, right, below, above = weights[0, y], weights[1, y], weights[2, y], weights[2, y - 1]
    row, previous_row, next_row = x[y], x[max(y - 1, 0)], x[min(y + 1, len(x) - 1)]
    for i in range(last + 1):
        out[i] = data[i] * row[i] + above[i] * (row[i] - previous_row[i]) + below[i] * (row[i] - next_row[i])
    if last:
        out[0] += right[0] * (row[0] - row[1])
        out[last] += right[last - 1] * (row[last] - row[last - 1])
    center, successor, center_right, interior = row[1:], row[2:], right[1:], out[1:]
    for i in range(last - 1):
        interior[i] += right[i] * (center[i] - row[i]) + center_right[i] * (center[i] - successor[i])


@jit_parallel
def _matvec(weights: Array, x: Array, out: Array) -> None:
    for y in prange(len(x)):
        matvec_row(weights, x, np.int64(y), out[y])


@jit_parallel
def _list_edges(weights: Array, low: Array, high: Array, weight: Array) -> None:
    _, height, width = weights.shape
    for y in prange(height):
        edge = np.int64(y) * (2 * width - 1)
        for x in range(width):
            node = y * width + x
            if x + 1 < width:
                low[edge], high[edge], weight[edge] = node, node + 1, weights[1, y, x]
                edge += 1
            if y + 1 < height:
                low[edge], high[edge], weight[edge] = node, node + width, weights[2, y, x]
                edge += 1


class GridMatrix:
    """The matrix of sum_p data_weights_p x_p^2 + sum_pq edge_weights_pq (x_p - x_q)^2.

    Args:
        data_weights: HxW, non-negative, with at least one positive element.
        edge_weights: 2xHxW, the positive weights to each pixel's right and lower neighbor. Those of edges that
            would leave the grid are ignored.

    Attributes:
        shape: (H, W).
        weights: float32, 3xHxW: the data weights and the edge weights, with 0 for edges that leave the grid.
    """

    def __init__(self, data_weights: Array, edge_weights: Array) -> None:
        self.shape = data_weights.shape
        self.weights = np.concatenate([data_weights[None], edge_weights], dtype=np.float32)
        self.weights[1, :, -1] = 0
        self.weights[2, -1] = 0

    def matvec(self, x: Array, out: Array) -> None:
        """Write the product with `x` to `out`. Both are contiguous, with H * W elements."""
        _matvec(self.weights, x.reshape(self.shape), out.reshape(self.shape))

    def compute_diagonal(self) -> Array:
        """Return the diagonal as float32, HxW."""
        diagonal = self.weights.sum(axis=0)
        diagonal[:, 1:] += self.weights[1, :, :-1]
        diagonal[1:] += self.weights[2, :-1]
        return diagonal

    def to_graph(self) -> Graph:
        """Return the same matrix as an edge list, sorted by `low`."""
        edge_count = 2 * self.weights[0].size - sum(self.shape)
        edges = np.empty(edge_count, np.int32), np.empty(edge_count, np.int32), np.empty(edge_count, np.float32)
        _list_edges(self.weights, *edges)
        return Graph(*edges, self.weights[0].ravel())
