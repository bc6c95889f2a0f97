"""The scores of a few methods under many protocols, from which a reader can identify the protocol of a paper."""

from __future__ import annotations

import pandas as pd

from ..ranking import leaderboard
from .model import MISSING, Cell, Table, find_protocol, format_metric, format_score


def build_protocol_table(rows: pd.DataFrame, title: str) -> Table:
    """Return a table of the result `rows` with one row per protocol and method, and one column per suite and scale."""
    frame = leaderboard(rows, intervals=False)
    keys = sorted(set(zip(frame["suite"], frame["scale"], strict=True)))
    table = Table(
        title=title,
        header=["protocol", "method", *(f"x{scale}" for _, scale in keys)],
        column_groups=["", "", *(suite for suite, _ in keys)],
        leaderboard_frame=frame,
    )
    for (protocol_name, method), part in frame.groupby(["protocol", "method"]):
        cells = {}
        for row in part[part["samples"] > 0].itertuples():
            text = format_score(row.score, row.metric)
            if row.samples < row.suite_size:
                text = f"({text} on {row.samples} of {row.suite_size})"
            cells[row.suite, row.scale] = Cell(text, row.score)
        table.rows.append([Cell(protocol_name), Cell(method), *(cells.get(key, Cell(MISSING)) for key in keys)])
    suites = frame.drop_duplicates("suite").itertuples()
    table.notes.append("; ".join(f"{row.suite}: {format_metric(row.metric, row.unit)}" for row in suites) + ".")
    for protocol in filter(None, map(find_protocol, sorted(frame["protocol"].unique()))):
        if not protocol.modifiers:
            border = f"a border of {protocol.border} px is not scored" if protocol.border else "every pixel is scored"
            table.notes.append(f"{protocol.name}: {protocol.summary}; {border}.")
    table.notes += filter(None, rows["caveat"].unique())
    return table
