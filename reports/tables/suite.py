"""The default layout: one table per protocol, suite and metric."""

from __future__ import annotations

import math
from collections.abc import Iterator

import pandas as pd

from jointbench.data.metrics import METRICS

from ..ranking import leaderboard, order_methods
from .model import (
    MISSING,
    Cell,
    Table,
    TableOptions,
    format_budgets,
    format_experiment,
    format_metric,
    format_published_score,
    format_sample_coverage,
    make_cost_cell,
    make_score_cell,
    make_size_cells,
)
from .notes import (
    cite_sources,
    format_method_labels,
    list_failure_notes,
    list_legend_notes,
    list_provenance_notes,
    select_comparable_figures,
)


def list_columns(leaderboard_frame: pd.DataFrame) -> list[tuple[tuple[str, int, float], str]]:
    """Return the (suite, scale, sigma) and the label of each column of a leaderboard with one protocol.

    The label has the sample count if another column of the suite has more samples.
    """
    max_counts = leaderboard_frame.groupby("suite")["of"].max()
    columns = []
    for key, first in leaderboard_frame.groupby(["suite", "scale", "sigma"]).first().iterrows():
        suite, scale, sigma = key
        label = format_experiment(first["protocol"], scale, sigma)
        if 0 < first["of"] < max_counts[suite]:
            label += f" ({first['of']} of {first['suite_size']})"
        columns.append((key, label))
    return columns


def add_size_columns(table: Table, methods: list[str]) -> None:
    """Append the parameter and FLOP counts to `table`, whose first rows are those of `methods`."""
    sizes = table.leaderboard_frame.groupby("method")[["parameters", "flops"]].max().astype(float)
    table.header += ["M parameters", "GFLOP"]
    for index, row in enumerate(table.rows):
        row += make_size_cells(*sizes.loc[methods[index]]) if index < len(methods) else [Cell(MISSING)] * 2
    table.notes.append("GFLOP is for a 640x480 output.")


def _add_published_column(table: Table, methods: list[str], options: TableOptions) -> list[str]:
    """Append the published figures, and rows for the methods that have only those. Return every row's method."""
    frame = table.leaderboard_frame
    keys = [key for key, _ in list_columns(frame)]
    figures = select_comparable_figures(frame)
    partial_cells = frame.loc[(frame["samples"] > 0) & (frame["samples"] < frame["suite_size"])]
    cell_columns = ["method", "scale", "sigma"]
    figures = figures[~figures.set_index(cell_columns).index.isin(partial_cells.set_index(cell_columns).index)]
    if options.published_methods is not None:
        figures = figures[figures["method"].isin(options.published_methods)]
    elif options.is_compact:
        figures = figures[figures["method"].isin(methods)]
    if figures.empty:
        return methods
    marks = cite_sources(table, figures, with_letters=options.with_lettered_sources)
    values = {(row.method, row.suite, row.scale, row.sigma): row.published for row in figures.itertuples()}
    unmeasured_methods = [method for method in figures["method"].unique() if method not in methods]
    table.rows += [[Cell(method), *[Cell(MISSING)] * len(keys)] for method in unmeasured_methods]
    table.header.append("published")
    methods = methods + unmeasured_methods
    for method, row in zip(methods, table.rows, strict=True):
        texts = [format_published_score(values.get((method, *key), math.nan), frame["metric"].iloc[0]) for key in keys]
        row.append(Cell(f"{' / '.join(texts)} {marks[method]}" if method in marks else MISSING))
    return methods


def _add_cost_columns(table: Table, methods: list[str]) -> None:
    by_method = table.leaderboard_frame.groupby("method")
    costs = {
        "ms": by_method["seconds"].median() * 1e3,
        "ms at 640x480": by_method["profile_seconds"].last() * 1e3,
        "MB at 640x480": by_method["peak_bytes"].last() / 1e6,
    }
    for name, values in costs.items():
        if values.notna().any():
            table.header.append(name)
            for method, row in zip(methods, table.rows, strict=True):
                row.append(make_cost_cell(values.get(method, math.nan)))


def _build_table(frame: pd.DataFrame, rows: pd.DataFrame, options: TableOptions) -> Table:
    first = frame.iloc[0]
    columns = list_columns(frame)
    cells = {(row.method, row.suite, row.scale, row.sigma): row for row in frame.itertuples()}
    labels = format_method_labels(frame)
    measured_methods = order_methods(frame)
    coverage = format_sample_coverage(frame["of"].max(), frame["suite_size"].max())
    table = Table(
        title=f"{first['suite']}, {first['protocol']} ({coverage})",
        header=[
            "method",
            *(f"{label} {format_metric(first['metric'], first['unit'])}".strip() for _, label in columns),
        ],
        rows=[
            [Cell(labels[method]), *(make_score_cell(cells.get((method, *key))) for key, _ in columns)]
            for method in measured_methods
        ],
        notes=list_provenance_notes(rows),
        label=f"{first['suite']}-{first['protocol']}-{first['metric']}",
        leaderboard_frame=frame,
    )
    table.notes += list_legend_notes(table)
    methods = _add_published_column(table, measured_methods, options)
    _add_cost_columns(table, methods)
    if options.with_sizes:
        add_size_columns(table, measured_methods)
    budgets = frame.groupby("method")["budget"].agg(format_budgets)
    if any(budgets) and not options.is_compact:
        table.header.append("training")
        for method, row in zip(methods, table.rows, strict=True):
            row.append(Cell(budgets.get(method) or MISSING))
    table.notes += list_failure_notes(frame)
    return table


def split_leaderboard(
    rows: pd.DataFrame, options: TableOptions, group_columns: list[str]
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield the leaderboard and the result rows of each table.

    A table has one protocol, one metric and one value of each of `group_columns`, and is with or without noise.
    """
    frame = leaderboard(rows, options.metrics, intervals=options.with_intervals)
    metric_indices = frame["metric"].map(list(options.metrics or METRICS).index)
    for _, part in frame.groupby([frame["protocol"], frame["sigma"] > 0, *group_columns, metric_indices]):
        yield part, rows.merge(part[["suite", "protocol", "scale", "sigma"]].drop_duplicates())


def build_suite_tables(rows: pd.DataFrame, options: TableOptions) -> list[Table]:
    """Return one table of the result `rows` per protocol, suite and metric."""
    return [_build_table(*parts, options) for parts in split_leaderboard(rows, options, ["suite"])]
