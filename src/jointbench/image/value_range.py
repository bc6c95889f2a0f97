"""The range of a target's values, without its outliers."""

from __future__ import annotations

import math

import numpy as np

from .namespace import ArrayOrTensor, get_namespace

MAX_SUBSAMPLE_COUNT = 4096
MIN_SUBSAMPLE_COUNT = 64
TAIL_FRACTION = 0.005
FENCE_SPREADS = 3


def compute_extrema(image: ArrayOrTensor) -> tuple[ArrayOrTensor, ArrayOrTensor]:
    """Return the minimum and the maximum of each channel of an HxWxC array or tensor. NaN propagates."""
    xp = get_namespace(image)
    # Reducing the rows first keeps NumPy's inner loop long, whatever the channel count.
    return xp.amin(xp.amin(image, 0), 0), xp.amax(xp.amax(image, 0), 0)


def exclude_outliers(
    image: ArrayOrTensor, low: ArrayOrTensor, high: ArrayOrTensor
) -> tuple[ArrayOrTensor, ArrayOrTensor]:
    """Return the extrema of each channel without its outliers.

    The spread is the distance between the quantiles 0.5 % and 99.5 % of a subsample. An outlier lies more than three
    spreads beyond them. A channel with zero spread, such as the mask of a small object, has no outliers.

    Args:
        image: A finite HxWxC array or tensor.
        low: The minimum of each channel.
        high: The maximum of each channel.

    Returns:
        The minimum and the maximum of the inliers: `low` and `high` themselves if there is no outlier.
    """
    xp = get_namespace(image)
    height, width, channel_count = image.shape
    stride = math.ceil(math.sqrt(height * width / MAX_SUBSAMPLE_COUNT))
    subsample = image[::stride, ::stride].reshape(-1, channel_count)
    if len(subsample) < MIN_SUBSAMPLE_COUNT:
        return low, high
    ordered = np.sort(subsample, axis=0) if xp is np else xp.msort(subsample.detach())
    tail_count = math.ceil(TAIL_FRACTION * len(ordered))
    lower_quantile, upper_quantile = ordered[tail_count], ordered[-1 - tail_count]
    spread = upper_quantile - lower_quantile
    margin = xp.where(spread > 0, FENCE_SPREADS * spread, math.inf)
    lower_fence, upper_fence = lower_quantile - margin, upper_quantile + margin
    if not ((low < lower_fence) | (high > upper_fence)).any():
        return low, high
    return compute_extrema(xp.where((image < lower_fence) | (image > upper_fence), lower_quantile, image))
