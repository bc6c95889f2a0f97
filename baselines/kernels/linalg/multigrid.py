"""The solver for weighted grid Laplacians: conjugate gradients, preconditioned by aggregation multigrid.

The pixel grid is smoothed by vectorized Jacobi sweeps. The coarse levels follow the weights, not the geometry, so
a region that is enclosed by weak edges gets a separate coarse node.
"""

import numpy as np

from jointbench.jit import jit_parallel, jit_serial, prange

from ..primitives import Array
from .coarsening import PAIR_QUALITY_LIMIT, coarsen_graph
from .conjugate_gradient import solve_conjugate_gradient
from .graph_multigrid import CoarseLevel
from .grid_matrix import GridMatrix, matvec_row

_MAX_ITERATIONS = 500
_GRID_PAIRING_ROUNDS = 3
# The reciprocal roots of the Chebyshev polynomial on [0.15, 2], the high-frequency spectrum of the Jacobi matrix.
_DAMPING_FACTORS = tuple(np.float32(1 / (1.075 + 0.925 * np.cos(np.pi * (k + 0.5) / 3))) for k in range(3))


@jit_parallel
def _sweep_jacobi(weights: Array, inverse_diagonal: Array, rhs: Array, x: Array, damping: float, out: Array) -> None:
    """Write a damped Jacobi iteration from `x` to `out` or, if `damping` is 0, the residual of `x`."""
    for y in prange(len(x)):
        row = out[y]
        matvec_row(weights, x, np.int64(y), row)
        if damping:
            for i in range(len(row)):
                row[i] = x[y, i] + damping * inverse_diagonal[y, i] * (rhs[y, i] - row[i])
        else:
            for i in range(len(row)):
                row[i] = rhs[y, i] - row[i]


@jit_parallel
def _sweep_from_zero(residual: Array, inverse_diagonal: Array, damping: float, rhs: Array, x: Array) -> None:
    """Convert `residual` to the float32 `rhs`, and write a damped Jacobi iteration from 0 to `x`."""
    for i in prange(len(rhs)):
        rhs[i] = residual[i]
        x[i] = damping * inverse_diagonal[i] * rhs[i]


@jit_serial
def _restrict_residual(residual: Array, aggregate_index: Array, aggregate_count: int) -> Array:
    sums = np.zeros(aggregate_count + 1)
    for i in range(len(aggregate_index)):
        sums[aggregate_index[i]] += residual[i]
    return sums


@jit_parallel
def _prolong_correction(correction: Array, aggregate_index: Array, x: Array) -> None:
    for i in prange(len(x)):
        x[i] += correction[aggregate_index[i]]


class GridSolver:
    """Solves (diag(data_weights) + L) x = rhs, where L is the Laplacian of `edge_weights`.

    Args:
        data_weights: HxW, non-negative, with at least one positive element.
        edge_weights: 2xHxW, the positive weights to each pixel's right and lower neighbor.
    """

    def __init__(self, data_weights: Array, edge_weights: Array) -> None:
        self._matrix = GridMatrix(data_weights, edge_weights)
        diagonal = self._matrix.compute_diagonal()
        coarse_graph, self._aggregate_index = coarsen_graph(
            self._matrix.to_graph(), diagonal.ravel(), _GRID_PAIRING_ROUNDS, PAIR_QUALITY_LIMIT
        )
        self._inverse_diagonal = np.reciprocal(diagonal, out=diagonal)
        self._coarse_level = CoarseLevel(coarse_graph, 0.5 * data_weights.size)
        self._scratch = np.empty((3, *data_weights.shape), np.float32)

    def _precondition(self, residual: Array) -> Array:
        """Return one multigrid cycle on the flat `residual`, in a float32 buffer that the next call overwrites."""
        rhs, x, buffer = self._scratch
        operands = (self._matrix.weights, self._inverse_diagonal, rhs)
        _sweep_from_zero(residual, self._inverse_diagonal.ravel(), _DAMPING_FACTORS[0], rhs.ravel(), x.ravel())
        for damping in _DAMPING_FACTORS[1:]:
            _sweep_jacobi(*operands, x, damping, buffer)
            x, buffer = buffer, x
        _sweep_jacobi(*operands, x, np.float32(0), buffer)
        coarse_rhs = _restrict_residual(buffer.ravel(), self._aggregate_index, self._coarse_level.node_count)
        _prolong_correction(self._coarse_level.solve(coarse_rhs), self._aggregate_index, x.ravel())
        for damping in _DAMPING_FACTORS:
            _sweep_jacobi(*operands, x, damping, buffer)
            x, buffer = buffer, x
        return x.ravel()

    def solve(self, rhs: Array, initial: Array | None = None, tolerance: float = 1e-6) -> Array:
        """Return the float64 solution, HxW.

        Args:
            rhs: The right-hand side, HxW.
            initial: The initial guess, HxW. Defaults to 0.
            tolerance: The largest residual norm, relative to the norm of `rhs`.

        Raises:
            ArithmeticError: The iteration did not converge.
        """
        if not rhs.any():
            return np.zeros(self._matrix.shape)
        x = np.zeros(self._matrix.shape) if initial is None else initial.astype(np.float64, order="C")
        flat_rhs = rhs.astype(np.float64, order="C").ravel()
        if not solve_conjugate_gradient(
            self._matrix.matvec,
            self._precondition,
            flat_rhs,
            x.ravel(),
            tolerance=tolerance,
            max_iterations=_MAX_ITERATIONS,
        ):
            raise ArithmeticError(f"the solver did not reach tolerance={tolerance:g} in {_MAX_ITERATIONS} iterations")
        return x

    def solve_channels(self, rhs: Array, initial: Array, tolerance: float = 1e-6) -> Array:
        """Apply `solve` to each channel of the HxWxC arrays `rhs` and `initial`, and return float32."""
        solutions = [self.solve(rhs[..., index], initial[..., index], tolerance) for index in range(rhs.shape[2])]
        return np.stack(solutions, axis=2, dtype=np.float32)
