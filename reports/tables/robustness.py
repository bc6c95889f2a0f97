"""The table of errors under noise, holes and corrupted guides."""

from __future__ import annotations

import pandas as pd

from jointbench.data.protocols import resolve_protocol
from jointbench.data.stresses import STRESSES

from ..ranking import leaderboard, order_methods
from .model import Cell, Table, format_metric, format_sample_coverage, make_score_cell
from .notes import format_method_labels, list_failure_notes, list_legend_notes

CLEAN = "clean"
DEFAULT_SIGMAS = (2.0, 5.0, 10.0)
STRESS_LEVELS = {"holes": (10, 25, 50), "shift": (1, 2, 4), "guide-noise": (10, 25, 50), "dark": (4, 16)}


def list_stress_protocols(protocol: str) -> list[str]:
    """Return the name of `protocol` with each stress at each of its `STRESS_LEVELS`."""
    return [f"{protocol}+{name}={level}" for name, levels in STRESS_LEVELS.items() for level in levels]


def _identify_stress(protocol_name: str, sigma: float, base_protocol_name: str) -> tuple[str, float]:
    if protocol_name != base_protocol_name:
        return resolve_protocol(protocol_name).stresses[-1]
    return ("sigma", sigma) if sigma else (CLEAN, 0)


def build_robustness_table(rows: pd.DataFrame, protocol: str) -> Table:
    """Return one column per stress condition of the result `rows`. Its leaderboard gains `stress` and `level`."""
    frame = leaderboard(rows, intervals=False)
    frame[["stress", "level"]] = [_identify_stress(row.protocol, row.sigma, protocol) for row in frame.itertuples()]
    frame["level"] = frame["level"].astype(float)
    stress_order = [CLEAN, "sigma", *STRESS_LEVELS]
    cells = {(row.method, row.stress, row.level): row for row in frame.itertuples()}
    keys = sorted({key[1:] for key in cells}, key=lambda key: (stress_order.index(key[0]), key[1]))
    labels = format_method_labels(frame)
    first = frame.iloc[0]
    coverage = format_sample_coverage(frame["of"].min(), first["suite_size"])
    metric_label = format_metric(first["metric"], first["unit"])
    meanings = [f"{name}=N: {STRESSES[name].summary.format('N')}" for name in STRESS_LEVELS]
    table = Table(
        title=f"{first['suite']}, {protocol} x{first['scale']}: {metric_label} under stress ({coverage})",
        header=["method", *(f"{stress}={level:g}" if level else stress for stress, level in keys)],
        rows=[
            [Cell(labels[method]), *(make_score_cell(cells.get((method, *key))) for key in keys)]
            for method in order_methods(frame)
        ],
        notes=["; ".join(["sigma=N: the target has noise of N, which is passed to the method", *meanings]) + "."],
        leaderboard_frame=frame,
    )
    table.notes += [*list_legend_notes(table), *filter(None, rows["caveat"].unique()), *list_failure_notes(frame)]
    return table
