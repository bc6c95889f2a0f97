"""Leaderboards and tables as CSV."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import pandas as pd

from ..ranking import leaderboard
from ..tables.model import MISSING, Cell, Table


def render_escaped_csv(frame: pd.DataFrame) -> str:
    """Return `frame` as CSV. Text that a spreadsheet would evaluate as a formula gets a leading apostrophe."""
    text_columns = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    escaped = {name: frame[name].replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True) for name in text_columns}
    return frame.assign(**escaped).to_csv(index=False, float_format="%.6g", lineterminator="\n")


def render_leaderboard_csv(rows: pd.DataFrame, metrics: Sequence[str] | None) -> str:
    """Return the leaderboard of the result `rows`, with each suite's caveat, edition and version."""
    suite_metadata = rows.groupby("suite")[["caveat", "edition", "version"]].last().reset_index()
    return render_escaped_csv(leaderboard(rows, metrics).merge(suite_metadata))


def _convert_cell(cell: Cell) -> float | str | None:
    if not math.isnan(cell.value):
        return float(f"{cell.value:.6g}")
    return None if cell.text == MISSING else cell.text


def render_csv(tables: Iterable[Table]) -> str:
    """Return `tables` as one CSV file, whose first column is the title. Ranked scores are numbers without marks."""
    records = [
        {"table": table.title} | dict(zip(table.flat_header, map(_convert_cell, row), strict=True))
        for table in tables
        for row in table.rows
    ]
    frame = pd.DataFrame(records)
    # A column name starts with the name of a suite, which is a user's text too.
    frame.columns = frame.columns.str.replace(r"^([=+\-@])", r"'\1", regex=True)
    return render_escaped_csv(frame)
