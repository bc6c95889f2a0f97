"""The cells of a table that only superseded code or data has computed."""

from __future__ import annotations

import shlex
from typing import Any

import pandas as pd

from ..plugins import registry
from ..typedefs import PathLike
from .schema import EXPERIMENT, INVALIDATED
from .selection import select_latest_rows
from .source_paths import load_source_path
from .store import ResultStore

_CELL_COLUMNS = [*EXPERIMENT, "method"]


def _format_command(row: Any, results: PathLike | None) -> str:
    is_registered = row.suite in registry.get_suites()
    suite = row.suite if is_registered else load_source_path(row.edition) or row.suite
    source_path = load_source_path(row.code)
    _, separator, options = row.method.partition(":")
    if source_path is None:
        arguments = ["run", "-m", row.method]
    elif source_path.is_dir():
        arguments = ["score", str(source_path), "--name", row.method]
    else:
        arguments = ["run", "-m", f"{source_path}{separator}{options}"]
    arguments += ["-s", str(suite), "--protocol", row.protocol, "--scale", str(row.scale), "--sigma", f"{row.sigma:g}"]
    if str(results) not in ("None", "results"):
        arguments += ["--results", str(results)]
    return shlex.join(["jointbench", *arguments])


def list_outdated_cells(results: PathLike | None = None) -> pd.DataFrame:
    """List the experiments in which a method has only rows that newer code, weights or data have superseded.

    Args:
        results: The directory of the store. Defaults to `./results`.

    Returns:
        The columns `suite`, `protocol`, `scale`, `sigma` and `method`, and the shell `command` that computes the cell.
    """
    history = ResultStore(results).read_history().sort_values("created", kind="stable")
    current_cells = select_latest_rows(history).set_index(_CELL_COLUMNS).index
    rows = history[~history["status"].isin([INVALIDATED, "failed", "skipped"])].drop_duplicates(
        _CELL_COLUMNS, keep="last"
    )
    rows = rows[~rows.set_index(_CELL_COLUMNS).index.isin(current_cells)]
    commands = [_format_command(row, results) for row in rows.itertuples()]
    return rows[_CELL_COLUMNS].assign(command=commands).reset_index(drop=True)
