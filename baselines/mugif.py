"""Mutually guided image filtering."""

from typing import Annotated

import numpy as np

import jointbench as jb

from .common.defaults import load_tuned_defaults
from .common.parameters import Steps


@jb.method(
    "mugif",
    tasks={"upsample", "denoise"},
    presets={"paper": {"alpha": 0.005, "alpha_guide": 0.02, "eps": 0.01, "eps_guide": 0.01, "steps": 10}},
    defaults=load_tuned_defaults("mugif"),
    multichannel=True,
    max_guide_channels=16,
)
def mugif(
    problem: jb.Problem,
    *,
    alpha: Annotated[float, jb.Range(1e-9, 100, search=(2e-5, 0.2))],
    eps: Annotated[float, jb.Range(1e-4, 100, search=(0.003, 1))],
    eps_guide: Annotated[float, jb.Range(1e-4, 100, search=(0.003, 0.5))],
    alpha_guide: Annotated[float, jb.Range(0, 100)] = 0,
    steps: Steps = 4,
) -> np.ndarray:
    """Mutually guided filter of the upsampled target: smooths except where both images have an edge.

    Each step minimizes |y - t|^2 + alpha sum_pq w_pq (y_p - y_q)^2 over 4 neighbors, with
    w_pq = 1 / (max(u_pq, eps) max(g_pq, eps_guide)), where u and g are the largest channel differences of the
    previous estimate and of the guide.

    alpha_guide: if above 0, the guide is smoothed in the same way after each step (the mutual mode).

    Guo, Li, Ma and Ling, "Mutually guided image filtering", TPAMI 2018. The preset `paper` has the settings of
    their release.
    """
    from .kernels.edge_weights import compute_neighbor_differences
    from .kernels.linalg.multigrid import GridSolver

    def compute_weights(image: np.ndarray, min_difference: float) -> np.ndarray:
        return 1 / np.maximum(compute_neighbor_differences(image, True), min_difference)

    data_weights = np.ones(problem.shape, np.float32)
    estimate = upsampled = problem.upsampled()
    guide = problem.guide.copy()
    target_weights = compute_weights(estimate, eps)
    guide_weights = compute_weights(guide, eps_guide)
    for step in range(steps):
        if alpha_guide and step:
            guide_solver = GridSolver(data_weights, alpha_guide * target_weights * guide_weights)
            guide = guide_solver.solve_channels(problem.guide, guide)
            guide_weights = compute_weights(guide, eps_guide)
        estimate = GridSolver(data_weights, alpha * target_weights * guide_weights).solve_channels(upsampled, estimate)
        target_weights = compute_weights(estimate, eps)
    return estimate
