"""Train jointnet with each design choice removed, for equal steps, and tabulate the scores."""

import argparse
from pathlib import Path
from typing import Any

import jointbench as jb
from jointbench.learned.recipe import load_recipe
from jointbench.learned.training.state import STATE_FILE_NAME
from jointbench.learned.training.trainer import Trainer
from jointbench.reports.formats.markdown import render_markdown
from jointbench.reports.tables.model import Cell, Table, format_score

_RECIPE = load_recipe("jointnet")
_SHORT_RUN_FIELDS = {"batch": 8, "warmup": 20, "validate_steps": 10**6}
_SAMPLE_STRIDE = 4

VARIANTS: dict[str, dict[str, Any]] = {
    "complete model": {},
    "complete model, another seed": {"seed": 1},
    "the last layer gives the correction itself": {"options": _RECIPE.options | {"mix": False}},
    "no synthetic scenes": {"synthetic": 0, "flows": 0, "masks": 0, "colours": 0},
    "no corrupted crops": {"spoilt": 0},
    "Adam instead of Muon": {"optimizer": "adam", "rate": 1e-3},
    "no data consistency": {"options": _RECIPE.options | {"rounds": 0}},
    "no batch norm": {"options": _RECIPE.options | {"normalised": False}},
}
# Each column's suite, protocol and noise.
COLUMNS = {
    "averages": ("nyu-val", "bicubic-aa", 0),
    "points": ("nyu-val", "nearest-center", 0),
    "noise of 20 cm": ("nyu-val", "nearest-center", 20),
    "25 % holes": ("nyu-val", "nearest-center+holes=25", 0),
    "noisy guide": ("nyu-val", "nearest-center+guide-noise=25", 0),
    "middlebury, averages": ("middlebury", "bicubic-aa", 0),
}


def train_variant(label: str, steps: int, runs_directory: Path) -> Path:
    """Train the variant `label`, resuming its run under `runs_directory` if there is one, and return its weights."""
    run_directory = runs_directory / f"{label.replace(',', '').replace(' ', '-')}-{steps}"
    recipe = load_recipe("jointnet", **_SHORT_RUN_FIELDS | VARIANTS[label], steps=steps)
    return Trainer(recipe, run_directory, resume=(run_directory / STATE_FILE_NAME).exists()).train()


def compute_mean_rmse(weights: Path, suite: str, protocol: str, sigma: float) -> float:
    """Return the mean RMSE of the checkpoint `weights` at x8."""
    method = f"jointnet:weights={weights}"
    rows = jb.run(suite, method, protocol, 8, sigma, results=weights.with_name("rows"), every=_SAMPLE_STRIDE)
    return rows["rmse"].mean(skipna=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=600, help="the steps of each variant")
    parser.add_argument(
        "--runs-directory", type=Path, default=Path("runs/ablation"), help="for the weights and their rows"
    )
    parser.add_argument("--output", type=Path, default=Path("docs/leaderboards/jointnet-ablation.md"))
    options = parser.parse_args()
    table = Table(title="jointnet with each design choice removed: RMSE at x8", header=["variant", *COLUMNS])
    for label in VARIANTS:
        weights = train_variant(label, options.steps, options.runs_directory)
        table.rows.append(
            [
                Cell(label),
                *(
                    Cell(format_score(compute_mean_rmse(weights, *experiment), "rmse"))
                    for experiment in COLUMNS.values()
                ),
            ]
        )
    table.notes = [
        f"Each variant ran {options.steps} steps of {_SHORT_RUN_FIELDS['batch']} crops of {_RECIPE.crop_size} px, "
        f"scored on every {_SAMPLE_STRIDE}th sample.",
        "Averages are bicubic-aa, and all else is nearest-center. The last column is in 8-bit levels, and the "
        "others are in cm on nyu-val.",
    ]
    options.output.write_text(render_markdown([table]), encoding="utf-8")


if __name__ == "__main__":
    main()
