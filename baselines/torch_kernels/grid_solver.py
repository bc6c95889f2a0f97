"""Weighted least squares on the pixel grid in torch."""

import numpy as np
import torch
from torch import Tensor

from jointbench.devices import resolve_device

from ..kernels.linalg.grid_matrix import GridMatrix
from .ops import compute_divergence, compute_gradient

# Without a coarse level the error at a given residual is larger, so this is a hundredth of `GridSolver`'s tolerance.
_TOLERANCE = 1e-8
_CORRECTION_TOLERANCE = 1e-4
_MAX_REFINEMENTS = 10
_MAX_ITERATIONS = 20_000
# A convergence check synchronizes with the device.
_CHECK_INTERVAL = 25


def _solve_float32(weights: Tensor, diagonal: Tensor, rhs: Tensor) -> Tensor:
    """Run Jacobi-preconditioned conjugate gradients from 0. `weights` is `GridMatrix.weights`; `rhs` has norm 1."""
    smallest_divisor = torch.finfo(torch.float32).tiny
    residual = rhs
    x = direction = torch.zeros_like(rhs)
    previous_descent = rhs.new_ones(())
    for iteration in range(_MAX_ITERATIONS):
        if iteration % _CHECK_INTERVAL == 0 and residual.norm() <= _CORRECTION_TOLERANCE:
            break
        preconditioned = residual / diagonal
        descent = (residual * preconditioned).sum()
        direction = preconditioned + descent / previous_descent.clamp_min(smallest_divisor) * direction
        product = weights[0] * direction - compute_divergence(weights[1:] * compute_gradient(direction))
        step_size = descent / (direction * product).sum().clamp_min(smallest_divisor)
        x = x + step_size * direction
        residual = residual - step_size * product
        previous_descent = descent
    return x


def solve_grid(
    data_weights: np.ndarray, edge_weights: np.ndarray, rhs: np.ndarray, initial: np.ndarray, device: str
) -> np.ndarray:
    """Compute `GridSolver(data_weights, edge_weights).solve_channels(rhs, initial)` on a torch device.

    MPS has no float64, so this is iterative refinement: the device solves for corrections in float32, and the CPU
    accumulates them and computes the residual in float64.

    Raises:
        ArithmeticError: The iteration did not converge.
    """
    matrix = GridMatrix(data_weights, edge_weights)
    weights = torch.tensor(matrix.weights, device=resolve_device(device))
    diagonal = weights.new_tensor(matrix.compute_diagonal())

    def solve_channel(channel_rhs: np.ndarray, x: np.ndarray) -> np.ndarray:
        if not channel_rhs.any():
            return np.zeros_like(x)
        product = np.empty_like(x)
        for _ in range(_MAX_REFINEMENTS):
            matrix.matvec(x, product)
            residual = channel_rhs - product
            norm = np.linalg.norm(residual)
            if norm <= _TOLERANCE * np.linalg.norm(channel_rhs):
                return x
            unit_residual = weights.new_tensor((residual / norm).astype(np.float32))
            x += norm * _solve_float32(weights, diagonal, unit_residual).numpy(force=True)
        raise ArithmeticError(f"the solver did not reach tolerance={_TOLERANCE:g} on device {device!r}")

    solutions = [
        solve_channel(rhs[..., index], initial[..., index].astype(np.float64, order="C"))
        for index in range(rhs.shape[2])
    ]
    return np.stack(solutions, axis=2, dtype=np.float32)
