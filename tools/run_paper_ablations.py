"""Train each variant of the papers' ablations for the same time, and write their scores. No weights are kept."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import torch
from joblib import Parallel, delayed
from torch import nn

import jointbench as jb
from jointbench.learned.inputs import encode_upsampling_inputs
from jointbench.learned.recipe import load_recipe
from jointbench.learned.training.trainer import Trainer
from jointbench.plugins.resolution import resolve_suite
from jointbench.reports.tables.papers import ABLATIONS_PATH, PaperTableSpec, load_paper_table_specs

# The networks are equivariant to shifts of this many pixels.
_PERIOD = 8
_SHORT_RUN_FIELDS = {"crop": 64, "batch": 4, "warmup": 20, "validate_steps": 10**9, "steps": 10**9}


@torch.no_grad()
def measure_receptive_field(module: nn.Module, width: int = 288) -> int:
    """Return the largest extent along a row of the inputs that affect one output, by propagating a NaN."""
    target = torch.rand(1, 1, 2, width // 4)
    guide = torch.rand(1, 3, 8, width)
    offsets_by_column = []
    for column in range(width // 2, width // 2 + _PERIOD):
        inputs = encode_upsampling_inputs(target, guide, jb.Sampling(4, 3), slice(0, 8), slice(0, width))
        inputs.target[..., column] = torch.nan
        offsets_by_column.append(module(inputs)[0, 0, 4].isnan().nonzero() - column)
    offsets = torch.cat(offsets_by_column)
    phases = torch.cat([(offset + index) % _PERIOD for index, offset in enumerate(offsets_by_column)])
    return max(int(offsets[phases == phase].max() - offsets[phases == phase].min()) + 1 for phase in range(_PERIOD))


def run_variant(spec: PaperTableSpec, variant: dict[str, Any], minutes: float, max_sample_count: int) -> dict[str, Any]:
    """Train and score one variant on one thread, with the packaged recipe at the table's protocol and scales."""
    torch.set_num_threads(1)
    recipe = load_recipe(
        spec["recipe"],
        options=variant["options"],
        protocols={spec["protocol"]: 1},
        scales=dict.fromkeys(spec["scales"], 1),
        **_SHORT_RUN_FIELDS,
    )
    ((suite, metric),) = (part.values() for part in spec["parts"])
    with TemporaryDirectory() as directory:
        trainer = Trainer(recipe, Path(directory, "run"), device="cpu")
        trainer.validation_samples = trainer.validation_samples[:1]
        method = f"{recipe.network}:weights={trainer.train(minutes)}"
        stride = -(-len(resolve_suite(suite).list_samples()) // max_sample_count)
        rows = jb.run(suite, method, spec["protocol"], spec["scales"], results=Path(directory, "rows"), every=stride)
    result = {"recipe": spec["recipe"], "label": variant["label"], **rows.iloc[0][["unit", "suite_size", "budget"]]}
    result |= {"samples": rows["sample"].nunique(), **rows.groupby("scale")[metric].mean().add_prefix("x")}
    if "field" in variant:
        module = trainer.state.module.eval()
        result["millions"] = sum(parameter.numel() for parameter in module.parameters()) / 1e6
        result["field"] = measure_receptive_field(module)
        result["seconds"] = trainer.metadata.core_minutes * 60 * 100 / trainer.metadata.steps
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1.5, help="the training time of each variant")
    parser.add_argument("--max-samples", type=int, default=30, help="score at most this many evenly spaced samples")
    parser.add_argument("--jobs", type=int, default=2, help="concurrent variants; each takes a core and 4 GB")
    options = parser.parse_args()
    specs = [spec for spec in load_paper_table_specs().values() if "recipe" in spec]
    rows = Parallel(options.jobs)(
        delayed(run_variant)(spec, variant, options.minutes, options.max_samples)
        for spec in specs
        for variant in spec["rows"]
    )
    pd.DataFrame(rows).to_csv(ABLATIONS_PATH, index=False, float_format="%.5g")


if __name__ == "__main__":
    main()
