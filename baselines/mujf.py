"""Mutual-structure joint filtering."""

from typing import Annotated

import numpy as np

import jointbench as jb

from .common.defaults import load_tuned_defaults

Eps = Annotated[float, jb.Range(1e-6, 1e6, search=(2e-5, 0.3))]
Fidelity = Annotated[float, jb.Range(0, 1e9, search=(0.03, 3000))]


@jb.method(
    "mujf",
    tasks={"upsample", "denoise"},
    presets={"paper": {"radius": 3, "eps": 5e-4, "eps_guide": 1e-4, "fidelity": 30, "fidelity_guide": 1, "steps": 20}},
    defaults=load_tuned_defaults("mujf"),
    max_guide_channels=16,
)
def mujf(
    problem: jb.Problem,
    *,
    radius: Annotated[int, jb.Range(1, 256, search=(1, 8))],
    eps: Eps,
    eps_guide: Eps,
    fidelity: Fidelity,
    fidelity_guide: Fidelity,
    steps: Annotated[int, jb.Range(1, 100_000, search=(1, 20))],
) -> np.ndarray:
    """Mutual-structure filter of the upsampled target: preserves the structure that both images share.

    After a 3x3 median of the target, each step fits T = a G + a0 and G = b T + b0 in every window, and moves both
    images to the minimum of the fits' squared errors plus fidelity |T - T0|^2 + fidelity_guide |G - G0|^2. The
    errors are averaged over the guide's channels.

    eps, eps_guide: added to the target's and the guide's variance in the fits.

    Shen, Zhou, Xu and Jia, "Mutual-structure for joint filtering", IJCV 2017. The preset `paper` has the settings
    of their release.
    """
    import cv2

    from .kernels.mutual_structure import filter_mutual_structure

    target = cv2.medianBlur(problem.upsampled(), 3)
    return filter_mutual_structure(
        target,
        problem.guide,
        radius=radius,
        eps=(eps, eps_guide),
        fidelity=(fidelity, fidelity_guide),
        step_count=steps,
    )
