"""The published figures of a suite, and their citations."""

from __future__ import annotations

import csv
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from .suites import Suite

SOURCES_FILE_NAME = "sources.toml"

_LEVEL_COLUMN = re.compile(r"x(?P<scale>[0-9]+)|sigma(?P<sigma>[0-9]+(\.[0-9]+)?)")
_MAX_NAMED_AUTHORS = 3


@dataclass(frozen=True)
class PublishedFigure:
    """One published score of one method in one experiment.

    Attributes:
        source: The citation and any note, for display. It starts with "† " if `is_quoted`.
        citation_key: The key of `bibtex`, or "" if the source is plain text.
        bibtex: A complete BibTeX entry, or "".
        is_quoted: Whether the figure was read in a third party's table, not in the cited work.
        is_trained_on_sensor: Whether the method was trained on the sensor of the suite.
    """

    suite: str
    protocol: str
    scale: int
    sigma: float
    metric: str
    method: str
    value: float
    source: str
    citation_key: str = ""
    bibtex: str = ""
    is_quoted: bool = False
    is_trained_on_sensor: bool = False


def _format_citation(entry: Mapping[str, Any]) -> str:
    """Return the authors and the year of an entry, as in "Kim, Ponce and Ham 2021"."""
    *leading_names, last_name = (author.partition(",")[0] for author in entry["author"])
    if len(entry["author"]) > _MAX_NAMED_AUTHORS:
        return f"{leading_names[0]} et al. {entry['year']}"
    if leading_names:
        return f"{', '.join(leading_names)} and {last_name} {entry['year']}"
    return f"{last_name} {entry['year']}"


def _format_bibtex(key: str, entry: Mapping[str, Any]) -> str:
    fields = {**entry, "author": " and ".join(entry["author"])}
    entry_type = fields.pop("type")
    return f"@{entry_type}{{{key},\n" + "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items()) + "}"


def _parse_row(suite_name: str, row: Mapping[str, str], sources: Mapping[str, Any]) -> Iterator[PublishedFigure]:
    key = row["source"]
    entry = sources.get(key)
    marks = row.get("marks", "").split()
    source = ", ".join(filter(None, [_format_citation(entry) if entry else key, row.get("note")]))
    for column, text in row.items():
        level = _LEVEL_COLUMN.fullmatch(column)
        if level and text.strip():
            yield PublishedFigure(
                suite=suite_name,
                protocol=row["protocol"],
                scale=int(level["scale"] or 1),
                sigma=float(level["sigma"] or 0),
                metric=row["metric"],
                method=row["method"],
                value=float(text),
                source=f"† {source}, as quoted by a third party" if "quoted" in marks else source,
                citation_key=key if entry else "",
                bibtex=_format_bibtex(key, entry) if entry else "",
                is_quoted="quoted" in marks,
                is_trained_on_sensor="sensor" in marks,
            )


def _load_sources(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def load_published_figures(suite: Suite) -> list[PublishedFigure]:
    """Read the CSV file `suite.published`.

    Its columns are `protocol`, `metric`, `method`, one per scale (`x8`) or noise level (`sigma25`), `source`, and
    optionally `note` and `marks` (any of the words "quoted" and "sensor"). A `source` is plain text or the name of a
    table in `sources.toml` beside the file. Such a table has `type`, `author` (a list of "Last, First"), `year` and
    any other BibTeX fields.

    Args:
        suite: Any suite.

    Returns:
        One figure per filled cell, or none if the suite declares no file.

    Raises:
        InputError: One of the two files cannot be read, or lacks a column or field.
    """
    if suite.published is None:
        return []
    path = Path(suite.published)
    try:
        sources = _load_sources(path.with_name(SOURCES_FILE_NAME))
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(file, restkey="", restval="")
            return [figure for row in rows for figure in _parse_row(suite.name, row, sources)]
    except KeyError as error:
        raise InputError(f"{path} or its {SOURCES_FILE_NAME} lacks the column or field {error}") from error
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{path} or its {SOURCES_FILE_NAME} cannot be read: {error}") from error
