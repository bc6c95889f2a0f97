"""Dispatch between NumPy and torch, for the steps that arrays and tensors share."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

# A NumPy array or a torch tensor. Naming `Tensor` here would import torch.
type ArrayOrTensor = Any


def is_tensor(value: object) -> bool:
    """Return whether `value` is a torch tensor, without importing torch."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def get_namespace(image: ArrayOrTensor) -> Any:
    """Return the module whose functions operate on `image`: `numpy` or `torch`."""
    return sys.modules["torch"] if is_tensor(image) else np


def convert_to_numpy(image: ArrayOrTensor) -> np.ndarray:
    """Return the values of `image` on the host, detached from any gradient."""
    if not is_tensor(image):
        return np.asarray(image)
    torch = sys.modules["torch"]
    return (image.float() if image.dtype == torch.bfloat16 else image).numpy(force=True)


def convert_like(array: np.ndarray, reference: ArrayOrTensor) -> ArrayOrTensor:
    """Return `array` in the namespace and on the device of `reference`, keeping its dtype."""
    return sys.modules["torch"].tensor(array, device=reference.device) if is_tensor(reference) else array


def take_indices(image: ArrayOrTensor, indices: np.ndarray, axis: int) -> ArrayOrTensor:
    """Return the slices of `image` at the one-dimensional `indices` along `axis`."""
    return image.index_select(axis, convert_like(indices, image)) if is_tensor(image) else image.take(indices, axis)


def split_row_bands(image: np.ndarray) -> list[slice]:
    """Return slices of about 256 kB of rows each, so that several NumPy passes over a band stay in the cache."""
    band_height = max(2**18 // image[0].nbytes, 1)
    return [slice(top, top + band_height) for top in range(0, len(image), band_height)]
