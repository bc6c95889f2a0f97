"""The guide of the methods whose papers use a grayscale image."""

import numpy as np

import jointbench as jb


def get_intensity_guide(problem: jb.Problem) -> np.ndarray:
    """Return the luma of an RGB guide as HxWx1, and any other guide with all of its channels, in [0, 1]."""
    return problem.with_grayscale_guide().guide if problem.raw_guide.shape[2] == 3 else problem.guide
