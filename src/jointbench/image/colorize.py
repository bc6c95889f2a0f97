"""Conversion of maps and guides to uint8 RGB for display."""

import numpy as np

from .holes import compute_valid_mask

HOLE_INTENSITY = 128
_DISPLAY_PERCENTILES = (0.2, 99.8)


def compute_display_range(image: np.ndarray) -> tuple[float, float]:
    """Return the 0.2 and 99.8 percentiles of the finite values of `image`."""
    low, high = np.percentile(image[np.isfinite(image)], _DISPLAY_PERCENTILES)
    return float(low), float(high)


def colorize(image: np.ndarray, low: float, high: float, *, colormap: str = "turbo") -> np.ndarray:
    """Return an HxW or HxWxC image as uint8 RGB, with mid-gray holes.

    Args:
        image: One channel is mapped through `colormap`, two are flow (direction as hue, magnitude as saturation),
            and the first three of more are RGB.
        low: The value at the start of the color scale.
        high: The value at its end.
        colormap: The name of a Matplotlib colormap.
    """
    from matplotlib import colormaps
    from matplotlib.colors import hsv_to_rgb

    valid_mask = compute_valid_mask(image)
    values = np.nan_to_num(np.atleast_3d(image)[..., :3].astype(np.float32), posinf=0, neginf=0)
    if values.shape[2] == 2:
        hue = np.arctan2(values[..., 1], values[..., 0]) / (2 * np.pi) % 1
        saturation = np.hypot(values[..., 0], values[..., 1]) / (max(-low, high) or 1)
        colors = hsv_to_rgb(np.dstack([hue, saturation.clip(0, 1), np.ones_like(hue)]))
    else:
        normalized = ((values - low) / ((high - low) or 1)).clip(0, 1)
        colors = normalized if values.shape[2] == 3 else colormaps[colormap](normalized[..., 0])[..., :3]
    return np.where(valid_mask[..., None], colors * 255, HOLE_INTENSITY).astype(np.uint8)
