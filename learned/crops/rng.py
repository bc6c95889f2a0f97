"""Seeded random numbers for a group of crops."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

# torch draws a uniform float32 as a multiple of 2 ** -_MANTISSA_BITS.
_MANTISSA_BITS = 24


class BatchRng:
    """Random numbers for `crop_count` crops of `crop_size` x `crop_size` pixels.

    `numpy_rng` and `choose_weighted` draw values that all crops share. Each `draw_*` method returns a tensor on
    `device`, of shape `crop_count` x `shape`.
    """

    def __init__(self, seed: Sequence[int], crop_count: int, crop_size: int, device: torch.device) -> None:
        self.crop_count = crop_count
        self.crop_size = crop_size
        self.device = device
        self.numpy_rng = np.random.default_rng(seed)
        self._generator = torch.Generator(device).manual_seed(int(self.numpy_rng.integers(2**62)))

    def choose_weighted[Key](self, weights: Mapping[Key, float]) -> Key:
        """Return one key of `weights`, with a probability proportional to its value."""
        values = np.array(list(weights.values()))
        return list(weights)[self.numpy_rng.choice(len(values), p=values / values.sum())]

    def draw_uniform(self, low: float = 0, high: float = 1, shape: Sequence[int] = (1, 1, 1)) -> Tensor:
        """Return values that are uniform in [`low`, `high`)."""
        return torch.empty(self.crop_count, *shape, device=self.device).uniform_(low, high, generator=self._generator)

    def draw_indices(self, limit: Tensor | int, shape: Sequence[int] = ()) -> Tensor:
        """Return integers that are uniform in [0, `limit`). The arithmetic is int64, because MPS has no float64."""
        return (self.draw_uniform(shape=shape) * 2**_MANTISSA_BITS).long() * limit // 2**_MANTISSA_BITS

    def draw_log_uniform(self, low: float, high: float, shape: Sequence[int] = (1, 1, 1)) -> Tensor:
        """Return values in [`low`, `high`) whose logarithm is uniform."""
        return self.draw_uniform(math.log(low), math.log(high), shape).exp_()

    def draw_bernoulli(self, probability: float, shape: Sequence[int] = (1, 1, 1)) -> Tensor:
        """Return booleans that are true with `probability`."""
        return self.draw_uniform(shape=shape) < probability

    def draw_normal(self, shape: Sequence[int] = (1, 1, 1)) -> Tensor:
        """Return standard normal values."""
        return torch.randn(self.crop_count, *shape, device=self.device, generator=self._generator)

    def draw_smooth_field(self, knot_spacing: float, channel_count: int = 1, size: int | None = None) -> Tensor:
        """Return bicubic noise of about unit variance, `channel_count` x `size` x `size` (by default `crop_size`)."""
        size = size or self.crop_size
        knot_count = int(size / knot_spacing) + 2
        identity = torch.eye(knot_count, device=self.device)[None, None]
        matrix = functional.interpolate(identity, (size, knot_count), mode="bicubic")[0, 0]
        return matrix @ self.draw_normal((channel_count, knot_count, knot_count)) @ matrix.T
