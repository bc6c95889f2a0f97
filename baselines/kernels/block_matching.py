"""Block matching, and the tiled aggregation of filtered groups of patches."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import NamedTuple

import numba
import numpy as np

from jointbench.jit import jit_no_alloc, jit_parallel, jit_serial, prange

from .box_filter import compute_window_sums
from .primitives import Array, allocate_aligned


class Groups(NamedTuple):
    """The most similar patches of each reference patch (i, j).

    Attributes:
        rows: The top row of the reference patches, by i.
        columns: The left column of the reference patches, by j.
        shifts: `shifts[i, j, k]` is the (dy, dx) of the k-th most similar patch. The first is the reference itself.
        counts: `counts[i, j]` is the number of patches in the group.
    """

    rows: Array
    columns: Array
    shifts: Array
    counts: Array


@jit_no_alloc
def _sum_column_distances(image: Array, y: int, dy: int, dx: int, patch_size: int, start: int, sums: Array) -> None:
    """Write the column sums of the squared differences between `patch_size` rows from `y` and their shifted copies."""
    sums[:] = 0
    for i in range(y, y + patch_size - 3, 4):
        a, b, c, d = image[i, start:], image[i + 1, start:], image[i + 2, start:], image[i + 3, start:]
        e, f = image[i + dy, start + dx :], image[i + dy + 1, start + dx :]
        g, h = image[i + dy + 2, start + dx :], image[i + dy + 3, start + dx :]
        for x in range(len(sums)):
            p, q, r, s = a[x] - e[x], b[x] - f[x], c[x] - g[x], d[x] - h[x]
            sums[x] += p * p + q * q + r * r + s * s
    for i in range(y + patch_size // 4 * 4, y + patch_size):
        a, e = image[i, start:], image[i + dy, start + dx :]
        for x in range(len(sums)):
            sums[x] += (a[x] - e[x]) * (a[x] - e[x])


@jit_no_alloc
def _insert_key(keys: Array, key: int) -> None:
    """Insert `key` into the sorted `keys[0]` and drop its last element. The buffer `keys[1]` makes this branchless."""
    current, updated = keys[0], keys[1]
    for k in range(len(current) - 1):
        updated[k + 1] = min(max(current[k], key), current[k + 1])
    updated[0] = min(current[0], key)
    for k in range(len(current)):
        current[k] = updated[k]


@jit_serial
def _match_row(
    image: Array,
    y: int,
    columns: Array,
    patch_size: int,
    search_shifts: Array,
    max_distance: float,
    out: Array,
    counts: Array,
) -> None:
    """Match one row of references. A key is a distance's bits, with the shift's index in the lowest ones."""
    width = image.shape[1]
    group_size = out.shape[1]
    scratch = allocate_aligned(1, 4, width + 16, image)[0]
    distance_bits = scratch[1].view(np.int32)
    index_mask = np.int32((1 << int(np.ceil(np.log2(len(search_shifts))))) - 1)
    max_key = np.full(1, max_distance, np.float32).view(np.int32)[0] | index_mask
    keys = np.full((len(columns), 2, (group_size + 15) // 16 * 16 + 1), max_key, np.int32)
    last_keys = np.full(len(columns), max_key, np.int32)
    _search_shifts(
        image, y, columns, patch_size, search_shifts, index_mask, group_size, scratch, distance_bits, keys, last_keys
    )
    for j in range(len(columns)):
        counts[j] = 0
        while counts[j] < group_size and keys[j, 0, counts[j]] < max_key:
            out[j, counts[j]] = search_shifts[keys[j, 0, counts[j]] & index_mask]
            counts[j] += 1


@jit_no_alloc
def _search_shifts(
    image: Array,
    y: int,
    columns: Array,
    patch_size: int,
    search_shifts: Array,
    index_mask: int,
    group_size: int,
    scratch: Array,
    distance_bits: Array,
    keys: Array,
    last_keys: Array,
) -> None:
    height, width = image.shape
    for index in range(len(search_shifts)):
        dy, dx = np.int64(search_shifts[index, 0]), np.int64(search_shifts[index, 1])
        start, stop = max(-dx, 0), min(width - dx, width)
        if not 0 <= y + dy <= height - patch_size or stop - start < patch_size:
            continue
        _sum_column_distances(image, y, dy, dx, patch_size, start, scratch[0, : stop - start])
        scratch[1, :start] = scratch[1, stop - patch_size + 1 : width] = np.finfo(np.float32).max
        compute_window_sums(scratch[0, : stop - start], patch_size, scratch[1, start:], scratch[2:])
        for j in range(len(columns)):
            distance = distance_bits[columns[j]]
            if distance < last_keys[j] & ~index_mask:
                _insert_key(keys[j], np.int32(distance & ~index_mask | index))
                last_keys[j] = keys[j, 0, group_size - 1]


@jit_parallel
def _match_rows(image: Array, groups: Groups, patch_size: int, search_shifts: Array, max_distance: float) -> None:
    rows, columns, shifts, counts = groups
    for i in prange(len(rows)):
        _match_row(
            image, rows[i], columns.view(np.uint64), patch_size, search_shifts, max_distance, shifts[i], counts[i]
        )


def match_blocks(
    image: Array, *, patch_size: int, stride: int, search_radius: int, group_size: int, max_distance: float = 1e30
) -> Groups:
    """Group each reference patch with its most similar patches.

    Distances are compared to three significant digits, and the spatially nearer patch wins a tie.

    Args:
        image: HxW, at least `patch_size` in both dimensions.
        patch_size: The side of a patch.
        stride: The spacing of the reference patches. The last row and column of patches are always included.
        search_radius: The largest shift along each axis, at most 127.
        group_size: The largest number of patches in a group.
        max_distance: The upper limit of a patch's mean squared difference to the reference.
    """
    rows, columns = (np.unique(np.r_[0 : size - patch_size : stride, size - patch_size]) for size in image.shape)
    all_shifts = product(range(-search_radius, search_radius + 1), repeat=2)
    search_shifts = np.array(sorted(all_shifts, key=lambda shift: shift[0] ** 2 + shift[1] ** 2), np.int8)
    shape = (len(rows), len(columns))
    groups = Groups(rows, columns, np.empty((*shape, group_size, 2), np.int8), np.empty(shape, np.int32))
    max_squared_norm = max(max_distance * patch_size * patch_size, 1e-30)
    _match_rows(np.array(image, np.float32, order="C"), groups, patch_size, search_shifts, max_squared_norm)
    return groups


def aggregate_tiles(
    images: list[Array],
    groups: Groups,
    margin: int,
    tile_shape: tuple[int, int],
    filter_tile: Callable[..., tuple[Array, Array]],
) -> tuple[Array, Array]:
    """Filter tiles of reference patches on threads, and sum the results.

    The tiles are fixed and summed in order, so the result does not depend on the number of threads.

    Args:
        images: HxW arrays.
        groups: The groups of the whole image.
        margin: A tile's crop extends this far from the corners of its reference patches.
        tile_shape: The rows and columns of reference patches in a tile.
        filter_tile: Maps a tile's groups and its crop of each image to the weighted estimates and the weights.

    Returns:
        The sum of the weighted estimates and the sum of the weights, both float32 HxW.
    """

    def process_tile(corner: tuple[int, int]) -> tuple[tuple[slice, slice], tuple[Array, Array]]:
        tile = tuple(slice(start, start + count) for start, count in zip(corner, tile_shape, strict=True))
        rows, columns = groups.rows[tile[0]], groups.columns[tile[1]]
        top, left = max(rows[0] - margin, 0), max(columns[0] - margin, 0)
        window = np.s_[top : rows[-1] + margin, left : columns[-1] + margin]
        tile_groups = Groups(rows - top, columns - left, groups.shifts[tile].copy(), groups.counts[tile].copy())
        return window, filter_tile(tile_groups, *(image[window].copy() for image in images))

    estimates, weights = np.zeros((2, *images[0].shape), np.float32)
    corners = product(range(0, len(groups.rows), tile_shape[0]), range(0, len(groups.columns), tile_shape[1]))
    with ThreadPoolExecutor(numba.get_num_threads()) as pool:
        for window, (tile_estimates, tile_weights) in pool.map(process_tile, corners):
            estimates[window] += tile_estimates
            weights[window] += tile_weights
    return estimates, weights
