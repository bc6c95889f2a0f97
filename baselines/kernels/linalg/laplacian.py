"""A weighted graph as a matrix: its Laplacian plus a diagonal."""

from typing import NamedTuple

import numpy as np

from jointbench.jit import jit_serial

from ..primitives import Array


class Graph(NamedTuple):
    """The matrix L + diag(diagonal_shift), where L is the Laplacian of an undirected graph.

    Attributes:
        low: Each edge's lower node index.
        high: Each edge's higher node index.
        weight: Each edge's weight.
        diagonal_shift: For each node, the diagonal entry minus the weights of its edges.
    """

    low: Array
    high: Array
    weight: Array
    diagonal_shift: Array


@jit_serial
def compute_diagonal(graph: Graph) -> Array:
    """Return the diagonal of the matrix as float64."""
    diagonal = graph.diagonal_shift.astype(np.float64)
    for edge in range(len(graph.low)):
        diagonal[graph.low[edge]] += graph.weight[edge]
        diagonal[graph.high[edge]] += graph.weight[edge]
    return diagonal


@jit_serial
def matvec(low: Array, high: Array, weight: Array, diagonal_shift: Array, x: Array, out: Array) -> None:
    """Write the product of the matrix and `x` to `out`. The first four arguments are the fields of a `Graph`."""
    for node in range(len(diagonal_shift)):
        out[node] = diagonal_shift[node] * x[node]
    for edge in range(len(low)):
        i, j = np.uint32(low[edge]), np.uint32(high[edge])
        flux = weight[edge] * (x[i] - x[j])
        out[i] += flux
        out[j] -= flux
