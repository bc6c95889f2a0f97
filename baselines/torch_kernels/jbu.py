"""Joint bilateral upsampling in plain torch operations."""

import torch
from torch import Tensor

from ..common.constants import OUTSIDE_COST


def _list_taps(coordinates: Tensor, size: int, sigma_space: Tensor, radius: int) -> list[tuple[Tensor, Tensor]]:
    """Return the sample index and the cost at each coordinate, for each offset along one axis."""
    nearest = (coordinates + 0.5).floor().clamp(0, size - 1)
    taps = []
    for offset in range(-radius, radius + 1):
        index = (nearest + offset).clamp(0, size - 1)
        cost = ((index - coordinates) / sigma_space).square() / 2
        taps.append((index.long(), torch.where(index == nearest + offset, cost, OUTSIDE_COST)))
    return taps


def bilateral_upsample(
    target: Tensor,
    guide: Tensor,
    sample_guide: Tensor,
    log_confidence: Tensor,
    sigma_space: Tensor,
    sigma_color: Tensor,
    row_coordinates: Tensor,
    column_coordinates: Tensor,
    radius: int,
) -> Tensor:
    """Return the upsampled NxCxhxw `target`. Costs count from each pixel's running minimum, so no window underflows."""
    color_scale = 0.5**0.5 / sigma_color
    guide = guide * color_scale
    samples = torch.cat([sample_guide * color_scale, log_confidence, target], 1)
    row_taps = _list_taps(row_coordinates, target.shape[2], sigma_space, radius)
    weighted_sum = weight_sum = guide.new_zeros(())
    min_cost = guide.new_full((), 10 * OUTSIDE_COST)
    for columns, column_cost in _list_taps(column_coordinates, target.shape[3], sigma_space, radius):
        sample_columns = samples.index_select(3, columns)
        for rows, row_cost in row_taps:
            colors, bias, values = sample_columns.index_select(2, rows).split([guide.shape[1], 1, target.shape[1]], 1)
            cost = (colors - guide).square().sum(1, keepdim=True) - bias + row_cost[:, None] + column_cost
            new_min_cost = torch.minimum(min_cost, cost.detach())
            weight = (new_min_cost - cost).exp()
            rescaling = (new_min_cost - min_cost).exp()
            weighted_sum = weighted_sum * rescaling + weight * values
            weight_sum = weight_sum * rescaling + weight
            min_cost = new_min_cost
    return weighted_sum / weight_sum
