"""The joint bilateral filter."""

from typing import Annotated

import numpy as np

import jointbench as jb

from .common.defaults import load_tuned_defaults
from .common.parameters import SigmaColor


@jb.method(
    "bilateral",
    tasks={"upsample", "denoise"},
    defaults=load_tuned_defaults("bilateral"),
    multichannel=True,
    differentiable=True,
    max_guide_channels=16,
)
def bilateral(
    problem: jb.Problem,
    *,
    radius: Annotated[int, jb.Range(0, 128, search=(1, 16))],
    sigma_space: Annotated[float, jb.Range(1e-2, 1e4, search=(0.7, 30))],
    sigma_color: SigmaColor,
) -> np.ndarray:
    """Joint bilateral filter of the upsampled target.

    Neighbor q has the weight exp(-|p - q|^2 / 2 sigma_space^2 - |I_p - I_q|^2 / 2 sigma_color^2) for pixel p. The
    window is square, the color distance is Euclidean, and the padding is symmetric. OpenCV has a circular window and
    the L1 distance.

    radius, sigma_space: in pixels.
    sigma_color: for a guide in [0, 1].

    Tomasi and Manduchi, "Bilateral filtering for gray and color images", ICCV 1998; with a guide, Petschnigg
    et al., SIGGRAPH 2004.
    """
    if isinstance(problem, jb.Problem):
        from .kernels import bilateral as numba_kernel

        return numba_kernel.apply_bilateral_filter(problem, radius, sigma_space, sigma_color)
    from .operators import bilateral as operator

    return operator.bilateral_filter(problem.upsampled(), problem.guide, radius, sigma_space, sigma_color)
