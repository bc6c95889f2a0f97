"""The denoising convolutional network (Zhang, Zuo, Chen, Meng and Zhang 2017)."""

from torch import Tensor, nn

from ...inputs import Inputs
from ...layers.blocks import init_zeros, make_conv, make_near_identity_conv
from ...layers.features import concat_channels_last


class DnCNN(nn.Module):
    """Seventeen layers that predict the noise."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(make_conv(1, 64), nn.ReLU(inplace=True))
        for _ in range(15):
            # Initialized near the identity, the stack converges like a shallow one.
            self.layers.extend([make_near_identity_conv(64, 0.5), nn.BatchNorm2d(64), nn.ReLU(inplace=True)])
        self.layers.append(init_zeros(make_conv(64, 1)))

    def forward(self, inputs: Inputs) -> Tensor:
        return inputs.base - inputs.spread * self.layers(concat_channels_last(inputs.target[:, :1]))
