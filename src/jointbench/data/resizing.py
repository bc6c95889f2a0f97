"""Resizing of maps that have holes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..image.holes import compute_valid_mask, fill_holes
from ..typedefs import Shape


def resize_with_holes(image: np.ndarray, resize: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Resize a map without mixing its holes into valid pixels.

    Args:
        image: HxW or HxWxC, not finite in its holes.
        resize: A linear resampling function for images without holes.

    Returns:
        The resized map, with NaN where valid pixels contribute less than half of the weight.
    """
    valid_mask = compute_valid_mask(image)
    if valid_mask.all() or not valid_mask.any():
        return resize(image)
    resized = resize(fill_holes(image, valid_mask))
    resized[resize(valid_mask.astype(np.float32)) < 0.5] = np.nan
    return resized


def resize_bilinear(image: np.ndarray, shape: Shape) -> np.ndarray:
    """Return `image` resized to `shape[:2]` by scikit-image's anti-aliased bilinear filter, or itself at that size."""
    if image.shape[:2] == shape[:2]:
        return image
    from skimage.transform import resize

    options = {"order": 1, "mode": "reflect", "anti_aliasing": True, "preserve_range": True}
    resized = resize_with_holes(image, partial(resize, output_shape=shape[:2], **options))
    return resized.round().astype(image.dtype) if image.dtype.kind == "u" else resized
