"""The registration of pac."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...pretrained import Pretrained
from ...registry import network

if TYPE_CHECKING:
    from torch import nn

_SCALES = (4, 8, 16)


@network("pac", scales=_SCALES, slow=True, pretrained=[Pretrained(f"pac:x{scale}", scale=scale) for scale in _SCALES])
def build_pac(scale: int) -> nn.Module:
    """Pixel-adaptive convolutions: transposed convolutions whose taps are weighted by the guide's features.

    Su, Jampani, Sun, Gallo, Learned-Miller and Kautz, "Pixel-adaptive convolutional neural networks", CVPR 2019.

    It runs at x4, x8 and x16 only. Beyond the paper: it gets the high frequencies of target and guide and corrects
    the aligned bicubic, and the guide's features are sampled at the coarser levels, not interpolated. The weights
    for x4 and x16 started from those for x8.
    """
    from .model import PAC

    return PAC(scale)
