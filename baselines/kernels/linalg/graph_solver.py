"""The multigrid preconditioner of `GridSolver`, for graphs other than the 4-neighbor grid."""

from collections.abc import Callable

import numpy as np

from ..primitives import Array
from .graph_multigrid import CoarseLevel
from .laplacian import Graph


def create_graph_preconditioner(graph: Graph) -> Callable[[Array], Array]:
    """Return a function that approximates the inverse of the graph's matrix by one multigrid cycle.

    The function is not linear, so it requires a flexible Krylov method. The edges may be in any order.
    """
    low, high = np.minimum(graph.low, graph.high), np.maximum(graph.low, graph.high)
    order = np.argsort(low, kind="stable")
    weight, diagonal_shift = graph.weight[order].astype(np.float32), graph.diagonal_shift.astype(np.float32)
    level = CoarseLevel(Graph(low[order], high[order], weight, diagonal_shift), 0.9 * len(diagonal_shift))
    return lambda residual: level.solve(np.append(residual, 0))[:-1]
