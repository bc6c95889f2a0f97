"""Deformable sampling, and alignment of a window with the target's sample grid."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from ..inputs import Inputs


def make_3x3_offsets(reference: Tensor) -> Tensor:
    """Return the offsets of a 3x3 patch as 1x9x2x1x1, with the dtype and device of `reference`."""
    taps = torch.arange(9, dtype=reference.dtype, device=reference.device)
    return torch.stack([taps // 3 - 1, taps % 3 - 1], 1).view(1, 9, 2, 1, 1)


def apply_deformable_kernel(x: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
    """Return sum_t weights_t (x(p + offsets_t) - x(p)), with bilinear sampling.

    Args:
        x: Nx1xHxW.
        weights: NxTxHxW.
        offsets: NxTx2xHxW, in pixels along x and y.
    """
    batch_size, _, height, width = x.shape
    grid_x = (offsets[:, :, 0] + (torch.arange(width, device=x.device) + 0.5)) * (2 / width) - 1
    grid_y = (offsets[:, :, 1] + (torch.arange(height, device=x.device)[:, None] + 0.5)) * (2 / height) - 1
    grid = torch.stack([grid_x, grid_y], -1).flatten(1, 2)
    taps = functional.grid_sample(x, grid, padding_mode="border", align_corners=False)
    return (weights * (taps.view(batch_size, -1, height, width) - x)).sum(1, keepdim=True)


def _compute_alignment_indices(phase: Tensor, size: int, scale: int) -> tuple[Tensor, Tensor]:
    """Return the indices that align one axis and those that undo it. `phase` is the last pixel's Nx2 sine, cosine."""
    sine, cosine = phase.T
    distance_to_sample = (torch.atan2(sine, cosine) * (scale / (2 * torch.pi)) + 0.25).round().long()
    last_sample = (size - 1 + -distance_to_sample % scale)[:, None]
    indices = torch.arange(-(-(int(last_sample.max()) + 1) // scale) * scale, device=phase.device)
    return (last_sample - indices).clamp(0, size - 1), last_sample - indices[:size]


def _gather_pixels(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    items = torch.arange(len(image), device=image.device)[:, None, None]
    return image.permute(0, 2, 3, 1)[items, rows[:, :, None], columns[:, None]].permute(0, 3, 1, 2)


def apply_on_sample_grid(
    inputs: Inputs, scale: int, guide: Tensor, compute_correction: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """Run a network that starts from the low-resolution target.

    Strided layers put sample i at pixel `scale * i`. Each window is therefore flipped on both axes, which suffices
    for `nearest-last`, and shifted until its samples lie at those pixels.

    Args:
        inputs: The encoded windows.
        scale: The upsampling factor.
        guide: The NxCxHxW guide features.
        compute_correction: Maps the aligned low-resolution contrast and guide features to a correction.

    Returns:
        `inputs.base` plus `inputs.spread` times the correction, on the grid of `inputs`.
    """
    height, width = inputs.base.shape[2:]
    rows, inverse_rows = _compute_alignment_indices(inputs.grid[:, :2, -1, -1], height, scale)
    columns, inverse_columns = _compute_alignment_indices(inputs.grid[:, 2:4, -1, -1], width, scale)
    low_resolution = _gather_pixels(inputs.target[:, :1], rows[:, ::scale], columns[:, ::scale])
    correction = compute_correction(low_resolution, _gather_pixels(guide, rows, columns))
    return inputs.base + inputs.spread * _gather_pixels(correction, inverse_rows, inverse_columns)
