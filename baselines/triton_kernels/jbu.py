"""Joint bilateral upsampling and its gradient. The arguments and results are those of `kernels/jbu.py`."""

from collections.abc import Sequence
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from ..common.constants import OUTSIDE_COST
from .primitives import BLOCK_SIZE, choose_channel_block, jit, locate_pixels, select_device

_OUTSIDE_COST = tl.constexpr(OUTSIDE_COST)


@triton.jit
def locate_tap(coordinate: tl.tensor, offset: tl.tensor, size: tl.tensor, space_scale: tl.tensor) -> Any:
    """Return the sample index at `offset` from the nearest to `coordinate` along one axis, and its cost."""
    index = tl.minimum(tl.maximum(tl.floor(coordinate + 0.5).to(tl.int32), 0), size - 1) + offset
    clamped_index = tl.minimum(tl.maximum(index, 0), size - 1)
    distance = (index.to(coordinate.dtype) - coordinate) * space_scale
    return clamped_index, tl.where(index == clamped_index, distance * distance, _OUTSIDE_COST)


@jit
def upsample_kernel(
    target: tl.tensor,
    features: tl.tensor,
    guide: tl.tensor,
    row_coordinates: tl.tensor,
    column_coordinates: tl.tensor,
    scales: tl.tensor,
    output: tl.tensor,
    normalizers: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    sample_height: tl.tensor,
    sample_width: tl.tensor,
    CHANNELS: tl.constexpr,
    GUIDE_CHANNELS: tl.constexpr,
    RADIUS: tl.constexpr,
    CHANNEL_BLOCK: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    image, pixel, pixel_mask = locate_pixels(tl.program_id(0), height * width, BLOCK)
    plane_size = (height * width).to(tl.int64)
    sample_count = (sample_height * sample_width).to(tl.int64)
    channel = tl.program_id(1) * CHANNEL_BLOCK + tl.arange(0, CHANNEL_BLOCK)[:, None]
    planes = image * CHANNELS + tl.minimum(channel, CHANNELS - 1)
    guide += image * GUIDE_CHANNELS * plane_size
    features += image * (GUIDE_CHANNELS + 1) * sample_count
    space_scale = tl.load(scales)
    color_scale = tl.load(scales + 1)
    y = tl.load(row_coordinates + pixel // width)
    x = tl.load(column_coordinates + pixel % width)
    weighted_sum = tl.zeros([CHANNEL_BLOCK, BLOCK], space_scale.dtype)
    weight_sum = tl.zeros([1, BLOCK], space_scale.dtype)
    min_cost = weight_sum + _OUTSIDE_COST
    for dy in range(-RADIUS, RADIUS + 1):
        row, row_cost = locate_tap(y, dy, sample_height, space_scale)
        for dx in range(-RADIUS, RADIUS + 1):
            column, column_cost = locate_tap(x, dx, sample_width, space_scale)
            sample = row * sample_width + column
            cost = row_cost + column_cost + tl.load(features + GUIDE_CHANNELS * sample_count + sample)
            for plane in tl.static_range(GUIDE_CHANNELS):
                color = tl.load(guide + plane * plane_size + pixel) * color_scale
                difference = tl.load(features + plane * sample_count + sample) - color
                cost += difference * difference
            # Costs count from the running minimum, so no window underflows.
            new_min_cost = tl.minimum(min_cost, cost)
            weight = tl.exp2(new_min_cost - cost)
            rescaling = tl.exp2(new_min_cost - min_cost)
            weighted_sum = weighted_sum * rescaling + weight * tl.load(target + planes * sample_count + sample)
            weight_sum = weight_sum * rescaling + weight
            min_cost = new_min_cost
    tl.store(output + planes * plane_size + pixel, weighted_sum / weight_sum, pixel_mask & (channel < CHANNELS))
    # The programs of all channel blocks store the same normalizers.
    normalizers += (image * plane_size + pixel) * 2
    tl.store(normalizers, min_cost, pixel_mask)
    tl.store(normalizers + 1, weight_sum, pixel_mask)


@jit
def backward_kernel(
    target: tl.tensor,
    features: tl.tensor,
    guide: tl.tensor,
    row_coordinates: tl.tensor,
    column_coordinates: tl.tensor,
    scales: tl.tensor,
    output: tl.tensor,
    normalizers: tl.tensor,
    output_gradient: tl.tensor,
    target_gradient: tl.tensor,
    feature_terms: tl.tensor,
    pixel_terms: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    sample_height: tl.tensor,
    sample_width: tl.tensor,
    CHANNELS: tl.constexpr,
    GUIDE_CHANNELS: tl.constexpr,
    RADIUS: tl.constexpr,
    CHANNEL_BLOCK: tl.constexpr,
    GUIDE_BLOCK: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    image, pixel, pixel_mask = locate_pixels(tl.program_id(0), height * width, BLOCK)
    plane_size = (height * width).to(tl.int64)
    sample_count = (sample_height * sample_width).to(tl.int64)
    guide_plane = tl.arange(0, GUIDE_BLOCK)[:, None]
    guide_mask = guide_plane < GUIDE_CHANNELS
    guide_plane = tl.minimum(guide_plane, GUIDE_CHANNELS - 1)
    color_planes = (image * (GUIDE_CHANNELS + 1) + guide_plane) * sample_count
    cost_plane = (image * (GUIDE_CHANNELS + 1) + GUIDE_CHANNELS) * sample_count
    space_scale = tl.load(scales)
    color = tl.load(guide + (image * GUIDE_CHANNELS + guide_plane) * plane_size + pixel) * tl.load(scales + 1)
    y = tl.load(row_coordinates + pixel // width)
    x = tl.load(column_coordinates + pixel % width)
    min_cost = tl.load(normalizers + (image * plane_size + pixel) * 2)
    weight_sum = tl.load(normalizers + (image * plane_size + pixel) * 2 + 1)
    guide_terms = tl.zeros([GUIDE_BLOCK, BLOCK], space_scale.dtype)
    space_terms = tl.zeros([1, BLOCK], space_scale.dtype)
    color_terms = tl.zeros([1, BLOCK], space_scale.dtype)
    for first_channel in range(0, CHANNELS, CHANNEL_BLOCK):
        channel = first_channel + tl.arange(0, CHANNEL_BLOCK)[:, None]
        planes = image * CHANNELS + tl.minimum(channel, CHANNELS - 1)
        output_p = tl.load(output + planes * plane_size + pixel)
        u_p = tl.where(channel < CHANNELS, tl.load(output_gradient + planes * plane_size + pixel) / weight_sum, 0.0)
        for dy in range(-RADIUS, RADIUS + 1):
            row, row_cost = locate_tap(y, dy, sample_height, space_scale)
            for dx in range(-RADIUS, RADIUS + 1):
                column, column_cost = locate_tap(x, dx, sample_width, space_scale)
                sample = row * sample_width + column
                difference = tl.where(guide_mask, tl.load(features + color_planes + sample) - color, 0.0)
                color_cost = tl.sum(difference * difference, 0)[None, :]
                space_cost = row_cost + column_cost
                cost = space_cost + tl.load(features + cost_plane + sample) + color_cost
                weight = tl.exp2(tl.minimum(min_cost - cost, 0.0))
                offsets = planes * sample_count + sample
                term = weight * tl.sum(u_p * (tl.load(target + offsets) - output_p), 0)[None, :]
                # Pixels of several programs share a sample.
                tl.atomic_add(target_gradient + offsets, weight * u_p, pixel_mask & (channel < CHANNELS), sem="relaxed")
                color_term = term * difference
                tl.atomic_add(
                    feature_terms + color_planes + sample, -color_term, pixel_mask & guide_mask, sem="relaxed"
                )
                tl.atomic_add(feature_terms + cost_plane + sample, term, pixel_mask, sem="relaxed")
                guide_terms += color_term
                space_terms += term * space_cost
                color_terms += term * color_cost
    pixel_terms += image * (GUIDE_CHANNELS + 2) * plane_size
    tl.store(pixel_terms + guide_plane * plane_size + pixel, guide_terms, pixel_mask & guide_mask)
    tl.store(pixel_terms + GUIDE_CHANNELS * plane_size + pixel, space_terms, pixel_mask)
    tl.store(pixel_terms + (GUIDE_CHANNELS + 1) * plane_size + pixel, color_terms, pixel_mask)


def _get_sizes(target: Tensor, guide: Tensor, radius: int) -> dict[str, int]:
    return {
        "height": guide.shape[2],
        "width": guide.shape[3],
        "sample_height": target.shape[2],
        "sample_width": target.shape[3],
        "CHANNELS": target.shape[1],
        "GUIDE_CHANNELS": guide.shape[1],
        "RADIUS": radius,
        "CHANNEL_BLOCK": choose_channel_block(target.shape[1]),
        "BLOCK": BLOCK_SIZE,
    }


def _count_pixel_blocks(guide: Tensor) -> int:
    return len(guide) * triton.cdiv(guide.shape[2] * guide.shape[3], BLOCK_SIZE)


def launch_upsampling(inputs: Sequence[Tensor], radius: int, output: Tensor, normalizers: Tensor) -> None:
    """Run the counterpart of `kernels.jbu.run_bilateral_upsampling` on a batch."""
    target, _, guide = inputs[:3]
    sizes = _get_sizes(target, guide, radius)
    grid = (_count_pixel_blocks(guide), triton.cdiv(target.shape[1], sizes["CHANNEL_BLOCK"]))
    with select_device(target):
        upsample_kernel[grid](*inputs, output, normalizers, **sizes)


def launch_upsampling_backward(inputs: Sequence[Tensor], radius: int, terms: Sequence[Tensor]) -> None:
    """Run the counterpart of `kernels.jbu.compute_upsampling_gradients`, into the zero-filled `terms`."""
    target, _, guide = inputs[:3]
    sizes = _get_sizes(target, guide, radius)
    sizes["GUIDE_BLOCK"] = triton.next_power_of_2(guide.shape[1])
    with select_device(target):
        backward_kernel[(_count_pixel_blocks(guide),)](*inputs, *terms, **sizes)
