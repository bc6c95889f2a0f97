"""The tables of the two reproduced papers: the measured figure, the published one and their difference."""

from __future__ import annotations

import math
import tomllib
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from jointbench.data.metrics import METRICS
from jointbench.errors import MissingDataError

from ..published import load_published_frame
from ..ranking import leaderboard
from .model import (
    MISSING,
    UNSEEN_MARK,
    Cell,
    Table,
    format_budgets,
    format_experiment,
    format_metric,
    format_published_score,
    format_score,
)
from .notes import UNSEEN_NOTE

type PaperTableSpec = dict[str, Any]
# Maps a suite, methods, a protocol, scales and noise levels to result rows, as `jointbench.run` does.
type RowProvider = Callable[[str, list[str], str, list[int] | None, list[float] | None], pd.DataFrame]

ABLATIONS_PATH = Path(__file__).parents[1] / "ablations.csv"

# The title and the decimals of each size column of an ablation.
_SIZE_COLUMNS = {"millions": ("M parameters", 2), "field": ("receptive field", 0), "seconds": ("s for 100 steps", 1)}
_CELL_NOTE = (
    "A cell has the measured figure, and in parentheses the published one and the difference. "
    "A score on part of a suite has its sample count instead."
)


def load_paper_table_specs() -> dict[str, PaperTableSpec]:
    """Return the specification of each table in papers.toml, by its name."""
    return tomllib.loads((Path(__file__).parents[1] / "papers.toml").read_text(encoding="utf-8"))


def make_comparison_cell(measured: float, published: float, metric: str, *, remark: str = "", mark: str = "") -> Cell:
    """Return a cell such as "1.74 (1.79, -0.05)". `remark` replaces the difference, and `mark` follows `measured`."""
    measured_text = format_score(measured, metric)
    published_text = format_published_score(published, metric)
    if not remark and not math.isnan(measured + published):
        remark = f"{float(measured_text) - float(published_text):+.{METRICS[metric].digits}f}"
    return Cell(f"{measured_text}{mark} ({', '.join(filter(None, [published_text, remark]))})", measured)


def _make_partial_cell(measured: float, metric: str, sample_count: int, suite_size: int, mark: str = "") -> Cell:
    return Cell(f"{format_score(measured, metric)}{mark} (on {sample_count} of {suite_size})", measured)


def select_rows(
    rows: pd.DataFrame,
    suite: str,
    methods: list[str],
    protocol: str,
    scales: list[int] | None,
    sigmas: list[float] | None,
) -> pd.DataFrame:
    """Select from the result `rows`. With `rows` bound, this is a `RowProvider` that computes nothing."""
    requested: dict[str, list] = {"suite": [suite], "method": methods, "protocol": [protocol]}
    requested |= {"scale": scales or [1], "sigma": sigmas or [0]}
    return rows[rows[list(requested)].isin(requested).all(axis=1)]


def _make_result_cell(leaderboard_row: Any, published: float, metric: str, has_other_split: bool) -> Cell:
    row = leaderboard_row
    if row.reason:
        return make_comparison_cell(math.nan, published, metric, remark=row.reason)
    mark = UNSEEN_MARK if row.unseen else ""
    if row.samples < row.suite_size:
        return _make_partial_cell(row.score, metric, row.samples, row.suite_size, mark)
    remark = "another split" if has_other_split else ""
    return make_comparison_cell(row.score, published, metric, remark=remark, mark=mark)


def _build_result_table(
    spec: PaperTableSpec, part: dict[str, str], protocol: str, rows: pd.DataFrame, missing_remark: str
) -> Table:
    suite = part["suite"]
    metric = part["metric"]
    conditions = list(product(spec.get("scales", [1]), spec.get("sigmas", [0])))
    figures = load_published_frame([suite]).query("protocol == @protocol and metric == @metric")
    published = {(figure.method, figure.scale, figure.sigma): figure.published for figure in figures.itertuples()}
    frame = leaderboard(rows, metric, intervals=False) if len(rows) else pd.DataFrame()
    results = {(row.method, row.scale, row.sigma): row for row in frame.itertuples()}
    unit = frame["unit"].iloc[0] if results else ""
    table = Table(
        title=f"{spec['title']}. {suite}, {protocol}, {format_metric(metric, unit)}",
        header=["the paper's row", "method", *(format_experiment(protocol, *key) for key in conditions), "training"],
        leaderboard_frame=frame,
    )
    for row_spec in _list_row_specs(spec, protocol):
        keys = [(row_spec["method"], *condition) for condition in conditions]
        published_scores = row_spec.get("published") or [published.get(key, math.nan) for key in keys]
        cells = [Cell(row_spec["label"]), Cell(row_spec["method"])]
        for key, score in zip(keys, published_scores, strict=True):
            if key in results:
                cells.append(_make_result_cell(results[key], score, metric, "split" in part))
            else:
                cells.append(make_comparison_cell(math.nan, score, metric, remark=missing_remark))
        budgets = format_budgets(results[key].budget for key in keys if key in results)
        table.rows.append([*cells, Cell(budgets or MISSING)])
    notes = [_CELL_NOTE]
    if results and "split" in part:
        notes.append(f"{suite}: {part['split']}.")
    if results:
        notes += rows["caveat"].unique().tolist()
    if any(row.unseen for row in results.values()):
        notes.append(UNSEEN_NOTE)
    notes.append(spec.get("note", ""))
    table.notes = [" ".join(filter(None, notes))]
    return table


def _list_row_specs(spec: PaperTableSpec, protocol: str) -> list[dict[str, Any]]:
    return [row_spec for row_spec in spec["rows"] if row_spec.get("protocol", spec["protocol"]) == protocol]


def _build_ablation_table(spec: PaperTableSpec) -> Table:
    """Build the table of variants whose weights are not shipped, from their scores in `ABLATIONS_PATH`."""
    (part,) = spec["parts"]
    metric = part["metric"]
    results = pd.read_csv(ABLATIONS_PATH)
    results = results[results["recipe"] == spec["recipe"]].set_index("label")
    scale_names = [f"x{scale}" for scale in spec["scales"]]
    size_columns = {name: column for name, column in _SIZE_COLUMNS.items() if name in spec["rows"][0]}
    table = Table(
        title=f"{spec['title']}. {part['suite']}, {spec['protocol']}, {format_metric(metric, results['unit'].iloc[0])}",
        header=["variant", *scale_names, *(title for title, _ in size_columns.values()), "training"],
        notes=[" ".join([_CELL_NOTE, "These are stored results of one run each.", spec.get("note", "")]).strip()],
    )
    for row_spec in spec["rows"]:
        result = results.loc[row_spec["label"]]
        cells = [Cell(row_spec["label"])]
        for name, published in zip(scale_names, row_spec["published"], strict=True):
            if result["samples"] < result["suite_size"]:
                cells.append(_make_partial_cell(result[name], metric, result["samples"], result["suite_size"]))
            else:
                cells.append(make_comparison_cell(result[name], published, metric))
        for name, (_, digits) in size_columns.items():
            cells.append(Cell(f"{result[name]:.{digits}f} ({row_spec[name]:.{digits}f})"))
        table.rows.append([*cells, Cell(result["budget"])])
    return table


def build_paper_tables(spec: PaperTableSpec, provide_rows: RowProvider) -> Iterator[Table]:
    """Yield a paper's table as one table per suite, metric and protocol.

    Args:
        spec: A value of `load_paper_table_specs()`.
        provide_rows: Computes or selects result rows. If it raises `MissingDataError`, the cells say so.
    """
    if "recipe" in spec:
        yield _build_ablation_table(spec)
        return
    protocols = dict.fromkeys(row_spec.get("protocol", spec["protocol"]) for row_spec in spec["rows"])
    for part, protocol in product(spec["parts"], protocols):
        methods = [row_spec["method"] for row_spec in _list_row_specs(spec, protocol)]
        try:
            rows = provide_rows(part["suite"], methods, protocol, spec.get("scales"), spec.get("sigmas"))
        except MissingDataError as error:
            table = _build_result_table(spec, part, protocol, pd.DataFrame(), "data absent")
            table.notes.append(f"Not measured: {str(error).partition('; ')[2]}.")
            yield table
        else:
            yield _build_result_table(spec, part, protocol, rows, "not run")
