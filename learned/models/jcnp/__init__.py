"""The registration of jcnp."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...pretrained import Pretrained
from ...registry import network

if TYPE_CHECKING:
    from torch import nn


@network("jcnp", pretrained=[Pretrained("jcnp")])
def build_jcnp(levels: int = 2, extra: int = 0, pull: bool = False) -> nn.Module:
    """Joint convolutional neural pyramid: a feature pyramid each for target and guide, and three fusing layers.

    Xiao, Cao, Zhu, Yang and Zheng, "Joint convolutional neural pyramid for depth map super-resolution", 2018.

    The paper leaves the upsampling layer open. A 3x3 transposed convolution whose result is added gives 0.16,
    0.42, 0.68 and 0.95 M parameters at 0 to 3 levels (published: 0.15, 0.41, 0.67, 0.92), and the wider first
    layers here add 0.015 M.

    Beyond the paper: the result is the aligned bicubic plus a correction. Each pyramid gets local contrast and
    the sample positions instead of the raw image. The first fusing layer has a PReLU too. With `pull`, as in the
    pretrained weights, a gate may move a pixel toward the middle of the target's range; the paper's network, which sees
    raw depth, can do that without one. One checkpoint serves all scales, and its recipe has Muon, crops at edges and
    synthetic scenes.
    """
    from .model import JCNP

    return JCNP(levels, extra, pull)
