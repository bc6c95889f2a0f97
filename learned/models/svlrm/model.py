"""The spatially variant linear representation model (Pan, Dong, Ren, Lin, Tang and Yang 2019)."""

from torch import Tensor, nn

from ...inputs import Inputs
from ...layers.blocks import init_zeros, make_conv
from ...layers.features import compute_luma_detail, concat_channels_last


class SVLRM(nn.Module):
    """Twelve layers predict, for each pixel, the slope and the offset of a linear function of the guide."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for in_channels in [2] + [64] * 10:
            self.layers.extend([make_conv(in_channels, 64), nn.LeakyReLU(0.1, inplace=True)])
        self.layers.append(init_zeros(make_conv(64, 2)))

    def forward(self, inputs: Inputs) -> Tensor:
        guide = compute_luma_detail(inputs)
        slope, offset = self.layers(concat_channels_last(inputs.target[:, :1], guide)).split(1, 1)
        return inputs.base + inputs.spread * (slope * guide + offset)
