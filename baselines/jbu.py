"""Joint bilateral upsampling."""

from typing import Annotated

import numpy as np

import jointbench as jb

from .common.completion import restore_samples
from .common.defaults import load_tuned_defaults
from .common.parameters import SigmaColor


def _complete_holes(problem: jb.Problem, radius: int, sigma_space: float, sigma_color: float) -> np.ndarray:
    if isinstance(problem, jb.Problem):
        from .kernels import adaptive_jbu as numba_kernel

        return restore_samples(problem, numba_kernel.complete_bilateral(problem, radius, sigma_space, sigma_color))
    from .torch_kernels import adaptive_jbu as torch_kernel

    return torch_kernel.complete_bilateral(problem, radius, sigma_space, sigma_color)


@jb.method(
    "jbu",
    tasks={"upsample", "denoise", "complete"},
    presets={"published": {"radius": 2, "sigma_space": 0.5, "sigma_color": 0.1}},
    defaults=load_tuned_defaults("jbu"),
    multichannel=True,
    differentiable=True,
    max_guide_channels=16,
)
def jbu(
    problem: jb.Problem,
    *,
    radius: Annotated[int, jb.Range(0, 32, search=(1, 8))],
    sigma_space: Annotated[float, jb.Range(1e-2, 1e4, search=(0.25, 6))],
    sigma_color: SigmaColor,
) -> np.ndarray:
    """Joint bilateral upsampling: a mean of nearby samples, weighted by spatial distance and by color distance.

    Sample q has the weight exp(-|p - q|^2 / 2 sigma_space^2 - |I_p - I_q|^2 / 2 sigma_color^2) for pixel p, where
    I_q is the guide sampled as the target was. The weight is multiplied by the sample's confidence, or by 2^-30 for a
    filled hole.

    In completion the window adapts to the samples: it holds each pixel's (2 radius + 1)^2 nearest ones, weighted by
    their confidence, and the unit of `sigma_space` is their mean spacing.

    radius: samples to each side of the nearest one.
    sigma_space: in samples.
    sigma_color: for a guide in [0, 1].

    Kopf, Cohen, Lischinski and Uyttendaele, "Joint bilateral upsampling", SIGGRAPH 2007. No source states the
    settings of the published rows; those of `published` were found by matching them.
    """
    if problem.task == "complete":
        return _complete_holes(problem, radius, sigma_space, sigma_color)
    if isinstance(problem, jb.Problem):
        from .kernels import jbu as numba_kernel

        return numba_kernel.apply_bilateral_upsampling(problem, radius, sigma_space, sigma_color)
    from .operators import jbu as operator

    return operator.upsample_batch(problem, radius, sigma_space, sigma_color)
