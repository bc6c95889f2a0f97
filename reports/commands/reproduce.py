"""The `reproduce` command."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import jointbench as jb
from jointbench.cli.options import Data, Device, Every, Force, Jobs, Results
from jointbench.errors import make_unknown_name_error
from jointbench.plugins.resolution import resolve_suite

from .outputs import check_output, print_tables

if TYPE_CHECKING:
    import pandas as pd


def _select_stored_rows(rows: pd.DataFrame, data_directory: Path | None, suite: str, *selectors: Any) -> pd.DataFrame:
    """Select from `rows`, and raise `MissingDataError` if `suite` has neither rows nor data."""
    from ..tables.papers import select_rows

    if not (rows["suite"] == suite).any():
        resolve_suite(suite).list_samples(data_directory)
    return select_rows(rows, suite, *selectors)


def reproduce(
    names: Annotated[list[str] | None, Argument(metavar="[TABLE]...", help="Such as fwm-3, or all.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Also write a .md file.")] = None,
    every: Every = 1,
    stored_only: Annotated[bool, Option("--stored", help="Run nothing, and show what the store holds.")] = False,
    data: Data = None,
    results: Results = Path("results"),
    device: Device = "auto",
    jobs: Jobs = 1,
    force: Force = False,
) -> None:
    """Rebuild the two papers' tables, with the measured figure, the published one and the difference.

    With no table, list them. Rows are stored and reused, as by `run`.
    """
    from ..tables.papers import RowProvider, build_paper_tables, load_paper_table_specs

    specs = load_paper_table_specs()
    unknown_names = [name for name in names or () if name not in ("all", *specs)]
    if unknown_names:
        raise make_unknown_name_error("table", unknown_names[0], specs)
    check_output("--output", output, (".md",), force=force)
    if not names:
        print("\n".join(f"{name:8}{spec['title']}" for name, spec in specs.items()))
        return
    if stored_only and every != 1:
        raise jb.InputError(f"--every {every} cannot be used with --stored, which shows every stored sample")
    provide_rows: RowProvider = partial(jb.run, data=data, results=results, device=device, jobs=jobs, every=every)
    if stored_only:
        provide_rows = partial(_select_stored_rows, jb.results(results), data)
    selected_names = list(specs) if "all" in names else names
    tables = [table for name in selected_names for table in build_paper_tables(specs[name], provide_rows)]
    print_tables(tables, output)
    if any(reason.startswith("failed") for table in tables for reason in table.leaderboard_frame.get("reason", ())):
        raise Exit(1)
