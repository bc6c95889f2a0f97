"""The registration of fwm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...pretrained import Pretrained
from ...registry import network

if TYPE_CHECKING:
    from torch import nn


@network(
    "fwm",
    tasks=("upsample", "denoise"),
    pretrained=[Pretrained("fwm"), Pretrained("fwm:denoise", tasks=("denoise",)), Pretrained("fwm:nyu", preset="nyu")],
)
def build_fwm(
    sparse: bool = True,
    offsets: bool = True,
    normalised: bool = False,
    widths: Sequence[int] = (32, 48, 96, 128),
    blocks: int = 1,
) -> nn.Module:
    """Factorized weight matrix: y = (L + S) x, with L of rank 64 and S of 9 learned positions per pixel.

    Xu, Ma and Sun, "Learning factorized weight matrix for joint filtering", ICML 2020.

    The paper gives no widths. The encoder-decoder for L has 16, 16, 32 and 32 channels with batch norm, and the
    one for S has 32, 48, 96 and 128, with it if the recipe sets `normalised`, as in the pretrained weights. L spans
    one tile.

    Beyond the paper: y = x + g (Lx - x) + sum_t eta_t (x(p + kappa_t) - x(p)) with a learned gain g, so that rows
    sum to 1 and training starts at the aligned bicubic. The encoder-decoder for S gets local contrast and the
    sample positions instead of the raw images. One checkpoint serves all scales, and its recipe has Muon, crops
    at edges and synthetic depth and flow. A second one denoises both depth and photographs, at every noise level.
    The preset `nyu` is a specialist for NYU under `nearest-center`.
    """
    from .model import FWM

    return FWM(sparse, offsets, normalised, widths, blocks)
