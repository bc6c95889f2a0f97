"""The multi-scale guided network (Hui, Loy and Tang 2016)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...inputs import Inputs
from ...layers.blocks import init_zeros, make_conv
from ...layers.features import compute_luma_detail, concat_channels_last
from ...layers.prelu import PReLU
from ...layers.sampling import apply_on_sample_grid


def _make_conv_prelu(in_channels: int, out_channels: int = 32, kernel_size: int = 5) -> nn.Sequential:
    return nn.Sequential(make_conv(in_channels, out_channels, kernel_size), PReLU())


def _make_upsampling_layer(in_channels: int) -> nn.Sequential:
    return nn.Sequential(nn.ConvTranspose2d(in_channels, 32, 5, 2, 2, output_padding=1), PReLU())


class DMSG(nn.Module):
    """Each level upsamples the depth features by 2 and fuses them with the guide's. Lists run fine to coarse."""

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.scale = scale
        level_count = scale.bit_length() - 1
        self.guide = nn.ModuleList([nn.Sequential(_make_conv_prelu(1, 49, 7), _make_conv_prelu(49))])
        self.guide.extend(_make_conv_prelu(32) for _ in range(level_count - 1))
        self.first = nn.Sequential(_make_conv_prelu(1, 64), _make_upsampling_layer(64))
        self.doublings = nn.ModuleList(_make_upsampling_layer(32) for _ in range(level_count - 1))
        self.joins = nn.ModuleList(
            nn.Sequential(_make_conv_prelu(64), _make_conv_prelu(32)) for _ in range(level_count)
        )
        self.last = nn.Sequential(_make_conv_prelu(32), init_zeros(make_conv(32, 1, 5)))

    def _compute_correction(self, low_resolution: Tensor, guide: Tensor) -> Tensor:
        levels = [self.guide[0](concat_channels_last(guide))]
        for layer in list(self.guide)[1:]:
            levels.append(functional.max_pool2d(layer(levels[-1]), 3, 2, 1))
        features = concat_channels_last(low_resolution)
        for upsample, join in zip([self.first, *list(self.doublings)[::-1]], list(self.joins)[::-1], strict=True):
            features = join(torch.cat([upsample(features), levels.pop()], 1))
        return self.last(features)

    def forward(self, inputs: Inputs) -> Tensor:
        return apply_on_sample_grid(inputs, self.scale, compute_luma_detail(inputs), self._compute_correction)
