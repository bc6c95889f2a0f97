"""Colorization by optimization, applied to the holes of a map."""

from typing import Annotated

import numpy as np

import jointbench as jb

from .common.completion import restore_samples
from .common.data_term import build_data_term
from .common.intensity import get_intensity_guide


@jb.method("colorization", tasks={"complete"}, multichannel=True, max_guide_channels=16)
def colorization(
    problem: jb.Problem,
    *,
    alpha: Annotated[float, jb.Range(1e-3, 1e3, search=(0.1, 30))] = 1,
    variance_factor: Annotated[float, jb.Range(0.3, 100, search=(0.3, 5))] = 0.6,
) -> np.ndarray:
    """Colorization: each hole is the mean of its 8 neighbors, weighted by similarity in the grayscale guide.

    Solves y_p - sum_q w_pq y_q + alpha c_p (y_p - t_p) = 0, where c is the confidence. The weights of p sum to 1 and
    are proportional to exp(-|I_p - I_q|^2 / b_p). The bandwidth b_p is `variance_factor` times the variance of p's
    3x3 window, but at least 2e-6, and large enough that the most similar neighbor has the weight 0.01. An RGB
    guide is converted to luma; any other is used with all of its channels.

    Levin, Lischinski and Weiss, "Colorization using optimization", SIGGRAPH 2004. The defaults are those of the NYU
    Depth v2 toolbox, which filled that data set's ground truth with this method. Unlike the toolbox, it returns
    samples of confidence 1 unchanged.
    """
    from .kernels.colorization import build_affinity_matrix, solve_colorization

    if problem.confidence.min() == 1 or problem.confidence.size == 1:
        return problem.target
    data_term = build_data_term(problem, anchor=0)
    affinities = build_affinity_matrix(get_intensity_guide(problem), variance_factor)
    solution = solve_colorization(affinities, alpha * data_term.weights, alpha * data_term.rhs, data_term.interpolated)
    return restore_samples(problem, solution)
