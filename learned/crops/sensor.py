"""Training crops from a sensor's own targets.

A crop is a window of a whole frame, encoded exactly as the predictor encodes it, so the ratio may be fractional.
Crops are never flipped, because a sensor's misalignment has a direction that the network has to learn.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from jointbench.data.protocols import resolve_protocol
from jointbench.data.samples import DegradedSample, LoadedSample
from jointbench.filtering.array_pipeline import ArrayPipeline
from jointbench.image.color import reduce_guide_channels
from jointbench.image.holes import compute_valid_mask, fill_holes
from jointbench.tensors import Batch

from ..inference.conditioning import condition_batch
from ..inference.loading import TrainedNetwork
from ..inputs import DegradationInfo, encode_inputs
from ..recipe import Recipe
from .batches import TrainingBatch, pad_sampling_operators
from .degradations import draw_gamma
from .frame_pool import check_crop_size, draw_crop_corners, find_edge_points
from .rng import BatchRng

# A window reads up to this many samples more than it has pixels, at ratio 1.
_SAMPLE_MARGIN = 8


class _SensorFrame(NamedTuple):
    """One channel of one sample. `truth` is 1x1xHxW on the scale of `batch.target`, NaN in its holes."""

    batch: Batch
    degradation: DegradationInfo | None
    truth: Tensor
    edge_points: Tensor


def _prepare_frames(degraded: DegradedSample, network: TrainedNetwork, device: torch.device) -> Iterator[_SensorFrame]:
    """Yield each channel of `degraded`, normalized and conditioned as it is for a prediction."""
    guide = None if degraded.guide is None else reduce_guide_channels(degraded.guide, 3)
    pipeline = ArrayPipeline(degraded.target, guide, degraded.sampling, "upsample")
    for channel, plane in enumerate(np.moveaxis(np.atleast_3d(degraded.truth), 2, 0)):
        problem, offset, value_range = pipeline.get_problem(channel)
        ((batch, degradation),) = condition_batch(Batch.from_problem(problem, device), network)
        truth = (plane - offset) / (value_range or np.float32(1))
        valid_mask = compute_valid_mask(truth)
        filled = fill_holes(truth, valid_mask) if valid_mask.any() else np.zeros_like(truth)
        edge_points = find_edge_points(torch.from_numpy(filled))
        yield _SensorFrame(batch, degradation, torch.from_numpy(truth)[None, None].to(device), edge_points)


class SensorCropSampler:
    """The frames of a recipe whose protocol takes the samples' own targets.

    Args:
        recipe: Gives the protocol, the crop size and the augmentations.
        samples_by_suite: The samples of each of `recipe.training_suites`.
        network: Determines how the frames are conditioned.
        device: Where the frames are stored and encoded.

    Raises:
        InputError: A sample has no target, or is smaller than the crop.
    """

    def __init__(
        self,
        recipe: Recipe,
        samples_by_suite: Mapping[str, Sequence[LoadedSample]],
        network: TrainedNetwork,
        device: torch.device,
    ) -> None:
        self._recipe = recipe
        self._frames: list[_SensorFrame] = []
        self._frame_weights: dict[int, float] = {}
        protocol = resolve_protocol(next(iter(recipe.protocols)))
        scale_weights = recipe.scales if protocol.has_variable_scale else {1: 1.0}
        for suite_name, samples in samples_by_suite.items():
            sample_weight = recipe.compute_sample_weight(suite_name, len(samples))
            for sample in samples:
                for scale, scale_weight in scale_weights.items():
                    degraded = protocol.degrade_sample(sample, scale)
                    check_crop_size(replace(sample, truth=degraded.truth), recipe.crop_size)
                    for frame in _prepare_frames(degraded, network, device):
                        self._frame_weights[len(self._frames)] = sample_weight * scale_weight
                        self._frames.append(frame)
        self._sizes = torch.tensor([frame.batch.shape for frame in self._frames], device=device)
        self._edge_points = torch.stack([frame.edge_points for frame in self._frames]).to(device)

    def _encode_crop(self, frame: _SensorFrame, top: int, left: int, gamma: Tensor) -> TrainingBatch:
        size = self._recipe.crop_size
        rows = slice(top, top + size)
        columns = slice(left, left + size)
        batch = replace(frame.batch, guide=frame.batch.guide**gamma) if self._recipe.gamma_jitter else frame.batch
        inputs = pad_sampling_operators(encode_inputs(batch, rows, columns, frame.degradation), size + _SAMPLE_MARGIN)
        return TrainingBatch(inputs, frame.truth[..., rows, columns], frame.truth.new_tensor([[1, 0]]))

    def draw_encoded_crops(self, rng: BatchRng) -> TrainingBatch:
        """Return `rng.crop_count` encoded crops."""
        recipe = self._recipe
        frame_indices = [rng.choose_weighted(self._frame_weights) for _ in range(rng.crop_count)]
        index_tensor = torch.tensor(frame_indices, device=rng.device)
        corners = draw_crop_corners(rng, index_tensor, self._sizes, self._edge_points, recipe.edge_crop_probability)
        crops = [
            self._encode_crop(self._frames[index], top, left, gamma).to_tensors()
            for index, (top, left), gamma in zip(
                frame_indices, corners.tolist(), draw_gamma(rng, recipe.gamma_jitter), strict=True
            )
        ]
        return TrainingBatch.from_tensors([torch.cat(tensors) for tensors in zip(*crops, strict=True)])
