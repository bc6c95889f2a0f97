"""The joint convolutional neural pyramid (Xiao, Cao, Zhu, Yang and Zheng 2018)."""

from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...inputs import GRID_CHANNELS, GUIDE_CHANNELS, TARGET_CHANNELS, Inputs
from ...layers.blocks import init_zeros, make_near_identity_conv
from ...layers.features import concat_channels_last
from ...layers.prelu import PReLU


def _make_conv_stack(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise(widths):
        conv = nn.Conv2d(in_channels, out_channels, 3, padding=1)
        nn.init.kaiming_uniform_(conv.weight, 0.5)
        layers += [conv, PReLU()]
    return nn.Sequential(*layers)


def _max_pool_2x2(features: Tensor) -> Tensor:
    if features.requires_grad:
        return functional.max_pool2d(features, 2)
    # max_pool2d also computes the indices for a backward pass, which takes several times as long.
    rows = torch.maximum(features[..., ::2, :], features[..., 1::2, :])
    return torch.maximum(rows[..., ::2], rows[..., 1::2])


class Pyramid(nn.Module):
    """Section 3.2: each level extracts and maps features, and adds the upsampled result of the next coarser level."""

    def __init__(self, in_channels: int, level_count: int, extra_layer_count: int) -> None:
        super().__init__()
        self.extract = nn.ModuleList(
            _make_conv_stack(64 if level else in_channels, 64, 64) for level in range(level_count + 1)
        )
        for _ in range(extra_layer_count):
            # Initialized near the identity, a deep stack also converges in a short run.
            cast(nn.Sequential, self.extract[0]).extend([make_near_identity_conv(64), PReLU()])
        self.map = nn.ModuleList(_make_conv_stack(64, 16, 16, 64) for _ in range(level_count + 1))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(64, 64, 3, 2, 1, output_padding=1) for _ in range(level_count))

    def forward(self, features: Tensor, level: int = 0) -> Tensor:
        features = self.extract[level](features)
        if level == len(self.enlarge):
            return self.map[level](features)
        coarse = self.forward(_max_pool_2x2(features), level + 1)
        return self.enlarge[level](coarse).add_(self.map[level](features))


class JCNP(nn.Module):
    """Section 3.3: one pyramid each for the target and the guide, fused by three convolutions.

    Args:
        level_count: The pyramid levels below full resolution.
        extra_layer_count: Additional 64-channel layers at full resolution, for the plain networks of Table 1.
        has_gate: Whether a gate may interpolate each pixel toward the middle of the target's range.
    """

    def __init__(self, level_count: int = 2, extra_layer_count: int = 0, has_gate: bool = False) -> None:
        super().__init__()
        self.multiple = 2**level_count
        self.target = Pyramid(TARGET_CHANNELS + GRID_CHANNELS, level_count, extra_layer_count)
        self.guide = Pyramid(GUIDE_CHANNELS + GRID_CHANNELS, level_count, extra_layer_count)
        self.fuse = _make_conv_stack(128, 32, 1)
        self.last = nn.Conv2d(2, 1, 3, padding=1, bias=False)
        nn.init.zeros_(self.last.weight)
        self.gate = init_zeros(nn.Conv2d(32, 1, 1)) if has_gate else None

    def forward(self, inputs: Inputs) -> Tensor:
        height, width = inputs.base.shape[2:]
        target = concat_channels_last(inputs.target, inputs.grid, multiple=self.multiple)
        guide = concat_channels_last(inputs.guide, inputs.grid, multiple=self.multiple)
        # A convolution of a concatenation is the sum of two convolutions, which avoids copying the features.
        conv = cast(nn.Conv2d, self.fuse[0])
        fused = functional.conv2d(self.target(target), conv.weight[:, :64], conv.bias, padding=1)
        fused = self.fuse[1](fused.add_(functional.conv2d(self.guide(guide), conv.weight[:, 64:], padding=1)))
        correction = self.last(torch.cat([self.fuse[2:](fused), target[:, :1]], 1))
        result = inputs.base + inputs.spread * correction[..., :height, :width]
        if self.gate is None:
            return result
        # The factor 0.02 matches the gate's updates to the learning rate of the other layers.
        gate = 0.02 * self.gate(fused)[..., :height, :width].to(result.dtype)
        return result + gate.where(inputs.spread > 0, 0) * (0.5 - result)
