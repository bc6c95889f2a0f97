"""The registration of jointnet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...pretrained import Pretrained
from ...registry import network

if TYPE_CHECKING:
    from torch import nn


@network(
    "jointnet",
    tasks=("upsample", "denoise", "complete"),
    pretrained=[
        Pretrained("jointnet:complete", tasks=("complete",)),
        Pretrained("jointnet:denoise", tasks=("denoise",), guided=True),
        Pretrained("jointnet:photos", tasks=("denoise",), guided=False),
        Pretrained("jointnet", tasks=("upsample", "denoise")),
        Pretrained("jointnet:nyu", preset="nyu"),
    ],
)
def build_jointnet(
    widths: Sequence[int] = (16, 48, 80, 112, 128),
    blocks: Sequence[int] = (0, 1, 1, 2, 1),
    mix: bool = True,
    informed: bool = True,
    rounds: int = 3,
    normalised: bool = True,
) -> nn.Module:
    """One small network for any ratio from 1 to 16 and any kind of target, with noise, holes and a misleading guide.

    A residual U-Net whose last layer predicts, at each pixel, weights for the nearest samples and the guide's detail.
    A data-consistency step then back-projects the residual at the samples. Its inputs include the holes, the noise
    level, and whether the samples are points or averages; the last two are estimated from the target unless they are
    specified. The general checkpoint upsamples. Completion, guided denoising and unguided denoising have separate
    checkpoints, and the preset `nyu` is a specialist for NYU under `bicubic-aa`.
    """
    from .model import JointNet

    return JointNet(
        widths, blocks, mixes_inputs=mix, informed=informed, refinement_iterations=rounds, batch_norm=normalised
    )
