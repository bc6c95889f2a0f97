"""Joint upsampling by pixel-adaptive convolutions (Su, Jampani, Sun, Gallo, Learned-Miller and Kautz 2019)."""

from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...inputs import Inputs
from ...layers.blocks import init_zeros, make_conv
from ...layers.features import concat_channels_last
from ...layers.sampling import apply_on_sample_grid


def _make_conv_stack(*in_channels: int) -> nn.Sequential:
    return nn.Sequential(
        *(layer for count in in_channels for layer in (make_conv(count, 32, 5), nn.ReLU(inplace=True)))
    )


class PacConvTranspose2d(nn.ConvTranspose2d):
    """A 5x5 transposed convolution of stride 2 whose taps are weighted by exp(-d²/2), d between guide features."""

    def __init__(self) -> None:
        super().__init__(32, 32, 5, 2, 2, output_padding=1)
        nn.init.kaiming_uniform_(self.weight)

    def upsample_guided(self, features: Tensor, guide: Tensor) -> Tensor:
        """Upsample Nx32xHxW `features` by 2, to the size of `guide`."""
        batch_size, _, height, width = features.shape
        pixels = guide.permute(0, 2, 3, 1).unflatten(2, (width, 2)).unflatten(1, (height, 2))
        phases = pixels.permute(2, 4, 0, 1, 3, 5).flatten(0, 1).contiguous().unbind()
        padded = [functional.pad(tensor, (0, 0, 1, 1, 1, 1)) for tensor in (features.permute(0, 2, 3, 1), phases[0])]
        # Each neighbor's values and keys are copied once for the up to four output phases that read them.
        neighbors = {
            (y, x): [tensor[:, y : y + height, x : x + width].contiguous() for tensor in padded]
            for y, x in product(range(3), repeat=2)
        }
        outputs = []
        for (phase_y, phase_x), query in zip(product(range(2), repeat=2), phases, strict=True):
            taps = list(product(range(phase_y, 3), range(phase_x, 3)))
            weighted_values = [
                value * ((key - query).square().sum(3, keepdim=True) / -2).clamp_min(-30).exp().to(value.dtype)
                for value, key in (neighbors[tap] for tap in taps)
            ]
            kernel = torch.cat([self.weight[:, :, 4 + phase_y - 2 * y, 4 + phase_x - 2 * x] for y, x in taps])
            outputs.append(functional.linear(torch.cat(weighted_values, 3), kernel.T, self.bias))
        result = torch.stack(outputs, 3).unflatten(3, (2, 2)).transpose(2, 3)
        return result.reshape(batch_size, 2 * height, 2 * width, -1).permute(0, 3, 1, 2)


class PAC(nn.Module):
    """One encoder each for the target and the guide, and one x2 layer per level. Lists run fine to coarse."""

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.scale = scale
        levels = range(scale.bit_length() - 1)
        self.target = _make_conv_stack(1, 32, 32)
        self.guide = _make_conv_stack(3, 32)
        self.keys = nn.ModuleList(nn.Conv2d(32, 16, 5, 2**level, 2) for level in levels)
        self.doublings = nn.ModuleList(PacConvTranspose2d() for _ in levels)
        self.last = nn.Sequential(*_make_conv_stack(32), init_zeros(make_conv(32, 1, 5)))

    def _compute_correction(self, low_resolution: Tensor, guide: Tensor) -> Tensor:
        features = self.target(concat_channels_last(low_resolution))
        guide_features = self.guide(concat_channels_last(guide))
        for keys, layer in list(zip(self.keys, self.doublings, strict=True))[::-1]:
            features = layer.upsample_guided(features, keys(guide_features)).relu()  # type: ignore[operator]
        return self.last(features)

    def forward(self, inputs: Inputs) -> Tensor:
        return apply_on_sample_grid(inputs, self.scale, inputs.guide[:, 3:6], self._compute_correction)
