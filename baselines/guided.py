"""The guided filter."""

from typing import Annotated

import numpy as np

import jointbench as jb

from .common.defaults import load_tuned_defaults


def _run_kernel(problem: jb.Problem, radius: int, eps: float) -> np.ndarray:
    if isinstance(problem, jb.Problem):
        from .kernels import guided as numba_kernel

        return numba_kernel.apply_guided_filter(problem, radius, eps)
    from .operators import guided as operator

    use_float64 = operator.needs_float64(eps)
    return operator.guided_filter(problem.upsampled(), problem.guide, radius, eps, use_float64=use_float64)


@jb.method(
    "guided",
    tasks={"upsample", "denoise"},
    presets={
        "published": {"radius": 2, "eps": 1e-2, "grey": True, "aligned": False},
        "matte": {"radius": 8, "eps": 1e-4, "bounded": True},
    },
    defaults=load_tuned_defaults("guided"),
    multichannel=True,
    differentiable=True,
    max_guide_channels=16,
)
def guided(
    problem: jb.Problem,
    *,
    radius: Annotated[int, jb.Range(0, 512, search=(1, 24))],
    eps: Annotated[float, jb.Range(1e-12, 1e6, search=(2e-5, 0.3))],
    grey: bool = False,
    aligned: bool = True,
    bounded: bool = False,
) -> np.ndarray:
    """Guided filter of the upsampled target: in each window, the result is a linear function of the guide.

    With the window's covariances, a = (cov(I, I) + eps)^-1 cov(I, p) and b = mean(p) - a . mean(I). The result is
    mean(a) . I + mean(b). The padding is symmetric as in OpenCV, whereas the authors' release shrinks the window.

    The preset `matte` refines a coarse full-size mask. Its radius suits outlines that are off by up to about 8 pixels.

    radius: in pixels.
    eps: for a guide in [0, 1].
    grey: use only the guide's luma.
    aligned: use the samples' true positions. The papers took each to lie at its block's center.
    bounded: clip the result to the target's range.

    He, Sun and Tang, "Guided image filtering", TPAMI 2013. No source states the settings of the published rows;
    those of `published` were found by matching them.
    """
    problem = problem if aligned else problem.with_centered_sampling()
    problem = problem.with_grayscale_guide() if grey else problem
    output = _run_kernel(problem, radius, eps)
    return output.clip(problem.target.min(), problem.target.max()) if bounded else output
