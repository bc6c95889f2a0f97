"""Weighted nuclear norm minimization."""

from typing import Annotated, Any

import numpy as np

import jointbench as jb

from .common.padding import MIN_NOISE_SIGMA, pad_to_patch_size

# The settings of the authors' release, by the largest sigma of 255 to which they apply.
_SETTINGS: dict[float, dict[str, Any]] = {
    20: {"patch_size": 6, "group_size": 70, "step_count": 8, "noise_factor": 0.54},
    40: {"patch_size": 7, "group_size": 90, "step_count": 12, "noise_factor": 0.56},
    np.inf: {"patch_size": 8, "group_size": 120, "step_count": 14, "noise_factor": 0.58},
}
# The typical range of a smoothed 8-bit photograph.
_TYPICAL_CONTRAST = 220


@jb.method("wnnm", tasks={"denoise"}, slow=True)
def wnnm(problem: jb.Problem, *, stride: Annotated[int, jb.Range(1, 6, search=(2, 6))] = 4) -> np.ndarray:
    """WNNM: the singular values of groups of similar patches are shrunk, the small ones most. It ignores the guide.

    A group of n patches keeps s - 2 sqrt(2n) sigma^2 / sqrt(s^2 - n sigma^2) of each singular value s. Each step
    feeds a tenth of the residual back and estimates the remaining noise. Patch size, group size and steps
    depend on the noise as in the authors' release, with sigma measured relative to the image's contrast.

    stride: pixels between reference patches. Time falls with its square.

    Gu, Zhang, Zuo and Feng, "Weighted nuclear norm minimization with application to image denoising", CVPR 2014.
    """
    import cv2

    from .kernels.wnnm import denoise_wnnm

    if problem.noise < MIN_NOISE_SIGMA:
        return problem.target
    contrast = max(float(np.ptp(cv2.blur(problem.target, (5, 5)))), MIN_NOISE_SIGMA)
    sigma_255 = _TYPICAL_CONTRAST * problem.noise / contrast
    settings = next(settings for max_sigma, settings in _SETTINGS.items() if sigma_255 <= max_sigma)
    noisy = pad_to_patch_size(problem.target, settings["patch_size"])
    denoised = denoise_wnnm(noisy, problem.noise, stride=stride, **settings)
    return denoised[: problem.shape[0], : problem.shape[1]]
