"""Finite differences on tensors."""

import torch
from torch import Tensor
from torch.nn import functional


def compute_gradient(image: Tensor) -> Tensor:
    """Return the forward differences along x and y, stacked on a new first axis. They are 0 at the far border."""
    return torch.stack([image.diff(dim=-1, append=image[..., -1:]), image.diff(dim=-2, append=image[..., -1:, :])])


def compute_divergence(field: Tensor) -> Tensor:
    """Return the negative adjoint of `compute_gradient`, for a `field` that is 0 at the far border."""
    return functional.pad(field[0], (1, 0)).diff(dim=-1) + functional.pad(field[1], (0, 0, 1, 0)).diff(dim=-2)
