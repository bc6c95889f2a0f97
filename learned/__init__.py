"""Networks, their predictor and their trainer."""

import os
from typing import TYPE_CHECKING

import lazy_loader

from jointbench.plugins.registry import set_default

from . import commands
from .models import djf, dmsg, dncnn, fdkn, fwm, jcnp, jointnet, nlrn, pac, svlrm, tnrd  # noqa: F401
from .registry import network

if TYPE_CHECKING:
    from .crops.dataset import CropDataset

# Without huge pages, page faults take a third of a network's time on a CPU. torch reads this at its first allocation.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
set_default("upsampling_method", "jointnet")

# CropDataset imports torch, which listing the networks does not need.
__getattr__, _, _ = lazy_loader.attach(__name__, submod_attrs={"crops.dataset": ["CropDataset"]})

__all__ = ["CropDataset", "commands", "network"]
