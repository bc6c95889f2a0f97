"""The state of a run: creating it, initializing it from other weights, resuming it and saving it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

import jointbench as jb
from jointbench.errors import format_error
from jointbench.plugins.resolution import resolve_method

from ..checkpoint import OPTIMIZER_PREFIX, CheckpointMetadata, read_metadata, read_tensors, save_checkpoint
from ..inference.loading import is_informed, load_weights
from ..recipe import Recipe
from ..registry import NetworkSpec, get_network_spec
from .optimizers import MuonWithAdamW

STATE_FILE_NAME = "state.safetensors"


def resolve_network(recipe: Recipe) -> NetworkSpec:
    """Return the network that `recipe` names, importing its file if it is a user's."""
    return get_network_spec(resolve_method(recipe.network).name)


def get_weights_path(run_directory: Path, network_name: str) -> Path:
    """Return the path of the checkpoint that a run of `network_name` writes."""
    return run_directory / f"{network_name}.safetensors"


def check_directory_is_unused(run_directory: Path, network_name: str) -> None:
    """Raise `InputError` if a new run in `run_directory` would overwrite a training state or weights."""
    if (run_directory / STATE_FILE_NAME).exists() or get_weights_path(run_directory, network_name).exists():
        raise jb.InputError(f"{run_directory} already holds a run; add --resume, or choose another directory with -o")


def _resolve_options(recipe: Recipe, spec: NetworkSpec) -> dict[str, Any]:
    """Return the recipe's options, with its scale if the network's layers fix the scale."""
    if unsupported_tasks := recipe.tasks - set(spec.tasks):
        raise jb.InputError(f"{spec.name} does not {min(unsupported_tasks)}, which the recipe's protocols require")
    if not spec.scales:
        return recipe.options
    if len(recipe.scales) > 1 or recipe.random_scale_probability or not recipe.scales.keys() <= set(spec.scales):
        raise jb.InputError(
            f"{spec.name} has a fixed scale: set scales to one of {list(spec.scales)}, and any_scale to 0"
        )
    return recipe.options | {"scale": next(iter(recipe.scales))}


def _build_module(recipe: Recipe, spec: NetworkSpec, options: dict[str, Any], device: torch.device) -> nn.Module:
    torch.manual_seed(recipe.seed)
    try:
        module = spec.build(**options)
    except (TypeError, ValueError) as error:
        raise jb.InputError(f"options={options} is invalid for {spec.name}: {format_error(error)}") from error
    if len(recipe.tasks) > 1 and not is_informed(module):
        raise jb.InputError(f"a checkpoint of {spec.name} serves one task, but protocols has {sorted(recipe.tasks)}")
    return module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _extend_metadata(metadata: CheckpointMetadata, recipe: Recipe, device: torch.device) -> CheckpointMetadata:
    """Return `metadata` with `recipe` and `device`, and with the coverage that the recipe adds to the same task's."""
    if not metadata.protocols or metadata.task != recipe.task:
        metadata = replace(metadata, task=recipe.task, protocols=[], scales=[], sigmas=list(recipe.sigma_range))
    return replace(
        metadata,
        recipe=recipe.model_dump(mode="json"),
        protocols=sorted({*metadata.protocols, *recipe.protocols}),
        scales=sorted({*metadata.scales, *recipe.covered_scales}),
        sigmas=[min(metadata.sigmas[0], recipe.sigma_range[0]), max(metadata.sigmas[1], recipe.sigma_range[1])],
        device=torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
    )


@dataclass
class TrainingState:
    """Everything that a run needs in order to resume exactly."""

    module: nn.Module
    optimizer: MuonWithAdamW
    metadata: CheckpointMetadata

    @classmethod
    def create(cls, recipe: Recipe, spec: NetworkSpec, device: torch.device) -> TrainingState:
        """Return the state at step 0, with the weights of `recipe.initial_checkpoint` if it is set.

        Raises:
            InputError: The recipe does not fit the network, or the checkpoint is invalid.
        """
        path = spec.resolve_weights(recipe.initial_checkpoint) if recipe.initial_checkpoint else None
        metadata = read_metadata(path, spec.name) if path else CheckpointMetadata(spec.name, {}, {}, "")
        options = metadata.options | _resolve_options(recipe, spec)
        module = _build_module(recipe, spec, options, device)
        if path:
            tensors = read_tensors(path)
            if options != metadata.options:
                # With another scale or other options, only the layers that both networks have are loaded.
                tensors = {key: tensors.get(key, initial) for key, initial in module.state_dict().items()}
            load_weights(module, tensors, path)
        metadata = replace(metadata, options=options, step=0, elapsed=0, curve=[])
        return cls(
            module, MuonWithAdamW(module, recipe.optimizer == "muon"), _extend_metadata(metadata, recipe, device)
        )

    @classmethod
    def resume(cls, recipe: Recipe, spec: NetworkSpec, device: torch.device, run_directory: Path) -> TrainingState:
        """Return the state that was saved in `run_directory`.

        Raises:
            InputError: There is no valid state, or `recipe` differs from its recipe in a field other than `steps`.
        """
        path = run_directory / STATE_FILE_NAME
        metadata = read_metadata(path, spec.name)
        saved_fields = Recipe.model_validate(metadata.recipe).model_dump(mode="json")
        for key, value in recipe.model_dump(mode="json").items():
            if key != "steps" and saved_fields[key] != value:
                raise jb.InputError(
                    f"the run in {run_directory} was started with {key}={saved_fields[key]!r}, "
                    f"so it cannot resume with {key}={value!r}"
                )
        module = _build_module(recipe, spec, metadata.options, device)
        tensors = read_tensors(path)
        load_weights(module, tensors, path)
        optimizer = MuonWithAdamW(module, recipe.optimizer == "muon")
        optimizer_keys = [key for key in tensors if key.startswith(OPTIMIZER_PREFIX)]
        optimizer.load_state_dict({key.removeprefix(OPTIMIZER_PREFIX): tensors[key] for key in optimizer_keys})
        return cls(module, optimizer, _extend_metadata(metadata, recipe, device))

    def save(self, run_directory: Path) -> None:
        """Write the whole state, and the weights alone in float16, to `run_directory`."""
        tensors = self.module.state_dict()
        optimizer_tensors = {OPTIMIZER_PREFIX + key: value for key, value in self.optimizer.state_dict().items()}
        save_checkpoint(run_directory / STATE_FILE_NAME, tensors | optimizer_tensors, self.metadata)
        half_tensors = {key: value.half() if value.is_floating_point() else value for key, value in tensors.items()}
        save_checkpoint(get_weights_path(run_directory, self.metadata.network), half_tensors, self.metadata)
