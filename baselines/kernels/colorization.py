"""The affinity matrix of Levin, Lischinski and Weiss, and the solver of its non-symmetric system."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, gcrotmk

from jointbench.jit import jit_parallel, prange

from .linalg.graph_solver import create_graph_preconditioner
from .linalg.laplacian import Graph
from .primitives import Array

_MIN_BANDWIDTH = 2e-6
# The bandwidth is raised until the most similar neighbor has at least this affinity.
_MIN_BEST_AFFINITY = 0.01
_POWER_ITERATIONS = 30
_MIN_STATIONARY_MASS = 1e-6
_TOLERANCE = 1e-7
_MAX_RESTARTS = 100


@jit_parallel
def _compute_affinities(guide: Array, variance_factor: float) -> tuple[Array, Array]:
    """Return the normalized affinities to each pixel's 3x3 window and the window's flat indices, both HxWx9.

    The center and positions outside the image have the affinity 0 and the center's index.
    """
    height, width, channel_count = guide.shape
    affinities = np.zeros((height, width, 9))
    indices = np.empty((height, width, 9), np.int32)
    for y in prange(height):
        rows = range(max(int(np.int64(y)) - 1, 0), min(int(np.int64(y)) + 2, height))
        for x in range(width):
            columns = range(max(x - 1, 0), min(x + 2, width))
            window, center = affinities[y, x], np.int64(y) * width + x
            indices[y, x] = center
            variance = 0.0
            for channel in range(channel_count):
                total = squared_total = 0.0
                for i in rows:
                    for j in columns:
                        delta = np.float64(guide[i, j, channel]) - guide[y, x, channel]
                        tap = 3 * (i - int(np.int64(y))) + j - x + 4
                        window[tap] += delta * delta
                        indices[y, x, tap] = i * width + j
                        total += delta
                        squared_total += delta * delta
                pixel_count = len(rows) * len(columns)
                variance += squared_total / pixel_count - (total / pixel_count) ** 2
            min_distance = 1e30
            for tap in range(9):
                if indices[y, x, tap] != center:
                    min_distance = min(min_distance, window[tap])
            bandwidth = max(variance_factor * variance, -min_distance / np.log(_MIN_BEST_AFFINITY), _MIN_BANDWIDTH)
            for tap in range(9):
                window[tap] = np.exp(-window[tap] / bandwidth) if indices[y, x, tap] != center else 0
            window /= window.sum()
    return affinities, indices


def build_affinity_matrix(guide: Array, variance_factor: float) -> sparse.csr_array:
    """Return the row-stochastic matrix W of an HxWxC guide with at least two pixels."""
    affinities, indices = _compute_affinities(guide, variance_factor)
    row_offsets = np.arange(0, affinities.size + 1, 9)
    return sparse.csr_array((affinities.ravel(), indices.ravel(), row_offsets), shape=(affinities.size // 9,) * 2)


def _create_preconditioner(affinities: sparse.csr_array, data_weights: Array) -> LinearOperator:
    """Approximate the inverse of diag(data_weights) + I - W by multigrid on a symmetric matrix.

    With the rows scaled by W's stationary distribution, the matrix is nearly symmetric. A few power iterations
    estimate that distribution well enough to cut the solver's iterations to a third.
    """
    mass = np.ones(len(data_weights))
    for _ in range(_POWER_ITERATIONS):
        mass = affinities.T @ mass
    mass = np.maximum(mass, _MIN_STATIONARY_MASS)
    flux = sparse.diags_array(mass / 2) @ affinities
    edges = sparse.triu(flux + flux.T, 1, format="coo")
    graph = Graph(edges.row.astype(np.int32), edges.col.astype(np.int32), edges.data, mass * data_weights)
    precondition = create_graph_preconditioner(graph)
    return LinearOperator(affinities.shape, lambda residual: precondition(mass * residual), dtype=np.float64)


def solve_colorization(affinities: sparse.csr_array, data_weights: Array, rhs: Array, initial: Array) -> Array:
    """Solve (diag(data_weights) + I - W) y = rhs by flexible GCROT.

    Args:
        affinities: The matrix W.
        data_weights: HxW.
        rhs: HxWxC.
        initial: The initial guess, HxWxC.

    Returns:
        float32, HxWxC.

    Raises:
        ArithmeticError: The iteration did not converge.
    """
    flat_weights = data_weights.ravel().astype(np.float64)
    matrix = sparse.diags_array(1 + flat_weights) - affinities
    options = {"M": _create_preconditioner(affinities, flat_weights), "m": 10, "k": 5, "maxiter": _MAX_RESTARTS}
    result = np.empty(rhs.shape, np.float32)
    for channel in range(rhs.shape[2]):
        vectors = (array[..., channel].ravel().astype(np.float64) for array in (rhs, initial))
        solution, status = gcrotmk(matrix, *vectors, rtol=_TOLERANCE, **options)
        if status:
            raise ArithmeticError(f"the solver did not reach tolerance={_TOLERANCE:g} in {_MAX_RESTARTS} restarts")
        result[..., channel] = solution.reshape(data_weights.shape)
    return result
