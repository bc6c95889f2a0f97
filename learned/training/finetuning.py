"""Fine-tuning pretrained weights on a sensor's own pairs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import jointbench as jb
from jointbench.plugins.resolution import resolve_method, resolve_suite

from ..crops.suites import load_validation_samples
from ..recipe import Recipe, parse_recipe
from .validation import compute_rmse, plan_validation

if TYPE_CHECKING:
    import pandas as pd

_MAX_CROP_SIZE = 96
# Batch norm is frozen, because a few dozen frames would give it poor statistics.
_RECIPE_FIELDS = {
    "protocols": {"sensor": 1},
    "batch": 8,
    "edges": 0.6,
    "tint": 0.08,
    "rate": 1e-3,
    "warmup": 20,
    "cooldown": 0.8,
    "fixed_norms": 1,
    "validate_steps": 500,
}


def create_finetuning_recipe(
    suite_name: str,
    *,
    network_name: str,
    initial_checkpoint: str | None,
    holdout_fraction: float,
    steps: int,
    data_directory: Path | None,
) -> Recipe:
    """Return the recipe that fine-tunes a network on the sensor targets of a directory or a suite.

    Args:
        suite_name: A directory with `target/`, `guide/` and `truth/`, or a training suite with sensor targets.
        network_name: The network.
        initial_checkpoint: The weights to start from; None for the network's pretrained ones.
        holdout_fraction: The last fraction of the samples, which is used for validation only.
        steps: The maximum number of steps.
        data_directory: The root of the registered suites; None for the default.

    Raises:
        InputError: The suite has no sensor targets, or an argument is invalid.
    """
    first_sample = resolve_suite(suite_name).list_samples(data_directory)[0].load()
    if first_sample.target is None:
        raise jb.InputError(f"{suite_name} has no sensor maps to fine-tune on; put them in a directory named target")
    fields = {
        "network": network_name,
        "start": initial_checkpoint or network_name,
        "sets": [suite_name],
        "validation": suite_name,
        "holdout": holdout_fraction,
        "crop": min(_MAX_CROP_SIZE, *first_sample.truth.shape[:2]),
        "steps": steps,
    }
    return parse_recipe(_RECIPE_FIELDS | fields, suite_name)


def score_held_out_samples(
    recipe: Recipe, weights_path: Path, data_directory: Path | None, device: str
) -> pd.DataFrame:
    """Return the RMSE of each held-out sample of `recipe`, and their mean in the last row.

    The columns are "bicubic", "before" (the initial checkpoint) and "after" (the checkpoint `weights_path`).
    """
    import pandas as pd

    network = resolve_method(recipe.network)
    methods = {
        "bicubic": resolve_method("bicubic"),
        "before": network.with_parameters(params={"weights": recipe.initial_checkpoint}),
        "after": network.with_parameters(params={"weights": weights_path}),
    }
    (experiment,) = plan_validation(recipe).values()
    rows = {
        sample.name: {label: compute_rmse(method, experiment, sample, device) for label, method in methods.items()}
        for sample in load_validation_samples(recipe, data_directory)
    }
    scores = pd.DataFrame.from_dict(rows, orient="index")
    return pd.concat([scores, scores.mean().to_frame("mean").T])
