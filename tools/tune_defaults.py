"""Tune the defaults of the classical methods on training data, and write them to baselines/defaults.toml.

The search starts from the current defaults.
"""

from __future__ import annotations

import argparse
import math
import tomllib
from pathlib import Path
from typing import NamedTuple

from jointbench.benchmark.experiments import Experiment, plan_experiments
from jointbench.benchmark.tuning import TuningResult, tune
from jointbench.filtering.methods import Method
from jointbench.plugins import registry

Table = dict[str, list[float]]

DEFAULTS_PATH = Path(__file__).parents[1] / "baselines" / "defaults.toml"
HEADER = """\
# Written by `tox run -e defaults`. In each table, `at` lists the tuned scales (point, average), noise levels on the
# target's unit range (guided, self-guided) or sample spacings in pixels (complete).
"""
TABLE_TASKS = {
    "point": "upsample",
    "average": "upsample",
    "guided": "denoise",
    "self-guided": "denoise",
    "complete": "complete",
}
# These get smaller crops, at fewer levels.
SLOW_METHODS = {"mrf", "sd", "fbs", "tgv", "mujf", "mugif", "weighted-median"}
# The score barely changes below these values. A smaller `smoothness` would stop a low confidence from discounting a
# sample, and a larger `floor` would leak into regions without samples.
_FIXED_WEIGHTS = {"smoothness": 0.1, "floor": 3e-4}
# For jbu, the searched radius of 4 takes 9 times as long as 1, and scores worse on nyu-val.
FIXED_COMPLETION_PARAMS: dict[str, dict[str, float]] = {
    "mrf": _FIXED_WEIGHTS,
    "sd": _FIXED_WEIGHTS,
    "jbu": {"radius": 1},
}


class Budget(NamedTuple):
    """The size of one search."""

    trial_count: int
    sample_count: int
    crop_size: int


def select_budget(method_name: str, table_name: str) -> Budget:
    """Return the budget of each search for a table. Completion needs large crops to contain enough samples."""
    if table_name == "complete":
        return Budget(24, 8, 320) if method_name in ("sd", "tgv", "jbu") else Budget(30, 12, 320)
    return Budget(50, 20, 208) if method_name in SLOW_METHODS else Budget(30, 24, 320)


def list_experiments(method_name: str, table_name: str) -> list[Experiment]:
    """Return one experiment for each entry of a table, in ascending order of `at`."""
    suites = registry.get_suites()
    if table_name == "guided":
        return plan_experiments([suites["nyu-train-denoise"]], sigmas=[2, 20])
    if table_name == "self-guided":
        return plan_experiments([suites["train400"]], sigmas=[5, 40])
    if table_name == "complete":
        # In a crop, 1000 and 167 points have the densities of 3000 and 500 points in a frame.
        point_counts = [1000, 167] if method_name in SLOW_METHODS else [10000, 1000, 167]
        if method_name == "jbu":  # its window adapts to the spacing
            point_counts = [400]
        return plan_experiments([suites["nyu-train"]], [f"random-points={count}" for count in point_counts])
    scales = [4, 16] if method_name in SLOW_METHODS else [2, 4, 8, 16]
    if method_name in ("mujf", "tgv") and table_name == "point":
        scales = [4, 8, 16]  # the optima at x4 and x16 are too different to interpolate
    protocol_name = "nearest-last" if table_name == "point" else "bicubic-aa"
    return plan_experiments([suites["nyu-train"]], protocol_name, scales=scales)


def compute_level(experiment: Experiment, result: TuningResult, crop_size: int) -> float:
    """Return the `at` value of an experiment."""
    protocol = experiment.protocol
    if protocol.task == "upsample":
        return experiment.scale
    if protocol.task == "denoise":
        return float(f"{result.noise:.3g}")
    # Twice the median distance to the nearest point of a Poisson process, as in `estimate_sample_spacing`.
    density = int(protocol.base_name.partition("=")[2]) / crop_size**2
    return round(2 * math.sqrt(math.log(2) / (math.pi * density)), 1)


def tune_table(method: Method, table_name: str) -> Table:
    """Return the tuned values of one table, with its `at` column."""
    budget = select_budget(method.name, table_name)
    if table_name == "complete":
        method = method.with_parameters(None, FIXED_COMPLETION_PARAMS.get(method.name))
    table: Table = {}
    for experiment in list_experiments(method.name, table_name):
        result = tune(method, experiment, trials=budget.trial_count, limit=budget.sample_count, crop=budget.crop_size)
        level = compute_level(experiment, result, budget.crop_size)
        print(
            table_name, level, result.method.label, f"{result.score:.3f}, from {result.default_score:.3f}", flush=True
        )
        for name, value in {"at": level, **result.method.params}.items():
            table.setdefault(name, []).append(value)
    return table


def write_table(method_name: str, table_name: str, table: Table) -> None:
    """Replace one table of defaults.toml."""
    document = tomllib.loads(DEFAULTS_PATH.read_text(encoding="utf-8"))
    document.setdefault(method_name, {})[table_name] = table
    sections = [
        f"\n[{section}.{subsection}]\n" + "".join(f"{name} = {values}\n" for name, values in columns.items())
        for section, tables in sorted(document.items())
        for subsection, columns in tables.items()
    ]
    DEFAULTS_PATH.write_text(HEADER + "".join(sections), encoding="utf-8")


def main() -> None:
    """Tune the tables that the command line selects."""
    methods = {name: method for name, method in registry.get_methods().items() if method.defaults}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", choices=list(methods), help="default: all")
    parser.add_argument("--table", action="append", choices=list(TABLE_TASKS), help="repeatable; default: all")
    arguments = parser.parse_args()
    for method_name in arguments.methods or methods:
        for table_name in arguments.table or TABLE_TASKS:
            if TABLE_TASKS[table_name] in methods[method_name].tasks:
                write_table(method_name, table_name, tune_table(methods[method_name], table_name))


if __name__ == "__main__":
    main()
