"""Aggregation multigrid on a weighted graph: Gauss-Seidel smoothing in Notay's K-cycle."""

from __future__ import annotations

import numpy as np

from jointbench.jit import jit_serial

from ..primitives import Array
from .coarsening import PAIR_QUALITY_LIMIT, coarsen_graph
from .laplacian import Graph, compute_diagonal, matvec

_MAX_DENSE_NODE_COUNT = 100
# The pair quality limit is relaxed until the next level has at most this fraction of the nodes.
_MAX_COARSE_FRACTION = 0.7


@jit_serial
def _presmooth_and_restrict(
    low: Array, high: Array, weight: Array, inverse_diagonal: Array, aggregate_index: Array, count: int, rhs: Array
) -> tuple[Array, Array]:
    """Return a forward Gauss-Seidel sweep from 0 times the diagonal, and its residual summed over `count` aggregates.

    Edges are sorted by `low`, so a node is final before its edges are visited, and one flat loop does the sweep.
    """
    x = rhs.copy()
    coarse_rhs = np.zeros(count + 1)
    for edge in range(len(low)):
        x[high[edge]] += weight[edge] * inverse_diagonal[low[edge]] * x[low[edge]]
    for edge in range(len(low)):
        coarse_rhs[aggregate_index[low[edge]]] += weight[edge] * inverse_diagonal[high[edge]] * x[high[edge]]
    return x, coarse_rhs


@jit_serial
def _prolong_and_postsmooth(
    low: Array, high: Array, weight: Array, inverse_diagonal: Array, aggregate_index: Array, correction: Array, x: Array
) -> None:
    """Add the coarse `correction` to `x`, the first result of `_presmooth_and_restrict`, and sweep backward."""
    for edge in range(len(low)):
        x[high[edge]] += weight[edge] * correction[aggregate_index[low[edge]]]
    for edge in range(len(low) - 1, -1, -1):
        x[low[edge]] += weight[edge] * inverse_diagonal[high[edge]] * x[high[edge]]
    for i in range(len(inverse_diagonal)):
        x[i] *= inverse_diagonal[i]
    x[-1] = 0


@jit_serial
def _compute_line_search_terms(
    low: Array, high: Array, weight: Array, diagonal_shift: Array, x: Array, rhs: Array
) -> tuple[Array, float, float]:
    """Return Ax, x . Ax and x . rhs."""
    product = np.zeros(len(x))
    matvec(low, high, weight, diagonal_shift, x, product)
    curvature = descent = 0.0
    for i in range(len(diagonal_shift)):
        curvature += x[i] * product[i]
        descent += x[i] * rhs[i]
    return product, curvature, descent


class CoarseLevel:
    """A level of the hierarchy, with all coarser ones.

    Its vectors have `node_count + 1` elements. The last one absorbs the finer level's nodes without an aggregate.

    Args:
        graph: The level's matrix, with edges sorted by `low`.
        work_budget: The permitted cost of one `solve`, in nodes. It decides between one cycle and two.
    """

    def __init__(self, graph: Graph, work_budget: float) -> None:
        self.node_count = len(graph.diagonal_shift)
        self._diagonal_shift = graph.diagonal_shift
        self._edges = graph.low.view(np.uint32), graph.high.view(np.uint32), graph.weight
        self._dense_inverse = None
        diagonal = compute_diagonal(graph)
        if self.node_count <= _MAX_DENSE_NODE_COUNT:
            matrix = np.diag(diagonal)
            matrix[graph.low, graph.high] = matrix[graph.high, graph.low] = -graph.weight
            self._dense_inverse = np.pad(np.linalg.inv(matrix), (0, 1))
            return
        self._inverse_diagonal = 1 / diagonal
        self._cycle_count = 2 if work_budget >= 2 * self.node_count else 1
        quality_limit = PAIR_QUALITY_LIMIT
        while True:
            coarse_graph, self._aggregate_index = coarsen_graph(graph, diagonal, 2, quality_limit)
            if len(coarse_graph.diagonal_shift) <= _MAX_COARSE_FRACTION * self.node_count:
                break
            quality_limit *= 4
        coarse_budget = 0.75 * min(work_budget / self._cycle_count, 1.5 * self.node_count)
        self._next_level = CoarseLevel(coarse_graph, coarse_budget)

    def _run_cycle(self, rhs: Array) -> tuple[Array, Array, float, float]:
        """Return the approximate solution x of one cycle, Ax, x . Ax and x . rhs."""
        operands = (*self._edges, self._inverse_diagonal, self._aggregate_index)
        x, coarse_rhs = _presmooth_and_restrict(*operands, self._next_level.node_count, rhs)
        _prolong_and_postsmooth(*operands, self._next_level.solve(coarse_rhs), x)
        return x, *_compute_line_search_terms(*self._edges, self._diagonal_shift, x, rhs)

    def solve(self, rhs: Array) -> Array:
        """Return the combination of one or two cycles that minimizes the energy norm of the error."""
        if self._dense_inverse is not None:
            return self._dense_inverse @ rhs
        first, product, curvature, descent = self._run_cycle(rhs)
        step_size = descent / curvature if curvature > 0 else 0.0
        if self._cycle_count == 2 and step_size:
            second, _, second_curvature, second_descent = self._run_cycle(rhs - step_size * product)
            overlap = np.einsum("i,i", second, product)
            orthogonal_curvature = second_curvature - overlap * overlap / curvature
            if orthogonal_curvature > 1e-12 * second_curvature:
                step_size -= overlap * second_descent / (curvature * orthogonal_curvature)
                return step_size * first + second_descent / orthogonal_curvature * second
        return step_size * first
