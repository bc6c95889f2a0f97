"""Convolution blocks and their initializers."""

import torch
from torch import Tensor, nn


def make_conv(in_channels: int, out_channels: int, kernel_size: int = 3) -> nn.Conv2d:
    """Return a same-padded convolution with Kaiming initialization, which preserves variance in a deep ReLU stack."""
    layer = nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2)
    nn.init.kaiming_uniform_(layer.weight, 0.2)
    return layer


def make_near_identity_conv(channel_count: int, noise_gain: float = 0.2) -> nn.Conv2d:
    """Return a 3x3 convolution without bias, initialized to the identity plus `noise_gain` times torch's default."""
    layer = nn.Conv2d(channel_count, channel_count, 3, padding=1, bias=False)
    layer.weight.data = noise_gain * layer.weight.data + nn.init.dirac_(torch.empty_like(layer.weight))
    return layer


def init_zeros(layer: nn.Conv2d) -> nn.Conv2d:
    """Set all parameters of `layer` to 0 and return it, so that a residual branch starts as the identity."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def make_conv_relu(in_channels: int, out_channels: int, batch_norm: bool = False) -> nn.Sequential:
    """Return a 3x3 convolution, a batch norm if `batch_norm`, and a ReLU."""
    norms = [nn.BatchNorm2d(out_channels)] if batch_norm else []
    conv = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=not batch_norm)
    return nn.Sequential(conv, *norms, nn.ReLU(inplace=True))


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions with a skip connection, initialized to the identity."""

    def __init__(self, width: int, batch_norm: bool = False) -> None:
        super().__init__()
        hidden = make_conv_relu(width, width, batch_norm)
        self.body = nn.Sequential(*hidden, init_zeros(nn.Conv2d(width, width, 3, padding=1)))

    def forward(self, features: Tensor) -> Tensor:
        return self.body(features).add_(features)
