"""Upsampling of a label map by votes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..image.holes import compute_valid_mask
from ..image.validation import MAX_CHANNELS, convert_guide, convert_target, validate_image
from .array_pipeline import apply_to_arrays
from .methods import Method
from .options import ApplyOptions

# Bounds the memory of one call to the method: 128 MB of votes.
_MAX_VOTES_PER_CALL = 2**25


def _index_labels(label_map: np.ndarray, valid_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct labels of an hxw or hxwxC map, and the hxw index of each sample's label (-1 in holes)."""
    labels, inverse = np.unique(label_map[valid_mask], axis=0 if label_map.ndim == 3 else None, return_inverse=True)
    if not 1 <= len(labels) <= MAX_CHANNELS:
        raise InputError(f"labels=True requires 1 to {MAX_CHANNELS} distinct labels, but the target has {len(labels)}")
    label_indices = np.full(valid_mask.shape, -1)
    label_indices[valid_mask] = inverse.ravel()
    return labels, label_indices


def apply_to_labels(target: ArrayLike, guide: ArrayLike | None, method: Method, options: ApplyOptions) -> np.ndarray:
    """Implement `jointbench.apply` with `labels=True`: filter each label's indicator, and keep the largest.

    Returns:
        The labels on the guide's grid, in the dtype of `target`. With several channels, a label is a whole pixel.

    Raises:
        InputError: There is no guide, or the target has more than `MAX_CHANNELS` labels.
    """
    if guide is None:
        raise InputError("labels=True requires a guide")
    guide = convert_guide(guide)
    holes = None if isinstance(options.holes, str) else options.holes  # every number is a label unless it is named
    valid_mask = compute_valid_mask(convert_target(target, "the target", True, holes))
    labels, label_indices = _index_labels(validate_image(np.asarray(target), "the target"), valid_mask)
    vote_options = replace(options, holes=None if valid_mask.all() else ~valid_mask, labels=False, sharp=False)
    best_votes = np.full(guide.shape[:2], -np.inf, np.float32)
    best_indices = np.zeros(guide.shape[:2], np.intp)
    chunk_size = max(_MAX_VOTES_PER_CALL // best_votes.size, 1)
    for start in range(0, len(labels), chunk_size):
        indicators = label_indices[..., None] == np.arange(start, min(start + chunk_size, len(labels)))
        votes = apply_to_arrays(indicators, guide, method, vote_options)
        winners = votes.argmax(axis=2)
        winning_votes = np.take_along_axis(votes, winners[..., None], axis=2)[..., 0]
        np.copyto(best_indices, winners + start, where=winning_votes > best_votes)
        np.maximum(best_votes, winning_votes, out=best_votes)
    return labels[best_indices]
