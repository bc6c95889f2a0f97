"""The registration of nlrn."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...pretrained import Pretrained
from ...registry import network

if TYPE_CHECKING:
    from torch import nn


@network("nlrn", tasks=("denoise",), slow=True, pretrained=[Pretrained("nlrn", tasks=("denoise",))])
def build_nlrn() -> nn.Module:
    """Non-local recurrent network: twelve steps of attention and two convolutions. It ignores the guide.

    Liu, Wen, Fan, Loy and Huang, "Non-local recurrent network for image restoration", NeurIPS 2018.

    A pixel attends to a 43x43 window that holds it and that moves at each step, not to one centered on it, and no
    correlations are passed from step to step. Beyond the paper: it gets high frequencies in units of the noise, so
    that one checkpoint serves all levels.
    """
    from .model import NLRN

    return NLRN()
