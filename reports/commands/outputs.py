"""Validation and writing of the commands' output files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jointbench.cli.options import check_output_path
from jointbench.errors import InputError
from jointbench.io.atomic import atomic_write
from jointbench.typedefs import PathLike

if TYPE_CHECKING:
    from ..tables.model import Table

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")


def check_output(
    option: str, path: Path | None, suffixes: Sequence[str], *, inputs: Iterable[PathLike | None] = (), force: bool
) -> None:
    """Raise `InputError` unless `path`, the value of `option`, is None or has one of `suffixes` and may be written."""
    if path is not None and path.suffix.lower() not in suffixes:
        raise InputError(f"{option} must end in {' or '.join(suffixes)}, got {path}")
    check_output_path(path, inputs=inputs, force=force)


def write_text(path: Path, text: str) -> None:
    """Replace the file `path` atomically with `text` in UTF-8."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def print_tables(tables: list[Table], markdown_path: Path | None) -> None:
    """Print `tables`, and write them as markdown unless `markdown_path` is None."""
    from ..formats.markdown import render_markdown
    from ..formats.terminal import render_terminal

    print(render_terminal(tables), end="")
    if markdown_path:
        write_text(markdown_path, render_markdown(tables))
