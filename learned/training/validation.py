"""The validation RMSE of a network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jointbench.benchmark.cases import EvaluationCase
from jointbench.benchmark.experiments import Experiment
from jointbench.data.protocols import resolve_protocol
from jointbench.data.samples import LoadedSample
from jointbench.filtering.methods import Method
from jointbench.plugins.resolution import resolve_suite

from ..inference.loading import TrainedNetwork
from ..inference.predictor import predict
from ..recipe import Recipe
from ..registry import DEFAULT_TILE_SIZE

_MAX_SCALE_COUNT = 3


def plan_validation(recipe: Recipe) -> dict[str, Experiment]:
    """Return the experiments of the recipe's first protocol by label: its 3 most frequent scales or its mean sigma."""
    suite = resolve_suite(recipe.validation_suite)
    # Without `uses_sensor_target`, an experiment accepts a sensor's frames at every ratio.
    protocol = replace(resolve_protocol(next(iter(recipe.protocols))), uses_sensor_target=False)
    if protocol.task == "denoise":
        sigma = sum(recipe.sigma_range) / 2
        return {f"sigma {sigma:g}": Experiment(suite, protocol, 1, sigma)}
    if not protocol.has_variable_scale:
        return {protocol.name: Experiment(suite, protocol, 1, 0)}
    frequent_scales = sorted(recipe.scales, key=lambda scale: -recipe.scales[scale])[:_MAX_SCALE_COUNT]
    return {f"x{scale}": Experiment(suite, protocol, scale, 0) for scale in sorted(frequent_scales)}


def compute_rmse(method: Method, experiment: Experiment, sample: LoadedSample, device: str = "auto") -> float:
    """Return the RMSE of `method` on `sample`, as `run` scores it."""
    case = EvaluationCase(experiment, sample, device)
    return case.score(case.predict(method), ["rmse"])["rmse"]


def compute_validation_rmse(
    network: TrainedNetwork, recipe: Recipe, samples: Sequence[LoadedSample]
) -> dict[str, float]:
    """Return the mean RMSE over `samples` for each experiment of `plan_validation`. The layers' modes are restored."""
    method = Method(
        recipe.network, lambda problem: predict(network, problem, tile_size=DEFAULT_TILE_SIZE), frozenset(recipe.tasks)
    )
    training_modes = {layer: layer.training for layer in network.module.modules()}
    network.module.eval()
    scores = {
        label: float(np.mean([compute_rmse(method, experiment, sample) for sample in samples]))
        for label, experiment in plan_validation(recipe).items()
    }
    for layer, is_training in training_modes.items():
        layer.training = is_training
    return scores
