"""The registration of svlrm."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...pretrained import Pretrained
from ...registry import network

if TYPE_CHECKING:
    from torch import nn


@network("svlrm", tasks=("denoise",), slow=True, pretrained=[Pretrained("svlrm", tasks=("denoise",))])
def build_svlrm() -> nn.Module:
    """Spatially variant linear representation: the result is a learned linear function of the guide at each pixel.

    Pan, Dong, Ren, Lin, Tang and Yang, "Spatially variant linear representation models for joint filtering",
    CVPR 2019.

    Beyond the paper: it gets the high frequencies of target and guide, the first in units of the noise, and the
    linear function is added to the target.
    """
    from .model import SVLRM

    return SVLRM()
