"""The inputs of an upsampling network: local contrast instead of raw values, and the positions of the samples."""

import math

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

import jointbench as jb
from jointbench.tensors import copy_to_device

from ..ops.differences import compute_gradient
from .structures import CONTRAST_FLOOR, DegradationInfo, Inputs, SamplingOperators, encode_color_distance

# Added to the local range in a hole, whose fill is flat.
_HOLE_RANGE = 0.08
# The minimum local range, in standard deviations of the noise.
_MIN_RANGE_IN_SIGMAS = 5
_SAMPLING_KIND_CODES = {"point": 0.0, "area": 0.5, "average": 1.0, "gaussian": 2.0}


def _extract_block(matrix: csr_array, rows: slice, columns: slice | None, reference: Tensor) -> tuple[Tensor, slice]:
    """Return `rows` of a banded matrix as a dense tensor like `reference`, and its columns: by default the nonzero."""
    row_starts = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(row_starts[0], row_starts[-1])
    indices = matrix.indices[entries]
    columns = columns or slice(indices.min(), indices.max() + 1)
    block = np.zeros((len(row_starts) - 1, columns.stop - columns.start), np.float32)
    block[np.arange(len(block)).repeat(np.diff(row_starts)), indices - columns.start] = matrix.data[entries]
    return copy_to_device(block, reference), columns


class _WindowAxis:
    """One axis of a window, and the linear maps between its pixels and the samples that affect them.

    Attributes:
        samples: The range of those samples.
        pixels: The range of pixels from which they are computed.
        cubic, linear: The upsampling matrices from `samples` to the window.
        downsampling: The matrix from `pixels` to `samples`.
        neighbor_indices: 2 x window size, the sample before and after each pixel, relative to `samples`.
        phase: 2 x window size, the sine and cosine of each pixel's position between those two.
        sample_mask: 1 at each pixel that is a point sample, otherwise 0.
    """

    def __init__(self, sampling: jb.Sampling, axis: int, window: slice, target: Tensor, guide: Tensor) -> None:
        sample_count = target.shape[2 + axis]
        sizes = (axis, sample_count, guide.shape[2 + axis])
        self._window = window
        self._full_cubic = sampling.build_upsampling_matrix(*sizes, "bicubic")
        self._full_downsampling = sampling.build_downsampling_matrix(*sizes)

        coordinates = sampling.compute_coordinates(axis, window.stop)[window]
        previous_indices = np.floor(coordinates + 1e-6).astype(np.int64)
        first_index, last_index = previous_indices[[0, -1]].clip(0, sample_count - 1)
        self.samples = slice(max(first_index - 2, 0), min(last_index + 4, sample_count))
        self.cubic, _ = _extract_block(self._full_cubic, window, self.samples, target)
        self.linear, _ = _extract_block(
            sampling.build_upsampling_matrix(*sizes, "bilinear"), window, self.samples, target
        )
        self.downsampling, self.pixels = _extract_block(self._full_downsampling, self.samples, None, target)

        neighbor_indices = np.stack([previous_indices, previous_indices + 1]).clip(0, sample_count - 1)
        self.neighbor_indices = copy_to_device(neighbor_indices - self.samples.start, target, torch.int64)
        fractions = coordinates - previous_indices
        angles = copy_to_device((2 * np.pi * fractions).astype(np.float32), target)
        self.phase = torch.stack([angles.sin(), angles.cos()])
        is_sample = (np.abs(fractions) < 1e-6) & (previous_indices >= 0) & (previous_indices < sample_count)
        self.sample_mask = copy_to_device(is_sample & (sampling.kind == "point"), target)

    def build_round_trip_matrix(self) -> tuple[Tensor, slice]:
        """Return the matrix that upsamples and then downsamples to `samples`, and the samples that it reads."""
        return _extract_block(self._full_downsampling @ self._full_cubic, self.samples, None, self.cubic)

    def build_window_matrices(self) -> tuple[Tensor, Tensor]:
        """Return `downsampling` restricted to the window, and `cubic` without the samples whose support leaves it."""
        padding = (self.pixels.start - self._window.start, self._window.stop - self.pixels.stop)
        downsampling = functional.pad(self.downsampling, padding)
        is_inside = downsampling.abs().sum(1) > 0.99 * self.downsampling.abs().sum(1)
        return downsampling, self.cubic * is_inside


def _build_sampling_operators(target: Tensor, y: _WindowAxis, x: _WindowAxis) -> SamplingOperators:
    row_round_trip, rows = y.build_round_trip_matrix()
    column_round_trip, columns = x.build_round_trip_matrix()
    residual = target[..., y.samples, x.samples] - row_round_trip @ target[..., rows, columns] @ column_round_trip.T
    row_downsampling, row_upsampling = y.build_window_matrices()
    column_downsampling, column_upsampling = x.build_window_matrices()
    matrices = (row_downsampling, column_downsampling, row_upsampling, column_upsampling)
    return SamplingOperators(residual, *(matrix.expand(len(target), 1, -1, -1) for matrix in matrices))


def _encode_degradation(
    degradation: DegradationInfo, local_range: Tensor, y: _WindowAxis, x: _WindowAxis
) -> tuple[Tensor, Tensor]:
    """Return `local_range` widened by the holes and the noise, and the two channels of `Inputs.flaws`."""
    zero = local_range.new_zeros(())
    hole_fraction = zero.expand_as(local_range)
    if degradation.valid_mask is not None:
        hole_mask = ~degradation.valid_mask[..., y.samples, x.samples]
        hole_fraction = y.linear @ (hole_mask.to(local_range) @ x.linear.T)
        local_range = local_range + _HOLE_RANGE * hole_fraction
    min_range = _MIN_RANGE_IN_SIGMAS * (zero + degradation.sigma)
    local_range = local_range.clamp_min(min_range)
    relative_noise = torch.where(min_range < 0, -1, min_range / local_range)
    return local_range, torch.cat([hole_fraction, relative_noise], 1)


def _encode_grid(sampling: jb.Sampling, y: _WindowAxis, x: _WindowAxis, base: Tensor) -> Tensor:
    constants = copy_to_device([math.log2(sampling.scale) / 2 - 1.5, _SAMPLING_KIND_CODES[sampling.kind]], base)
    channel_pairs = [y.phase[:, :, None], x.phase[:, None], constants[:, None, None]]
    return torch.cat([pair.expand(len(base), 2, *base.shape[2:]) for pair in channel_pairs], 1)


def encode_upsampling_inputs(
    target: Tensor,
    guide: Tensor,
    sampling: jb.Sampling,
    rows: slice,
    columns: slice,
    degradation: DegradationInfo | None = None,
) -> Inputs:
    """Return the inputs for the window `rows`, `columns` of the guide's grid. `Inputs` describes the channels.

    Args:
        target: Nx1xhxw in the unit range, with its holes filled.
        guide: Nx3xHxW in [0, 1].
        sampling: The positions and the kind of the target's samples.
        degradation: The holes and the noise for an informed network, or None for any other.
    """
    y = _WindowAxis(sampling, 0, rows, target, guide)
    x = _WindowAxis(sampling, 1, columns, target, guide)
    samples = target[..., y.samples, x.samples]
    sample_colors = y.downsampling @ guide[..., y.pixels, x.pixels] @ x.downsampling.T
    guide = guide[..., rows, columns].contiguous()

    sample_range = functional.max_pool2d(samples, 3, 1, 1) + functional.max_pool2d(-samples, 3, 1, 1) + CONTRAST_FLOOR
    sample_mean = functional.avg_pool2d(functional.pad(samples, (1, 1, 1, 1), mode="replicate"), 3, 1)
    upsampled = y.linear @ (torch.cat([sample_range, sample_mean, sample_colors], 1) @ x.linear.T)
    local_range, local_mean, blurred_guide = upsampled.split([1, 1, 3], 1)
    base = y.cubic @ (samples @ x.cubic.T)
    if degradation:
        local_range, flaws = _encode_degradation(degradation, local_range, y, x)
    else:
        flaws = base.new_zeros(len(base), 2, *base.shape[2:])

    sample_features = torch.cat([samples, sample_colors], 1)
    column_neighbors = [sample_features.index_select(3, indices) for indices in x.neighbor_indices]
    corners = [neighbor.index_select(2, indices) for indices in y.neighbor_indices for neighbor in column_neighbors]
    gradients = [compute_gradient(base, 2 + axis) * sampling.step[axis] for axis in (0, 1)]
    contrast = torch.cat([base - local_mean, *gradients, *(corner[:, :1] - base for corner in corners)], 1)
    distances = torch.cat([(corner[:, 1:] - guide).square().sum(1, keepdim=True) for corner in corners], 1)
    return Inputs(
        base=base,
        spread=local_range if degradation else local_range * (1 - y.sample_mask[:, None] * x.sample_mask),
        target=torch.cat([contrast * (3 / local_range), local_range.log() / 2 + 1], 1),
        guide=torch.cat([guide * 2 - 1, (guide - blurred_guide) * 6, encode_color_distance(distances)], 1),
        grid=_encode_grid(sampling, y, x, base),
        step=copy_to_device(sampling.step[::-1], base).view(1, 2, 1, 1).expand(len(base), 2, 1, 1),
        flaws=flaws,
        fit=_build_sampling_operators(target, y, x) if degradation else None,
    )
