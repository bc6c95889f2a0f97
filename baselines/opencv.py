"""The filters of OpenCV's ximgproc module, which take an 8-bit guide."""

from typing import Annotated

import numpy as np

import jointbench as jb

from .common.completion import restore_samples
from .common.data_term import build_data_term, build_dense_data_term
from .common.defaults import load_tuned_defaults
from .common.parameters import SigmaColor
from .common.ximgproc import import_ximgproc

# In completion, a pixel that the samples' weights do not reach takes the value of `linear`.
_FGS_ANCHOR = 1e-6


def _quantize_guide(problem: jb.Problem) -> np.ndarray:
    guide = problem.raw_guide
    return guide if guide.dtype == np.uint8 else np.rint(guide.clip(0, 1) * 255).astype(np.uint8)


@jb.method("fgs", tasks={"upsample", "denoise", "complete"}, defaults=load_tuned_defaults("fgs"))
def fgs(
    problem: jb.Problem, *, smoothness: Annotated[float, jb.Range(0, 1e6, search=(0.3, 3000))], sigma_color: SigmaColor
) -> np.ndarray:
    """Fast global smoother of the upsampled target: weighted least squares, solved along rows and columns in turn.

    In completion, or with a confidence c, it is normalized: the smoothed c t is divided by the smoothed c.

    sigma_color: for a guide in [0, 1]. An edge has the weight exp(-|I_p - I_q| / sigma_color).

    Min, Choi, Lu, Ham, Sohn and Do, "Fast global image smoothing based on weighted least squares", TIP 2014,
    through OpenCV's `fastGlobalSmootherFilter`.
    """
    smoother = import_ximgproc("fgs").createFastGlobalSmootherFilter(
        _quantize_guide(problem), smoothness, 255 * sigma_color
    )
    if problem.task == "complete":
        weights, rhs, _ = build_data_term(problem, _FGS_ANCHOR)
    elif problem.sample_weights is not None:
        weights, rhs, _ = build_dense_data_term(problem)
    else:
        return smoother.filter(problem.upsampled(copy=False))
    return restore_samples(problem, smoother.filter(rhs[..., 0]) / smoother.filter(weights))


@jb.method("domain-transform", tasks={"upsample", "denoise"}, defaults=load_tuned_defaults("domain-transform"))
def domain_transform(
    problem: jb.Problem, *, sigma_space: Annotated[float, jb.Range(1, 1e4, search=(1, 100))], sigma_color: SigmaColor
) -> np.ndarray:
    """Domain transform of the upsampled target: a recursive filter whose feedback decays at the guide's edges.

    sigma_space: in pixels.
    sigma_color: for a guide in [0, 1].

    Gastal and Oliveira, "Domain transform for edge-aware image and video processing", SIGGRAPH 2011, through
    OpenCV's `dtFilter` in its recursive mode.
    """
    ximgproc = import_ximgproc("domain-transform")
    return ximgproc.dtFilter(
        _quantize_guide(problem), problem.upsampled(copy=False), sigma_space, 255 * sigma_color, mode=ximgproc.DTF_RF
    )


@jb.method("weighted-median", tasks={"upsample", "denoise"}, defaults=load_tuned_defaults("weighted-median"))
def weighted_median(
    problem: jb.Problem, *, radius: Annotated[int, jb.Range(1, 128, search=(1, 16))], sigma_color: SigmaColor
) -> np.ndarray:
    """Weighted median of the upsampled target, with weights from similarity in the guide.

    OpenCV quantizes the target to 256 levels and the guide to 256 colors.

    sigma_color: for a guide in [0, 1].

    Zhang, Xu and Jia, "100+ times faster weighted median filter", CVPR 2014, through OpenCV's
    `weightedMedianFilter`.
    """
    import cv2

    ximgproc = import_ximgproc("weighted-median")
    cv2.setRNGSeed(0)  # the colors are quantized by k-means with a random initialization
    return ximgproc.weightedMedianFilter(
        _quantize_guide(problem), problem.upsampled(copy=False), radius, sigma=255 * sigma_color
    )
