"""The registration of dncnn."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...pretrained import Pretrained
from ...registry import network

if TYPE_CHECKING:
    from torch import nn


@network("dncnn", tasks=("denoise",), slow=True, pretrained=[Pretrained("dncnn", tasks=("denoise",))])
def build_dncnn() -> nn.Module:
    """Seventeen layers with batch norm that predict the noise. It ignores the guide.

    Zhang, Zuo, Chen, Meng and Zhang, "Beyond a Gaussian denoiser", TIP 2017.

    Beyond the paper: it gets high frequencies in units of the noise, so that one checkpoint serves all levels, and
    its layers start near the identity.
    """
    from .model import DnCNN

    return DnCNN()
