"""BM3D's collaborative filtering.

A patch belongs to many groups. So each position's 2-D transform is computed once, into a ring buffer of rows.
The estimates are summed as coefficients and inverse-transformed once, which is equivalent because both are linear.
"""

from functools import partial

import cv2
import numpy as np
from scipy.fft import dct

from jointbench.jit import jit_no_alloc, jit_serial

from .block_matching import Groups, aggregate_tiles, match_blocks
from .primitives import Array, allocate_aligned

PATCH_SIZE = 8
_STRIDE = 3
_SEARCH_RADIUS = 19
_RING_SIZE = 2 * _SEARCH_RADIUS + 1
_TILE_SHAPE = (96, 48)
_WINDOW = np.kaiser(PATCH_SIZE, 2).astype(np.float32)


def _build_bior15_matrix() -> Array:
    """Return three levels of the periodic biorthogonal 1.5 wavelet, as a matrix with unit rows."""
    taps = np.array([3, -3, -22, 22, 128, 128, 22, -22, -3, 3])
    matrix = np.eye(PATCH_SIZE)
    for length in (8, 4, 2):
        lowpass = [
            sum(tap * matrix[(2 * i + k - 4) % length] for k, tap in enumerate(taps)) for i in range(length // 2)
        ]
        matrix[:length] = [*lowpass, *(matrix[0:length:2] - matrix[1:length:2])]
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


WAVELET = _build_bior15_matrix()
COSINE = dct(np.eye(PATCH_SIZE), axis=0, norm="ortho")


def _build_transform_tables(transform: Array) -> Array:
    """Return each pixel offset's factors for the 64 coefficients: vertical and horizontal, forward and then inverse."""
    matrices = (transform.T, np.linalg.inv(transform) * _WINDOW[:, None])
    return np.array(
        [table for matrix in matrices for table in (matrix.repeat(PATCH_SIZE, 1), np.tile(matrix, PATCH_SIZE))],
        np.float32,
    )


@jit_no_alloc
def _sum_products(factors: Array, rows: Array, out: Array) -> None:
    """Write the sum of `factors[i] * rows[i]` over i < `PATCH_SIZE` to `out`."""
    for c in range(len(out)):
        total = np.float32(0)
        for i in range(PATCH_SIZE):
            total += factors[i, c] * rows[i, c]
        out[c] = total


@jit_no_alloc
def _transform_row(image: Array, y: int, tables: Array, columns: Array, out: Array) -> None:
    vertical = tables[0]
    for x in range(image.shape[1]):
        a, b, c, d = image[y, x], image[y + 1, x], image[y + 2, x], image[y + 3, x]
        e, f, g, h = image[y + 4, x], image[y + 5, x], image[y + 6, x], image[y + 7, x]
        column = columns[x]
        for k in range(len(column)):
            upper = a * vertical[0, k] + b * vertical[1, k] + c * vertical[2, k] + d * vertical[3, k]
            column[k] = upper + e * vertical[4, k] + f * vertical[5, k] + g * vertical[6, k] + h * vertical[7, k]
    for x in range(image.shape[1] - PATCH_SIZE + 1):
        _sum_products(tables[1], columns[x:], out[x])


@jit_no_alloc
def _inverse_transform_row(sums: Array, y: int, tables: Array, column: Array, out: Array) -> None:
    """Add a row of summed coefficients to `out`, and clear it. `sums` is padded by `PATCH_SIZE` - 1 at each side."""
    vertical = tables[2]
    for x in range(out.shape[1]):
        _sum_products(tables[3], sums[x:], column)
        a = b = c = d = e = f = g = h = np.float32(0)
        for k in range(len(column)):
            value = column[k]
            a, b, c, d = (
                a + vertical[0, k] * value,
                b + vertical[1, k] * value,
                c + vertical[2, k] * value,
                d + vertical[3, k] * value,
            )
            e, f, g, h = (
                e + vertical[4, k] * value,
                f + vertical[5, k] * value,
                g + vertical[6, k] * value,
                h + vertical[7, k] * value,
            )
        for i, total in enumerate((a, b, c, d, e, f, g, h)):
            out[y + i, x] += total
    sums[:] = 0


@jit_no_alloc
def _apply_haar_level(group: Array, count: int, stride: int) -> None:
    """Apply one level of the orthonormal Haar transform across the group, in place. It is its own inverse."""
    half = np.float32(0.5**0.5)
    for k in range(0, count, 2 * stride):
        first, second = group[k], group[k + stride]
        for c in range(len(first)):
            first[c], second[c] = (first[c] + second[c]) * half, (first[c] - second[c]) * half


@jit_no_alloc
def _shrink_coefficients(group: Array, pilot: Array, use_wiener: bool, threshold_or_sigma: float) -> np.float32:
    """Apply a hard threshold or a Wiener gain to flat coefficients, and return the sum of the squared gains."""
    # The group's mean is not shrunk, so that the result is equivariant to an offset of the input.
    mean = group[0]
    group[0] = pilot[0] = 0
    gain_energy = np.float32(1)
    if use_wiener:
        for c in range(len(group)):
            gain = pilot[c] * pilot[c] / (pilot[c] * pilot[c] + threshold_or_sigma * threshold_or_sigma)
            group[c] *= gain
            gain_energy += gain * gain
    else:
        for c in range(len(group)):
            gain = np.float32(abs(group[c]) > threshold_or_sigma)
            group[c] *= gain
            gain_energy += gain
    group[0] = mean
    return gain_energy


@jit_no_alloc
def _filter_row(
    groups: Groups,
    i: int,
    ring_buffers: Array,
    stacks: Array,
    flat_stacks: Array,
    threshold_or_sigma: float,
    weights: Array,
) -> None:
    """Filter row `i` of the groups. `ring_buffers` holds the summed estimates, then the coefficients of each image."""
    y = groups.rows[i]
    image_count = len(ring_buffers) // _RING_SIZE - 1
    for j in range(len(groups.columns)):
        x = groups.columns[j]
        shifts = groups.shifts[i, j]
        count = 1
        while 2 * count <= groups.counts[i, j]:
            count *= 2
        for image_index in range(image_count):
            stack = stacks[image_index]
            for k in range(count):
                patch = ring_buffers[(image_index + 1) * _RING_SIZE + (y + shifts[k, 0]) % _RING_SIZE, x + shifts[k, 1]]
                member = stack[k]
                for c in range(len(member)):
                    member[c] = patch[c]
            stride = 1
            while stride < count:
                _apply_haar_level(stack, count, stride)
                stride *= 2
        weight = np.float32(1) / _shrink_coefficients(
            flat_stacks[0, : count * PATCH_SIZE * PATCH_SIZE], flat_stacks[1], image_count == 2, threshold_or_sigma
        )
        stride = count // 2
        while stride:
            _apply_haar_level(stacks[0], count, stride)
            stride //= 2
        for k in range(count):
            row, column = y + shifts[k, 0], x + shifts[k, 1]
            estimate_sum = ring_buffers[row % _RING_SIZE, column + PATCH_SIZE - 1]
            member = stacks[0, k]
            for c in range(len(member)):
                estimate_sum[c] += weight * member[c]
            weights[row, column] += weight


@jit_serial
def _filter_tile(groups: Groups, images: Array, tables: Array, threshold_or_sigma: float) -> tuple[Array, Array]:
    """Return the windowed sum of the estimates, and the sum of the weights at each patch's corner."""
    _, height, width = images.shape
    out, weights = np.zeros((height, width), np.float32), np.zeros((height, width), np.float32)
    ring_buffers = allocate_aligned((len(images) + 1) * _RING_SIZE, width + PATCH_SIZE, PATCH_SIZE * PATCH_SIZE, out)
    stacks = allocate_aligned(2, groups.shifts.shape[2], PATCH_SIZE * PATCH_SIZE, out)
    columns = allocate_aligned(1, width, PATCH_SIZE * PATCH_SIZE, out)[0]
    i = 0
    for y in range(height - PATCH_SIZE + 1 + 2 * _SEARCH_RADIUS):
        if y <= height - PATCH_SIZE:
            for image_index in range(len(images)):
                _transform_row(
                    images[image_index],
                    y,
                    tables,
                    columns,
                    ring_buffers[(image_index + 1) * _RING_SIZE + y % _RING_SIZE],
                )
        if i < len(groups.rows) and groups.rows[i] == y - _SEARCH_RADIUS:
            _filter_row(groups, i, ring_buffers, stacks, stacks.reshape(2, -1), threshold_or_sigma, weights)
            i += 1
        if y >= 2 * _SEARCH_RADIUS:
            _inverse_transform_row(
                ring_buffers[(y - 2 * _SEARCH_RADIUS) % _RING_SIZE], y - 2 * _SEARCH_RADIUS, tables, columns[0], out
            )
    return out, weights


def _filter_channel(images: list[Array], groups: Groups, transform: Array, threshold_or_sigma: float) -> Array:
    """Run one pass: hard thresholding if `images` is [noisy], or Wiener filtering if it is [noisy, pilot]."""
    tables = _build_transform_tables(transform)
    tables[3] = tables[3, ::-1].copy()  # in the inverse transform, a pixel sums over the patches to its left

    def filter_tile(tile_groups: Groups, *crops: Array) -> tuple[Array, Array]:
        return _filter_tile(tile_groups, np.stack(crops), tables, np.float32(threshold_or_sigma))

    estimates, weights = aggregate_tiles(images, groups, _SEARCH_RADIUS + PATCH_SIZE, _TILE_SHAPE, filter_tile)
    corner = (PATCH_SIZE - 1, PATCH_SIZE - 1)
    return estimates / cv2.sepFilter2D(weights, -1, _WINDOW, _WINDOW, anchor=corner, borderType=cv2.BORDER_CONSTANT)


def denoise_bm3d(noisy: Array, sigma: float, threshold: float, max_distances: tuple[float, float]) -> Array:
    """Return the result of both passes, float32 CxHxW.

    Args:
        noisy: CxHxW, with decorrelated channels. All use the groups of the first.
        sigma: The noise standard deviation.
        threshold: The hard threshold of the first pass, in units of `sigma`.
        max_distances: The block matching limit of each pass, in units of `sigma` squared.
    """
    find_groups = partial(match_blocks, patch_size=PATCH_SIZE, stride=_STRIDE, search_radius=_SEARCH_RADIUS)
    groups = find_groups(noisy[0], group_size=16, max_distance=max_distances[0] * sigma**2)
    pilots = [_filter_channel([channel], groups, WAVELET, threshold * sigma) for channel in noisy]
    groups = find_groups(pilots[0], group_size=32, max_distance=max_distances[1] * sigma**2)
    return np.stack([_filter_channel(list(pair), groups, COSINE, sigma) for pair in zip(noisy, pilots, strict=True)])
