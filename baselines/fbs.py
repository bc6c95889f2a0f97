"""The fast bilateral solver."""

from typing import Annotated

import numpy as np

import jointbench as jb

from .common.completion import restore_samples
from .common.data_term import build_data_term
from .common.defaults import load_tuned_defaults
from .common.parameters import Anchor, Steps

Levels = Annotated[float, jb.Range(1, 256, search=(2, 48))]

# A connected component of the grid without a sample would make the system singular.
_MIN_ANCHOR = 1e-6
# In completion the anchor decays inside holes. This floor, relative to `smoothness`, keeps multigrid well conditioned.
_MIN_RELATIVE_WEIGHT = 1e-9


@jb.method(
    "fbs",
    tasks={"upsample", "complete"},
    presets={"paper": {"cell": 8, "luma": 4, "chroma": 4, "smoothness": 128, "anchor": 1e-3}},
    defaults=load_tuned_defaults("fbs"),
    multichannel=True,
)
def fbs(
    problem: jb.Problem,
    *,
    cell: Annotated[int, jb.Range(1, 1024, search=(2, 16))],
    luma: Levels,
    chroma: Levels,
    smoothness: Annotated[float, jb.Range(0, 1e6, search=(1e-4, 30))],
    anchor: Anchor,
    steps: Steps = 25,
) -> np.ndarray:
    """Fast bilateral solver: least squares on a sparse grid in x, y, Y, Cb and Cr.

    Each pixel belongs to one vertex of the grid. The vertices minimize their confidence-weighted distance to the
    samples plus `smoothness` times the Laplacian of the bistochastic blur, by conjugate gradients. The preconditioner
    is Jacobi's or, in completion, multigrid. The paper's final domain transform is omitted.

    cell: in pixels.
    luma, chroma: the cell's size in levels of 255.
    anchor: the weight of the unguided interpolation, as in `mrf`.

    Barron and Poole, "The fast bilateral solver", ECCV 2016. The preset `paper` has the settings of their release.
    """
    from .kernels.bilateral_grid import build_bilateral_grid, solve_bilateral_grid

    data_weights, rhs, interpolated = build_data_term(problem, max(anchor, _MIN_ANCHOR))
    if problem.task == "complete":
        data_weights = np.maximum(data_weights, np.float32(_MIN_RELATIVE_WEIGHT * smoothness))
        rhs = data_weights[..., None] * interpolated
    grid = build_bilateral_grid(problem.raw_guide, cell, luma, chroma)
    solution = solve_bilateral_grid(
        grid, data_weights, rhs, smoothness=smoothness, max_iterations=steps, use_multigrid=problem.task == "complete"
    )
    return restore_samples(problem, solution)
