"""The fast deformable kernel network (Kim, Ponce and Ham 2021)."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from ...inputs import Inputs
from ...layers.blocks import init_zeros, make_conv
from ...layers.features import compute_luma_detail, concat_channels_last
from ...layers.sampling import apply_deformable_kernel, make_3x3_offsets

_STRIDE = 4


class FeatureExtractor(nn.Module):
    """Six layers on a 4x4 pixel-unshuffled image, which give 9 weights and 18 offsets for each pixel."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for index, (in_channels, out_channels) in enumerate(pairwise((_STRIDE**2, 32, 32, 64, 64, 128, 128))):
            norms = [] if index % 2 else [nn.BatchNorm2d(out_channels)]
            self.body.extend([make_conv(in_channels, out_channels), *norms, nn.ReLU(inplace=True)])
        self.weights = init_zeros(nn.Conv2d(128, 9 * _STRIDE**2, 1))
        self.offsets = nn.Conv2d(128, 18 * _STRIDE**2, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        unshuffled = functional.pixel_unshuffle(concat_channels_last(image, multiple=_STRIDE), _STRIDE)
        features = self.body(concat_channels_last(unshuffled))
        return self.weights(features).float().sigmoid(), self.offsets(features).float()


class FDKN(nn.Module):
    """The products of the two extractors' outputs are the weights and offsets of a kernel on the bicubic."""

    def __init__(self) -> None:
        super().__init__()
        self.target = FeatureExtractor()
        self.guide = FeatureExtractor()

    def forward(self, inputs: Inputs) -> Tensor:
        base = inputs.base
        height, width = base.shape[2:]
        output_pairs = zip(self.target(inputs.target[:, :1]), self.guide(compute_luma_detail(inputs)), strict=True)
        weights, offsets = (
            functional.pixel_shuffle((from_target * from_guide).contiguous(), _STRIDE)[..., :height, :width]
            for from_target, from_guide in output_pairs
        )
        offsets = (0.6 * make_3x3_offsets(base) + offsets.unflatten(1, (9, 2))) * inputs.step[:, None]
        correction = apply_deformable_kernel(base, weights - weights.mean(1, keepdim=True), offsets)
        return base + correction.where(inputs.spread > 0, 0)
