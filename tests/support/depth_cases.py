"""Low-resolution depth maps that take different branches of `jointbench.apply`."""

import numpy as np
import torch

from .factories import make_scene

SCALE = 4


def convert_to_batch(*images):
    return torch.tensor(np.stack([np.atleast_3d(image) for image in images])).permute(0, 3, 1, 2)


def make_depth_cases(height=96, width=128, seed=0):
    """Return a dictionary of targets in millimeters, and their uint8 guide."""
    depth, guide = make_scene(height, width, seed)
    rng = np.random.default_rng(seed)
    averages = depth.reshape(height // SCALE, SCALE, width // SCALE, SCALE).mean((1, 3))
    noisy = averages + rng.normal(0, 150, averages.shape).astype(np.float32)
    hole_mask = rng.random(averages.shape) < 0.1
    hole_mask[3:15, 5:20] = True
    outlier = averages.copy()
    outlier[2, 3] = 5e4
    cases = {
        "averages": averages,
        "points": depth[1::SCALE, 1::SCALE],
        "noisy": noisy,
        "saturated": np.where(np.arange(width // SCALE) < 9, 2600, noisy),
        "zero holes": np.where(hole_mask, 0, averages),
        "two sentinels": np.where(hole_mask, rng.choice(np.float32([-1, 65535]), averages.shape), averages),
        "sparse": np.where(rng.random(averages.shape) < 0.9, np.nan, averages),
        "outlier": outlier,
        "unit range": (averages - averages.min()) / np.ptp(averages),
    }
    return cases, guide
