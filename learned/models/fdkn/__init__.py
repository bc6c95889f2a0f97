"""The registration of fdkn."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...pretrained import Pretrained
from ...registry import network

if TYPE_CHECKING:
    from torch import nn


@network("fdkn", slow=True, pretrained=[Pretrained("fdkn")])
def build_fdkn() -> nn.Module:
    """Fast deformable kernel network: nine learned positions and weights per pixel, from 4x4 pixel-unshuffled images.

    Kim, Ponce and Ham, "Deformable kernel networks for joint image filtering", IJCV 2021.

    Beyond the paper: it gets the high frequencies of target and guide, and its positions are measured in samples.
    One checkpoint serves all scales.
    """
    from .model import FDKN

    return FDKN()
