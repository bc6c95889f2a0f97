"""Defaults that depend on the scale, the sample spacing or the noise level, interpolated from defaults.toml."""

import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import jointbench as jb

from .completion import compute_sample_distances, estimate_sample_spacing


@cache
def _read_tables() -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parents[1] / "defaults.toml").read_text(encoding="utf-8"))


def _select_table(problem: jb.Problem) -> str:
    if problem.task == "complete":
        return "complete"
    if problem.task == "denoise":
        return "self-guided" if problem.self_guided else "guided"
    return "point" if problem.sampling.kind == "point" else "average"


def measure_level(problem: jb.Problem) -> float:
    """Return the value of the `at` variable of defaults.toml: the sample spacing, the noise level or the scale."""
    if problem.task == "complete":
        return estimate_sample_spacing(compute_sample_distances(problem.valid))
    return problem.noise if problem.task == "denoise" else problem.scale


def load_tuned_defaults(method_name: str) -> Callable[[jb.Problem], dict[str, Any]]:
    """Return the `defaults` function of a method.

    It interpolates log-linearly between the tuned values, and is constant outside their range.
    """
    # The closure holds the values as a tuple, so that they are part of the method's fingerprint.
    columns = tuple(
        (table_name, parameter_name, tuple(table["at"]), tuple(values))
        for table_name, table in _read_tables().get(method_name, {}).items()
        for parameter_name, values in table.items()
        if parameter_name != "at"
    )

    def interpolate_defaults(problem: jb.Problem) -> dict[str, Any]:
        selected_table = _select_table(problem)
        selected_columns = [column[1:] for column in columns if column[0] == selected_table]
        # A table with one entry needs no level, which for completion cannot be measured on a batch of tensors.
        needs_level = any(len(levels) > 1 for _, levels, _ in selected_columns)
        log_level = np.log(max(measure_level(problem), 1e-9)) if needs_level else 0
        params: dict[str, Any] = {}
        for parameter_name, levels, values in selected_columns:
            value = float(np.exp(np.interp(log_level, np.log(levels), np.log(values))))
            params[parameter_name] = round(value) if isinstance(values[0], int) else float(f"{value:.3g}")
        return params

    return interpolate_defaults
