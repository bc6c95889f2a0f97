"""Loading the training and validation samples of a recipe."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import jointbench as jb
from jointbench.data.samples import LoadedSample, Sample
from jointbench.hashing import compute_hash
from jointbench.plugins.resolution import resolve_suite

from ..recipe import Recipe

SamplesBySuite = Mapping[str, Sequence[LoadedSample]]


def reject_test_suites(suite_names: Iterable[str]) -> None:
    """Raise `InputError` if one of `suite_names` is a test suite."""
    for suite in map(resolve_suite, suite_names):
        if suite.split == "test":
            raise jb.InputError(f"{suite.name} is a test suite, which cannot be used for training or validation")


def _split_samples(recipe: Recipe, suite_name: str, data_directory: Path | None) -> tuple[list[Sample], list[Sample]]:
    """Return the samples of a suite for training and for validation. Without `holdout`, both are all samples."""
    samples = resolve_suite(suite_name).list_samples(data_directory)
    if not recipe.holdout_fraction or suite_name != recipe.validation_suite:
        return samples, samples
    # Neighboring frames of a sequence are nearly equal, so the held-out frames are contiguous.
    training_count = len(samples) - max(round(len(samples) * recipe.holdout_fraction), 1)
    if training_count < 1:
        raise jb.InputError(
            f"holdout={recipe.holdout_fraction:g} leaves no training sample among the {len(samples)} of {suite_name}"
        )
    return samples[:training_count], samples[training_count:]


def load_training_samples(recipe: Recipe, data_directory: Path | None) -> SamplesBySuite:
    """Return the decoded samples of each of `recipe.training_suites`, without those that are held out."""
    return {
        name: [sample.load() for sample in _split_samples(recipe, name, data_directory)[0]]
        for name in recipe.training_suites
    }


def load_validation_samples(
    recipe: Recipe, data_directory: Path | None, max_count: int | None = None
) -> list[LoadedSample]:
    """Return up to `max_count` evenly spaced validation samples of `recipe`; by default all."""
    samples = _split_samples(recipe, recipe.validation_suite, data_directory)[1]
    stride = -(-len(samples) // max_count) if max_count else 1
    return [sample.load() for sample in samples[::stride]]


def hash_training_samples(recipe: Recipe, samples_by_suite: SamplesBySuite) -> str:
    """Return the fingerprint of the arrays that `recipe` trains on."""
    arrays = []
    for samples in samples_by_suite.values():
        for sample in samples:
            arrays += (
                [sample.truth, sample.guide, sample.target] if recipe.uses_sensor else [sample.truth, sample.guide]
            )
    return compute_hash(*arrays)
