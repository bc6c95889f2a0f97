"""The equations of the completion methods in float64, with SciPy's triangulation and direct solver."""

import numpy as np
from scipy import sparse
from scipy.interpolate import griddata
from scipy.ndimage import distance_transform_edt
from scipy.sparse.linalg import spsolve

from . import reference_filters


def interpolate_linear(target, confidence):
    """Return the confidence-weighted barycentric interpolation, and that of the confidence. NaN outside the hull."""
    valid_mask = confidence > 0
    values = np.column_stack([(confidence * target)[valid_mask], confidence[valid_mask]])
    interpolated = griddata(np.argwhere(valid_mask), values, tuple(np.indices(target.shape)))
    return interpolated[..., 0] / interpolated[..., 1], interpolated[..., 1]


def build_data_term(target, confidence, anchor):
    """Return the data weights and the right-hand side. The samples' convex hull must be the whole image."""
    linear, linear_confidence = interpolate_linear(target, confidence)
    distances = distance_transform_edt(confidence == 0)
    spacing = 2 * np.median(distances[confidence == 0])
    anchor_weights = anchor * linear_confidence * spacing**2 / (spacing**2 + 16 * distances**2) ** 2
    return confidence + anchor_weights, confidence * target + anchor_weights * linear


def complete_jbu(target, confidence, guide, radius, sigma_space, sigma_color):
    """Return the weighted means, with NaN where a tie in distance makes the window ambiguous."""
    valid_mask = confidence > 0
    points, tap_count = np.argwhere(valid_mask), (2 * radius + 1) ** 2
    result = np.full(target.shape, np.nan)
    for pixel in np.ndindex(target.shape):
        squared_distances = ((points - pixel) ** 2).sum(1)
        limit = np.sort(squared_distances)[tap_count - 1]
        in_window = squared_distances <= limit
        if in_window.sum() == tap_count:
            costs = squared_distances / (sigma_space**2 * np.pi * limit / tap_count)
            costs += ((guide[valid_mask] - guide[pixel]) ** 2).sum(1) / sigma_color**2
            weights = confidence[valid_mask] * np.exp(-costs / 2) * in_window
            result[pixel] = np.average(target[valid_mask], weights=weights)
    return result


def complete_colorization(target, confidence, guide, alpha, variance_factor):
    indices = np.arange(target.size).reshape(target.shape)
    matrix = sparse.lil_array(sparse.diags_array(1 + alpha * confidence.ravel()))
    for y, x in np.ndindex(target.shape):
        window = np.s_[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
        is_neighbor = indices[window] != indices[y, x]
        distances = ((guide[window][is_neighbor] - guide[y, x]) ** 2).sum(1)
        bandwidth = max(variance_factor * guide[window].var((0, 1)).sum(), distances.min() / np.log(100), 2e-6)
        weights = np.exp(-distances / bandwidth)
        matrix[indices[y, x], indices[window][is_neighbor]] = -weights / weights.sum()
    return spsolve(matrix.tocsc(), (alpha * confidence * target).ravel()).reshape(target.shape)


def smooth_fgs(image, guide, smoothness, sigma_color):
    """Algorithm 1 of Min et al.: three rounds of 1-D solves along rows and columns, each with a quarter of lambda."""
    weights = np.exp(-np.linalg.norm(reference_filters.compute_differences(guide), axis=3) / sigma_color)
    for round_index in range(3):
        for direction_mask in np.eye(2)[..., None, None]:
            edge_weights = smoothness / 4**round_index * weights * direction_mask
            image = reference_filters.solve_grid(np.ones(image.shape), edge_weights, image)
    return image
