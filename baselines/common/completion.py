"""The geometry of the holes, and the last step of every completion method."""

import numpy as np

import jointbench as jb


def compute_sample_distances(valid_mask: np.ndarray) -> np.ndarray:
    """Return each pixel's Euclidean distance to the nearest valid one, as float32."""
    import cv2

    return cv2.distanceTransform((~valid_mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def estimate_sample_spacing(distances: np.ndarray) -> float:
    """Return twice the median of the holes' `distances` to a sample, or 1 if there is no hole.

    For uniformly random samples this is 0.94 sqrt(pixels / samples). The median ignores a lidar frame's empty sky.
    """
    hole_distances = distances[distances > 0]
    return 2 * float(np.median(hole_distances)) if hole_distances.size else 1.0


def restore_samples(problem: jb.Problem, solution: np.ndarray) -> np.ndarray:
    """Return `solution` or, in completion, confidence * target + (1 - confidence) * `solution`.

    A sample with confidence 1 is therefore returned unchanged. `solution` has the target's number of axes.
    """
    if problem.task != "complete":
        return solution
    confidence = problem.confidence if solution.ndim == 2 else problem.confidence[..., None]
    return confidence * problem.target + (1 - confidence) * solution
