"""jointnet: a residual U-Net that does nearly all its computation below full resolution."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ...inputs import Inputs, SamplingOperators, clamp_outliers
from ...layers.blocks import ResidualBlock, init_zeros
from ...layers.features import concat_channels_last

_INPUT_CHANNELS = 32
# The correction is a weighted sum of this many leading input channels.
_TERM_COUNT = 14


def _enforce_data_consistency(
    correction: Tensor,
    prior_variance: Tensor,
    measurement_variance: Tensor,
    operators: SamplingOperators,
    iteration_count: int,
) -> Tensor:
    """Back-project the low-resolution residual into `correction`, `iteration_count` times.

    Each iteration adds `prior_variance * upsample(residual / downsample(prior_variance + measurement_variance))`,
    where `residual = target - downsample(base + correction)`. This is a Kalman update with diagonal covariances.
    """
    base_residual, row_downsampling, column_downsampling, row_upsampling, column_upsampling = operators
    with torch.autocast(correction.device.type, enabled=False):
        variance = prior_variance + measurement_variance
        total_variance = row_downsampling.abs() @ variance @ column_downsampling.abs().mT + 1e-8
        for _ in range(iteration_count):
            residual = base_residual - row_downsampling @ correction @ column_downsampling.mT
            update = row_upsampling @ ((residual / total_variance) @ column_upsampling.mT)
            correction = correction + prior_variance * update
    return correction


class JointNet(nn.Module):
    """A U-Net in which each level has half the resolution of the previous one.

    Args:
        widths: The channel count of each level.
        block_counts: The residual blocks of each level, in each direction.
        mixes_inputs: Whether the last layer predicts weights of the input channels, or else the correction itself.
        informed: Whether the inputs include the holes, the noise level and the sampling operators.
        refinement_iterations: The data-consistency iterations after the last layer.
        batch_norm: Whether the blocks have batch norm. Without it, Muon leaves the coarse levels' ReLUs inactive.
    """

    def __init__(
        self,
        widths: Sequence[int],
        block_counts: Sequence[int],
        *,
        mixes_inputs: bool,
        informed: bool,
        refinement_iterations: int,
        batch_norm: bool,
    ) -> None:
        super().__init__()
        self.multiple = 2 ** (len(widths) - 1)
        self.mixes_inputs = mixes_inputs
        self.informed = informed
        self.refinement_iterations = refinement_iterations

        def make_level(width: int, block_count: int) -> nn.Sequential:
            return nn.Sequential(*(ResidualBlock(width, batch_norm) for _ in range(block_count)))

        levels = list(zip(widths, block_counts, strict=True))
        self.encode = nn.ModuleList(make_level(*level) for level in levels)
        self.decode = nn.ModuleList(make_level(*level) for level in levels[:-1])
        self.first = nn.Conv2d(_INPUT_CHANNELS, widths[0], 1)
        # If full resolution has no block, the next level reads the inputs directly.
        self.skips_first_level = not block_counts[0]
        encoder_widths = [_INPUT_CHANNELS if self.skips_first_level else widths[0], *widths[1:]]
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in pairwise(encoder_widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.last = nn.Sequential(
            nn.ReLU(inplace=True),
            nn.Conv2d(widths[0], widths[0], 3, padding=1),
            nn.ReLU(inplace=True),
            init_zeros(nn.Conv2d(widths[0], _TERM_COUNT + 2, 1)),
        )

    def _run_unet(self, input_features: Tensor) -> Tensor:
        levels = [self.encode[0](self.first(input_features))]
        features = input_features if self.skips_first_level else levels[0]
        for down, encode in zip(self.down, self.encode[1:], strict=True):
            features = encode(down(features))
            levels.append(features)
        for level in reversed(range(len(self.up))):
            features = self.decode[level](self.up[level](features).add_(levels[level]))
        return self.last(features)

    def forward(self, inputs: Inputs) -> Tensor:
        base = inputs.base
        batch_size, _, height, width = base.shape
        input_features = concat_channels_last(
            base.new_ones(()).expand_as(base),
            inputs.target,
            inputs.guide[:, 3:],
            inputs.guide[:, :3],
            inputs.grid,
            inputs.flaws,
            clamp_outliers(base) * 2 - 1,
            base.new_zeros(()).expand(batch_size, 4, height, width),
            multiple=self.multiple,
        )
        weights, log_variances = self._run_unet(input_features)[..., :height, :width].split([_TERM_COUNT, 2], 1)
        terms = weights * input_features[:, :_TERM_COUNT, :height, :width] if self.mixes_inputs else weights[:, :1]
        correction = inputs.spread * terms.sum(1, keepdim=True, dtype=base.dtype)
        if inputs.fit and self.refinement_iterations:
            prior_variance, measurement_variance = (
                inputs.spread * (6 * (log_variance.to(base.dtype) / 3).tanh()).exp()
                for log_variance in log_variances.split(1, 1)
            )
            correction = _enforce_data_consistency(
                correction, prior_variance, measurement_variance, inputs.fit, self.refinement_iterations
            )
        return base + correction
