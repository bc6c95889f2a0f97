"""Tables in GitHub-flavored markdown."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..tables.model import Cell, Table
from . import replace_control_characters

# The first two alternatives have no meaning in markdown: bracketed numbers, and an underscore inside a word.
_SYNTAX = re.compile(r"\[\d+(?:, \d+)*\](?![(\[:])|(?<=[^\W_])_(?=[^\W_])|([\\`*_\[\]<>|&~$#])")
_AUTOLINK_SEPARATOR = re.compile(r"(?<=\w):(?=//)|(?<=www)\.")


def escape_markdown(text: str) -> str:
    """Return `text` on one line, escaped so that it renders literally."""
    text = _SYNTAX.sub(lambda match: f"\\{match[1]}" if match[1] else match[0], replace_control_characters(text))
    return _AUTOLINK_SEPARATOR.sub(r"\\\g<0>", text)


def _render_cell(cell: Cell) -> str:
    text = escape_markdown(cell.text)
    if cell.is_best:
        return f"**{text}**"
    return f"<ins>{text}</ins>" if cell.is_second else text


def _render_body(table: Table) -> str:
    lines = [
        [escape_markdown(name) for name in table.flat_header],
        ["---", *["---:"] * (len(table.header) - 1)],
        *([_render_cell(cell) for cell in row] for row in table.rows),
    ]
    grid = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return grid + "\n" + "".join(f"- {escape_markdown(note)}\n" for note in table.notes)


def render_markdown(tables: Iterable[Table]) -> str:
    """Return one section per table."""
    return "\n".join(f"## {escape_markdown(table.title)}\n\n{_render_body(table)}" for table in tables)


def render_headline(tables: Iterable[Table]) -> str:
    """Return `tables` without headings, for inclusion in another page."""
    return "\n".join(f"{escape_markdown(table.title)}:\n\n{_render_body(table)}" for table in tables)
