"""The choice of encoder, which training and inference share."""

from __future__ import annotations

from jointbench.tensors import Batch

from .completion import encode_completion_inputs
from .denoising import encode_denoising_inputs
from .structures import DegradationInfo, Inputs
from .upsampling import encode_upsampling_inputs


def encode_inputs(batch: Batch, rows: slice, columns: slice, degradation: DegradationInfo | None = None) -> Inputs:
    """Return the inputs for one window of `batch`, from the encoder of its task.

    Args:
        batch: Nx1xhxw targets in the unit range, and their guides of 1 or 3 channels.
        rows: The window's rows on the guide's grid.
        columns: The window's columns.
        degradation: The holes and the noise for an informed network, which denoises by upsampling by 1. None for
            any other network.
    """
    target = batch.target.float()
    guide = batch.guide.float().expand(-1, 3, -1, -1)
    if batch.task == "complete":
        return encode_completion_inputs(target, batch.valid, guide, rows, columns)
    if batch.task == "denoise" and degradation is None:
        return encode_denoising_inputs(target, None if batch.self_guided else guide, batch.noise, rows, columns)
    return encode_upsampling_inputs(target, guide, batch.sampling, rows, columns, degradation)
