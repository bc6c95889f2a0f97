"""The static and dynamic guidance filter."""

from typing import Annotated

import numpy as np

import jointbench as jb

from .common.completion import restore_samples
from .common.data_term import build_data_term
from .common.defaults import load_tuned_defaults
from .common.parameters import Anchor, Floor, Smoothness, Steps


def _convert_guide(problem: jb.Problem) -> np.ndarray:
    """Return a grayscale or RGB guide in Lab, and any other guide unchanged."""
    import cv2

    if problem.raw_guide.shape[2] not in (1, 3):
        return problem.raw_guide
    return cv2.cvtColor(np.broadcast_to(problem.guide, (*problem.shape, 3)).clip(0, 1), cv2.COLOR_RGB2Lab)


def _compute_affinities(image: np.ndarray, rate: float) -> np.ndarray:
    """Return exp(-rate d / max(d)) as 2xHxW, where d is the squared difference between neighbors."""
    from .kernels.edge_weights import apply_exponential_decay, compute_neighbor_differences

    squared_differences = compute_neighbor_differences(image, False)
    return apply_exponential_decay(squared_differences, rate / max(float(squared_differences.max()), 1e-12))


@jb.method(
    "sd",
    tasks={"upsample", "complete"},
    presets={"paper": {"smoothness": 10, "static": 500, "dynamic": 200, "floor": 1e-5, "anchor": 0, "steps": 20}},
    defaults=load_tuned_defaults("sd"),
    multichannel=True,
    max_guide_channels=16,
)
def sd(
    problem: jb.Problem,
    *,
    smoothness: Smoothness,
    static: Annotated[float, jb.Range(0, 1e8, search=(20, 20_000))],
    dynamic: Annotated[float, jb.Range(0, 1e8, search=(0.5, 500))],
    floor: Floor,
    anchor: Anchor,
    steps: Steps = 4,
) -> np.ndarray:
    """SD filter: least squares whose edge weights depend on both the guide and the previous estimate.

    Each step minimizes sum_p c_p (y_p - t_p)^2 + smoothness sum_pq w_pq (y_p - y_q)^2 over 4 neighbors, where c is
    the confidence and w_pq = exp(-static g_pq) exp(-dynamic u_pq) + floor. g is the squared difference of the guide
    (in Lab, if it is grayscale or RGB) and u that of the previous estimate, each divided by its maximum in the
    image. The first step has no u.

    anchor: the weight of the unguided interpolation, as in `mrf`. It is not in the paper.

    Ham, Cho and Ponce, "Robust guided image filtering using nonconvex potentials", TPAMI 2018. The preset `paper`
    has the settings of their release.
    """
    from .kernels.linalg.multigrid import GridSolver

    static_weights = _compute_affinities(_convert_guide(problem), static)
    data_weights, rhs, estimate = build_data_term(problem, anchor)
    for step in range(steps):
        affinities = static_weights * _compute_affinities(estimate, dynamic) if step else static_weights
        estimate = GridSolver(data_weights, (affinities + floor) * smoothness).solve_channels(rhs, estimate)
    return restore_samples(problem, estimate)
