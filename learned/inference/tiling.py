"""Overlapping tiles and their blending weights."""

from collections.abc import Iterator

import torch
from torch import Tensor

OVERLAP = 64
# Tiles start on the pooling grid, so that they compute the same features where they overlap.
_ALIGNMENT = 16


def compute_tiles(size: int, tile_size: int) -> Iterator[tuple[slice, Tensor]]:
    """Yield tiles of about `tile_size` pixels along an axis of `size`, each with blending weights that sum to 1."""
    tile_count = max(-(-(size - OVERLAP) // (tile_size - OVERLAP)), 1)
    starts = sorted(
        {round(index * (size - OVERLAP) / tile_count / _ALIGNMENT) * _ALIGNMENT for index in range(tile_count)}
    )
    # The outer quarter of an overlap has border artifacts, and gets weight 0.
    ramp = ((torch.arange(OVERLAP) + 0.5) * (2 / OVERLAP) - 0.5).clamp(0, 1)
    for start, next_start in zip(starts, [*starts[1:], None], strict=True):
        stop = size if next_start is None else next_start + OVERLAP
        weights = torch.ones(stop - start)
        if start:
            weights[:OVERLAP] *= ramp
        if next_start is not None:
            weights[-OVERLAP:] *= 1 - ramp
        yield slice(start, stop), weights
