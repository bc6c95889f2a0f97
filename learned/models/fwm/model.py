"""The factorized weight matrix, y = (L + S) x (Xu, Ma and Sun 2020)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...inputs import GRID_CHANNELS, GUIDE_CHANNELS, TARGET_CHANNELS, Inputs, clamp_outliers
from ...layers.blocks import ResidualBlock, init_zeros, make_conv_relu
from ...layers.features import concat_channels_last
from ...layers.sampling import apply_deformable_kernel, make_3x3_offsets

RANK = 64
TAP_COUNT = 9

# Added to each row sum of L, so that an all-zero row leaves its pixel unchanged.
EPSILON = 1e-6


class EncoderDecoder(nn.Module):
    """A U-Net with one width per level, additive skip connections, and two layers at full resolution."""

    def __init__(self, in_channels: int, widths: Sequence[int], batch_norm: bool, block_count: int = 1) -> None:
        super().__init__()

        def make_blocks(width: int) -> list[nn.Module]:
            return [ResidualBlock(width, batch_norm) for _ in range(block_count)]

        self.first = make_conv_relu(in_channels, widths[0], batch_norm)
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(fine, coarse, 2, 2), *make_blocks(coarse)) for fine, coarse in pairwise(widths)
        )
        self.up = nn.ModuleList(
            nn.Sequential(*make_blocks(coarse), nn.ConvTranspose2d(coarse, fine, 2, 2))
            for fine, coarse in pairwise(widths)
        )
        self.last = make_conv_relu(widths[0], widths[0], batch_norm)

    def forward(self, features: Tensor) -> Tensor:
        levels = [self.first(features)]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        for up in list(self.up)[::-1]:
            features = up(features).add_(levels.pop())
        return self.last(features)


class Factors(NamedTuple):
    """The implicit weight matrix of a batch: y = x + gain (Lx - x) + sum_t eta_t (x(p + kappa_t) - x(p)).

    Attributes:
        queries, keys: N x pixels x RANK. L is queries times keys transposed, each row scaled to sum to 1 (eq. 1).
        gain: Nx1xHxW.
        eta: N x TAP_COUNT x H x W, the sparse weights.
        kappa: N x TAP_COUNT x 2 x H x W, their offsets in pixels along x and y.
    """

    queries: Tensor
    keys: Tensor
    gain: Tensor
    eta: Tensor
    kappa: Tensor

    def matvec(self, x: Tensor) -> Tensor:
        """Return (L + S) x for Nx1xHxW, in time linear in the pixel count (section 3.3)."""
        with torch.autocast(x.device.type, enabled=False):
            # L mixes all pixels of a tile, so it would spread an outlier over the tile.
            bounded = clamp_outliers(x)
            vectors = torch.stack([bounded.flatten(1), torch.ones_like(x).flatten(1)], 1)
            products = self.queries @ (vectors @ self.keys).mT
            weighted_sum, row_sum = (product.view_as(x) for product in products.permute(2, 0, 1).contiguous())
            y = x + self.gain * (weighted_sum - row_sum * bounded) / (row_sum + EPSILON)
            # Bilinear sampling implements eq. 3: each weight is distributed over the four pixels around its position.
            return y + apply_deformable_kernel(x, self.eta, self.kappa) if self.eta.shape[1] else y


class FWM(nn.Module):
    """Predicts the factors of the weight matrix and applies them to the bicubic.

    Args:
        sparse: If false, only L remains (the paper's Table 5).
        offsets: If false, S reads a fixed 3x3 patch (Table 5).
        batch_norm: Whether the encoder-decoder for S has batch norm. The one for L always has.
        widths: The channel count of each level of the encoder-decoder for S.
        block_count: Its residual blocks per level and direction, below full resolution.
    """

    def __init__(
        self,
        sparse: bool = True,
        offsets: bool = True,
        batch_norm: bool = False,
        widths: Sequence[int] = (32, 48, 96, 128),
        block_count: int = 1,
    ) -> None:
        super().__init__()
        self.multiple = max(8, 2 ** (len(widths) - 1))
        self.tap_count = TAP_COUNT if sparse else 0

        def make_head(out_channels: int) -> nn.Sequential:
            return nn.Sequential(*make_conv_relu(widths[0], 16), init_zeros(nn.Conv2d(16, out_channels, 1)))

        self.phi = nn.Sequential(
            EncoderDecoder(4, (16, 16, 32, 32), batch_norm=True), nn.Conv2d(16, RANK, 1), nn.ReLU(inplace=True)
        )
        self.u = nn.Conv2d(RANK, RANK, 1, bias=False)
        self.v = nn.Conv2d(RANK, RANK, 1, bias=False)
        self.varphi = EncoderDecoder(TARGET_CHANNELS + GUIDE_CHANNELS + GRID_CHANNELS, widths, batch_norm, block_count)
        self.eta = make_head(1 + self.tap_count)
        self.kappa = make_head(2 * TAP_COUNT) if sparse and offsets else None

    def compute_factors(self, inputs: Inputs) -> Factors:
        """Return the factors of each window's weight matrix."""
        base = inputs.base
        batch_size, _, height, width = base.shape

        def remove_padding(features: Tensor) -> Tensor:
            is_padded = features.shape[2:] != (height, width)
            return (features[..., :height, :width] if is_padded else features).to(base.dtype)

        # L relates distant pixels, so it needs absolute values. They determine only the weights.
        phi = self.phi(concat_channels_last(clamp_outliers(base) * 4 - 2, inputs.guide[:, :3], multiple=self.multiple))
        queries, keys = (
            remove_padding(projection(phi).relu_()).permute(0, 2, 3, 1).flatten(1, 2) for projection in (self.u, self.v)
        )
        varphi = self.varphi(concat_channels_last(inputs.target, inputs.guide, inputs.grid, multiple=self.multiple))
        gain, eta = remove_padding(self.eta(varphi)).contiguous().split([1, self.tap_count], 1)

        kappa = make_3x3_offsets(base).expand(batch_size, -1, -1, height, width)
        if self.kappa is not None:
            offsets = remove_padding(self.kappa(varphi)).contiguous().view(batch_size, TAP_COUNT, 2, height, width)
            kappa = (0.6 * kappa + offsets) * inputs.step[:, None]
        return Factors(queries, keys, gain * inputs.spread, eta.where(inputs.spread > 0, 0), kappa[:, : self.tap_count])

    def forward(self, inputs: Inputs) -> Tensor:
        return self.compute_factors(inputs).matvec(inputs.base)
