"""Primal-dual iterations of total generalized variation in torch."""

import numpy as np
import torch
from torch import Tensor

from jointbench.devices import resolve_device

from .ops import compute_divergence, compute_gradient


def minimize_tgv(
    initial: np.ndarray,
    data_weights: np.ndarray,
    rhs: np.ndarray,
    tensor: np.ndarray,
    *,
    first: float,
    second: float,
    tau: float,
    sigma: float,
    step_count: int,
    device: str,
) -> np.ndarray:
    """Compute `kernels.tgv.minimize_tgv` on a torch device, in float32."""
    u = torch.tensor(initial, dtype=torch.float32, device=resolve_device(device))
    weights, weighted_values, diffusion = (u.new_tensor(array) for array in (data_weights, rhs, tensor))
    has_neighbor = compute_gradient(torch.arange(u.numel(), device=u.device).view_as(u)) > 0

    def apply_diffusion(field: Tensor) -> Tensor:
        return diffusion[:2] * field[0] + diffusion[1:] * field[1]

    v = p = u.new_zeros(has_neighbor.shape)
    q = compute_gradient(v)
    u_extrapolated, v_extrapolated = u, v
    for _ in range(step_count):
        p = p + sigma * apply_diffusion(has_neighbor * (compute_gradient(u_extrapolated) - v_extrapolated))
        p = p / (p.square().sum(0).sqrt() / first).clamp_min(1)
        q = q + sigma * compute_gradient(v_extrapolated)
        q = q / (q.square().sum((0, 1)).sqrt() / second).clamp_min(1)
        flux = has_neighbor * apply_diffusion(p)
        u_next = (u + tau * (compute_divergence(flux) + weighted_values)) / (1 + tau * weights)
        v_next = v + tau * (flux + compute_divergence(q))
        u_extrapolated, v_extrapolated = 2 * u_next - u, 2 * v_next - v
        u, v = u_next, v_next
    return u.numpy(force=True)
