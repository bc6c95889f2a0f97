"""Tables for LaTeX documents that load the packages booktabs and graphicx."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from itertools import groupby

from ..tables.model import QUOTED_MARK, REFERENCE_MARK, SPECIALIST_MARK, TIE_MARK, UNSEEN_MARK, Cell, Table
from . import replace_control_characters

_MARKS = {
    TIE_MARK: r"$^\approx$",
    UNSEEN_MARK: r"$^\circ$",
    QUOTED_MARK: r"$^\dagger$",
    REFERENCE_MARK: r"$^\ddagger$",
    SPECIALIST_MARK: r"$^\mathsection$",
}
_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", '"': "{''}", "`": r"\`{}"},
        **_MARKS,
    }
)
# About this many characters of \small fill one column of a two-column page.
_COLUMN_CHARACTER_COUNT = 58
# These two boxes scale a table down to the line width and to 70 % of the text height, and never scale it up.
_FIT_TO_PAGE = (
    r"\resizebox*{!}{\ifdim\totalheight>.7\textheight.7\textheight\else\totalheight\fi}{%"
    "\n"
    r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
)


def escape_latex(text: str) -> str:
    """Return `text` on one line, escaped so that it is typeset literally."""
    return re.sub(r"-(?=-)", "-{}", replace_control_characters(text).translate(_ESCAPES))


def _render_cell(cell: Cell) -> str:
    # The marks of a score have no width, so that the digits of a column stay aligned.
    number = cell.text.rstrip(TIE_MARK + UNSEEN_MARK)
    text = escape_latex(number)
    if cell.is_best:
        text = rf"\textbf{{{text}}}"
    elif cell.is_second:
        text = rf"\underline{{{text}}}"
    marks = cell.text.removeprefix(number)
    return rf"{text}\rlap{{\scriptsize{escape_latex(marks)}}}" if marks else text


def _render_row(texts: Iterable[str]) -> str:
    return " & ".join(texts) + r" \\"


def _render_group_header(column_groups: list[str]) -> list[str]:
    headings = []
    rules = []
    start = 1
    for name, columns in groupby(column_groups):
        span = len(list(columns))
        headings.append(rf"\multicolumn{{{span}}}{{c}}{{{escape_latex(name)}}}")
        if name:
            rules.append(rf"\cmidrule(lr){{{start}-{start + span - 1}}}")
        start += span
    return [_render_row(headings), " ".join(rules)]


def _render_tabular(table: Table) -> list[str]:
    lines = [rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}", r"\toprule"]
    if table.column_groups:
        lines += _render_group_header(table.column_groups)
    lines += [_render_row(map(escape_latex, table.header)), r"\midrule"]
    for index, row in enumerate(table.rows):
        if index == table.first_published_index:
            lines.append(r"\midrule")
        lines.append(_render_row(map(_render_cell, row)))
    return [*lines, r"\bottomrule", r"\end{tabular}}}"]


def _render_notes(table: Table, with_citations: bool) -> str:
    notes = escape_latex(" ".join(table.notes))
    if with_citations:
        for source, key in table.citation_keys.items():
            notes = notes.replace(escape_latex(source), rf"{escape_latex(source)}~\cite{{{key}}}")
    return rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize\raggedright {notes}}}"


def _count_characters(table: Table) -> int:
    lines = [table.header, *([cell.text for cell in row] for row in table.rows)]
    return sum(max(map(len, column)) + 2 for column in zip(*lines, strict=True))


def render_latex(tables: Iterable[Table], *, with_citations: bool = False) -> str:
    r"""Return one float per table, scaled to fit the page. A wide table spans both columns of a two-column page.

    Args:
        tables: The tables. Each gets the label `tab:` followed by its `label`.
        with_citations: Whether to `\cite` the sources of published figures.
    """
    lines = [r"% Requires \usepackage{booktabs,graphicx}"]
    label_counts: Counter[str] = Counter()
    for table in tables:
        environment = "table*" if _count_characters(table) > _COLUMN_CHARACTER_COUNT else "table"
        label = re.sub(r"[^A-Za-z0-9]+", "-", table.label)
        label_counts[label] += 1
        if label_counts[label] > 1:
            label += f"-{label_counts[label]}"
        lines += [rf"\begin{{{environment}}}[tp]", r"\centering\small"]
        lines += [rf"\caption{{{escape_latex(table.title)}.}}\label{{tab:{label}}}", r"\smallskip", _FIT_TO_PAGE]
        lines += [*_render_tabular(table), _render_notes(table, with_citations), rf"\end{{{environment}}}", ""]
    return "\n".join(lines)


def render_bibtex(tables: Iterable[Table]) -> str:
    """Return the BibTeX entry of each source that `tables` cite."""
    entries = {key: entry for table in tables for key, entry in table.citations.items()}
    return "".join(f"{entries[key].strip()}\n\n" for key in sorted(entries))
