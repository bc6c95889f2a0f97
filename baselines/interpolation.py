"""Interpolation, which ignores the guide."""

import numpy as np

import jointbench as jb

from .common.data_term import interpolate_holes

_PUBLISHED = {"published": {"aligned": False}}


@jb.method("nearest", multichannel=True)
def nearest(problem: jb.Problem) -> np.ndarray:
    """Nearest-neighbor interpolation."""
    return problem.upsampled("nearest")


@jb.method("bilinear", presets=_PUBLISHED, multichannel=True)
def bilinear(problem: jb.Problem, *, aligned: bool = True) -> np.ndarray:
    """Bilinear interpolation.

    aligned: use the samples' true positions. The papers assumed each to lie at its block's center.
    """
    return (problem if aligned else problem.with_centered_sampling()).upsampled("bilinear")


@jb.method("bicubic", presets=_PUBLISHED, multichannel=True)
def bicubic(problem: jb.Problem, *, aligned: bool = True) -> np.ndarray:
    """Bicubic interpolation, with Keys' kernel at a = -0.5 as in Pillow and MATLAB.

    aligned: use the samples' true positions. The papers assumed each to lie at its block's center.
    """
    return (problem if aligned else problem.with_centered_sampling()).upsampled()


@jb.method("linear", tasks={"complete"}, multichannel=True)
def linear(problem: jb.Problem) -> np.ndarray:
    """Piecewise linear interpolation of the holes, over the Delaunay triangulation of the samples.

    A triangle's vertices are weighted by their confidence. Outside the samples' convex hull, each pixel takes its
    nearest sample.
    """
    return interpolate_holes(problem)[0]
