"""Mutual-structure filtering: local linear fits of two images to each other."""

import numpy as np

from jointbench.jit import jit_parallel, prange

from .box_filter import compute_box_means
from .primitives import Array


@jit_parallel
def _compute_moments(target: Array, guide: Array, out: Array) -> None:
    for y in prange(len(target)):
        for x in range(target.shape[1]):
            t, g = target[y, x], guide[y, x]
            out[0, y, x], out[1, y, x], out[2, y, x], out[3, y, x], out[4, y, x] = t, g, t * t, g * g, t * g


@jit_parallel
def _fit_linear_models(means: Array, eps_target: float, eps_guide: float, out: Array) -> None:
    """Fit target = a guide + a0 and guide = b target + b0, and write the five terms that the updates average."""
    for y in prange(means.shape[1]):
        for x in range(means.shape[2]):
            t, g = means[0, y, x], means[1, y, x]
            covariance = means[4, y, x] - t * g
            a = covariance / max(means[3, y, x] - g * g + eps_guide, eps_guide)
            b = covariance / max(means[2, y, x] - t * t + eps_target, eps_target)
            a0, b0 = t - a * g, g - b * t
            out[0, y, x], out[1, y, x], out[2, y, x] = a + b, a0 - b * b0, b * b
            out[3, y, x], out[4, y, x] = b0 - a * a0, a * a


@jit_parallel
def _update_channel(means: Array, target: Array, guide: Array, original: Array, fidelity: float, sums: Array) -> None:
    """Update one channel of the guide, and add its terms of the target's numerator and denominator to `sums`."""
    one = np.float32(1)
    for y in prange(len(target)):
        for x in range(target.shape[1]):
            sums[0, y, x] += means[0, y, x] * guide[y, x] + means[1, y, x]
            sums[1, y, x] += one + means[2, y, x]
        for x in range(target.shape[1]):
            numerator = fidelity * original[y, x] + means[0, y, x] * target[y, x] + means[3, y, x]
            guide[y, x] = numerator / (fidelity + one + means[4, y, x])


def filter_mutual_structure(
    target: Array,
    guide: Array,
    *,
    radius: int,
    eps: tuple[float, float],
    fidelity: tuple[float, float],
    step_count: int,
) -> Array:
    """Return the filtered target, float32 HxW.

    Args:
        target: float32, HxW.
        guide: float32, HxWxC. Each channel is fitted to the target separately.
        radius: The radius of the square windows.
        eps: The regularizers of the target's and of the guide's variance.
        fidelity: The weights of the target's and of the guide's data term.
        step_count: The number of alternating updates.
    """
    # Centering the values on 0 reduces the rounding error of their squares to a quarter.
    initial_target = target - np.float32(0.5)
    initial_channels = np.subtract(guide.transpose(2, 0, 1), np.float32(0.5), order="C")
    estimate = initial_target.copy()
    channels = initial_channels.copy()
    planes, means = np.empty((2, 5, *target.shape), np.float32)
    sums = np.empty((2, *target.shape), np.float32)
    target_fidelity, guide_fidelity = (np.float32(weight / (2 * radius + 1) ** 2) for weight in fidelity)
    for _ in range(step_count):
        sums[1] = target_fidelity * len(channels)
        np.multiply(initial_target, sums[1], out=sums[0])
        for channel, initial_channel in zip(channels, initial_channels, strict=True):
            _compute_moments(estimate, channel, planes)
            compute_box_means(planes, radius, means)
            _fit_linear_models(means, np.float32(eps[0]), np.float32(eps[1]), planes)
            compute_box_means(planes, radius, means)
            _update_channel(means, estimate, channel, initial_channel, guide_fidelity, sums)
        np.divide(sums[0], sums[1], out=estimate)
    return estimate + np.float32(0.5)
