"""The eigenpairs of a small symmetric matrix whose eigenvalues exceed a threshold.

A full decomposition spends most of its time on pairs that WNNM discards. This is LAPACK's algorithm for a subset:
Householder tridiagonalization, bisection on Sturm counts, and inverse iteration.
"""

import numpy as np

from jointbench.jit import jit_no_alloc

from ..primitives import Array

_BISECTION_COUNT = 18
_SIMD_WIDTH = 16


@jit_no_alloc
def compute_dot_product(a: Array, b: Array) -> np.float32:
    """Return the inner product, over the length of `a`."""
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@jit_no_alloc
def add_scaled(out: Array, factor: float, row: Array) -> None:
    """Add `factor * row` to `out`."""
    for i in range(len(out)):
        out[i] += factor * row[i]


@jit_no_alloc
def combine_rows(factors: Array, rows: Array, start: int, stop: int, out: Array) -> None:
    """Write the sum of `factors[k] * rows[k]` over `start` <= k < `stop` to `out`, four rows per pass."""
    out[:] = 0
    for k in range(start, stop - 3, 4):
        a, b, c, d = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        p, q, r, s = rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
        for i in range(len(out)):
            out[i] += a * p[i] + b * q[i] + c * r[i] + d * s[i]
    for k in range(stop - (stop - start) % 4, stop):
        add_scaled(out, factors[k], rows[k])


@jit_no_alloc
def _tridiagonalize(matrix: Array, size: int, diagonal: Array, off_diagonal: Array, w: Array) -> None:
    """Write the tridiagonal form, and overwrite row k of `matrix` by the v of the k-th reflection I - v v^T."""
    for k in range(size):
        v = matrix[k]
        diagonal[k] = v[k]
        v[: k + 1] = 0
        norm = np.sqrt(compute_dot_product(v, v))
        if norm < 1e-12:
            off_diagonal[k] = 0
            v[:] = 0
            continue
        off_diagonal[k] = -norm if v[k + 1] > 0 else norm
        v[k + 1] -= off_diagonal[k]
        normalization = np.float32(1) / np.sqrt(norm * abs(v[k + 1]))
        for i in range(len(v)):
            v[i] *= normalization
        combine_rows(v, matrix, k + 1, size, w)
        add_scaled(w, np.float32(-0.5) * compute_dot_product(v, w), v)
        for j in range(k + 1, size):
            row, a, b = matrix[j], v[j], w[j]
            for i in range(len(row)):
                row[i] -= a * w[i] + b * v[i]


@jit_no_alloc
def _count_eigenvalues_above(
    diagonal: Array, off_diagonal: Array, size: int, thresholds: Array, pivots: Array, counts: Array
) -> None:
    """Write the number of eigenvalues above each threshold: the number of positive pivots of the shifted matrix."""
    pivots[:] = 1
    counts[:] = 0
    for k in range(size):
        entry = diagonal[k]
        coupling = off_diagonal[k - 1] * off_diagonal[k - 1] if k else np.float32(0)
        for i in range(len(thresholds)):
            pivot = entry - thresholds[i] - coupling / pivots[i]
            pivots[i] = pivot if abs(pivot) > np.float32(1e-15) else np.float32(1e-15)
            counts[i] += np.float32(pivot > 0)


@jit_no_alloc
def _run_inverse_iteration(
    diagonal: Array, off_diagonal: Array, size: int, value: float, vector: Array, scratch64: Array
) -> None:
    """Apply one step of inverse iteration to `vector`, in float64 and without pivoting. `scratch64` has two rows."""
    inverse_pivots, x = scratch64[0], scratch64[1]
    x[0] = vector[0]
    pivot = np.float64(diagonal[0]) - value
    for k in range(size):
        inverse_pivots[k] = 1 / (pivot if abs(pivot) > 1e-9 * value else 1e-9 * value)
        if k + 1 < size:
            x[k + 1] = vector[k + 1] - off_diagonal[k] * inverse_pivots[k] * x[k]
            pivot = np.float64(diagonal[k + 1]) - value - off_diagonal[k] * inverse_pivots[k] * off_diagonal[k]
    next_element = 0.0
    for k in range(size - 1, -1, -1):
        next_element = (x[k] - off_diagonal[k] * next_element) * inverse_pivots[k]
        vector[k] = next_element * value * 1e-5


@jit_no_alloc
def compute_top_eigenpairs(
    matrix: Array, size: int, threshold: float, values: Array, vectors: Array, scratch: Array, scratch64: Array
) -> int:
    """Compute the eigenpairs whose eigenvalues exceed `threshold`, in descending order.

    All rows have the same length, a multiple of 16.

    Args:
        matrix: Positive semi-definite in its first `size` rows and columns, and 0 elsewhere. It is overwritten.
        size: The order of the matrix.
        threshold: A positive number.
        values: Receives the eigenvalues.
        vectors: Receives the unit eigenvectors, one per row.
        scratch: 7 rows of float32.
        scratch64: 2 rows of float64.

    Returns:
        The number of eigenpairs.
    """
    diagonal, off_diagonal = scratch[0], scratch[1]
    low, high = scratch[2], scratch[3]
    pivots, counts = scratch[4], scratch[5]
    trace = np.float32(0)
    for k in range(size):
        trace += matrix[k, k]
    if trace <= threshold:
        return 0
    _tridiagonalize(matrix, size, diagonal, off_diagonal, scratch[6])
    values[0] = threshold
    _count_eigenvalues_above(diagonal, off_diagonal, size, values[:1], pivots, counts)
    pair_count = int(counts[0])
    midpoints = values[: (pair_count + _SIMD_WIDTH - 1) // _SIMD_WIDTH * _SIMD_WIDTH]
    low[:], high[:] = threshold, trace * np.float32(1.001)
    for _ in range(_BISECTION_COUNT if pair_count else 0):
        for i in range(len(midpoints)):
            midpoints[i] = np.sqrt(low[i]) * np.sqrt(high[i])
        _count_eigenvalues_above(diagonal, off_diagonal, size, midpoints, pivots, counts)
        for i in range(len(midpoints)):
            low[i], high[i] = (midpoints[i], high[i]) if counts[i] > i else (low[i], midpoints[i])

    for i in range(pair_count):
        vector = vectors[i]
        for k in range(len(vector)):
            vector[k] = np.float32((k * k * 7 + k * i * 5 + i * 3) % 23 - 11.3) if k < size else np.float32(0)
        for _ in range(2):
            _run_inverse_iteration(diagonal, off_diagonal, size, values[i], vector, scratch64)
            # Vectors of nearly equal eigenvalues require explicit orthogonalization.
            for j in range(i - 1, -1, -1):
                if values[j] > np.float32(1.1) * values[i]:
                    break
                add_scaled(vector, -compute_dot_product(vector, vectors[j]), vectors[j])
            inverse_norm = np.float32(1) / np.sqrt(compute_dot_product(vector, vector) + np.float32(1e-30))
            for k in range(len(vector)):
                vector[k] *= inverse_norm
    for k in range(size - 2, -1, -1):
        for i in range(pair_count):
            add_scaled(vectors[i], -compute_dot_product(vectors[i], matrix[k]), matrix[k])
    return pair_count
