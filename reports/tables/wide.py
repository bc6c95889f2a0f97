"""The layout of papers: methods as rows, and the suites and scales of one protocol as columns."""

from __future__ import annotations

import math
from dataclasses import replace

import pandas as pd

from jointbench.data.metrics import METRICS

from ..ranking import order_methods
from .model import Cell, Table, TableOptions, format_published_score, format_sample_coverage, make_score_cell
from .notes import (
    cite_sources,
    format_method_labels,
    list_failure_notes,
    list_legend_notes,
    list_provenance_notes,
    select_comparable_figures,
)
from .suite import add_size_columns, list_columns, split_leaderboard


def _add_published_rows(table: Table, keys: list[tuple[str, int, float]], options: TableOptions) -> None:
    figures = select_comparable_figures(table.leaderboard_frame)
    if options.published_methods is not None:
        figures = figures[figures["method"].isin(options.published_methods)]
    if figures.empty:
        return
    metric = figures["metric"].iloc[0]
    marks = cite_sources(table, figures, with_letters=options.with_lettered_sources)
    values = {(row.method, row.suite, row.scale, row.sigma): row.published for row in figures.itertuples()}
    table.first_published_index = len(table.rows)
    for method in order_methods(figures.assign(score=figures["published"], samples=1, rank=1)):
        scores = [values.get((method, *key), math.nan) for key in keys]
        texts = [format_published_score(score, metric) for score in scores]
        table.rows.append([Cell(f"{method}, published {marks[method]}"), *map(Cell, texts, scores)])


def _mark_best_cells(table: Table, metric: str) -> None:
    """Mark the best and the second best value of each score column, published ones included."""
    for index in range(1, len(table.header)):
        values = {row[index].value for row in table.rows if not math.isnan(row[index].value)}
        ordered_values = sorted(values, reverse=METRICS[metric].higher_is_better)
        for row in table.rows:
            value = row[index].value
            row[index] = replace(
                row[index], is_best=value in ordered_values[:1], is_second=value in ordered_values[1:2]
            )


def _describe_suites(frame: pd.DataFrame) -> str:
    descriptions = []
    for suite, part in frame.groupby("suite"):
        coverage = format_sample_coverage(part["of"].max(), part["suite_size"].max())
        unit = part["unit"].iloc[0]
        descriptions.append(f"{suite} in {unit} ({coverage})" if unit else f"{suite} ({coverage})")
    return "; ".join(descriptions) + "."


def _build_table(frame: pd.DataFrame, rows: pd.DataFrame, options: TableOptions) -> Table:
    protocol, metric = frame.iloc[0][["protocol", "metric"]]
    columns = list_columns(frame)
    keys = [key for key, _ in columns]
    cells = {(row.method, row.suite, row.scale, row.sigma): row for row in frame.itertuples()}
    labels = format_method_labels(frame)
    methods = order_methods(frame)
    table = Table(
        title=f"{METRICS[metric].title} under {protocol}",
        header=["method", *(label for _, label in columns)],
        rows=[
            [Cell(labels[method]), *(make_score_cell(cells.get((method, *key))) for key in keys)] for method in methods
        ],
        notes=[_describe_suites(frame), *list_provenance_notes(rows)],
        label=f"{protocol}-{metric}",
        leaderboard_frame=frame,
    )
    table.notes += list_legend_notes(table)
    _add_published_rows(table, keys, options)
    _mark_best_cells(table, metric)
    if options.with_sizes:
        add_size_columns(table, methods)
    table.column_groups = ["", *(suite for suite, _, _ in keys)]
    table.column_groups += [""] * (len(table.header) - len(table.column_groups))
    table.notes += list_failure_notes(frame)
    return table


def build_wide_tables(rows: pd.DataFrame, options: TableOptions) -> list[Table]:
    """Return one table of the result `rows` per protocol and metric, with published figures as separate rows."""
    return [_build_table(*parts, options) for parts in split_leaderboard(rows, options, [])]
