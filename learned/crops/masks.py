"""Training masks for completion, and the nearest-sample fill, for a group of crops on their device."""

import math

import torch
from torch import Tensor

from jointbench.data.protocols import resolve_protocol

from .rng import BatchRng

# A protocol's count refers to a frame of this size. Each crop's density is a random multiple of that frame's.
_FRAME_HEIGHT, _FRAME_WIDTH = 480, 640
_DENSITY_FACTORS = (0.4, 3.0)


def _draw_random_points(rng: BatchRng, count: int) -> Tensor:
    density = rng.draw_log_uniform(*_DENSITY_FACTORS) * (count / (_FRAME_HEIGHT * _FRAME_WIDTH))
    return rng.draw_uniform(shape=(1, rng.crop_size, rng.crop_size)) < density


def _draw_scan_lines(rng: BatchRng, count: int) -> Tensor:
    """Curved lines, 1 px thick. Half of the crops lose part of each line, as a lidar's projection does."""
    coordinates = torch.arange(rng.crop_size, device=rng.device)
    spacing = (_FRAME_HEIGHT / count / rng.draw_log_uniform(*_DENSITY_FACTORS)).clamp_min(2)
    phase = coordinates / rng.draw_log_uniform(200, 2000) + rng.draw_uniform()
    offset = spacing * (rng.draw_uniform() + rng.draw_uniform(0, 0.6) * (2 * math.pi * phase).sin())
    line_mask = (coordinates[:, None] + offset) % spacing < 1
    keep_probability = torch.where(rng.draw_bernoulli(0.5), 1, rng.draw_uniform(0.2, 1))
    return line_mask & (rng.draw_uniform(shape=(1, rng.crop_size, rng.crop_size)) < keep_probability)


def _draw_unoccluded_pixels(rng: BatchRng, truth: Tensor) -> Tensor:
    """Remove blobs, and shadows beside edges. A shadow lies on the far side, whether `truth` is depth or disparity."""
    columns = torch.arange(rng.crop_size, device=rng.device)
    # The sign decides which side of an edge counts as far.
    parallax = truth * rng.draw_log_uniform(20, 130) * torch.where(rng.draw_bernoulli(0.5), 1, -1)
    is_mirrored = rng.draw_bernoulli(0.5)
    projected = columns - torch.where(is_mirrored, parallax.flip(3), parallax)
    shadow_mask = projected.flip(3).cummin(3).values.flip(3) < projected
    shadow_mask = torch.where(is_mirrored, shadow_mask.flip(3), shadow_mask)
    blob_mask = rng.draw_smooth_field(rng.numpy_rng.uniform(8, 60)) > rng.draw_uniform(0.5, 2)
    return ~(shadow_mask | blob_mask)


def draw_valid_mask(rng: BatchRng, protocol_name: str, truth: Tensor) -> Tensor:
    """Return the Nx1xHxW mask of the pixels that a completion protocol keeps. Each crop keeps at least one."""
    family, _, count = resolve_protocol(protocol_name).base_name.partition("=")
    if family == "random-points":
        valid_mask = _draw_random_points(rng, int(count))
    elif family == "scan-lines":
        valid_mask = _draw_scan_lines(rng, int(count))
    else:
        valid_mask = _draw_unoccluded_pixels(rng, truth)
    valid_mask[..., rng.crop_size // 2, rng.crop_size // 2] |= ~valid_mask.any((2, 3))
    return valid_mask


def fill_from_nearest(image: Tensor, valid_mask: Tensor) -> Tensor:
    """Return square Nx1xHxW images in which each hole has the value of the nearest valid pixel."""
    size = image.shape[3]
    indices = torch.arange(size, device=image.device)
    rows = indices[:, None]
    # The squared distance is separable: find the nearest valid row in each column, then the best column.
    row_above = torch.where(valid_mask, rows, -4 * size).cummax(2).values
    row_below = torch.where(valid_mask, rows, 4 * size).flip(2).cummin(2).values.flip(2)
    nearest_row = torch.where(rows - row_above <= row_below - rows, row_above, row_below)
    row_distances = (nearest_row - rows).square().float()
    column_distances = (indices - rows).square().float()
    nearest_column = torch.cat([(chunk[..., None, :] + column_distances).argmin(4) for chunk in row_distances.split(8)])
    return image.gather(2, nearest_row.clamp(0, size - 1)).gather(3, nearest_column)
