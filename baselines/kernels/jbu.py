"""Joint bilateral upsampling and its gradient.

A sample's features are its scaled guide planes, followed by its cost, which is -log2(confidence).
"""

from typing import NamedTuple

import numpy as np

import jointbench as jb
from jointbench.jit import jit_no_alloc, jit_parallel, jit_serial, prange
from jointbench.problem import make_read_only

from ..common.constants import EXP2_SCALE, MIN_CONFIDENCE, OUTSIDE_COST
from .bilateral_taps import (
    MIN_GUIDE_PLANES,
    add_products,
    compute_color_costs,
    compute_weight,
    store_weighted_means,
)
from .primitives import Array, count_row_bands, load_row
from .simd import LANE_COUNT, broadcast, can_vectorize_channels, load_vector, store_vector

_MIN_BAND_HEIGHT = 8


class UpsamplingInputs(NamedTuple):
    """The arguments of the kernels.

    Attributes:
        target: hxwxC samples.
        features: hxwx(G+1): the guide at the samples times `scales[1]`, and -log2(confidence).
        guide: HxWxG.
        row_coordinates: The position of each of the H guide rows, in samples.
        column_coordinates: The same for the W columns.
        scales: The factors of spatial and color distances, whose squares add up to a tap's cost.
        radius: Samples to each side of the nearest one.
    """

    target: Array
    features: Array
    guide: Array
    row_coordinates: Array
    column_coordinates: Array
    scales: Array
    radius: int


@jit_no_alloc
def _find_nearest(coordinate: float, size: int) -> int:
    # The 1e-9 sends a tie upward whatever the rounding error of `coordinate`, as it goes for float32 tensors.
    return min(max(int(np.floor(coordinate + (0.5 + 1e-9))), 0), size - 1)


@jit_serial
def _build_column_taps(inputs: UpsamplingInputs) -> tuple[Array, Array]:
    """Return the sample column and the horizontal cost of each window column at each pixel."""
    coordinates = inputs.column_coordinates
    size = inputs.target.shape[1]
    columns = np.empty((2 * inputs.radius + 1, len(coordinates)), np.int32)
    costs = np.empty(columns.shape, inputs.target.dtype)
    for dx in range(len(columns)):
        for x in range(len(coordinates)):
            column = _find_nearest(coordinates[x], size) + dx - inputs.radius
            columns[dx, x] = min(max(column, 0), size - 1)
            distance = (column - coordinates[x]) * inputs.scales[0]
            costs[dx, x] = distance * distance if 0 <= column < size else OUTSIDE_COST
    return columns, costs


@jit_no_alloc
def _gather_planes(samples: Array, columns: Array, plane_count: int, out: Array) -> None:
    """Write the first `plane_count` channels of `samples[columns]` to the planes of `out`."""
    for plane in range(plane_count):
        for x in range(len(columns)):
            out[plane, x] = samples[np.uint32(columns[x]), plane]


@jit_no_alloc
def _gather_features(features: Array, columns: Array, column_costs: Array, out: Array) -> None:
    """Gather a row of `features` at the guide's width. The last plane of `out` includes the horizontal cost."""
    _gather_planes(features, columns, features.shape[1] - 1, out)
    for x in range(len(columns)):
        out[-1, x] = column_costs[x] + features[np.uint32(columns[x]), -1]


@jit_no_alloc
def _convert_costs(weights: Array, min_costs: Array, weight_sums: Array) -> None:
    """Replace the costs of all taps by weights. Costs count from each pixel's minimum, so no window underflows."""
    weight_sums[:] = 0
    for tap in range(len(weights)):
        row = weights[tap]
        for x in range(len(row)):
            row[x] = compute_weight(row[x] - min_costs[x])
            weight_sums[x] += row[x]


@jit_no_alloc
def _mix_samples(samples: Array, offsets: Array, weights: Array, out: Array) -> None:
    """Write the weighted sum of the pixels at the flat `offsets` of `samples` to `out`, in whole vectors."""
    zero = broadcast(np.float32(0))
    channel = 0
    # Four independent sums hide the latency of the additions.
    while channel + 4 * LANE_COUNT <= len(out):
        sum0 = sum1 = sum2 = sum3 = zero
        for tap in range(len(offsets)):
            index = offsets[tap] + channel
            sum0 = sum0 + load_vector(samples, index) * weights[tap]
            sum1 = sum1 + load_vector(samples, index + LANE_COUNT) * weights[tap]
            sum2 = sum2 + load_vector(samples, index + 2 * LANE_COUNT) * weights[tap]
            sum3 = sum3 + load_vector(samples, index + 3 * LANE_COUNT) * weights[tap]
        store_vector(out, channel, sum0)
        store_vector(out, channel + LANE_COUNT, sum1)
        store_vector(out, channel + 2 * LANE_COUNT, sum2)
        store_vector(out, channel + 3 * LANE_COUNT, sum3)
        channel += 4 * LANE_COUNT
    for next_channel in range(channel, len(out), LANE_COUNT):
        start = min(next_channel, len(out) - LANE_COUNT)  # the last vector may overlap the previous one
        total = zero
        for tap in range(len(offsets)):
            total = total + load_vector(samples, offsets[tap] + start) * weights[tap]
        store_vector(out, start, total)


@jit_serial
def _mix_row(target: Array, first_row: int, columns: Array, weights: Array, weight_sums: Array, out: Array) -> None:
    """Write the weighted means of one row to `out`, vectorized over channels."""
    window_size = len(columns)
    offsets = np.empty(len(weights), np.int64)
    pixel_weights = np.empty(len(weights), np.float32)
    for x in range(len(out)):
        if x == 0 or columns[window_size // 2, x] != columns[window_size // 2, x - 1]:
            for dy in range(len(weights) // window_size):
                for dx in range(window_size):
                    sample_index = (first_row + dy) * target.shape[1] + columns[dx, x]
                    offsets[dy * window_size + dx] = sample_index * target.shape[2]
        normalizer = np.float32(1) / weight_sums[x]
        for tap in range(len(weights)):
            pixel_weights[tap] = weights[tap, x] * normalizer
        _mix_samples(target, offsets, pixel_weights, out[x])


@jit_serial
def _upsample_band(
    inputs: UpsamplingInputs, vector_target: Array | None, out: Array, normalizers: Array, top: int, bottom: int
) -> None:
    target, features, guide, row_coordinates, _, scales, radius = inputs
    width, channel_count = out.shape[1:]
    window_size = 2 * radius + 1
    ring_size = min(window_size, len(target))
    planar_count = channel_count if vector_target is None else 0
    columns, column_costs = _build_column_taps(inputs)
    colors = np.zeros((max(guide.shape[2], MIN_GUIDE_PLANES), width), out.dtype)
    # Ring buffers of sample rows at the guide's width, once for each window column.
    feature_planes = np.zeros((ring_size, window_size, len(colors) + 1, width), out.dtype)
    target_planes = np.empty((ring_size, window_size, planar_count, width), out.dtype)
    loaded_rows = np.full(ring_size, -1)
    tap_buffer = np.empty((ring_size * window_size, width), out.dtype)
    sums = np.empty((planar_count + 2, width), out.dtype)
    min_costs, weight_sums = sums[-2], sums[-1]
    for y in range(top, bottom):
        nearest_row = _find_nearest(row_coordinates[y], len(target))
        first_row = max(nearest_row - radius, 0)
        stop_row = min(nearest_row + radius + 1, len(target))
        weights = tap_buffer[: (stop_row - first_row) * window_size]
        load_row(guide, y, scales[1], out.dtype.type(0), 0, colors)
        min_costs[:] = OUTSIDE_COST
        for row in range(first_row, stop_row):
            slot = row % ring_size
            row_cost = out.dtype.type(((row - row_coordinates[y]) * scales[0]) ** 2)
            for dx in range(window_size):
                planes = feature_planes[slot, dx]
                if loaded_rows[slot] != row:
                    _gather_features(features[row], columns[dx], column_costs[dx], planes)
                    _gather_planes(target[row], columns[dx], planar_count, target_planes[slot, dx])
                costs, sample_costs = weights[(row - first_row) * window_size + dx], planes[-1]
                compute_color_costs(colors, 0, planes, 0, costs)
                for x in range(width):
                    costs[x] += sample_costs[x] + row_cost
                    min_costs[x] = min(min_costs[x], costs[x])
            loaded_rows[slot] = row
        _convert_costs(weights, min_costs, weight_sums)
        if len(normalizers):
            for x in range(width):
                normalizers[y, x, 0] = min_costs[x]
                normalizers[y, x, 1] = weight_sums[x]
        if vector_target is not None:
            _mix_row(vector_target, first_row, columns, weights, weight_sums, out[y])
            continue
        sums[:planar_count] = 0
        for tap in range(len(weights)):
            planes = target_planes[(first_row + tap // window_size) % ring_size, tap % window_size]
            for channel in range(planar_count):
                add_products(sums[channel], weights[tap], planes[channel])
        store_weighted_means(sums, weight_sums, 0, out[y])


@jit_parallel
def _upsample_bands(
    inputs: UpsamplingInputs, vector_target: Array | None, out: Array, normalizers: Array, band_count: int
) -> None:
    for band in prange(band_count):
        top = band * len(out) // band_count
        bottom = (band + 1) * len(out) // band_count
        _upsample_band(inputs, vector_target, out, normalizers, top, bottom)


@jit_no_alloc
def _add_value_gradients(samples: Array, output: Array, output_gradient: Array, weight: float, out: Array) -> float:
    """Add one tap's share of `output_gradient` to `out`, and return the derivative of the loss by its log weight."""
    total = out.dtype.type(0)
    for channel in range(len(out)):
        total += output_gradient[channel] * (samples[channel] - output[channel])
        out[channel] += weight * output_gradient[channel]
    return weight * total


@jit_serial
def _differentiate_band(
    inputs: UpsamplingInputs,
    outputs: tuple[Array, Array, Array],
    target_gradient: Array,
    feature_terms: Array,
    pixel_terms: Array,
    top: int,
    bottom: int,
) -> None:
    target, features, guide, row_coordinates, _, scales, radius = inputs
    output, normalizers, output_gradient = outputs
    guide_count = guide.shape[2]
    columns, column_costs = _build_column_taps(inputs)
    colors = np.empty(guide_count, output.dtype)
    for y in range(top, bottom):
        nearest_row = _find_nearest(row_coordinates[y], len(target))
        for x in range(guide.shape[1]):
            for plane in range(guide_count):
                colors[plane] = guide[y, x, plane] * scales[1]
            for row in range(max(nearest_row - radius, 0), min(nearest_row + radius + 1, len(target))):
                row_cost = output.dtype.type(((row - row_coordinates[y]) * scales[0]) ** 2)
                for dx in range(len(columns)):
                    if column_costs[dx, x] >= OUTSIDE_COST / 2:
                        continue
                    column = np.uint32(columns[dx, x])
                    space_cost = row_cost + column_costs[dx, x]
                    color_cost = output.dtype.type(0)
                    for plane in range(guide_count):
                        color_cost += (features[row, column, plane] - colors[plane]) ** 2
                    cost = space_cost + color_cost + features[row, column, guide_count] - normalizers[y, x, 0]
                    weight = compute_weight(max(cost, np.float32(0))) / normalizers[y, x, 1]
                    term = _add_value_gradients(
                        target[row, column], output[y, x], output_gradient[y, x], weight, target_gradient[row, column]
                    )
                    for plane in range(guide_count):
                        color_term = term * (features[row, column, plane] - colors[plane])
                        pixel_terms[y, x, plane] += color_term
                        feature_terms[row, column, plane] -= color_term
                    feature_terms[row, column, guide_count] += term
                    pixel_terms[y, x, guide_count] += term * space_cost
                    pixel_terms[y, x, guide_count + 1] += term * color_cost


@jit_parallel
def _differentiate_bands(
    inputs: UpsamplingInputs,
    outputs: tuple[Array, Array, Array],
    target_gradients: Array,
    feature_terms: Array,
    pixel_terms: Array,
) -> None:
    band_count = len(target_gradients)
    for band in prange(band_count):
        top = band * len(pixel_terms) // band_count
        bottom = (band + 1) * len(pixel_terms) // band_count
        _differentiate_band(inputs, outputs, target_gradients[band], feature_terms[band], pixel_terms, top, bottom)


def run_bilateral_upsampling(inputs: UpsamplingInputs, out: Array, normalizers: Array | None = None) -> None:
    """Write equation 2 of Kopf et al., over the samples within `inputs.radius` of each pixel's nearest, to `out`.

    Args:
        normalizers: An optional HxWx2 output for each pixel's minimum cost, and its sum of weights relative to that.
    """
    if normalizers is None:
        normalizers = np.empty((0, 0, 2), out.dtype)
    # For None, numba does not compile the branch that is vectorized over channels.
    vector_target = inputs.target if can_vectorize_channels(out) else None
    _upsample_bands(inputs, vector_target, out, normalizers, count_row_bands(len(out), _MIN_BAND_HEIGHT))


def compute_upsampling_gradients(
    inputs: UpsamplingInputs, output: Array, normalizers: Array, output_gradient: Array
) -> tuple[Array, Array, Array]:
    """Return the target's gradient and the sums of e, the derivative of the loss by a tap's log weight.

    Returns:
        The hxwxC gradient of the target. Per sample, hxwx(G+1): the sums of e times the pixel's scaled color minus
        the sample's, and of e. Per pixel, HxWx(G+2): the sums of e times the sample's scaled color minus the pixel's,
        of e times the spatial cost, and of e times the color cost.
    """
    # Bands share samples, so each band accumulates into its own copy.
    band_count = count_row_bands(len(output), _MIN_BAND_HEIGHT)
    target_gradients = np.zeros((band_count, *inputs.target.shape), output.dtype)
    feature_terms = np.zeros((band_count, *inputs.features.shape), output.dtype)
    pixel_terms = np.zeros((*output.shape[:2], inputs.guide.shape[2] + 2), output.dtype)
    outputs = (output, normalizers, output_gradient)
    _differentiate_bands(inputs, outputs, target_gradients, feature_terms, pixel_terms)
    return target_gradients.sum(0), feature_terms.sum(0), pixel_terms


def apply_bilateral_upsampling(problem: jb.Problem, radius: int, sigma_space: float, sigma_color: float) -> Array:
    """Return the joint bilateral upsampling of the hxwxC target of `problem`."""
    scales = np.array([EXP2_SCALE / sigma_space, EXP2_SCALE / sigma_color * problem.guide_scale_factor], np.float32)
    sample_colors = problem.sampling.downsample(problem.raw_guide, problem.target.shape[:2]) * scales[1]
    features = np.dstack([sample_colors, -np.log2(np.maximum(problem.confidence, MIN_CONFIDENCE))])
    rows, columns = (problem.sampling.compute_coordinates(axis, size) for axis, size in enumerate(problem.shape))
    out = np.empty((*problem.shape, problem.target.shape[2]), np.float32)
    inputs = UpsamplingInputs(
        problem.target, make_read_only(features), problem.raw_guide, rows, columns, scales, radius
    )
    run_bilateral_upsampling(inputs, out)
    return out
