"""The guided filter in plain torch operations."""

from torch import Tensor

from .windows import compute_box_mean


def guided_filter(target: Tensor, guide: Tensor, eps: Tensor, radius: int) -> Tensor:
    """Return the guided filter of the NxCxHxW `target`.

    Each window's system is solved by elimination without pivoting, which is stable since it is positive definite.
    """
    colors = (guide - 0.5).split(1, 1)
    guide_count = len(colors)
    target_mean = compute_box_mean(target, radius)
    means = compute_box_mean(guide - 0.5, radius).split(1, 1)
    matrix = {
        (i, j): compute_box_mean(colors[i] * colors[j], radius) - means[i] * means[j]
        for i in range(guide_count)
        for j in range(i, guide_count)
    }
    slopes = [compute_box_mean(colors[i] * target, radius) - means[i] * target_mean for i in range(guide_count)]
    for i in range(guide_count):
        matrix[i, i] = (matrix[i, i] + eps).maximum(eps / 2)
        for j in range(i + 1, guide_count):
            factor = matrix[i, j] / matrix[i, i]
            slopes[j] = slopes[j] - factor * slopes[i]
            for k in range(j, guide_count):
                matrix[j, k] = matrix[j, k] - factor * matrix[i, k]
    intercept = target_mean
    for i in reversed(range(guide_count)):
        for j in range(i + 1, guide_count):
            slopes[i] = slopes[i] - matrix[i, j] * slopes[j]
        slopes[i] = slopes[i] / matrix[i, i]
        intercept = intercept - slopes[i] * means[i]
    output = compute_box_mean(intercept, radius)
    for slope, color in zip(slopes, colors, strict=True):
        output = output + compute_box_mean(slope, radius) * color
    return output
