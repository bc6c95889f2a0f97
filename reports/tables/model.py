"""The table model, and the formatting of cells and labels."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from jointbench.data.metrics import METRICS
from jointbench.data.protocols import Protocol, resolve_protocol
from jointbench.errors import InputError

from ..ranking import SIGNIFICANCE_LEVEL

MISSING = "-"
TIE_MARK = "≈"
UNSEEN_MARK = "°"
QUOTED_MARK = "†"
REFERENCE_MARK = "‡"
SPECIALIST_MARK = "§"


@dataclass(frozen=True)
class TableOptions:
    """What the tables of a report contain.

    Attributes:
        metrics: Metric names. Defaults to each suite's first metric.
        layout: "suite" makes one table per suite, and "wide" puts the suites of a protocol side by side.
        published_methods: The methods whose published figures get rows. None selects all.
        with_sizes: Whether to add the parameter and FLOP counts.
        with_intervals: Whether to compute the confidence interval of each cell.
        is_compact: Whether the suite layout omits the training budgets and the methods that were not run.
        with_lettered_sources: Whether sources are labeled [a], [b], so that they differ from a paper's citations.
        with_citations: Whether LaTeX cites the source of a published figure by its BibTeX key.
    """

    metrics: Sequence[str] | None = None
    layout: Literal["suite", "wide"] = "suite"
    published_methods: Sequence[str] | None = None
    with_sizes: bool = False
    with_intervals: bool = False
    is_compact: bool = False
    with_lettered_sources: bool = False
    with_citations: bool = False


@dataclass(frozen=True)
class Cell:
    """One cell of a table.

    Attributes:
        text: The content, with its marks.
        value: The sort key, or NaN if the cell has no comparable number.
        is_best: Whether this is the best score of its column.
        is_second: Whether this is the second best score of its column.
        details: The confidence interval and p-value, for formats that have space for them.
    """

    text: str
    value: float = math.nan
    is_best: bool = False
    is_second: bool = False
    details: tuple[str, ...] = ()


@dataclass(kw_only=True)
class Table:
    """A table of plain text.

    Attributes:
        title: The heading or caption.
        header: One name per column.
        rows: The cells of each row. The first cell names the row.
        notes: Sentences that follow the table.
        column_groups: Empty, or one name per column. Adjacent columns with equal names share a heading.
        first_published_index: The index of the first row of published figures, if there is one.
        label: An identifier for cross-references.
        leaderboard_frame: The leaderboard rows that the table shows.
        citations: The BibTeX entry of each cited source, by its key.
        citation_keys: The BibTeX key of each source, by the text that names it in `notes`.
    """

    title: str
    header: list[str] = field(default_factory=list)
    rows: list[list[Cell]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    column_groups: list[str] = field(default_factory=list)
    first_published_index: int | None = None
    label: str = ""
    leaderboard_frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    citations: dict[str, str] = field(default_factory=dict)
    citation_keys: dict[str, str] = field(default_factory=dict)

    @property
    def flat_header(self) -> list[str]:
        """`header` with each column's group in its name, for formats that have one header row."""
        groups = self.column_groups or [""] * len(self.header)
        return [f"{group} {name}".strip() for group, name in zip(groups, self.header, strict=True)]


def find_protocol(name: str) -> Protocol | None:
    """Return the protocol `name`, or None if the name occurs only in a user's frame."""
    try:
        return resolve_protocol(name)
    except InputError:
        return None


def format_experiment(protocol_name: str, scale: int, sigma: float) -> str:
    """Return a label such as "x8", "sigma 25" or "x8, sigma 2". It is empty for completion without noise."""
    protocol = find_protocol(protocol_name)
    task = protocol.task if protocol else "upsample"
    parts = [f"x{scale}"] if task == "upsample" else []
    if sigma or task == "denoise":
        parts.append(f"sigma {sigma:g}")
    return ", ".join(parts)


def format_metric(metric: str, unit: str) -> str:
    """Return a label such as "RMSE (cm)"."""
    return f"{METRICS[metric].title} ({unit})" if unit else METRICS[metric].title


def format_score(score: float, metric: str) -> str:
    """Format `score` with the decimals of `metric`, or with three significant digits if those would show fewer."""
    digits = METRICS[metric].digits
    if 0 < abs(score) < 10.0 ** (2 - digits) and METRICS[metric].unit is None:
        return f"{score:#.3g}"
    return MISSING if math.isnan(score) else f"{score:.{digits}f}"


def format_published_score(score: float, metric: str) -> str:
    """Format a published `score` like `format_score`, but add no zeros beyond the decimals of `metric`."""
    text = f"{score:.{METRICS[metric].digits}f}"
    return text if float(text) == score else format_score(score, metric)


def format_sample_coverage(sample_count: int, suite_size: int) -> str:
    """Return "6 samples", or "partial: 3 of 6 samples" if `sample_count` is less than `suite_size`."""
    if sample_count < suite_size:
        return f"partial: {sample_count} of {suite_size} samples"
    return "1 sample" if sample_count == 1 else f"{sample_count} samples"


def format_budgets(budgets: Iterable[str]) -> str:
    """Join the distinct training budgets of a method's checkpoints."""
    return " / ".join(dict.fromkeys(filter(None, budgets)))


def make_score_cell(leaderboard_row: Any | None) -> Cell:
    """Return the cell of a row from `leaderboard(...).itertuples()`, or an empty cell for None.

    An unranked mean is shown in parentheses with its sample count, and a method without a score by its status.
    """
    row = leaderboard_row
    if row is None:
        return Cell(MISSING)
    if not row.samples:
        return Cell(row.reason.partition(":")[0] or MISSING)
    text = format_score(row.score, row.metric)
    unseen_mark = UNSEEN_MARK if row.unseen else ""
    if pd.isna(row.rank):
        return Cell(f"({text}{unseen_mark} on {row.samples} of {row.of})")
    details = []
    if not math.isnan(row.low):
        details.append(f"{format_score(row.low, row.metric)} to {format_score(row.high, row.metric)}")
    if row.rank > 1 and not math.isnan(row.p):
        details.append(f"p = {row.p:.2g}")
        if row.p > SIGNIFICANCE_LEVEL:
            text += TIE_MARK
    return Cell(text + unseen_mark, row.score, is_best=bool(row.rank == 1), details=tuple(details))


def make_cost_cell(value: float) -> Cell:
    """Return the cell of a time or a size, with one decimal below 10 and none above."""
    if math.isnan(value):
        return Cell(MISSING)
    return Cell(f"{value:.1f}" if value < 10 else f"{value:.0f}", value)


def make_size_cells(parameter_count: float, flop_count: float) -> list[Cell]:
    """Return the cells of the columns "M parameters" and "GFLOP". A count of 0 or NaN gives an empty cell."""
    millions = parameter_count / 1e6
    parameter_text = f"{millions:.2f}" if millions >= 0.01 else f"{millions:.1g}"
    parameter_cell = Cell(parameter_text, millions) if millions > 0 else Cell(MISSING)
    return [parameter_cell, make_cost_cell(flop_count / 1e9 or math.nan)]
