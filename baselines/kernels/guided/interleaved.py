"""The guided filter for many float32 target channels and up to three guide channels, vectorized over channels.

The guide's window statistics are computed once. Both box passes are then running sums along both axes, on HxWxC data
without a transposition. Each sum has four terms, for 1 and the three guide channels, and each term is one vector.
"""

from typing import Any

import numpy as np

from jointbench.jit import jit_no_alloc, jit_parallel, jit_serial, prange

from ..box_filter import compute_window_sums
from ..primitives import Array, allocate_aligned, load_row, reflect_index
from ..simd import LANE_COUNT, broadcast, load_vector, store_vector
from .planar import factorize_covariance, update_guide_moments

GUIDE_COUNT = 3

# The planes of `factorize_covariance`: three means, then 1/D[0], L[1,0], L[2,0], 1/D[1], L[2,1] and 1/D[2].
_FACTOR_COUNT = 9
_SUM_SIZE = 4 * LANE_COUNT
# Tiles keep the column sums in the cache, and bound the rounding error of the running sums.
_TILE_WIDTH = 160
_GROUP_SIZE = 2 * LANE_COUNT

type Terms = tuple[Any, Any, Any, Any]


@jit_no_alloc
def _load_terms(sums: Array, column: int) -> Terms:
    index = column * _SUM_SIZE
    return (
        load_vector(sums, index),
        load_vector(sums, index + LANE_COUNT),
        load_vector(sums, index + 2 * LANE_COUNT),
        load_vector(sums, index + 3 * LANE_COUNT),
    )


@jit_no_alloc
def _store_terms(sums: Array, column: int, terms: Terms) -> None:
    index = column * _SUM_SIZE
    store_vector(sums, index, terms[0])
    store_vector(sums, index + LANE_COUNT, terms[1])
    store_vector(sums, index + 2 * LANE_COUNT, terms[2])
    store_vector(sums, index + 3 * LANE_COUNT, terms[3])


@jit_no_alloc
def _advance_sums(sums: Terms, entering: Terms, leaving: Terms) -> Terms:
    return (
        sums[0] + (entering[0] - leaving[0]),
        sums[1] + (entering[1] - leaving[1]),
        sums[2] + (entering[2] - leaving[2]),
        sums[3] + (entering[3] - leaving[3]),
    )


@jit_serial
def _describe_guide(guide: Array, radius: int, constants: Array, top: int, bottom: int) -> tuple[Array, Array]:
    """Return the centered guide of a band with margins of two radii, and its windows' factors with margins of one."""
    window_size = 2 * radius + 1
    padded_width = guide.shape[1] + 4 * radius
    # The first row stays zero. It leaves the window while the window fills.
    colors = allocate_aligned(1 + bottom - top + 4 * radius, GUIDE_COUNT, padded_width, constants)
    factors = allocate_aligned(bottom - top + 2 * radius, _FACTOR_COUNT, padded_width, constants)
    buffers = allocate_aligned(3, _FACTOR_COUNT, padded_width, constants)
    scratch = buffers[1:].reshape(2, -1)
    for step in range(bottom - top + 4 * radius):
        load_row(guide, top - 2 * radius + step, constants[1], np.float32(-0.5), 2 * radius, colors[1 + step])
        update_guide_moments(buffers[0], colors[1 + step], colors[max(1 + step - window_size, 0)], len(colors[0]))
        if step >= 2 * radius:
            row = factors[step - 2 * radius]
            compute_window_sums(buffers[0].ravel(), window_size, row.ravel(), scratch)
            factorize_covariance(row, len(colors[0]), np.float32(1 / window_size**2), constants[0], scratch[0])
    return colors, factors


@jit_no_alloc
def _update_moments(
    rows: tuple[Array, Array],
    indices: Array,
    channel: int,
    colors: tuple[Array, Array],
    left: int,
    center: float,
    keep: float,
    sums: Array,
) -> None:
    """Advance the column `sums` from the second of `rows` to the first. `keep` is 0 while the window fills, then 1."""
    red, green, blue = colors[0][0, left:], colors[0][1, left:], colors[0][2, left:]
    old_red, old_green, old_blue = colors[1][0, left:], colors[1][1, left:], colors[1][2, left:]
    for x in range(len(indices)):
        p = load_vector(rows[0], indices[x] + channel) - center
        old_p = (load_vector(rows[1], indices[x] + channel) - center) * keep
        entering = (p, p * red[x], p * green[x], p * blue[x])
        leaving = (old_p, old_p * old_red[x], old_p * old_green[x], old_p * old_blue[x])
        _store_terms(sums, x, _advance_sums(_load_terms(sums, x), entering, leaving))


@jit_no_alloc
def _sum_first_columns(sums: Array, count: int) -> Terms:
    zero = broadcast(np.float32(0))
    window = zeros = (zero, zero, zero, zero)
    for x in range(count):
        window = _advance_sums(window, _load_terms(sums, x), zeros)
    return window


@jit_no_alloc
def _update_models(
    moments: Array, factors: Array, left: int, count: int, size: int, models: Array, sums: Array
) -> None:
    """Solve `count` windows for b and a, times the window's area. They replace `models` in the column `sums`."""
    mean_r, mean_g, mean_b = factors[0, left:], factors[1, left:], factors[2, left:]
    d0, l10, l20 = factors[3, left:], factors[4, left:], factors[5, left:]
    d1, l21, d2 = factors[6, left:], factors[7, left:], factors[8, left:]
    window = _sum_first_columns(moments, size)
    for x in range(count):
        y0 = window[1] - window[0] * mean_r[x]
        y1 = window[2] - window[0] * mean_g[x] - y0 * l10[x]
        a2 = (window[3] - window[0] * mean_b[x] - y0 * l20[x] - y1 * l21[x]) * d2[x]
        a1 = y1 * d1[x] - a2 * l21[x]
        a0 = y0 * d0[x] - a1 * l10[x] - a2 * l20[x]
        model = (window[0] - a0 * mean_r[x] - a1 * mean_g[x] - a2 * mean_b[x], a0, a1, a2)
        _store_terms(sums, x, _advance_sums(_load_terms(sums, x), model, _load_terms(models, x)))
        _store_terms(models, x, model)
        window = _advance_sums(window, _load_terms(moments, x + size), _load_terms(moments, x))


@jit_no_alloc
def _evaluate_models(
    sums: Array, colors: Array, start: int, size: int, center: float, out: Array, channel: int
) -> None:
    """Write mean(a) . I + mean(b) + `center` to the WxC `out`, for the guide I from column `start` of `colors`."""
    red, green, blue = colors[0, start:], colors[1, start:], colors[2, start:]
    scale = np.float32(1 / size**4)
    window = _sum_first_columns(sums, size)
    for x in range(len(out)):
        total = window[0] + window[1] * red[x] + window[2] * green[x] + window[3] * blue[x]
        store_vector(out, x * out.shape[1] + channel, total * scale + center)
        window = _advance_sums(window, _load_terms(sums, x + size), _load_terms(sums, x))


@jit_serial
def _filter_band(target: Array, guide: Array, radius: int, constants: Array, out: Array, top: int, bottom: int) -> None:
    height, width, channel_count = target.shape
    size = 2 * radius + 1
    center = constants[2]
    colors, factors = _describe_guide(guide, radius, constants, top, bottom)
    indices = np.empty(width + 4 * radius, np.int64)
    for x in range(len(indices)):
        indices[x] = reflect_index(x - 2 * radius, width) * channel_count
    for left in range(0, width, _TILE_WIDTH):
        right = min(left + _TILE_WIDTH, width)
        for first_channel in range(0, channel_count, _GROUP_SIZE):
            vector_count = (min(channel_count - first_channel, _GROUP_SIZE) + LANE_COUNT - 1) // LANE_COUNT
            # For each vector: a ring buffer of models, their column sums, and the column sums of the moments.
            buffers = allocate_aligned(vector_count, size + 2, (right - left + 4 * radius + 1) * _SUM_SIZE, out)
            for step in range(bottom - top + 4 * radius):
                y = top - 2 * radius + step
                rows = (target[reflect_index(y, height)], target[reflect_index(y - size, height)])
                color_rows = (colors[1 + step], colors[max(1 + step - size, 0)])
                for vector in range(vector_count):
                    # The last vector may overlap the previous one.
                    channel = min(first_channel + vector * LANE_COUNT, channel_count - LANE_COUNT)
                    models, model_sums, moments = (
                        buffers[vector, step % size],
                        buffers[vector, size],
                        buffers[vector, size + 1],
                    )
                    tile_indices = indices[left : right + 4 * radius]
                    _update_moments(
                        rows, tile_indices, channel, color_rows, left, center, np.float32(step >= size), moments
                    )
                    if step >= 2 * radius:
                        count = right - left + 2 * radius
                        _update_models(moments, factors[step - 2 * radius], left, count, size, models, model_sums)
                    if step >= 4 * radius:
                        color_row, results = colors[1 + step - 2 * radius], out[y - 2 * radius, left:right]
                        _evaluate_models(model_sums, color_row, left + 2 * radius, size, center, results, channel)


@jit_parallel
def filter_bands(target: Array, guide: Array, radius: int, constants: Array, out: Array, band_count: int) -> None:
    """Filter a `target` of at least `LANE_COUNT` channels. `constants` is as for `planar.filter_bands`."""
    for band in prange(band_count):
        top = band * len(out) // band_count
        bottom = (band + 1) * len(out) // band_count
        _filter_band(target, guide, radius, constants, out, top, bottom)
