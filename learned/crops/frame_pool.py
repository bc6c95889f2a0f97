"""Training frames in device memory, and random crops of them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

import jointbench as jb
from jointbench.data.samples import LoadedSample
from jointbench.image.color import reduce_guide_channels
from jointbench.image.holes import compute_valid_mask, fill_holes

from ..ops.differences import compute_gradient
from .rng import BatchRng

_EDGE_POINT_COUNT = 512
_EDGE_STRIDE = 4


class Crops(NamedTuple):
    """Crops before degradation.

    Attributes:
        truth: Nx1xHxW in about the unit range, with its holes filled.
        valid_mask: Nx1xHxW, false in those holes. None if there are none.
        guide: Nx3xHxW in [0, 1].
    """

    truth: Tensor
    valid_mask: Tensor | None
    guide: Tensor


def find_edge_points(truth: Tensor) -> Tensor:
    """Return Nx2 pixel coordinates in the HxW CPU tensor `truth`, with a density that grows with its gradient."""
    coarse = truth[::_EDGE_STRIDE, ::_EDGE_STRIDE]
    magnitudes = torch.hypot(compute_gradient(coarse, 0), compute_gradient(coarse, 1)).numpy()
    cumulative = np.cumsum(magnitudes.astype(np.float64) ** 1.5 + 1e-9)
    levels = (np.arange(_EDGE_POINT_COUNT, dtype=np.float32) + 0.5) * np.float32(cumulative[-1] / _EDGE_POINT_COUNT)
    coordinates = np.unravel_index(np.searchsorted(cumulative, levels), coarse.shape)
    return torch.from_numpy(np.stack(coordinates, 1) * _EDGE_STRIDE)


def draw_crop_corners(
    rng: BatchRng, frame_indices: Tensor, sizes: Tensor, edge_points: Tensor, edge_probability: float
) -> Tensor:
    """Return the Nx2 top left corners of crops of the frames `frame_indices`.

    Args:
        rng: The random numbers of the N crops.
        frame_indices: N indices into `sizes` and `edge_points`.
        sizes: The height and width of each frame.
        edge_points: The stacked results of `find_edge_points`.
        edge_probability: The probability that a crop contains one of its frame's edge points.
    """
    crop_size = rng.crop_size
    size = sizes[frame_indices]
    is_at_edge = rng.draw_bernoulli(edge_probability, shape=[1])
    edge_point = edge_points[frame_indices, rng.draw_indices(_EDGE_POINT_COUNT)]
    anchor = torch.where(is_at_edge, edge_point, rng.draw_indices(size, [2]))
    corner = anchor - crop_size // 8 - rng.draw_indices(crop_size - crop_size // 4, [2])
    return corner.clamp_min(0).minimum(size - crop_size)


def check_crop_size(sample: LoadedSample, crop_size: int) -> None:
    """Raise `InputError` if `sample` is smaller than `crop_size` on either axis."""
    height, width = sample.truth.shape[:2]
    if min(height, width) < crop_size:
        raise jb.InputError(f"{sample.name} is {width}x{height}, which is smaller than crop={crop_size}")


def _pack_pixels(guide: Tensor, valid_mask: Tensor) -> Tensor:
    """Return each pixel's 8-bit RGB and validity as one int32, so that a single gather reads both."""
    pixels = torch.empty(*valid_mask.shape, 4, dtype=torch.uint8, device=guide.device)
    pixels[..., :3] = guide if guide.dtype == torch.uint8 else (guide.clamp(0, 1) * 255).round()
    pixels[..., 3] = valid_mask
    return pixels.view(torch.int32).flatten()


class FramePool:
    """One frame for each channel of each sample's ground truth, scaled to the unit range.

    Attributes:
        is_guided: Whether the samples have guides. Either all of them have, or none.
        value_ranges: The range of each frame, in the samples' unit.
    """

    def __init__(self, samples: Sequence[LoadedSample], crop_size: int, device: torch.device) -> None:
        planes = [(sample, plane) for sample in samples for plane in np.moveaxis(np.atleast_3d(sample.truth), 2, 0)]
        starts = [0, *accumulate(plane.size for _, plane in planes)]
        self.is_guided = samples[0].guide is not None
        self.value_ranges: list[float] = []
        self._truth = torch.empty(starts[-1], device=device)
        self._pixels = torch.empty(starts[-1], dtype=torch.int32, device=device)
        edge_points = []
        for start, (sample, plane) in zip(starts, planes, strict=False):
            check_crop_size(sample, crop_size)
            valid_mask = compute_valid_mask(plane)
            needs_fill = valid_mask.any() and not valid_mask.all()
            truth = torch.from_numpy(fill_holes(plane, valid_mask) if needs_fill else np.where(valid_mask, plane, 0))
            self.value_ranges.append(float(truth.max() - truth.min()) or 1)
            truth = (truth - truth.min()) / self.value_ranges[-1]
            guide = truth[..., None] if sample.guide is None else torch.tensor(reduce_guide_channels(sample.guide, 3))
            frame = slice(start, start + plane.size)
            self._pixels[frame] = _pack_pixels(guide.to(device), torch.from_numpy(valid_mask).to(device))
            self._truth[frame] = truth.flatten()
            edge_points.append(find_edge_points(truth))
        self._edge_points = torch.stack(edge_points).to(device)
        self._starts = torch.tensor(starts, device=device)
        self._sizes = torch.tensor([plane.shape for _, plane in planes], device=device)

    def sample_crops(
        self, rng: BatchRng, *, edge_probability: float, flip_probability: float, random_rotation: bool
    ) -> Crops:
        """Return random crops.

        Args:
            rng: Gives the count and the size of the crops.
            edge_probability: The probability that a crop contains an edge of the ground truth.
            flip_probability: The probability of a horizontal flip.
            random_rotation: Also flip vertically and transpose, each with probability 0.5.
        """
        size = rng.crop_size
        frames = rng.draw_indices(len(self.value_ranges))
        corners = draw_crop_corners(rng, frames, self._sizes, self._edge_points, edge_probability)
        y, x = (corners[..., None] + torch.arange(size, device=rng.device)).unbind(1)
        y = torch.where(rng.draw_bernoulli(0.5 if random_rotation else 0, shape=[1]), y.flip(1), y)
        x = torch.where(rng.draw_bernoulli(flip_probability, shape=[1]), x.flip(1), x)
        row_starts = self._starts[frames, None] + y * self._sizes[frames, 1:]
        indices = (row_starts[:, :, None] + x[:, None])[:, None]
        if random_rotation:
            indices = torch.where(rng.draw_bernoulli(0.5), indices.mT, indices).contiguous()
        pixels = self._pixels[indices].view(torch.uint8).view(-1, size, size, 4).permute(0, 3, 1, 2).contiguous()
        return Crops(self._truth[indices], pixels[:, 3:] > 0, pixels[:, :3] / 255)
