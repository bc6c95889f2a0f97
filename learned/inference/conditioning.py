"""Describing a batch to a network in the terms of its training: the task, the sampling kind, holes and noise."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import torch

from jointbench.image.sampling import Kind, Sampling
from jointbench.tensors import Batch

from ..checkpoint import CheckpointMetadata
from ..inputs import DegradationInfo
from .estimation import estimate_white_noise_sigma, is_point_sampled
from .loading import TrainedNetwork, is_informed


def select_sampling_kind(sampling: Sampling, metadata: CheckpointMetadata) -> Kind:
    """Return the kind of `sampling`, or the nearest kind that the weights of `metadata` were trained on."""
    if sampling.kind == "area" or (sampling.kind == "average" and sampling.assumed):
        # Most sensors and resizing functions give block means, so "area" is the default for weights that know it.
        return "area" if "area" in metadata.protocols else "average"
    return sampling.kind


def _adapt_to_training(batch: Batch, network: TrainedNetwork) -> Batch:
    """Return `batch` with a task and a sampling kind that the weights were trained on."""
    metadata = network.metadata
    kind = select_sampling_kind(batch.sampling, metadata)
    task = "upsample" if batch.task == "complete" and metadata.task != "complete" else batch.task
    return replace(batch, sampling=replace(batch.sampling, kind=kind), task=task)


def _infer_sampling_kinds(batch: Batch) -> Iterator[Batch]:
    """Yield each item of `batch`, with the kind "point" if its edges indicate point samples."""
    for target, guide, valid_mask in zip(batch.target, batch.guide, batch.valid, strict=True):
        has_points = is_point_sampled(target[0].numpy(force=True), valid_mask[0].numpy(force=True))
        sampling = replace(batch.sampling, kind="point" if has_points else batch.sampling.kind, assumed=False)
        yield replace(batch, target=target[None], guide=guide[None], valid=valid_mask[None], sampling=sampling)


def _describe_degradation(batch: Batch) -> DegradationInfo:
    valid_mask = None if batch.valid.all() else batch.valid
    if batch.task == "denoise" or batch.sigma is not None:
        return DegradationInfo(valid_mask, batch.noise)
    items = zip(batch.target[:, 0].numpy(force=True), batch.valid[:, 0].numpy(force=True), strict=True)
    sigmas = torch.tensor([estimate_white_noise_sigma(*item) for item in items], dtype=torch.float32)
    return DegradationInfo(valid_mask, sigmas.view(-1, 1, 1, 1).to(batch.target.device))


def condition_batch(batch: Batch, network: TrainedNetwork) -> list[tuple[Batch, DegradationInfo | None]]:
    """Return the arguments of `encode_inputs` for `batch`.

    Returns:
        Consecutive parts of `batch`, each with its holes and noise if `network` is informed. There is one part per
        item if the sampling kind has to be inferred, and otherwise a single part.
    """
    batch = _adapt_to_training(batch, network)
    if not is_informed(network.module) or batch.task == "complete":
        return [(batch, None)]
    needs_inference = batch.sampling.assumed and batch.sampling.kind != "point"
    parts = _infer_sampling_kinds(batch) if needs_inference else [batch]
    return [(part, _describe_degradation(part)) for part in parts]
