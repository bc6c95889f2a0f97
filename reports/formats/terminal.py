"""Tables in aligned columns."""

from __future__ import annotations

import sys
from collections.abc import Iterable

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from ..tables.model import Cell, Table
from . import replace_control_characters

# Redirected output has no width, and must not be wrapped.
_REDIRECTED_WIDTH = 400


def _make_text(text: str, style: str = "") -> Text:
    return Text(replace_control_characters(text), style)


def _get_style(cell: Cell) -> str:
    if cell.is_best:
        return "bold green"
    return "underline" if cell.is_second else ""


def render_terminal(tables: Iterable[Table]) -> str:
    """Return `tables` as text, with the best scores in bold if standard output is a terminal."""
    console = Console(width=None if sys.stdout.isatty() else _REDIRECTED_WIDTH, highlight=False)
    with console.capture() as capture:
        for table in tables:
            grid = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False)
            for index, name in enumerate(table.flat_header):
                grid.add_column(_make_text(name), justify="right" if index else "left", overflow="fold")
            for row in table.rows:
                grid.add_row(*(_make_text(cell.text, _get_style(cell)) for cell in row))
            console.print(_make_text(table.title, "bold"), grid, sep="\n")
            # A note may hold a command, which must stay on one line to be copied.
            for note in table.notes:
                console.print(_make_text(note, "dim"), soft_wrap=True)
            console.print()
    return capture.get()
