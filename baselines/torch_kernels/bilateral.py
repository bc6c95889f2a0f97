"""The joint bilateral filter in plain torch operations."""

import torch
from torch import Tensor

from .windows import pad_symmetric


def bilateral_filter(target: Tensor, guide: Tensor, sigma_space: Tensor, sigma_color: Tensor, radius: int) -> Tensor:
    """Return the joint bilateral filter of the NxCxHxW `target`, one window row at a time."""
    height, width = target.shape[2:]
    guide = guide / (2**0.5 * sigma_color)
    padded_guide = pad_symmetric(guide, radius)
    padded_target = pad_symmetric(target, radius)
    offsets = torch.arange(-radius, radius + 1, dtype=target.dtype, device=target.device)
    space_costs = (offsets / sigma_space).square() / 2
    weighted_sum = weight_sum = target.new_zeros(())
    for dy in range(2 * radius + 1):
        colors = padded_guide[:, :, dy : dy + height].unfold(3, width, 1)
        values = padded_target[:, :, dy : dy + height].unfold(3, width, 1)
        cost = space_costs[:, None] + space_costs[dy]
        for neighbor, center in zip(colors.split(1, 1), guide.split(1, 1), strict=True):
            cost = cost + (neighbor - center[:, :, :, None]).square()
        weight = (-cost).exp()
        weighted_sum = weighted_sum + (weight * values).sum(3)
        weight_sum = weight_sum + weight.sum(3)
    return weighted_sum / weight_sum
