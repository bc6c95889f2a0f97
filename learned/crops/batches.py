"""Encoded training batches. Each depends only on the recipe and its step, so that a run resumes exactly."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..inputs import UNKNOWN_SIGMA, DegradationInfo, Inputs, SamplingOperators, encode_inputs
from ..recipe import Recipe
from .rng import BatchRng
from .sampler import CropSampler, DegradedCrops

# Masks and colors have far larger errors than depth, and would dominate the gradient.
_SCENE_TYPE_WEIGHTS = {"mask": 0.3, "color": 0.5}


class TrainingBatch(NamedTuple):
    """The data of one optimization step.

    Attributes:
        inputs: The network's inputs.
        truth: Nx1xHxW, NaN in its holes.
        loss_weights: Nx2, the weights of each crop's RMSE and of its mean absolute error.
    """

    inputs: Inputs
    truth: Tensor
    loss_weights: Tensor

    def to_tensors(self) -> list[Tensor]:
        """Return all tensors as a flat list."""
        return [self.truth, self.loss_weights, *self.inputs[:-1], *(self.inputs.fit or ())]

    @classmethod
    def from_tensors(cls, tensors: Sequence[Tensor]) -> TrainingBatch:
        """Return the batch whose `to_tensors` gives `tensors`."""
        truth, loss_weights, *input_tensors = tensors
        field_count = len(Inputs._fields) - 1
        operators = SamplingOperators(*input_tensors[field_count:]) if input_tensors[field_count:] else None
        return cls(Inputs._make([*input_tensors[:field_count], operators]), truth, loss_weights)


def pad_sampling_operators(inputs: Inputs, size: int) -> Inputs:
    """Zero-pad the operators of `inputs` to `size` samples per axis, so that crops of different scales stack."""
    if inputs.fit is None:
        return inputs
    height, width = inputs.base.shape[2:]
    shapes = [(size, size), (size, height), (size, width), (height, size), (width, size)]
    matrices = (
        functional.pad(matrix, (0, shape[1] - matrix.shape[3], 0, shape[0] - matrix.shape[2]))
        for matrix, shape in zip(inputs.fit, shapes, strict=True)
    )
    return inputs._replace(fit=SamplingOperators(*matrices))


def _compute_loss_weights(crops: DegradedCrops, is_informed: bool) -> tuple[float, float]:
    """Return the weights of the RMSE and the mean absolute error, which equalize scales and noise levels."""
    batch = crops.batch
    if batch.task == "complete":
        return 1, 0.5
    if batch.task == "denoise" and not is_informed:
        weight = (0.06 / max(batch.noise, 0.01)) ** 0.7
    else:
        hole_term = 1 if crops.has_holes else 0
        weight = (8 / max(batch.scale, 3)) ** 0.5 / (1 + 15 * batch.noise + hole_term)
    weight *= _SCENE_TYPE_WEIGHTS.get(crops.scene_type, 1)
    return (0, weight) if crops.scene_type == "flow" else (weight, 0)


def draw_encoded_crops(sampler: CropSampler, is_informed: bool, rng: BatchRng) -> TrainingBatch:
    """Return `rng.crop_count` crops of `sampler`, encoded for a network that `is_informed` or not."""
    crops = sampler.draw_crops(rng)
    batch = crops.batch
    degradation = None
    if is_informed and batch.task != "complete":
        # At inference the noise level is often not known, so it is often withheld here.
        is_sigma_known = batch.task == "denoise" or rng.numpy_rng.random() < (0.8 if batch.noise else 0.05)
        valid_mask = batch.valid if crops.has_holes else None
        degradation = DegradationInfo(valid_mask, batch.noise if is_sigma_known else UNKNOWN_SIGMA)
    window = slice(0, rng.crop_size)
    inputs = pad_sampling_operators(encode_inputs(batch, window, window, degradation), rng.crop_size)
    loss_weights = crops.truth.new_tensor(_compute_loss_weights(crops, is_informed)).expand(rng.crop_count, 2)
    return TrainingBatch(inputs, crops.truth, loss_weights)


class BatchGenerator:
    """Generates the batches of `recipe.steps_per_chunk` steps at a time.

    Each index in the batch keeps its suite, protocol, scale and corruptions for a chunk, so that its crops for all
    those steps are computed in one vectorized call of `draw_crops`.
    """

    def __init__(self, recipe: Recipe, draw_crops: Callable[[BatchRng], TrainingBatch], device: torch.device) -> None:
        self._recipe = recipe
        self._draw_crops = draw_crops
        self._device = device

    def generate_chunk(self, chunk_index: int, step_count: int | None = None) -> list[TrainingBatch]:
        """Return the batches of chunk `chunk_index`: `step_count` of them, by default `recipe.steps_per_chunk`."""
        recipe = self._recipe
        step_count = step_count or recipe.steps_per_chunk
        seeds = ([recipe.seed, chunk_index, batch_index] for batch_index in range(recipe.batch_size))
        groups = (self._draw_crops(BatchRng(seed, step_count, recipe.crop_size, self._device)) for seed in seeds)
        stacks = [torch.stack(tensors, 1) for tensors in zip(*(group.to_tensors() for group in groups), strict=True)]
        return [TrainingBatch.from_tensors(tensors) for tensors in zip(*stacks, strict=True)]
