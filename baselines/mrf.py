"""A Markov random field."""

import numpy as np

import jointbench as jb

from .common.completion import restore_samples
from .common.data_term import build_data_term, build_dense_data_term
from .common.defaults import load_tuned_defaults
from .common.parameters import Anchor, Floor, SigmaColor, Smoothness

_PUBLISHED = {"smoothness": 1, "sigma_color": 10 / 255, "floor": 1e-5, "anchor": 0, "dense": True, "aligned": False}


@jb.method(
    "mrf",
    tasks={"upsample", "complete"},
    presets={"published": _PUBLISHED},
    defaults=load_tuned_defaults("mrf"),
    multichannel=True,
    max_guide_channels=16,
)
def mrf(
    problem: jb.Problem,
    *,
    smoothness: Smoothness,
    sigma_color: SigmaColor,
    floor: Floor,
    anchor: Anchor,
    dense: bool = False,
    aligned: bool = True,
) -> np.ndarray:
    """Markov random field: least squares with a data term at the samples and guide-weighted smoothness.

    Minimizes sum_p c_p (y_p - t_p)^2 + smoothness sum_pq w_pq (y_p - y_q)^2 over 4 neighbors, where c is the
    confidence and w_pq = exp(-|I_p - I_q|^2 / 2 sigma_color^2) + floor. The floor and the anchor are not in the paper.

    sigma_color: for a guide in [0, 1].
    floor: keeps a region without samples connected to its neighbors.
    anchor: the weight of the unguided interpolation (`bicubic`, or `linear` in completion), relative to the samples.
    dense: put the data term on every pixel of that interpolation instead, as the published rows seem to.
    aligned: use the samples' true positions. The papers assumed each to lie at its block's center.

    Diebel and Thrun, "An application of Markov random fields to range sensing", NIPS 2005.
    """
    from .kernels.edge_weights import apply_exponential_decay, compute_neighbor_differences
    from .kernels.linalg.multigrid import GridSolver

    if not aligned:
        problem = problem.with_centered_sampling()
    data_weights, rhs, initial = build_dense_data_term(problem) if dense else build_data_term(problem, anchor)
    decay_rate = (float(problem.guide_scale_factor) / sigma_color) ** 2 / 2
    edge_weights = apply_exponential_decay(compute_neighbor_differences(problem.raw_guide, False), decay_rate)
    edge_weights += floor
    edge_weights *= smoothness
    if problem.uses_torch_device:
        from .torch_kernels.grid_solver import solve_grid

        solution = solve_grid(data_weights, edge_weights, rhs, initial, problem.device)
    else:
        solution = GridSolver(data_weights, edge_weights).solve_channels(rhs, initial)
    return restore_samples(problem, solution)
