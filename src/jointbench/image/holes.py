"""The validity mask of a target, and the filling of its holes."""

from __future__ import annotations

from functools import reduce

import numpy as np

from .namespace import ArrayOrTensor, convert_like, convert_to_numpy, take_indices

# Neighbors k and k + 4 are opposite.
NEIGHBOR_OFFSETS = np.array([(0, 1), (1, 0), (1, 1), (1, -1), (0, -1), (-1, 0), (-1, -1), (-1, 1)])


def find_fill_indices(image: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Choose the two valid samples whose mean fills each hole.

    A hole between two opposite valid neighbors takes the pair that differs least, which is exact on a plane and
    follows an edge. Any other hole takes its nearest valid sample twice.

    Args:
        image: HxW or HxWxC.
        valid: bool, HxW, with at least one valid sample.

    Returns:
        The flat pixel indices of the holes, of their first sources and of their second sources.
    """
    from scipy.ndimage import distance_transform_edt

    width = valid.shape[1]
    y, x = np.nonzero(~valid)
    nearest_y, nearest_x = distance_transform_edt(~valid, return_distances=False, return_indices=True)[:, y, x]
    first_indices = nearest_y.astype(np.int64) * width + nearest_x
    second_indices = first_indices.copy()

    boundary = np.flatnonzero((np.abs(nearest_y - y) <= 1) & (np.abs(nearest_x - x) <= 1))
    neighbor_y, neighbor_x = y[boundary] + NEIGHBOR_OFFSETS[:, :1], x[boundary] + NEIGHBOR_OFFSETS[:, 1:]
    neighbor_mask = np.pad(valid, 1)[neighbor_y + 1, neighbor_x + 1]
    neighbor_indices = np.where(neighbor_mask, neighbor_y * width + neighbor_x, first_indices[boundary])
    values = image.reshape(valid.size, -1)[neighbor_indices]
    pair_mask = neighbor_mask[:4] & neighbor_mask[4:]
    differences = np.where(pair_mask, np.abs(values[:4] - values[4:]).sum(axis=2), np.inf)
    # Differences that are equal up to rounding are ties, so that the choice does not depend on the unit.
    tolerance = 2e-6 * np.abs(values).max(axis=(0, 2))
    best_pairs = (differences <= differences.min(axis=0) + tolerance).argmax(axis=0)
    paired = np.flatnonzero(pair_mask.any(axis=0))
    first_indices[boundary[paired]] = neighbor_indices[best_pairs[paired], paired]
    second_indices[boundary[paired]] = neighbor_indices[best_pairs[paired] + 4, paired]
    return y * width + x, first_indices, second_indices


def fill_holes(image: ArrayOrTensor, valid: np.ndarray) -> ArrayOrTensor:
    """Return a copy of a float HxW or HxWxC array or tensor, with its holes filled by `find_fill_indices`."""
    hole_indices, first_indices, second_indices = find_fill_indices(convert_to_numpy(image), valid)
    pixels = image.reshape(valid.size, -1)
    fill_values = take_indices(pixels, first_indices, 0) / 2 + take_indices(pixels, second_indices, 0) / 2
    filled = pixels.copy() if isinstance(pixels, np.ndarray) else pixels.clone()
    filled[convert_like(hole_indices, image)] = fill_values
    return filled.reshape(image.shape)


def compute_valid_mask(image: np.ndarray) -> np.ndarray:
    """Return the HxW mask of the pixels of an HxW or HxWxC image whose channels are all finite."""
    mask = np.isfinite(image)
    return reduce(np.logical_and, np.moveaxis(mask, 2, 0)) if mask.ndim == 3 else mask


def find_distant_pixels(valid: np.ndarray, max_distance: float) -> np.ndarray:
    """Return the mask of the pixels that are more than `max_distance` pixels from every pixel of the mask `valid`."""
    from scipy.ndimage import distance_transform_edt

    return distance_transform_edt(~valid) > max_distance if valid.any() else ~valid
