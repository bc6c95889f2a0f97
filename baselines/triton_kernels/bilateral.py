"""The joint bilateral filter and its gradient. `kernels/bilateral.py` derives the gradient."""

import triton
import triton.language as tl
from torch import Tensor

from .primitives import BLOCK_SIZE, choose_channel_block, jit, locate_pixels, reflect_index, select_device


@jit
def filter_kernel(
    target: tl.tensor,
    guide: tl.tensor,
    scales: tl.tensor,
    output: tl.tensor,
    weight_sums: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    CHANNELS: tl.constexpr,
    GUIDE_CHANNELS: tl.constexpr,
    RADIUS: tl.constexpr,
    WRAPS: tl.constexpr,
    CHANNEL_BLOCK: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    image, pixel, pixel_mask = locate_pixels(tl.program_id(0), height * width, BLOCK)
    plane_size = (height * width).to(tl.int64)
    channel = tl.program_id(1) * CHANNEL_BLOCK + tl.arange(0, CHANNEL_BLOCK)[:, None]
    planes = (image * CHANNELS + tl.minimum(channel, CHANNELS - 1)) * plane_size
    guide += image * GUIDE_CHANNELS * plane_size
    space_scale = tl.load(scales)
    color_scale = tl.load(scales + 1)
    y = pixel // width
    x = pixel % width
    weighted_sum = tl.zeros([CHANNEL_BLOCK, BLOCK], space_scale.dtype)
    weight_sum = tl.zeros([1, BLOCK], space_scale.dtype)
    for dy in range(-RADIUS, RADIUS + 1):
        row_offset = reflect_index(y + dy, height, WRAPS) * width
        for dx in range(-RADIUS, RADIUS + 1):
            neighbor = row_offset + reflect_index(x + dx, width, WRAPS)
            distance = tl.zeros([1, BLOCK], space_scale.dtype)
            for plane in tl.static_range(GUIDE_CHANNELS):
                colors = guide + plane * plane_size
                difference = tl.load(colors + neighbor) - tl.load(colors + pixel)
                distance += difference * difference
            cost = distance * (color_scale * color_scale) + space_scale * space_scale * (dy * dy + dx * dx)
            weight = tl.exp2(-cost)
            weighted_sum += weight * tl.load(target + planes + neighbor)
            weight_sum += weight
    tl.store(output + planes + pixel, weighted_sum / weight_sum, pixel_mask & (channel < CHANNELS))
    # The programs of all channel blocks store the same sums.
    tl.store(weight_sums + image * plane_size + pixel, weight_sum, pixel_mask)


@jit
def backward_kernel(
    values: tl.tensor,
    guide: tl.tensor,
    scales: tl.tensor,
    terms: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    CHANNELS: tl.constexpr,
    GUIDE_CHANNELS: tl.constexpr,
    RADIUS: tl.constexpr,
    WRAPS: tl.constexpr,
    CHANNEL_BLOCK: tl.constexpr,
    GUIDE_BLOCK: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    image, pixel, pixel_mask = locate_pixels(tl.program_id(0), height * width, BLOCK)
    plane_size = (height * width).to(tl.int64)
    guide_plane = tl.arange(0, GUIDE_BLOCK)[:, None]
    guide_mask = guide_plane < GUIDE_CHANNELS
    colors = guide + (image * GUIDE_CHANNELS + tl.minimum(guide_plane, GUIDE_CHANNELS - 1)) * plane_size
    terms += image * (CHANNELS + GUIDE_CHANNELS + 2) * plane_size
    space_scale = tl.load(scales)
    color_scales = tl.where(guide_mask, tl.load(scales + 1), 0.0)
    color = tl.load(colors + pixel)
    guide_terms = tl.zeros([GUIDE_BLOCK, BLOCK], space_scale.dtype)
    space_terms = tl.zeros([1, BLOCK], space_scale.dtype)
    color_terms = tl.zeros([1, BLOCK], space_scale.dtype)
    for first_channel in range(0, CHANNELS, CHANNEL_BLOCK):
        channel = first_channel + tl.arange(0, CHANNEL_BLOCK)[:, None]
        targets = values + (image * 3 * CHANNELS + tl.minimum(channel, CHANNELS - 1)) * plane_size
        outputs = targets + CHANNELS * plane_size
        gradients = outputs + CHANNELS * plane_size
        target_p = tl.load(targets + pixel)
        output_p = tl.load(outputs + pixel)
        u_p = tl.load(gradients + pixel)
        target_gradient = tl.zeros([CHANNEL_BLOCK, BLOCK], space_scale.dtype)
        for dy in range(-RADIUS, RADIUS + 1):
            row_offset = reflect_index(pixel // width + dy, height, WRAPS) * width
            for dx in range(-RADIUS, RADIUS + 1):
                neighbor = row_offset + reflect_index(pixel % width + dx, width, WRAPS)
                difference = (tl.load(colors + neighbor) - color) * color_scales
                color_cost = tl.sum(difference * difference, 0)[None, :]
                space_cost = space_scale * space_scale * (dy * dy + dx * dx)
                weight = tl.exp2(-(color_cost + space_cost))
                u_q = tl.load(gradients + neighbor)
                pair = u_p * (tl.load(targets + neighbor) - output_p) + u_q * (target_p - tl.load(outputs + neighbor))
                term = weight * tl.sum(tl.where(channel < CHANNELS, pair, 0.0), 0)[None, :]
                target_gradient += weight * u_q
                guide_terms += term * difference
                space_terms += term * space_cost
                color_terms += term * color_cost
        tl.store(terms + channel * plane_size + pixel, target_gradient, pixel_mask & (channel < CHANNELS))
    tl.store(terms + (guide_plane + CHANNELS) * plane_size + pixel, guide_terms, pixel_mask & guide_mask)
    tl.store(terms + (CHANNELS + GUIDE_CHANNELS) * plane_size + pixel, space_terms, pixel_mask)
    tl.store(terms + (CHANNELS + GUIDE_CHANNELS + 1) * plane_size + pixel, color_terms, pixel_mask)


def _get_constants(channel_count: int, guide: Tensor, radius: int) -> dict[str, int]:
    return {
        "CHANNELS": channel_count,
        "GUIDE_CHANNELS": guide.shape[1],
        "RADIUS": radius,
        "WRAPS": radius > min(guide.shape[2:]),
        "CHANNEL_BLOCK": choose_channel_block(channel_count),
        "BLOCK": BLOCK_SIZE,
    }


def launch_bilateral_filter(
    target: Tensor, guide: Tensor, scales: Tensor, radius: int, output: Tensor, weight_sums: Tensor
) -> None:
    """Run the counterpart of `kernels.bilateral.run_bilateral_filter` on a batch."""
    batch_size, channel_count, height, width = target.shape
    constants = _get_constants(channel_count, guide, radius)
    grid = (
        batch_size * triton.cdiv(height * width, BLOCK_SIZE),
        triton.cdiv(channel_count, constants["CHANNEL_BLOCK"]),
    )
    with select_device(target):
        filter_kernel[grid](target, guide, scales, output, weight_sums, height, width, **constants)


def launch_bilateral_backward(values: Tensor, guide: Tensor, scales: Tensor, radius: int, terms: Tensor) -> None:
    """Run the counterpart of `kernels.bilateral.compute_bilateral_gradients`, into the Nx(C+G+2)xHxW `terms`."""
    batch_size, guide_count, height, width = guide.shape
    constants = _get_constants(values.shape[1] // 3, guide, radius)
    constants["GUIDE_BLOCK"] = triton.next_power_of_2(guide_count)
    grid = (batch_size * triton.cdiv(height * width, BLOCK_SIZE),)
    with select_device(guide):
        backward_kernel[grid](values, guide, scales, terms, height, width, **constants)
