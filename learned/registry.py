"""Registering a network, as a method with a `weights` parameter and as a name for recipes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

import jointbench as jb
from jointbench.data.protocols import Protocol, resolve_protocol
from jointbench.errors import make_unknown_name_error
from jointbench.hashing import compute_hash, hash_file
from jointbench.typedefs import Params, Task

from .checkpoint import CheckpointMetadata, count_parameters, read_metadata
from .pretrained import Pretrained

if TYPE_CHECKING:
    from torch import nn

DEFAULT_TILE_SIZE = 768


def _supports_task(metadata: CheckpointMetadata, task: Task) -> bool:
    """Return whether a checkpoint can perform `task`. An upsampler completes by upsampling the filled target by 1."""
    if task == "denoise":
        return "gaussian-noise" in metadata.protocols
    return metadata.task in (task, "upsample")


def _covers_experiment(metadata: CheckpointMetadata, protocol: Protocol, scale: int, sigma: float) -> bool:
    """Return whether a checkpoint's training included this family of protocols, scale and noise level."""
    return (
        protocol.family in (name.partition("=")[0] for name in metadata.protocols)
        and (scale in metadata.scales or not protocol.has_variable_scale)
        and metadata.sigmas[0] <= sigma <= metadata.sigmas[1]
        and bool(not protocol.stresses or metadata.recipe.get("spoilt"))
    )


def _format_budget(metadata: CheckpointMetadata, is_preset: bool) -> str:
    """Return the cost of training. Reports mark a row by the prefix "specialist": a preset, or weights for a sensor."""
    protocol_names = ", ".join(metadata.recipe.get("protocols", ()))
    if not (is_preset or protocol_names.startswith("sensor")):
        return metadata.budget
    suite_names = ", ".join(Path(name).name for name in metadata.recipe["sets"])
    return f"specialist for {protocol_names} on {suite_names}; {metadata.budget}"


@dataclass(frozen=True)
class NetworkSpec:
    """A registered network. `build` returns its module, and `network` describes the other fields."""

    name: str
    build: Callable[..., nn.Module]
    tasks: tuple[Task, ...]
    scales: tuple[int, ...]
    pretrained: tuple[Pretrained, ...]

    def resolve_weights(self, weights: str) -> Path:
        """Return the file of `weights`, which is the name of packaged weights or a path."""
        return next((entry.path for entry in self.pretrained if entry.name == weights), Path(weights).expanduser())

    def select_checkpoint(
        self, weights: str | None, task: Task = "upsample", step: Sequence[float] = (1,), guided: bool = True
    ) -> Path:
        """Return the checkpoint for a problem.

        Args:
            weights: A path or the name of packaged weights. None selects from `pretrained`.
            task: The problem's task.
            step: The guide pixels between samples, on each axis.
            guided: Whether the problem has a guide other than the target.

        Raises:
            Skip: The weights do not support the task or the scale.
            InputError: `weights` is not a checkpoint of this network, or is None and no packaged weights match.
        """
        if weights is not None:
            path = self.resolve_weights(weights)
            metadata = read_metadata(path, self.name)
            if not _supports_task(metadata, task):
                raise jb.Skip(f"{weights} holds weights to {metadata.task}, not to {task}")
            self._check_scale(step, (metadata.options.get("scale"),) if self.scales else ())
            return path
        self._check_scale(step, self.scales)
        for entry in self.pretrained:
            if entry.matches_problem(task, step[0], guided) and entry.path.exists():
                return entry.path
        raise jb.InputError(f"{self.name} has no pretrained weights to {task}; train it, then add :weights=PATH")

    def _check_scale(self, step: Sequence[float], scales: tuple[Any, ...]) -> None:
        if scales and (len(set(step)) > 1 or step[0] not in scales):
            actual = " by ".join(dict.fromkeys(f"x{ratio:.4g}" for ratio in step))
            supported = ", ".join(f"x{scale}" for scale in scales)
            raise jb.Skip(f"{self.name} has a fixed scale, and its weights are for {supported}, not for {actual}")

    def describe_training(self, params: Params, protocol_name: str, scale: int, sigma: float) -> jb.Training:
        """Return the fingerprint, budget and coverage of the checkpoints that `params` select for an experiment."""
        protocol = resolve_protocol(protocol_name)
        weights = params.get("weights")
        task = "upsample" if protocol.task == "complete" and "complete" not in self.tasks else protocol.task
        try:
            paths = [self.select_checkpoint(weights, task, (scale,), guided) for guided in (True, False)]
        except jb.Skip as skip:
            return jb.Training(str(skip), "", False)
        checkpoints = {path: read_metadata(path, self.name) for path in paths}
        is_preset = any(entry.preset and entry.name == weights for entry in self.pretrained)
        budget = "; without a guide, ".join(_format_budget(metadata, is_preset) for metadata in checkpoints.values())
        return jb.Training(
            compute_hash(*map(hash_file, checkpoints)),
            budget,
            all(_covers_experiment(metadata, protocol, scale, sigma) for metadata in checkpoints.values()),
            max(map(count_parameters, checkpoints)),
        )


_network_specs: dict[str, NetworkSpec] = {}


def get_network_spec(name: str) -> NetworkSpec:
    """Return the registered network `name`.

    Raises:
        InputError: No network has that name.
    """
    if name not in _network_specs:
        raise make_unknown_name_error("network", name, _network_specs)
    return _network_specs[name]


def _register_network(spec: NetworkSpec, slow: bool) -> None:
    """Register `spec`, and the method that runs it."""

    def run_network(
        problem: jb.Problem,
        *,
        weights: str | None = None,
        tile: Annotated[int, jb.Range(128)] = DEFAULT_TILE_SIZE,
        exact: bool = False,
    ) -> np.ndarray:
        from .inference.loading import load_network
        from .inference.predictor import predict

        path = spec.select_checkpoint(weights, problem.task, problem.sampling.step, not problem.self_guided)
        return predict(load_network(spec.name, spec.build, path, problem.device), problem, tile_size=tile, exact=exact)

    run_network.__doc__ = spec.build.__doc__
    run_network.__module__ = spec.build.__module__
    presets = {
        entry.preset: {"weights": entry.name} for entry in spec.pretrained if entry.preset and entry.path.exists()
    }
    options: dict[str, Any] = {"tasks": spec.tasks, "presets": presets, "slow": slow, "differentiable": True}
    jb.method(spec.name, training=spec.describe_training, **options)(run_network)
    _network_specs[spec.name] = spec


def network[Builder: Callable[..., Any]](
    name: str,
    *,
    tasks: Iterable[Task] = ("upsample",),
    scales: Iterable[int] = (),
    slow: bool = False,
    pretrained: Iterable[Pretrained] = (),
) -> Callable[[Builder], Builder]:
    """Register an `nn.Module` class, or a function that returns a module, whose `forward` maps `Inputs` to Nx1xHxW.

    Its keyword arguments are a recipe's `options`, and its docstring is the method's manual entry.

    Args:
        name: The name of the method, and of the network in recipes.
        tasks: As for `jointbench.method`. Each task has its own checkpoint, unless the module is `informed`.
        scales: The supported scales, if the layers fix the scale. The network then takes the option `scale`.
        slow: As for `jointbench.method`.
        pretrained: The table of the weights in this package, in order of precedence.

    Returns:
        A decorator that returns its argument unchanged.
    """
    task_names: tuple[Any, ...] = (tasks,) if isinstance(tasks, str) else tuple(tasks)

    def register(build: Builder) -> Builder:
        _register_network(NetworkSpec(name, build, task_names, tuple(scales), tuple(pretrained)), slow)
        return build

    return register
