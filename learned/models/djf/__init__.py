"""The registration of djf and djfr."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...pretrained import Pretrained
from ...registry import network

if TYPE_CHECKING:
    from torch import nn


@network("djf", slow=True, pretrained=[Pretrained("djf")])
def build_djf() -> nn.Module:
    """Deep joint filtering: three layers each for the target, the guide, and their concatenation.

    Li, Huang, Ahuja and Yang, "Deep joint image filtering", ECCV 2016.

    Beyond the paper: it gets the high frequencies of target and guide, and predicts the result's difference from
    the local mean. One checkpoint serves all scales.
    """
    from .model import DJF

    return DJF(residual=False)


@network(
    "djfr",
    tasks=("upsample", "denoise"),
    slow=True,
    pretrained=[Pretrained("djfr"), Pretrained("djfr:denoise", tasks=("denoise",))],
)
def build_djfr() -> nn.Module:
    """Deep joint filtering with the input added to the result.

    Li, Huang, Ahuja and Yang, "Joint image filtering with deep convolutional networks", TPAMI 2019.

    Beyond the paper: it gets the high frequencies of target and guide. One checkpoint serves all scales, and
    another all noise levels.
    """
    from .model import DJF

    return DJF(residual=True)
