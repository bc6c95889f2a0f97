"""Finite differences."""

import torch
from torch import Tensor


def compute_gradient(image: Tensor, dim: int) -> Tensor:
    """Return the central differences of `image` along `dim`, or zeros if that dimension has size 1."""
    return torch.gradient(image, dim=dim)[0] if image.shape[dim] > 1 else torch.zeros_like(image)
