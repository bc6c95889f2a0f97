"""The report formats. Each module renders tables, and escapes users' text for its syntax."""

from __future__ import annotations

from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from ..tables.model import Table, TableOptions

FORMAT_NAMES = ("terminal", "markdown", "headline", "csv", "latex", "html")


def replace_control_characters(text: str) -> str:
    """Return `text` on one line, with a space for each character that a terminal would interpret."""
    return "".join(character if character.isprintable() else " " for character in text)


def build_tables(rows: pd.DataFrame, format_name: str, options: TableOptions) -> list[Table]:
    """Return the tables of the result `rows` that the format `format_name` shows."""
    from ..tables.suite import build_suite_tables
    from ..tables.wide import build_wide_tables

    options = replace(
        options,
        is_compact=format_name in ("terminal", "latex"),
        with_lettered_sources=format_name == "latex",
        with_intervals=format_name == "html",
    )
    if options.layout == "wide" or format_name == "headline":
        return build_wide_tables(rows, options)
    return build_suite_tables(rows, options)


def render_report(rows: pd.DataFrame, format_name: str, options: TableOptions) -> str:
    """Return the report of the result `rows` in one of `FORMAT_NAMES`."""
    module = import_module(".markdown" if format_name == "headline" else f".{format_name}", __name__)
    if format_name == "csv" and options.layout == "suite":
        return module.render_leaderboard_csv(rows, options.metrics)
    tables = build_tables(rows, format_name, options)
    if format_name == "html":
        return module.render_html(tables, rows)
    if format_name == "latex":
        return module.render_latex(tables, with_citations=options.with_citations)
    return getattr(module, f"render_{format_name}")(tables)
