"""The joint bilateral filter and its gradient: taps in the outer loops, and a contiguous row in the inner one."""

import numpy as np

import jointbench as jb
from jointbench.jit import jit_no_alloc, jit_parallel, jit_serial, prange
from jointbench.problem import make_read_only

from ..common.constants import EXP2_SCALE
from .bilateral_taps import MIN_GUIDE_PLANES, add_products, compute_color_costs, compute_weight, store_weighted_means
from .jbu import UpsamplingInputs, run_bilateral_upsampling
from .primitives import Array, allocate_aligned, count_row_bands, load_row
from .simd import can_vectorize_channels

_MIN_BAND_HEIGHT = 8
# The upsampling kernel's buffers grow with the square of the radius.
_MAX_UPSAMPLING_RADIUS = 16


@jit_no_alloc
def _add_pairs(colors: Array, values: Array, sums: Array, step: int, start: int, scale: float, weights: Array) -> None:
    """Add each pair of pixels whose first lies in row `step` to both. They share a weight, which halves the work.

    `colors`, `values` and `sums` are ring buffers of planar rows. The last plane of `sums` is the sum of the weights.
    """
    ring_size = len(colors)
    radius = ring_size - 1
    slot = step % ring_size
    for dy in range(radius + 1):
        other_slot = (step + dy) % ring_size
        for dx in range(-radius if dy else 1, radius + 1):
            space_cost = weights.dtype.type((dy * dy + dx * dx) * scale * scale)
            compute_color_costs(colors[slot], start, colors[other_slot], start + dx, weights)
            weight_sums = sums[slot, -1, start:]
            for x in range(len(weights)):
                weights[x] = compute_weight(weights[x] + space_cost)
                weight_sums[x] += weights[x]
            weight_sums = sums[other_slot, -1, start + dx :]
            for x in range(len(weights)):
                weight_sums[x] += weights[x]
            for channel in range(values.shape[1]):
                center_sums, other_sums = sums[slot, channel, start:], sums[other_slot, channel, start + dx :]
                add_products(center_sums[: len(weights)], weights, values[other_slot, channel, start + dx :])
                add_products(other_sums[: len(weights)], weights, values[slot, channel, start:])


@jit_serial
def _filter_band(
    target: Array, guide: Array, radius: int, scales: Array, out: Array, weight_sums: Array, top: int, bottom: int
) -> None:
    width, channel_count = target.shape[1:]
    ring_size = radius + 1
    zero, one = out.dtype.type(0), out.dtype.type(1)
    # Pixels up to `radius` outside the image contribute to those inside. Their loop covers aligned, full vectors.
    start = (radius + 15) // 16 * 16
    count = (width + 2 * radius + 15) // 16 * 16
    colors = allocate_aligned(ring_size, max(guide.shape[2], MIN_GUIDE_PLANES), count + 2 * start, out)
    values = allocate_aligned(ring_size, channel_count, count + 2 * start, out)
    sums = allocate_aligned(ring_size, channel_count + 1, count + 2 * start, out)
    weights = allocate_aligned(1, 1, count, out)[0, 0, :count]
    for step in range(bottom - top + 2 * radius):
        slot = step % ring_size
        load_row(guide, top - radius + step, scales[1], zero, start + radius, colors[slot])
        load_row(target, top - radius + step, one, zero, start + radius, values[slot])
        # The center tap has weight 1.
        load_row(target, top - radius + step, one, zero, start + radius, sums[slot])
        sums[slot, -1] = 1
        if step >= radius:
            _add_pairs(colors, values, sums, step - radius, start, scales[0], weights)
        if step >= 2 * radius:
            y = top + step - 2 * radius
            row_sums = sums[(step - radius) % ring_size]
            store_weighted_means(row_sums, row_sums[-1], start + radius, out[y])
            if len(weight_sums):
                for x in range(width):
                    weight_sums[y, x] = row_sums[-1, start + radius + x]


@jit_parallel
def _filter_bands(
    target: Array, guide: Array, radius: int, scales: Array, out: Array, weight_sums: Array, band_count: int
) -> None:
    for band in prange(band_count):
        top = band * len(out) // band_count
        bottom = (band + 1) * len(out) // band_count
        _filter_band(target, guide, radius, scales, out, weight_sums, top, bottom)


@jit_no_alloc
def _add_tap_gradients(
    center: Array, other: Array, radius: int, dx: int, channel_count: int, space_cost: float, scratch: Array, out: Array
) -> None:
    """Add the gradient terms of one tap to the planar row `out`.

    With u = output gradient / weight sum, the loss changes by e(p, q) = w(p, q) u(p) . (target(q) - output(p)) per
    unit of log w(p, q). With symmetric padding the weight matrix is symmetric, so p gathers e(p, q) and e(q, p).

    The planes of `center` and `other` are the target, the output, u and the guide. Those of `out` are the target's
    gradient, the guide's, and the sums of e times the spatial cost and e times the color cost.
    """
    width = out.shape[1]
    other_start = radius + dx
    costs, weights, terms = scratch[0], scratch[1], scratch[2]
    colors, other_colors = center[3 * channel_count :], other[3 * channel_count :]
    compute_color_costs(colors, radius, other_colors, other_start, costs)
    for x in range(width):
        weights[x] = compute_weight(costs[x] + space_cost)
        terms[x] = 0
    for channel in range(channel_count):
        output_plane = channel_count + channel
        gradient_plane = 2 * channel_count + channel
        target_p, target_q = center[channel, radius:], other[channel, other_start:]
        output_p, output_q = center[output_plane, radius:], other[output_plane, other_start:]
        u_p, u_q = center[gradient_plane, radius:], other[gradient_plane, other_start:]
        for x in range(width):
            terms[x] += weights[x] * (u_p[x] * (target_q[x] - output_p[x]) + u_q[x] * (target_p[x] - output_q[x]))
        add_products(out[channel], weights, u_q)
    for plane in range(len(out) - 2 - channel_count):
        gradient = out[channel_count + plane]
        color_p, color_q = colors[plane, radius:], other_colors[plane, other_start:]
        for x in range(width):
            gradient[x] += terms[x] * (color_q[x] - color_p[x])
    space_sums = out[-2]
    for x in range(width):
        space_sums[x] += terms[x] * space_cost
    add_products(out[-1], terms, costs)


@jit_serial
def _differentiate_band(
    values: Array, guide: Array, radius: int, scales: Array, out: Array, top: int, bottom: int
) -> None:
    width, value_count = values.shape[1:]
    window_size = 2 * radius + 1
    zero, one = out.dtype.type(0), out.dtype.type(1)
    rows = allocate_aligned(window_size, value_count + max(guide.shape[2], MIN_GUIDE_PLANES), width + 2 * radius, out)
    scratch = np.empty((3, width), out.dtype)
    for step in range(bottom - top + 2 * radius):
        load_row(values, top - radius + step, one, zero, radius, rows[step % window_size])
        load_row(guide, top - radius + step, scales[1], zero, radius, rows[step % window_size, value_count:])
        if step < 2 * radius:
            continue
        center = rows[(step - radius) % window_size]
        gradients = out[top + step - 2 * radius]
        for dy in range(-radius, radius + 1):
            other = rows[(step - radius + dy) % window_size]
            for dx in range(-radius, radius + 1):
                space_cost = out.dtype.type((dy * dy + dx * dx) * scales[0] * scales[0])
                _add_tap_gradients(center, other, radius, dx, value_count // 3, space_cost, scratch, gradients)


@jit_parallel
def _differentiate_bands(values: Array, guide: Array, radius: int, scales: Array, out: Array, band_count: int) -> None:
    for band in prange(band_count):
        top = band * len(out) // band_count
        bottom = (band + 1) * len(out) // band_count
        _differentiate_band(values, guide, radius, scales, out, top, bottom)


def _filter_by_upsampling(
    target: Array, guide: Array, radius: int, scales: Array, out: Array, weight_sums: Array | None
) -> None:
    """Filter by upsampling the padded target by 1, since that kernel is vectorized over channels."""
    padding = ((radius, radius), (radius, radius), (0, 0))
    features = np.dstack([guide * scales[1], np.zeros(guide.shape[:2], np.float32)])
    padded_target, padded_features = (
        make_read_only(np.pad(image, padding, "symmetric")) for image in (target, features)
    )
    rows, columns = (np.arange(size, dtype=np.float64) + radius for size in out.shape[:2])
    normalizers = np.empty((*out.shape[:2], 2), np.float32)
    inputs = UpsamplingInputs(padded_target, padded_features, guide, rows, columns, scales, radius)
    run_bilateral_upsampling(inputs, out, normalizers)
    if weight_sums is not None:
        weight_sums[:] = normalizers[..., 1]  # the minimum cost is that of the center tap, 0


def run_bilateral_filter(
    target: Array, guide: Array, radius: int, scales: Array, out: Array, weight_sums: Array | None = None
) -> None:
    """Write the joint bilateral filter of the HxWxC `target` to `out`, with symmetric padding.

    Args:
        scales: The factors of spatial and color distances, whose squares add up to a tap's cost.
        weight_sums: An optional HxW output for the sum of each window's weights.
    """
    if can_vectorize_channels(out) and radius <= _MAX_UPSAMPLING_RADIUS:
        _filter_by_upsampling(target, guide, radius, scales, out, weight_sums)
        return
    if weight_sums is None:
        weight_sums = np.empty((0, 0), out.dtype)
    _filter_bands(target, guide, radius, scales, out, weight_sums, count_row_bands(len(out), _MIN_BAND_HEIGHT))


def compute_bilateral_gradients(values: Array, guide: Array, radius: int, scales: Array) -> Array:
    """Return Hx(C+G+2)xW gradient terms, in the order and with the meaning that `_add_tap_gradients` states.

    Args:
        values: HxWx3C: the target, the output, and the output's gradient divided by the weight sums.
    """
    height, width, value_count = values.shape
    out = np.zeros((height, value_count // 3 + guide.shape[2] + 2, width), values.dtype)
    _differentiate_bands(values, guide, radius, scales, out, count_row_bands(height, _MIN_BAND_HEIGHT))
    return out


def apply_bilateral_filter(problem: jb.Problem, radius: int, sigma_space: float, sigma_color: float) -> Array:
    """Return the joint bilateral filter of the upsampled HxWxC target of `problem`."""
    target = problem.upsampled(copy=False)
    out = np.empty(target.shape, np.float32)
    scales = np.array([EXP2_SCALE / sigma_space, EXP2_SCALE / sigma_color * problem.guide_scale_factor], np.float32)
    run_bilateral_filter(target, problem.raw_guide, radius, scales, out)
    return out
