"""Estimating from a low-resolution target what its user did not state: the noise level and the kind of sampling."""

import numpy as np
from scipy.ndimage import uniform_filter

from ..inputs import UNKNOWN_SIGMA

WINDOW_SIZE = 6
MIN_WINDOW_COUNT = 9
MIN_ROUGHNESS = 1e-4
# The lower quartile of the windows' roughness in white noise of unit variance.
WHITE_NOISE_QUARTILE = 0.84
# The ratio of the lowest decile to the median is 0.75 in white noise, and under 0.62 in the clean frames of nyu-val.
MIN_DECILE_RATIO = 0.62
# Subsampling by 2 leaves the roughness of white noise unchanged, and multiplies that of a scene by about 1.7.
MAX_ROUGHNESS_GROWTH = 1.3

MIN_EDGE_HEIGHT = 0.03
MIN_EDGE_COUNT = 12
# The edge blur of averaged samples is 0.41 to 0.7 on nyu-val and on synthetic scenes. That of point samples is 0 at
# sharp edges, and about 0.37 on nyu-val.
MAX_POINT_EDGE_BLUR = 0.42


def _compute_roughness_quantiles(samples: np.ndarray) -> np.ndarray:
    """Return the 10, 25 and 50 % quantiles over windows of the RMS mixed second difference, or NaN if too few."""
    differences = np.diff(np.diff(samples, 2, 0), 2, 1) / 6
    valid_mask = np.isfinite(differences)
    energy, valid_fraction = (
        uniform_filter(image, WINDOW_SIZE, np.float64, "constant")[::2, ::2]
        for image in (np.where(valid_mask, differences**2, 0), valid_mask)
    )
    window_mask = valid_fraction > 0.6
    if window_mask.sum() < MIN_WINDOW_COUNT:
        return np.full(3, np.nan)
    return np.sqrt(np.quantile(energy[window_mask] / valid_fraction[window_mask], [0.1, 0.25, 0.5]).clip(0))


def estimate_white_noise_sigma(samples: np.ndarray, valid_mask: np.ndarray) -> float:
    """Return the noise level of hxw `samples` if white noise dominates their finest detail, or else `UNKNOWN_SIGMA`."""
    samples = np.where(valid_mask, samples, np.nan)
    decile, quartile, median = _compute_roughness_quantiles(samples)
    if decile < MIN_ROUGHNESS:
        # A saturated or masked region has no noise. Excluding only one value keeps the plateaus of a quantized map.
        values, counts = np.unique(samples[valid_mask], return_counts=True)
        samples[samples == values[counts.argmax()]] = np.nan
        decile, quartile, median = _compute_roughness_quantiles(samples)
    subsampled_decile = _compute_roughness_quantiles(samples[::2, ::2])[0]
    min_decile = max(MIN_DECILE_RATIO * median, subsampled_decile / MAX_ROUGHNESS_GROWTH, MIN_ROUGHNESS)
    is_white = decile > min_decile and np.isfinite(subsampled_decile)
    return float(quartile) / WHITE_NOISE_QUARTILE if is_white else UNKNOWN_SIGMA


def _find_edge_profiles(samples: np.ndarray) -> np.ndarray:
    """Return the differences before, at and after each edge along the rows, as 3xN, excluding thin structures."""
    differences = np.diff(samples)
    windows = (differences[:, :-2], differences[:, 1:-1], differences[:, 2:])
    before, center, after = map(abs, windows)
    edge_mask = center >= np.maximum(np.maximum(before, after), MIN_EDGE_HEIGHT)
    profiles = np.stack([window[edge_mask] for window in windows])
    return profiles[:, (profiles / profiles[1]).min(0) > -0.15]


def is_point_sampled(samples: np.ndarray, valid_mask: np.ndarray) -> bool:
    """Return whether the edges of hxw `samples` in the unit range are too abrupt for averaged samples."""
    samples = np.where(valid_mask, samples, np.nan)
    profiles = np.concatenate([_find_edge_profiles(samples), _find_edge_profiles(samples.T)], 1)
    edge_blurs = (profiles[::2] / profiles[1]).max(0).clip(0)
    if len(edge_blurs) < MIN_EDGE_COUNT:
        return False
    return bool(np.average(edge_blurs, weights=profiles.sum(0) ** 2) < MAX_POINT_EDGE_BLUR)
