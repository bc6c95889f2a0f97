"""The guided filter, vectorized along rows. Both box passes run in one sweep down a band, through ring buffers.

Equation numbers are those of He, Sun and Tang, "Guided image filtering", TPAMI 2013.
"""

import numpy as np

from jointbench.jit import jit_no_alloc, jit_parallel, jit_serial, prange

from ..box_filter import compute_window_sums, update_column_product_sums, update_column_sums
from ..primitives import Array, allocate_aligned, load_row, reflect_index, store_row

# Target channels per sweep. It bounds the ring buffers, whatever the channel count.
_GROUP_SIZE = 16


@jit_no_alloc
def _get_product_index(i: int, j: int, guide_count: int) -> int:
    """Return the plane of the product of guide channels `i` <= `j`. The products follow the `guide_count` channels."""
    return guide_count + i * (2 * guide_count - i - 1) // 2 + j


@jit_no_alloc
def update_guide_moments(sums: Array, entering: Array, leaving: Array, guide_count: int) -> None:
    """Advance the column sums of the guide's channels and of their products by one row."""
    for i in range(guide_count):
        update_column_sums(sums[i], entering[i], leaving[i])
        for j in range(i, guide_count):
            update_column_product_sums(sums[_get_product_index(i, j, guide_count)], entering, leaving, i, j)


@jit_no_alloc
def _update_target_moments(sums: Array, entering: Array, leaving: Array, plane_index: int) -> None:
    """Advance the column sums of one target plane, `sums[0]`, and of its products with the guide, `sums[1:]`."""
    update_column_sums(sums[0], entering[plane_index], leaving[plane_index])
    for i in range(len(sums) - 1):
        update_column_product_sums(sums[1 + i], entering, leaving, i, plane_index)


@jit_no_alloc
def _subtract_product(out: Array, first: Array, second: Array) -> None:
    for x in range(len(out)):
        out[x] -= first[x] * second[x]


@jit_no_alloc
def factorize_covariance(moments: Array, guide_count: int, inverse_area: float, eps: float, scratch: Array) -> None:
    """Replace the window sums of the guide by its means and the LDL' factors of its covariance plus `eps`.

    Plane (i, i) becomes 1 / D[i], and plane (i, j) becomes L[j, i]. Cofactors would cancel where the colors of a
    window are collinear.
    """
    width = moments.shape[1]
    for i in range(guide_count):
        mean = moments[i]
        for x in range(width):
            mean[x] *= inverse_area
    for i in range(guide_count):
        for j in range(i, guide_count):
            product, mean_i, mean_j = moments[_get_product_index(i, j, guide_count)], moments[i], moments[j]
            for x in range(width):
                product[x] = product[x] * inverse_area - mean_i[x] * mean_j[x]
    for i in range(guide_count):
        pivot = moments[_get_product_index(i, i, guide_count)]
        for x in range(width):
            pivot[x] = np.float32(1) / max(pivot[x] + eps, eps)
        for j in range(i + 1, guide_count):
            entry = moments[_get_product_index(i, j, guide_count)]
            for x in range(width):
                scratch[x] = entry[x] * pivot[x]
            for k in range(j, guide_count):
                updated = moments[_get_product_index(j, k, guide_count)]
                _subtract_product(updated, scratch, moments[_get_product_index(i, k, guide_count)])
            for x in range(width):
                entry[x] = scratch[x]


@jit_no_alloc
def _solve_coefficients(factors: Array, sums: Array, inverse_area: float, out: Array) -> None:
    """Equations 19 and 20: write b to `out[0]` and a to `out[1:]`, from the window `sums` of one target channel."""
    guide_count = len(out) - 1
    width = out.shape[1]
    intercept, target_sum = out[0], sums[0]
    for x in range(width):
        intercept[x] = target_sum[x] * inverse_area
    for j in range(guide_count):
        slope, product_sum, mean = out[1 + j], sums[1 + j], factors[j]
        for x in range(width):
            slope[x] = product_sum[x] * inverse_area - mean[x] * intercept[x]
        for i in range(j):
            _subtract_product(slope, factors[_get_product_index(i, j, guide_count)], out[1 + i])
    for i in range(guide_count - 1, -1, -1):
        slope, inverse_pivot = out[1 + i], factors[_get_product_index(i, i, guide_count)]
        for x in range(width):
            slope[x] *= inverse_pivot[x]
        for j in range(i + 1, guide_count):
            _subtract_product(slope, factors[_get_product_index(i, j, guide_count)], out[1 + j])
        _subtract_product(intercept, slope, factors[i])


@jit_no_alloc
def _evaluate_model(sums: Array, guide: Array, margin: int, inverse_area: float, center: float, out: Array) -> None:
    """Equation 21: write mean(a) . I + mean(b) + `center` to `out`. It overwrites `sums[0]`."""
    total = sums[0]
    for i in range(len(sums) - 1):
        slope, color = sums[1 + i], guide[i, margin:]
        for x in range(len(out)):
            total[x] += slope[x] * color[x]
    for x in range(len(out)):
        out[x] = total[x] * inverse_area + center


@jit_no_alloc
def _copy_channels(source: Array, source_start: int, destination: Array, destination_start: int, count: int) -> None:
    """Copy `count` adjacent channels between two WxC rows."""
    for x in range(len(source)):
        source_pixel, destination_pixel = source[x, source_start:], destination[x, destination_start:]
        for channel in range(count):
            destination_pixel[channel] = source_pixel[channel]


@jit_serial
def _filter_band(
    target: Array,
    guide: Array,
    radius: int,
    constants: Array,
    out: Array,
    coefficients: Array,
    first_channel: int,
    top: int,
    bottom: int,
) -> None:
    height, width = target.shape[:2]
    channel_count = min(target.shape[2] - first_channel, _GROUP_SIZE)
    is_partial = channel_count < target.shape[2]
    # A subset of the channels is transposed through this compact row, which stays in the cache.
    staging = np.empty((1, width, channel_count), out.dtype)
    guide_count = guide.shape[2]
    eps, guide_scale, target_center = constants[0], constants[1], constants[2]
    window_size = 2 * radius + 1
    inverse_area = constants.dtype.type(1 / window_size**2)
    term_count = 1 + guide_count
    moment_count = guide_count * (guide_count + 3) // 2
    # The padded image is symmetric, so a margin of two radii gives the coefficients a symmetric margin of one.
    padded_width = width + 4 * radius
    rows = allocate_aligned(window_size + 1, guide_count + channel_count, padded_width, constants)
    models = allocate_aligned(channel_count * (window_size + 1), term_count, padded_width, constants)
    target_sums = allocate_aligned(channel_count, term_count, padded_width, constants)
    model_sums = allocate_aligned(channel_count, term_count, padded_width, constants)
    window_sums = allocate_aligned(1, term_count, padded_width, constants)[0]
    results = allocate_aligned(1, channel_count, padded_width, constants)[0]
    buffers = allocate_aligned(4, max(moment_count, term_count), padded_width, constants)
    guide_sums, factors = buffers[0], buffers[1]
    scratch = buffers[2:].reshape(2, -1)

    for step in range(bottom - top + 4 * radius):
        slot = step % (window_size + 1)
        oldest_slot = (step + 1) % (window_size + 1)
        y = top - 2 * radius + step
        # Centering the values on 0 quarters the rounding error of their products.
        load_row(guide, y, guide_scale, constants.dtype.type(-0.5), 2 * radius, rows[slot, :guide_count])
        if is_partial:
            _copy_channels(target[reflect_index(y, height)], first_channel, staging[0], 0, channel_count)
        source = staging if is_partial else target
        load_row(source, y, constants.dtype.type(1), -target_center, 2 * radius, rows[slot, guide_count:])
        update_guide_moments(guide_sums, rows[slot], rows[oldest_slot], guide_count)
        if step >= 2 * radius:
            compute_window_sums(guide_sums.ravel(), window_size, factors.ravel(), scratch)
            factorize_covariance(factors, guide_count, inverse_area, eps, scratch[0])
        for channel in range(channel_count):
            _update_target_moments(target_sums[channel], rows[slot], rows[oldest_slot], guide_count + channel)
            if step < 2 * radius:
                continue
            model = models[channel * (window_size + 1) + slot]
            oldest_model = models[channel * (window_size + 1) + oldest_slot]
            compute_window_sums(target_sums[channel].ravel(), window_size, window_sums.ravel(), scratch)
            _solve_coefficients(factors, window_sums, inverse_area, model)
            update_column_sums(model_sums[channel].ravel(), model.ravel(), oldest_model.ravel())
            if len(coefficients) and top <= y - radius < bottom:
                for term in range(term_count):
                    values, saved = model[term, radius:], coefficients[first_channel + channel, term, y - radius]
                    for x in range(width):
                        saved[x] = values[x]
            if step >= 4 * radius:
                compute_window_sums(model_sums[channel].ravel(), window_size, window_sums.ravel(), scratch)
                center_row = rows[(step - 2 * radius) % (window_size + 1)]
                result = results[channel, :width]
                _evaluate_model(window_sums, center_row, 2 * radius, inverse_area, target_center, result)
        if step >= 4 * radius:
            for channel in range(channel_count):
                store_row(results[channel], staging[0] if is_partial else out[y - 2 * radius], channel)
            if is_partial:
                _copy_channels(staging[0], 0, out[y - 2 * radius], first_channel, channel_count)


@jit_parallel
def filter_bands(
    target: Array, guide: Array, radius: int, constants: Array, out: Array, coefficients: Array, band_count: int
) -> None:
    """Filter `target` into `out`. `constants` holds eps, the scale of the guide and the center of the target."""
    for band in prange(band_count):
        top = band * len(out) // band_count
        bottom = (band + 1) * len(out) // band_count
        for first_channel in range(0, target.shape[2], _GROUP_SIZE):
            _filter_band(target, guide, radius, constants, out, coefficients, first_channel, top, bottom)
