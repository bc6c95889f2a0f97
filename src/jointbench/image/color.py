"""Luma weights, and the reduction of a guide's channels."""

from __future__ import annotations

import numpy as np

from .namespace import ArrayOrTensor, get_namespace

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def _merge_channels(channels: ArrayOrTensor) -> ArrayOrTensor:
    """Return the mean over the first axis of Cx...xHxW, stretched to the largest range of any of the channels."""
    if len(channels) == 1:
        return channels[0]
    xp = get_namespace(channels)
    output_range = xp.amax(xp.amax(channels, (-2, -1)) - xp.amin(channels, (-2, -1)), 0)[..., None, None]
    mean = channels.mean(0)
    low, high = (extremum(mean, (-2, -1))[..., None, None] for extremum in (xp.amin, xp.amax))
    # The floor keeps the rounding errors of channels that cancel from being amplified.
    return (mean - low) * (output_range / (high - low).clip(1e-3)) + xp.minimum(low, 1 - output_range)


def reduce_guide_channels(guide: ArrayOrTensor, max_channel_count: int) -> ArrayOrTensor:
    """Return a guide that a method with `max_guide_channels=max_channel_count` accepts, discarding no channel.

    Output channel k is the mean of the input channels k, k + 3, k + 6 and so on, stretched to the largest range among
    them: RGB with infrared merges R and IR. Two channels become the first, the second and their stretched mean.

    Args:
        guide: An HxWxC array, uint8 or float32 in [0, 1]; or a float NxHxWxC tensor.
        max_channel_count: 3 accepts only 1 or 3 channels. A larger value accepts any count up to it.

    Returns:
        `guide` itself if it is accepted, and otherwise three float channels in [0, 1].
    """
    channel_count = guide.shape[-1]
    if channel_count in (1, 3) or (max_channel_count > 3 and channel_count <= max_channel_count):
        return guide
    xp = get_namespace(guide)
    channels = xp.moveaxis(guide, -1, 0)
    if xp is np:
        channels = np.multiply(channels, np.float32(1 / 255 if guide.dtype == np.uint8 else 1), order="C")
    groups = [channels[index::3] if index < channel_count else channels for index in range(3)]
    return xp.stack([_merge_channels(group) for group in groups], -1)
