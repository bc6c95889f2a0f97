"""Weighted nuclear norm minimization on groups of patches, through each group's small Gram matrix."""

from functools import partial

import cv2
import numpy as np

from jointbench.jit import jit_no_alloc, jit_serial

from .block_matching import Groups, aggregate_tiles, match_blocks
from .linalg.eigensolver import combine_rows, compute_dot_product, compute_top_eigenpairs
from .primitives import Array, allocate_aligned

_SEARCH_RADIUS = 30
_FEEDBACK = 0.1
_TILE_SHAPE = (16, 16)


@jit_no_alloc
def _shrink_singular_values(
    group: Array, size: int, gram: Array, vectors: Array, scratch: Array, scratch64: Array
) -> None:
    """Shrink the singular values of a group of centered patches, one per row, in units of sigma."""
    patch_count = len(group)
    values, coefficients = scratch[7], scratch[8]
    for i in range(size):
        combine_rows(group[:, i], group, 0, patch_count, gram[i])
    # s - sqrt(8 n) / sqrt(s^2 - n) is positive above this s^2.
    threshold = np.float32((patch_count + np.sqrt(patch_count * patch_count + 32 * patch_count)) / 2)
    pair_count = compute_top_eigenpairs(gram, size, threshold, values, vectors, scratch, scratch64)
    for i in range(pair_count):
        values[i] = max(1 - np.sqrt(8 * patch_count / (values[i] * np.float64(values[i] - patch_count))), 0)
    for k in range(patch_count):
        for i in range(pair_count):
            coefficients[i] = values[i] * compute_dot_product(group[k], vectors[i])
        combine_rows(coefficients, vectors, 0, pair_count, group[k])


@jit_no_alloc
def _filter_group(
    image: Array,
    y: int,
    x: int,
    shifts: Array,
    patch_size: int,
    sigma: float,
    scratch: Array,
    scratch64: Array,
    sums: Array,
) -> None:
    group = scratch[0, : len(shifts)]
    mean = scratch[3, 9]
    mean[:] = 0
    for k in range(len(group)):
        patch = group[k]
        top, left = np.uint64(y + shifts[k, 0]), np.uint64(x + shifts[k, 1])
        for i in range(np.uint64(patch_size)):
            for j in range(np.uint64(patch_size)):
                patch[np.uint64(i * patch_size + j)] = image[top + np.uint64(i), left + np.uint64(j)]
        for c in range(len(mean)):
            mean[c] += patch[c] * np.float32(1 / len(group))
    for k in range(len(group)):
        patch = group[k]
        for c in range(len(mean)):
            patch[c] = (patch[c] - mean[c]) / sigma
    _shrink_singular_values(group, patch_size * patch_size, scratch[1], scratch[2], scratch[3], scratch64)
    for k in range(len(group)):
        patch = group[k]
        total = sums[y + shifts[k, 0], x + shifts[k, 1]]
        for c in range(len(mean)):
            total[c] += patch[c] * sigma + mean[c]
        total[-1] += 1


@jit_serial
def _filter_tile(groups: Groups, image: Array, sigmas: Array, patch_size: int) -> tuple[Array, Array]:
    """Return the sum and the count of the estimates at each pixel. `sigmas` is indexed by a patch's corner."""
    height, width = image.shape
    scratch = allocate_aligned(
        4, max(groups.shifts.shape[2], patch_size * patch_size, 10), patch_size * patch_size + 1, image
    )
    scratch64 = np.zeros((2, scratch.shape[2]))
    # Estimates are summed as complete patches, with their count in the last element.
    sums = allocate_aligned(height, width, patch_size * patch_size + 1, image)
    for i, y in enumerate(groups.rows):
        for j, x in enumerate(groups.columns):
            shifts = groups.shifts[i, j, : groups.counts[i, j]]
            _filter_group(image, y, x, shifts, patch_size, sigmas[y, x], scratch, scratch64, sums)
    out, counts = np.zeros((height, width), np.float32), np.zeros((height, width), np.float32)
    for y in range(height - patch_size + 1):
        for x in range(width - patch_size + 1):
            if sums[y, x, -1]:
                for i in range(patch_size):
                    for j in range(patch_size):
                        out[y + i, x + j] += sums[y, x, i * patch_size + j]
                        counts[y + i, x + j] += sums[y, x, -1]
    return out, counts


def denoise_wnnm(
    noisy: Array, sigma: float, *, patch_size: int, group_size: int, step_count: int, noise_factor: float, stride: int
) -> Array:
    """Return the result of algorithm 1 of Gu et al., float32 HxW.

    Args:
        noisy: float32, HxW.
        sigma: The noise standard deviation.
        patch_size: The side of a patch.
        group_size: The number of patches in a group. Each block matching, including the first, reduces it by 10.
        step_count: The number of iterations. Blocks are matched in every second one.
        noise_factor: Scales the estimate of the remaining noise after the first iteration.
        stride: The spacing of the reference patches.
    """
    filter_tile = partial(_filter_tile, patch_size=patch_size)
    estimate = noisy
    for step in range(step_count):
        estimate = estimate + np.float32(_FEEDBACK) * (noisy - estimate)
        removed_variance = cv2.blur(np.square(noisy - estimate), (patch_size, patch_size), anchor=(0, 0))
        sigmas = np.sqrt(np.abs(np.float32(sigma**2) - removed_variance)) * np.float32(noise_factor if step else 1)
        if step % 2 == 0:
            group_size = max(group_size - 10, 2)
            groups = match_blocks(
                estimate, patch_size=patch_size, stride=stride, search_radius=_SEARCH_RADIUS, group_size=group_size
            )
        images = [estimate, np.maximum(sigmas, np.float32(sigma / 100))]
        estimate_sums, counts = aggregate_tiles(images, groups, _SEARCH_RADIUS + patch_size, _TILE_SHAPE, filter_tile)
        estimate = estimate_sums / counts
    return estimate
