"""The estimates of `learned/inference/estimation.py` for Nx1xhxw tensors, without data-dependent shapes or branches."""

import torch
from torch import Tensor
from torch.nn import functional

from jointbench.learned.inference import estimation
from jointbench.learned.inputs import UNKNOWN_SIGMA
from jointbench.tensors import copy_to_device

from .holes import LARGE_VALUE


def _compute_differences(image: Tensor, dim: int) -> Tensor:
    count = image.shape[dim] - 1
    return image.narrow(dim, 1, count) - image.narrow(dim, 0, count)


def _compute_roughness_quantiles(samples: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """Return the Nx3 quantiles 10, 25 and 50 % of the windows' roughness, and whether each item has enough windows."""
    differences = samples / 6
    for dim in (2, 2, 3, 3):
        differences = _compute_differences(differences, dim)
    weights = -functional.max_pool2d(-valid, 3, 1)
    size = estimation.WINDOW_SIZE
    planes = functional.pad(torch.cat([differences.square() * weights, weights], 1), (size // 2, (size - 1) // 2) * 2)
    energy, valid_fraction = functional.avg_pool2d(planes, size, 2).flatten(2).unbind(1)
    window_mask = valid_fraction > 0.6
    ordered = torch.where(window_mask, energy / valid_fraction.clamp_min(0.6), LARGE_VALUE).sort(1).values
    window_count = window_mask.sum(1, keepdim=True)
    positions = (window_count - 1).clamp_min(0) * copy_to_device([0.1, 0.25, 0.5], samples)
    below, above = ordered.gather(1, positions.floor().long()), ordered.gather(1, positions.ceil().long())
    quantiles = below + (above - below) * (positions - positions.floor())
    return quantiles.clamp_min(0).sqrt(), window_count[:, 0] >= estimation.MIN_WINDOW_COUNT


def _find_most_frequent(samples: Tensor, valid_mask: Tensor) -> Tensor:
    """Return the Nx1x1x1 most frequent valid value of each item."""
    ordered = torch.where(valid_mask, samples, LARGE_VALUE).flatten(1).sort(1).values
    run_indices = (ordered != torch.cat([ordered[:, :1], ordered[:, :-1]], 1)).long().cumsum(1)
    run_lengths = torch.zeros_like(ordered).scatter_add(1, run_indices, (ordered < LARGE_VALUE).to(ordered))
    is_longest_run = run_indices == run_lengths.argmax(1, keepdim=True)
    return torch.where(is_longest_run, ordered, LARGE_VALUE).amin(1).view(-1, 1, 1, 1)


def estimate_white_noise_sigma(samples: Tensor, valid_mask: Tensor) -> Tensor:
    """Return the Nx1x1x1 noise level of each item whose finest detail is white noise, or else `UNKNOWN_SIGMA`."""
    if min(samples.shape[2:]) < 5:
        return samples.new_full((samples.shape[0], 1, 1, 1), UNKNOWN_SIGMA)
    quantiles, is_known = _compute_roughness_quantiles(samples, valid_mask.to(samples))
    is_saturated = (is_known & (quantiles[:, 0] < estimation.MIN_ROUGHNESS)).view(-1, 1, 1, 1)
    valid = (valid_mask & ~(is_saturated & (samples == _find_most_frequent(samples, valid_mask)))).to(samples)
    quantiles, is_known = _compute_roughness_quantiles(samples, valid)
    coarse_quantiles, is_coarse_known = _compute_roughness_quantiles(samples[..., ::2, ::2], valid[..., ::2, ::2])
    decile, quartile, median = quantiles.unbind(1)
    min_decile = (estimation.MIN_DECILE_RATIO * median).clamp_min(estimation.MIN_ROUGHNESS)
    min_decile = min_decile.maximum(coarse_quantiles[:, 0] / estimation.MAX_ROUGHNESS_GROWTH)
    is_white = is_known & is_coarse_known & (decile > min_decile)
    return torch.where(is_white, quartile / estimation.WHITE_NOISE_QUARTILE, UNKNOWN_SIGMA).view(-1, 1, 1, 1)


def _sum_edge_statistics(samples: Tensor, valid: Tensor) -> Tensor:
    """Return Nx3 sums over the edges along the rows: their count, their weights and their weighted blur."""
    if samples.shape[3] < 4:
        return samples.new_zeros(samples.shape[0], 3)
    differences = _compute_differences(samples, 3)
    before, center, after = differences[..., :-2], differences[..., 1:-1], differences[..., 2:]
    edge_mask = center.abs() >= before.abs().maximum(after.abs()).clamp_min(estimation.MIN_EDGE_HEIGHT)
    divisor = torch.where(edge_mask, center, 1)
    ratios = torch.stack([before / divisor, after / divisor])
    has_holes = functional.max_pool2d(1 - valid, (1, 4), 1) > 0
    counts = (edge_mask & ~has_holes & (ratios.amin(0) > -0.15)).to(samples)
    weights = counts * (before + center + after).square()
    return torch.cat([counts, weights, weights * ratios.amax(0).clamp_min(0)], 1).sum((2, 3))


def detect_point_sampling(samples: Tensor, valid_mask: Tensor) -> Tensor:
    """Return the Nx1x1x1 mask of the items whose edges are too abrupt for averaged samples."""
    valid = valid_mask.to(samples)
    sums = _sum_edge_statistics(samples, valid) + _sum_edge_statistics(samples.mT, valid.mT)
    edge_count, weight_sum, blur_sum = sums.unbind(1)
    is_sharp = blur_sum < estimation.MAX_POINT_EDGE_BLUR * weight_sum
    return ((edge_count >= estimation.MIN_EDGE_COUNT) & is_sharp).view(-1, 1, 1, 1)
