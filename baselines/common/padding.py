"""Input preparation for the patch-based denoisers."""

import numpy as np

# On the unit range. Weaker noise cannot be distinguished from float32 rounding errors.
MIN_NOISE_SIGMA = 1e-6


def pad_to_patch_size(image: np.ndarray, patch_size: int) -> np.ndarray:
    """Return `image`, padded symmetrically at the bottom and right to at least `patch_size` x `patch_size`."""
    padding = [(0, max(patch_size - size, 0)) for size in image.shape[:2]]
    return np.pad(image, padding + [(0, 0)] * (image.ndim - 2), mode="symmetric")
