"""Flexible preconditioned conjugate gradients, for a symmetric positive definite system given as two functions."""

from collections.abc import Callable

import numpy as np

from jointbench.jit import jit_parallel, prange

from ..primitives import Array

# Partial sums are taken over fixed blocks, so that the result does not depend on the number of threads.
_BLOCK_SIZE = 1 << 14


@jit_parallel
def _compute_dot_products(a: Array, b: Array, c: Array) -> tuple[float, float]:
    """Return a . b and a . c, accumulated in float64."""
    sums = np.zeros((2, -(-len(a) // _BLOCK_SIZE)))
    for block in prange(sums.shape[1]):
        start = block * _BLOCK_SIZE
        x, y, z = a[start : start + _BLOCK_SIZE], b[start:], c[start:]
        first = second = 0.0
        for i in range(len(x)):
            first += np.float64(x[i]) * y[i]
            second += np.float64(x[i]) * z[i]
        sums[0, block], sums[1, block] = first, second
    return sums[0].sum(), sums[1].sum()


def _compute_squared_norm(vector: Array) -> float:
    return _compute_dot_products(vector, vector, vector)[0]


@jit_parallel
def _update_direction(direction: Array, preconditioned: Array, beta: float) -> None:
    for i in prange(len(direction)):
        direction[i] = preconditioned[i] + beta * direction[i]


@jit_parallel
def _update_solution(x: Array, residual: Array, direction: Array, product: Array, step_size: float) -> None:
    for i in prange(len(x)):
        x[i] += step_size * direction[i]
        residual[i] -= step_size * product[i]


def solve_conjugate_gradient(
    matvec: Callable[[Array, Array], None],
    precondition: Callable[[Array], Array],
    rhs: Array,
    x: Array,
    *,
    tolerance: float,
    max_iterations: int,
) -> bool:
    """Iterate on Ax = rhs, updating `x` in place.

    Args:
        matvec: `matvec(v, out)` writes Av to `out`.
        precondition: Approximates the inverse of A. It may differ between iterations.
        rhs: The right-hand side, a float64 vector.
        x: The initial guess, a float64 vector.
        tolerance: The iteration stops at |rhs - Ax| <= tolerance |rhs|.
        max_iterations: The iteration limit.

    Returns:
        Whether the tolerance was reached.
    """
    direction = np.zeros_like(x)
    product = np.empty_like(x)
    matvec(x, product)
    residual = rhs - product
    max_squared_norm = tolerance**2 * _compute_squared_norm(rhs)
    curvature = np.inf
    for _ in range(max_iterations):
        if _compute_squared_norm(residual) <= max_squared_norm:
            return True
        preconditioned = precondition(residual)
        overlap, descent = _compute_dot_products(preconditioned, product, residual)
        _update_direction(direction, preconditioned, -overlap / curvature)
        matvec(direction, product)
        curvature = _compute_dot_products(direction, product, product)[0]
        if curvature <= 0:  # the residual is at the level of rounding errors
            return True
        _update_solution(x, residual, direction, product, descent / curvature)
    return _compute_squared_norm(residual) <= max_squared_norm
