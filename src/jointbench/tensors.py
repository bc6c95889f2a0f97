"""Problems as batches of torch tensors: on any device, and differentiable."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from torch import Tensor

from .image.color import LUMA, reduce_guide_channels
from .image.namespace import convert_to_numpy
from .image.noise import estimate_noise
from .image.sampling import Kernel, Sampling
from .problem import Problem
from .typedefs import Task


def _resample_batch(batch: Tensor, row_matrix: csr_array, column_matrix: csr_array) -> Tensor:
    """Multiply the two spatial dimensions of NxCxHxW by banded matrices, one tap at a time."""
    for dim, matrix in ((3, column_matrix), (2, row_matrix)):
        entries = np.arange(np.diff(matrix.indptr).max())[:, None] + matrix.indptr[:-1]
        # Rows with fewer taps are padded with entry 0 at weight 0.
        tap_mask = entries < matrix.indptr[1:]
        entries = np.where(tap_mask, entries, 0)
        indices = torch.from_numpy(matrix.indices[entries].astype(np.int64)).to(batch.device)
        weights = torch.from_numpy(np.where(tap_mask, matrix.data[entries], 0)).to(batch)
        if dim == 2:
            weights = weights[..., None]
        total = batch.index_select(dim, indices[0]) * weights[0]
        for tap_indices, tap_weights in zip(indices[1:], weights[1:], strict=True):
            total.addcmul_(batch.index_select(dim, tap_indices), tap_weights)
        batch = total
    return batch


def copy_to_device(values: ArrayLike, reference: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Return `values` on the device of `reference`, in `dtype` or its dtype. The copy does not synchronize CUDA."""
    host_tensor = torch.from_numpy(np.asarray(values)).to(dtype or reference.dtype)
    return host_tensor.to(reference.device, non_blocking=reference.is_cuda)


def compute_luma(rgb: Tensor) -> Tensor:
    """Return the Nx1xHxW luma of Nx3xHxW. It copies no constant to the device, which CUDA graph capture forbids."""
    red, green, blue = (plane * float(weight) for plane, weight in zip(rgb.split(1, 1), LUMA, strict=True))
    return red + green + blue


def as_array(image: Tensor) -> np.ndarray:
    """Return a CxHxW tensor as an HxWxC array on the host."""
    return convert_to_numpy(image.permute(1, 2, 0))


def _convert_to_batch(image: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(np.atleast_3d(image).transpose(2, 0, 1).copy())[None].to(device)


@dataclass(frozen=True, eq=False)
class Batch:
    """What a `differentiable` method receives instead of a `Problem`: the same attributes, as NxCxHxW tensors."""

    target: Tensor
    guide: Tensor
    sampling: Sampling
    valid: Tensor
    sigma: float | None = None
    task: Task = "upsample"
    self_guided: bool = False
    sample_weights: Tensor | None = None

    @classmethod
    def from_problem(cls, problem: Problem, device: torch.device) -> Batch:
        """Return `problem` as a batch of one item on `device`."""
        weights = problem.sample_weights
        return cls(
            target=_convert_to_batch(problem.target, device),
            guide=_convert_to_batch(problem.raw_guide, device) * float(problem.guide_scale_factor),
            sampling=problem.sampling,
            valid=_convert_to_batch(problem.valid, device),
            sigma=problem.sigma,
            task=problem.task,
            self_guided=problem.self_guided,
            sample_weights=None if weights is None else _convert_to_batch(weights, device),
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the result."""
        return self.guide.shape[2], self.guide.shape[3]

    @property
    def scale(self) -> float:
        """The distance between samples, in guide pixels."""
        return self.sampling.scale

    @property
    def device(self) -> str:
        """The name of the tensors' device."""
        return str(self.target.device)

    @cached_property
    def confidence(self) -> Tensor:
        """Nx1xhxw in [0, 1]: 0 in holes, and elsewhere the user's weight or 1."""
        valid = self.valid.to(self.target.dtype)
        return valid if self.sample_weights is None else valid * self.sample_weights

    @cached_property
    def noise(self) -> float:
        """`sigma` if it is known, and otherwise the estimate for the first item."""
        if self.sigma is not None:
            return self.sigma
        return estimate_noise(as_array(self.target[0]), as_array(self.valid[0])[..., 0])

    def upsampled(self, kernel: Kernel = "bicubic") -> Tensor:
        """Return the target interpolated by `kernel` onto the guide's grid, from the samples' true positions."""
        matrices = (
            self.sampling.build_upsampling_matrix(axis, self.target.shape[2 + axis], self.shape[axis], kernel)
            for axis in (0, 1)
        )
        return _resample_batch(self.target, *matrices)

    def downsample_guide(self) -> Tensor:
        """Return the guide on the target's grid, sampled as the target was."""
        matrices = (
            self.sampling.build_downsampling_matrix(axis, self.target.shape[2 + axis], self.shape[axis])
            for axis in (0, 1)
        )
        return _resample_batch(self.guide, *matrices)

    def with_centered_sampling(self) -> Batch:
        """Return this batch with each sample assumed to lie at the center of its block."""
        return replace(self, sampling=Sampling.centered(self.target.shape[2:], self.shape, self.sampling.kind))

    def with_grayscale_guide(self) -> Batch:
        """Return this batch with the BT.601 luma of its guide as the guide."""
        if self.guide.shape[1] == 1:
            return self
        rgb = reduce_guide_channels(self.guide.permute(0, 2, 3, 1), 3).permute(0, 3, 1, 2)
        return replace(self, guide=compute_luma(rgb))
