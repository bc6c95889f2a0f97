"""Deep joint filtering (Li, Huang, Ahuja and Yang 2016 and 2019)."""

import torch
from torch import Tensor, nn

from ...inputs import Inputs
from ...layers.blocks import init_zeros, make_conv
from ...layers.features import concat_channels_last


def _make_branch(in_channels: int, width: int) -> nn.Sequential:
    return nn.Sequential(
        make_conv(in_channels, width, 9),
        nn.ReLU(inplace=True),
        make_conv(width, width // 2, 1),
        nn.ReLU(inplace=True),
        make_conv(width // 2, 1, 5),
    )


class DJF(nn.Module):
    """Three layers each for the target, the guide, and their concatenation."""

    def __init__(self, residual: bool) -> None:
        super().__init__()
        self.residual = residual
        self.target = _make_branch(1, 96)
        self.guide = _make_branch(3, 96)
        self.joint = _make_branch(2, 64)
        init_zeros(self.joint[-1])  # type: ignore[arg-type]

    def forward(self, inputs: Inputs) -> Tensor:
        contrast = inputs.target[:, :1]
        target_features = self.target(concat_channels_last(contrast))
        guide_features = self.guide(concat_channels_last(inputs.guide[:, 3:6]))
        correction = self.joint(concat_channels_last(torch.cat([target_features, guide_features], 1)))
        # base - spread * contrast / 3 is the local mean.
        return inputs.base + inputs.spread * (correction if self.residual else correction - contrast / 3)
