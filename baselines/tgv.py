"""Anisotropic total generalized variation."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np

import jointbench as jb

from .common.completion import restore_samples
from .common.data_term import DataTerm, build_data_term
from .common.defaults import load_tuned_defaults
from .common.intensity import get_intensity_guide
from .common.parameters import Anchor, Steps

# An upper bound on the norm of the linear operator, since the norm of the diffusion tensor is at most 1.
_OPERATOR_NORM = 12**0.5
# The smoothness and the minimum edge weight of the quadratic problem that initializes completion.
_INITIAL_SMOOTHNESS = 0.25
_INITIAL_FLOOR = 1e-3

Weight = Annotated[float, jb.Range(1e-9, 1e3, search=(1e-4, 0.3))]


def _compute_diffusion_tensor(guide: np.ndarray, beta: float, gamma: float) -> np.ndarray:
    """Return the xx, xy and yy of I - (1 - exp(-beta |g|^gamma)) n n^T, where n = g / |g|.

    At each pixel, g is the largest gradient among the channels of the HxWxC guide.
    """
    gx = np.diff(guide, axis=1, append=guide[:, -1:])
    gy = np.diff(guide, axis=0, append=guide[-1:])
    if guide.shape[2] > 1:
        channel_index = (gx * gx + gy * gy).argmax(axis=2, keepdims=True)
        gx, gy = np.take_along_axis(gx, channel_index, 2), np.take_along_axis(gy, channel_index, 2)
    gx, gy = gx[..., 0], gy[..., 0]
    squared_norm = gx * gx + gy * gy + np.float32(1e-20)
    attenuation = (1 - np.exp(-beta * squared_norm ** (gamma / 2))) / squared_norm
    return np.stack([1 - attenuation * gx * gx, -attenuation * gx * gy, 1 - attenuation * gy * gy])


def _solve_quadratic(data_term: DataTerm, tensor: np.ndarray) -> np.ndarray:
    """Return the least-squares solution whose edge weights are the squares of the tensor's diagonal."""
    from .kernels.linalg.multigrid import GridSolver

    edge_weights = _INITIAL_SMOOTHNESS * (np.square(tensor[::2]) + _INITIAL_FLOOR)
    return GridSolver(data_term.weights, edge_weights).solve_channels(data_term.rhs, data_term.interpolated)


def _select_kernel(problem: jb.Problem) -> Callable[..., np.ndarray]:
    if problem.uses_torch_device:
        from .torch_kernels import tgv as torch_kernel

        return partial(torch_kernel.minimize_tgv, device=problem.device)
    from .kernels import tgv as numba_kernel

    return numba_kernel.minimize_tgv


@jb.method(
    "tgv",
    tasks={"upsample", "complete"},
    presets={"paper": {"first": 1.2 / 600 / 40, "second": 17 / 600 / 40, "beta": 10, "gamma": 0.75, "anchor": 0}},
    defaults=load_tuned_defaults("tgv"),
    multichannel=True,
    max_guide_channels=16,
)
def tgv(
    problem: jb.Problem,
    *,
    first: Weight,
    second: Weight,
    beta: Annotated[float, jb.Range(0, 1e4, search=(2, 100))],
    gamma: Annotated[float, jb.Range(0.1, 4, search=(0.4, 1.5))],
    anchor: Anchor,
    rate: Annotated[float, jb.Range(1e-6, 1e6, search=(0.03, 100))],
    steps: Steps = 300,
) -> np.ndarray:
    """Total generalized variation: a piecewise planar map whose edges follow those of the grayscale guide.

    Minimizes first |T(grad y - v)| + second |grad v| + sum_p c_p (y_p - t_p)^2 / 2, where c is the confidence, by
    primal-dual steps. The tensor T damps the slope across an edge of the guide by exp(-beta |grad I|^gamma). A guide
    that is neither grayscale nor RGB contributes each pixel's largest gradient. The step sizes are the same for all
    pixels, and the defaults were tuned for a fixed number of steps, not for convergence. Upsampling starts from the
    bicubic. A step propagates values by one pixel, so completion starts from a least-squares solution weighted by T.

    anchor: the weight of the unguided interpolation, as in `mrf`. It is not in the paper.
    rate: the square root of the ratio of the primal step size to the dual one.

    Ferstl, Reinbacher, Ranftl, Ruether and Bischof, "Image guided depth upsampling using anisotropic total
    generalized variation", ICCV 2013. The preset `paper` has the settings of their release for clean input.
    """
    tensor = _compute_diffusion_tensor(get_intensity_guide(problem), beta, gamma)
    data_term = build_data_term(problem, anchor)
    result = _solve_quadratic(data_term, tensor) if problem.task == "complete" else data_term.interpolated
    step_sizes = {"tau": rate / _OPERATOR_NORM, "sigma": 1 / (rate * _OPERATOR_NORM)}
    minimize = partial(_select_kernel(problem), first=first, second=second, step_count=steps, **step_sizes)
    for channel in range(result.shape[2]):
        initial = result[..., channel].copy()
        result[..., channel] = minimize(initial, data_term.weights, data_term.rhs[..., channel], tensor)
    return restore_samples(problem, result)
