"""The data term of the global methods."""

from typing import NamedTuple

import numpy as np

import jointbench as jb

from .completion import compute_sample_distances, estimate_sample_spacing

# Interpolated confidence is a divisor, and a factor of weights that must stay positive.
_MIN_CONFIDENCE = np.float32(1e-6)


class DataTerm(NamedTuple):
    """The energy sum_p (weights_p y_p^2 - 2 rhs_p y_p) on the guide's grid, in float32.

    Attributes:
        weights: HxW.
        rhs: HxWxC, each pixel's weight times the value at which its energy is minimal.
        interpolated: HxWxC, the unguided interpolation of the target: bicubic or, in completion, piecewise linear.
    """

    weights: np.ndarray
    rhs: np.ndarray
    interpolated: np.ndarray


def upsample_with_confidence(problem: jb.Problem) -> tuple[np.ndarray, np.ndarray | np.float32]:
    """Return the bicubic interpolation (HxWxC), and the bilinear one of the user's confidence (HxWx1, or 1).

    Before the interpolation, each sample moves to the confidence-weighted mean of its 3x3 neighborhood, by the
    fraction 1 - confidence / (the largest confidence in that neighborhood). Uniform confidence changes nothing.
    """
    if problem.sample_weights is None:
        return np.atleast_3d(problem.upsampled()), np.float32(1)
    from scipy.ndimage import maximum_filter, uniform_filter

    target = np.atleast_3d(problem.target)
    confidence = np.maximum(problem.confidence, _MIN_CONFIDENCE)[..., None]
    local_mean = uniform_filter(confidence * target, (3, 3, 1)) / uniform_filter(confidence, (3, 3, 1))
    corrected = local_mean + confidence / maximum_filter(confidence, 3) * (target - local_mean)
    sampling = problem.sampling
    return sampling.upsample(corrected, problem.shape), sampling.upsample(confidence, problem.shape, "bilinear")


def _build_upsampling_term(problem: jb.Problem, anchor: float) -> DataTerm:
    confidence = problem.confidence[..., None]
    samples = np.concatenate([confidence, confidence * np.atleast_3d(problem.target)], axis=2)
    splatted = problem.sampling.splat(samples, problem.shape)
    bicubic, anchor_confidence = upsample_with_confidence(problem)
    anchor_weights = np.float32(anchor / problem.scale**2) * anchor_confidence
    weights = splatted[..., :1] + anchor_weights
    return DataTerm(weights[..., 0], splatted[..., 1:] + anchor_weights * bicubic, bicubic)


def interpolate_holes(problem: jb.Problem) -> tuple[np.ndarray, np.ndarray | np.float32]:
    """Return the piecewise linear interpolation of the target (HxWxC), and that of the confidence (HxWx1, or 1).

    Each vertex of a triangle is weighted by its barycentric coordinate times its confidence. Outside the samples'
    convex hull, the result is the target's nearest-sample fill.
    """
    from .delaunay import interpolate_linear

    target = np.atleast_3d(problem.target)
    if problem.sample_weights is None:
        return interpolate_linear(target, problem.valid), np.float32(1)
    from jointbench.image.holes import fill_holes

    confidence = fill_holes(np.maximum(problem.confidence, _MIN_CONFIDENCE)[..., None], problem.valid)
    weighted = interpolate_linear(np.concatenate([confidence, confidence * target], axis=2), problem.valid)
    return weighted[..., 1:] / weighted[..., :1], weighted[..., :1]


def _build_completion_term(problem: jb.Problem, anchor: float) -> DataTerm:
    linear, anchor_confidence = interpolate_holes(problem)
    distances = compute_sample_distances(problem.valid)
    spacing = estimate_sample_spacing(distances)
    # Near a sample, the anchor removes the cusp of a point constraint. Far from one, the interpolation is unreliable.
    decay = np.square(1 / (1 + np.square(distances * np.float32(4 / spacing))))[..., None]
    anchor_weights = np.float32(anchor / spacing**2) * decay * anchor_confidence
    weights = problem.confidence[..., None] + anchor_weights
    return DataTerm(weights[..., 0], weights * linear, linear)


def build_data_term(problem: jb.Problem, anchor: float) -> DataTerm:
    """Return the data term of a problem.

    Each sample has the weight `problem.confidence`, which is split bilinearly among the pixels around its position.

    Args:
        problem: An upsampling or completion problem.
        anchor: The weight that ties all pixels to `DataTerm.interpolated`, summed over one sample's pixels. In
            completion a pixel at the distance d from a sample has `anchor / spacing^2 / (1 + (4 d / spacing)^2)^2`.
    """
    if problem.task == "complete":
        return _build_completion_term(problem, anchor)
    return _build_upsampling_term(problem, anchor)


def build_dense_data_term(problem: jb.Problem) -> DataTerm:
    """Return the data term that ties each pixel to the unguided interpolation, weighted by its confidence."""
    interpolate = interpolate_holes if problem.task == "complete" else upsample_with_confidence
    interpolated, confidence = interpolate(problem)
    weights = np.ones((*problem.shape, 1), np.float32) * confidence
    return DataTerm(weights[..., 0], weights * interpolated, interpolated)
