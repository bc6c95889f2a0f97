"""The registration of tnrd."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...pretrained import Pretrained
from ...registry import network

if TYPE_CHECKING:
    from torch import nn


@network("tnrd", tasks=("denoise",), slow=True, pretrained=[Pretrained("tnrd", tasks=("denoise",))])
def build_tnrd() -> nn.Module:
    """Five stages of diffusion, each with 48 learned filters and influence functions. It ignores the guide.

    Chen and Pock, "Trainable nonlinear reaction diffusion", TPAMI 2017.

    Beyond the paper: it diffuses high frequencies in units of the noise, so that one checkpoint serves all levels,
    and the influence functions are read from a table.
    """
    from .model import TNRD

    return TNRD()
