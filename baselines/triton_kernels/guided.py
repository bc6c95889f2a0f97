"""The guided filter for guides of up to three channels, in two kernels with only the coefficients between them.

A program moves down a strip of rows. At each step it adds the window row that enters and subtracts the one that
leaves, so the cost is linear in the radius and no moment is stored.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from .primitives import BLOCK_SIZE, jit, reflect_index, select_device

_MIN_STRIP_HEIGHT = 16
# Without a `coefficients` output, planes are processed in groups of about this many pixels.
_MAX_GROUP_PIXELS = 2**24


@triton.jit
def locate_strip(height: tl.tensor, width: tl.tensor, ROWS: tl.constexpr, BLOCK: tl.constexpr) -> Any:
    """Return this program's plane index, its top row, its columns clamped to the image, and the unclamped mask."""
    block_count = (width + BLOCK - 1) // BLOCK
    strip_count = (height + ROWS - 1) // ROWS
    strip = tl.program_id(0) // block_count
    x = (tl.program_id(0) % block_count) * BLOCK + tl.arange(0, BLOCK)
    return (strip // strip_count).to(tl.int64), (strip % strip_count) * ROWS, tl.minimum(x, width - 1), x < width


@triton.jit
def load_planes(pointers: tl.tensor, plane_size: tl.tensor, COUNT: tl.constexpr) -> Any:
    """Return the values of `COUNT` <= 3 consecutive planes, followed by zeros."""
    first = tl.load(pointers)
    second = tl.zeros_like(first)
    third = tl.zeros_like(first)
    if COUNT > 1:
        second = tl.load(pointers + plane_size)
    if COUNT > 2:
        third = tl.load(pointers + 2 * plane_size)
    return first, second, third


@jit
def coefficients_kernel(
    target: tl.tensor,
    guide: tl.tensor,
    eps_pointer: tl.tensor,
    coefficients: tl.tensor,
    first_plane: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    CHANNELS: tl.constexpr,
    GUIDE_CHANNELS: tl.constexpr,
    RADIUS: tl.constexpr,
    WRAPS: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    plane, top, x, column_mask = locate_strip(height, width, ROWS, BLOCK)
    plane_size = (height * width).to(tl.int64)
    target += (first_plane + plane) * plane_size
    guide += (first_plane + plane) // CHANNELS * GUIDE_CHANNELS * plane_size
    coefficients += plane * (GUIDE_CHANNELS + 1) * plane_size
    eps = tl.load(eps_pointer)
    # Moments are taken about the strip's top pixel, which reduces their cancellation.
    origin_r, origin_g, origin_b = load_planes(guide + top * width + x, plane_size, GUIDE_CHANNELS)
    origin_p = tl.load(target + top * width + x)
    zero = tl.zeros([BLOCK], eps.dtype)
    sum_r, sum_g, sum_b, sum_p = zero, zero, zero, zero
    sum_rr, sum_rg, sum_rb, sum_gg, sum_gb, sum_bb = zero, zero, zero, zero, zero, zero
    sum_rp, sum_gp, sum_bp = zero, zero, zero
    for step in range(-2 * RADIUS, ROWS):
        entering_row = reflect_index(top + step + RADIUS, height, WRAPS) * width
        leaving_row = reflect_index(top + step - RADIUS - 1, height, WRAPS) * width
        is_full = zero + step > 0
        for dx in range(-RADIUS, RADIUS + 1):
            column = reflect_index(x + dx, width, WRAPS)
            r, g, b = load_planes(guide + entering_row + column, plane_size, GUIDE_CHANNELS)
            r, g, b = r - origin_r, g - origin_g, b - origin_b
            p = tl.load(target + entering_row + column) - origin_p
            old_r, old_g, old_b = load_planes(guide + leaving_row + column, plane_size, GUIDE_CHANNELS)
            old_r = tl.where(is_full, old_r - origin_r, zero)
            old_g = tl.where(is_full, old_g - origin_g, zero)
            old_b = tl.where(is_full, old_b - origin_b, zero)
            old_p = tl.where(is_full, tl.load(target + leaving_row + column) - origin_p, zero)
            sum_r += r - old_r
            sum_g += g - old_g
            sum_b += b - old_b
            sum_p += p - old_p
            sum_rr += r * r - old_r * old_r
            sum_rg += r * g - old_r * old_g
            sum_rb += r * b - old_r * old_b
            sum_gg += g * g - old_g * old_g
            sum_gb += g * b - old_g * old_b
            sum_bb += b * b - old_b * old_b
            sum_rp += r * p - old_r * old_p
            sum_gp += g * p - old_g * old_p
            sum_bp += b * p - old_b * old_p
        # The system is multiplied by the window's area, and solved by LDL'.
        area = zero + (2 * RADIUS + 1) * (2 * RADIUS + 1)
        ridge = eps * area
        mean_r, mean_g, mean_b, mean_p = sum_r / area, sum_g / area, sum_b / area, sum_p / area
        rg = sum_rg - sum_r * mean_g
        rb = sum_rb - sum_r * mean_b
        d0 = tl.maximum(sum_rr - sum_r * mean_r + ridge, ridge)
        l10, l20 = rg / d0, rb / d0
        d1 = tl.maximum(sum_gg - sum_g * mean_g + ridge - l10 * rg, ridge)
        gb = sum_gb - sum_g * mean_b - l20 * rg
        l21 = gb / d1
        d2 = tl.maximum(sum_bb - sum_b * mean_b + ridge - l20 * rb - l21 * gb, ridge)
        y0 = sum_rp - sum_r * mean_p
        y1 = sum_gp - sum_g * mean_p - l10 * y0
        a2 = (sum_bp - sum_b * mean_p - l20 * y0 - l21 * y1) / d2
        a1 = y1 / d1 - l21 * a2
        a0 = y0 / d0 - l10 * a1 - l20 * a2
        intercept = mean_p + origin_p - a0 * (mean_r + origin_r - 0.5)
        intercept -= a1 * (mean_g + origin_g - 0.5) + a2 * (mean_b + origin_b - 0.5)
        y = tl.zeros_like(x) + top + step
        pointers = coefficients + y * width + x
        mask = column_mask & (y >= top) & (y < height)
        tl.store(pointers, intercept, mask)
        tl.store(pointers + plane_size, a0, mask)
        if GUIDE_CHANNELS > 1:
            tl.store(pointers + 2 * plane_size, a1, mask)
        if GUIDE_CHANNELS > 2:
            tl.store(pointers + 3 * plane_size, a2, mask)


@jit
def evaluation_kernel(
    coefficients: tl.tensor,
    guide: tl.tensor,
    output: tl.tensor,
    first_plane: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    CHANNELS: tl.constexpr,
    GUIDE_CHANNELS: tl.constexpr,
    RADIUS: tl.constexpr,
    WRAPS: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Write mean(b) + mean(a) . (guide - 0.5). With no guide channel, this is a box mean."""
    plane, top, x, column_mask = locate_strip(height, width, ROWS, BLOCK)
    plane_size = (height * width).to(tl.int64)
    coefficients += plane * (GUIDE_CHANNELS + 1) * plane_size
    guide += (first_plane + plane) // CHANNELS * GUIDE_CHANNELS * plane_size
    output += (first_plane + plane) * plane_size
    zero = tl.zeros([BLOCK], output.dtype.element_ty)
    sum_intercept, sum_a0, sum_a1, sum_a2 = zero, zero, zero, zero
    for step in range(-2 * RADIUS, ROWS):
        entering_row = coefficients + reflect_index(top + step + RADIUS, height, WRAPS) * width
        leaving_row = coefficients + reflect_index(top + step - RADIUS - 1, height, WRAPS) * width
        is_full = zero + step > 0
        for dx in range(-RADIUS, RADIUS + 1):
            column = reflect_index(x + dx, width, WRAPS)
            sum_intercept += tl.load(entering_row + column) - tl.where(is_full, tl.load(leaving_row + column), zero)
            if GUIDE_CHANNELS > 0:
                a0, a1, a2 = load_planes(entering_row + plane_size + column, plane_size, GUIDE_CHANNELS)
                old_a0, old_a1, old_a2 = load_planes(leaving_row + plane_size + column, plane_size, GUIDE_CHANNELS)
                sum_a0 += a0 - tl.where(is_full, old_a0, zero)
                sum_a1 += a1 - tl.where(is_full, old_a1, zero)
                sum_a2 += a2 - tl.where(is_full, old_a2, zero)
        y = tl.zeros_like(x) + top + step
        pixel = tl.minimum(tl.maximum(y, 0), height - 1) * width + x
        total = sum_intercept
        if GUIDE_CHANNELS > 0:
            r, g, b = load_planes(guide + pixel, plane_size, GUIDE_CHANNELS)
            total += sum_a0 * (r - 0.5) + sum_a1 * (g - 0.5) + sum_a2 * (b - 0.5)
        mask = column_mask & (y >= top) & (y < height)
        tl.store(output + pixel, total / ((2 * RADIUS + 1) * (2 * RADIUS + 1)), mask)


def _plan_launch(planes: Tensor, channel_count: int, guide_count: int, radius: int) -> tuple[int, dict[str, int]]:
    """Return the number of programs per plane, and the kernels' size arguments."""
    height, width = planes.shape[-2:]
    strip_height = min(max(_MIN_STRIP_HEIGHT, 2 * radius), height)
    sizes = {
        "height": height,
        "width": width,
        "CHANNELS": channel_count,
        "GUIDE_CHANNELS": guide_count,
        "RADIUS": radius,
        "WRAPS": radius > min(height, width),
        "ROWS": strip_height,
        "BLOCK": BLOCK_SIZE,
    }
    return triton.cdiv(height, strip_height) * triton.cdiv(width, BLOCK_SIZE), sizes


def launch_guided_filter(
    target: Tensor, guide: Tensor, eps: Tensor, radius: int, output: Tensor, coefficients: Tensor | None
) -> None:
    """Run the counterpart of `kernels.guided.run_guided_filter` on a batch."""
    batch_size, channel_count, height, width = target.shape
    program_count, sizes = _plan_launch(target, channel_count, guide.shape[1], radius)
    plane_count = batch_size * channel_count
    group_size = max(plane_count, 1)
    if coefficients is None:
        group_size = min(group_size, triton.cdiv(_MAX_GROUP_PIXELS, height * width))
        coefficients = target.new_empty((group_size, 1 + guide.shape[1], height, width))
    with select_device(target):
        for first_plane in range(0, plane_count, group_size):
            grid = (program_count * min(group_size, plane_count - first_plane),)
            coefficients_kernel[grid](target, guide, eps, coefficients, first_plane, **sizes)
            evaluation_kernel[grid](coefficients, guide, output, first_plane, **sizes)


def launch_box_mean(planes: Tensor, radius: int, output: Tensor) -> None:
    """Write the box mean of each HxW plane of `planes` to `output`, with symmetric padding."""
    program_count, sizes = _plan_launch(planes, 1, 0, radius)
    with select_device(planes):
        evaluation_kernel[(program_count * len(planes),)](planes, planes, output, 0, **sizes)
