"""Tiled prediction, at the fastest precision of the device."""

from __future__ import annotations

from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

import jointbench as jb
from jointbench.tensors import Batch

from ..inputs import DegradationInfo, encode_inputs
from ..ops.precision import use_fast_convolutions
from .conditioning import condition_batch
from .loading import TrainedNetwork
from .tiling import OVERLAP, compute_tiles


def _predict_tiles(
    module: nn.Module, batch: Batch, degradation: DegradationInfo | None, tile_size: int, exact: bool
) -> Tensor:
    result = batch.target.new_zeros(len(batch.target), 1, *batch.shape, dtype=torch.float32)
    tiles = product(*(compute_tiles(size, tile_size) for size in batch.shape))
    for (rows, row_weights), (columns, column_weights) in tiles:
        inputs = encode_inputs(batch, rows, columns, degradation)
        with use_fast_convolutions(result.device, enabled=not exact):
            output = module(inputs)
        result[..., rows, columns] += output * row_weights.to(result)[:, None] * column_weights.to(result)
    return result


def _is_out_of_memory(error: Exception) -> bool:
    # torch raises OutOfMemoryError for a GPU, but a plain RuntimeError for the CPU.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)


def _predict_within_memory(
    module: nn.Module, batch: Batch, degradation: DegradationInfo | None, tile_size: int, exact: bool
) -> Tensor:
    while True:
        try:
            return _predict_tiles(module, batch, degradation, tile_size, exact)
        except (RuntimeError, MemoryError) as error:
            tile_size = min(tile_size, max(batch.shape)) // 2
            if not _is_out_of_memory(error) or tile_size < 2 * OVERLAP:
                raise


def predict(network: TrainedNetwork, problem: jb.Problem | Batch, *, tile_size: int, exact: bool = False) -> Any:
    """Run a network on overlapping tiles.

    Args:
        network: The module and the metadata of its training.
        problem: A single-channel problem, or a batch of them.
        tile_size: The approximate height and width of a tile. It is halved while the device runs out of memory.
        exact: Use torch's float32 convolutions instead of bfloat16 or Winograd's.

    Returns:
        An HxW array for a `Problem`, or an Nx1xHxW tensor for a `Batch`.
    """
    if isinstance(problem, jb.Problem):
        with torch.inference_mode():
            batch = Batch.from_problem(problem, next(network.module.parameters()).device)
            return predict(network, batch, tile_size=tile_size, exact=exact)[0, 0].numpy(force=True)
    results = [
        _predict_within_memory(network.module, batch, degradation, tile_size, exact)
        for batch, degradation in condition_batch(problem, network)
    ]
    return results[0] if len(results) == 1 else torch.cat(results)
