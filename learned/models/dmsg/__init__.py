"""The registration of dmsg."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...pretrained import Pretrained
from ...registry import network

if TYPE_CHECKING:
    from torch import nn

_SCALES = (4, 8, 16)


@network("dmsg", scales=_SCALES, slow=True, pretrained=[Pretrained(f"dmsg:x{scale}", scale=scale) for scale in _SCALES])
def build_dmsg(scale: int) -> nn.Module:
    """Multi-scale guided network: each level upsamples the depth by 2 and fuses it with the guide's features.

    Hui, Loy and Tang, "Depth map super-resolution by deep multi-scale guidance", ECCV 2016.

    It runs at x4, x8 and x16 only. Beyond the paper: the high frequencies are divided by the local range, and each
    PReLU has one slope. The weights for x4 and x16 started from those for x8.
    """
    from .model import DMSG

    return DMSG(scale)
