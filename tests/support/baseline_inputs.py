"""Inputs that the tests of the classical methods share."""

import numpy as np

from .factories import make_scene


def normalize_range(array):
    """Return `array` scaled to [0, 1] in float64, so that the pipeline's normalization is the identity."""
    return (array.astype(float) - array.min()) / (np.ptp(array) or 1)


def make_multichannel_guide(channel_count, height=48, width=64):
    """Return a float guide whose last channel has the scene's edge, and whose others have only texture."""
    depth, guide = make_scene(height, width)
    channels = np.random.default_rng(0).uniform(0.49, 0.51, (height, width, channel_count))
    channels[..., -1] = np.where(depth < 1500, guide[..., 0], guide[..., 0] / 2) / 255
    return channels
