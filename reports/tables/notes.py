"""Marks on method names, and the notes that follow a table."""

from __future__ import annotations

from itertools import count, product
from string import ascii_lowercase

import pandas as pd

from jointbench.benchmark.schema import EXPERIMENT
from jointbench.hashing import compute_hash

from ..published import load_published_frame
from ..ranking import SIGNIFICANCE_LEVEL
from .model import QUOTED_MARK, REFERENCE_MARK, SPECIALIST_MARK, TIE_MARK, UNSEEN_MARK, Table, find_protocol

UNSEEN_NOTE = f"{UNSEEN_MARK} not trained on this scale, protocol or noise level."

# The `budget` of reference rows that a paper's released checkpoint produced.
_AUTHORS_BUDGET = "authors' weights"
_SCORE_MARK_MEANINGS = {
    TIE_MARK: f"{TIE_MARK} ties with the best measured score (paired t-test, p > {SIGNIFICANCE_LEVEL}).",
    UNSEEN_MARK: UNSEEN_NOTE,
    " of ": "A mean in parentheses has fewer samples than the others of its column, and is not ranked.",
}
_METHOD_MARK_MEANINGS = {
    SPECIALIST_MARK: f"{SPECIALIST_MARK} specialist: trained for one data set and protocol.",
    REFERENCE_MARK: f"{REFERENCE_MARK} reference scores that ship with jointbench, on the same samples.",
}


def format_method_labels(leaderboard_frame: pd.DataFrame) -> dict[str, str]:
    """Return each method's name with the marks of authors' weights, of a specialist and of reference rows."""
    labels = {}
    for method, rows in leaderboard_frame.groupby("method"):
        specialist_mark = SPECIALIST_MARK if rows["budget"].str.startswith("specialist").any() else ""
        reference_mark = REFERENCE_MARK if rows["reference"].any() else ""
        origin = f", {_AUTHORS_BUDGET}" if (rows["budget"] == _AUTHORS_BUDGET).any() else ""
        labels[method] = method + origin + specialist_mark + reference_mark
    return labels


def list_legend_notes(table: Table) -> list[str]:
    """Return one note that explains the marks in the cells of `table`, or no note if it has none."""
    method_texts = "".join(row[0].text for row in table.rows)
    score_texts = "|".join(cell.text for row in table.rows for cell in row[1:])
    meanings = [meaning for mark, meaning in _SCORE_MARK_MEANINGS.items() if mark in score_texts]
    meanings += [meaning for mark, meaning in _METHOD_MARK_MEANINGS.items() if mark in method_texts]
    return [" ".join(meanings)] if meanings else []


def list_failure_notes(leaderboard_frame: pd.DataFrame) -> list[str]:
    """Return the first reason of each skipped or failed method, and every command that fills a stale cell."""
    unscored = leaderboard_frame[leaderboard_frame["reason"] != ""]
    is_stale = unscored["reason"].str.startswith("stale")
    noted = pd.concat([unscored[~is_stale].drop_duplicates("method"), unscored[is_stale]])
    return list(dict.fromkeys(f"{row.method} {row.reason}" for row in noted.itertuples()))


def list_provenance_notes(rows: pd.DataFrame) -> list[str]:
    """Return the notes on the protocol, the data, the version and the caveats of result rows with one protocol."""
    description = name = rows["protocol"].iloc[0]
    if protocol := find_protocol(name):
        description = f"{name}: {protocol.summary}"
        if protocol.border and "border" not in dict(protocol.modifiers):
            description += f", and a border of {protocol.border} px is not scored"
    current_rows = rows[rows["status"] != "stale"]
    if current_rows.empty:
        return [f"Protocol {description}."]
    samples = current_rows.drop_duplicates(["suite", "sample"], keep="last").sort_values(["suite", "sample"])
    versions = ", ".join(sorted(current_rows["version"].unique()))
    note = f"Protocol {description}. Data {compute_hash(list(samples['data']))[:8]}; jointbench {versions}."
    return [note, *filter(None, current_rows["caveat"].unique())]


def select_comparable_figures(leaderboard_frame: pd.DataFrame) -> pd.DataFrame:
    """Return the published figures of the experiments that `leaderboard_frame` scores on every sample of the suite."""
    is_complete = leaderboard_frame["of"] >= leaderboard_frame["suite_size"]
    experiments = leaderboard_frame.loc[is_complete, [*EXPERIMENT, "metric"]].drop_duplicates()
    return load_published_frame(experiments["suite"].unique()).merge(experiments)


def cite_sources(table: Table, figures: pd.DataFrame, *, with_letters: bool) -> dict[str, str]:
    """Add the sources of the published `figures` to the notes and citations of `table`, by number or letter.

    Returns:
        The mark of each method in `figures`, such as "[2]" or "[1, 3]†".
    """
    letters = ("".join(item) for length in count(1) for item in product(ascii_lowercase, repeat=length))
    labels = dict(zip(figures["source"].unique(), letters if with_letters else map(str, count(1)), strict=False))
    if labels:
        sources = "; ".join(f"[{label}] {source}" for source, label in labels.items())
        table.notes.append(f"Published figures were not measured here: {sources}.")
    for figure in figures[figures["citation_key"] != ""].itertuples():
        table.citations[figure.citation_key] = figure.bibtex
        table.citation_keys[f"[{labels[figure.source]}] {figure.source}"] = figure.citation_key
    marks = {}
    for method, method_figures in figures.groupby("method"):
        listed_labels = ", ".join(labels[source] for source in method_figures["source"].unique())
        quoted_mark = QUOTED_MARK if method_figures["is_quoted"].any() else ""
        sensor_mark = "*" if method_figures["is_trained_on_sensor"].any() else ""
        marks[method] = f"[{listed_labels}]{quoted_mark}{sensor_mark}"
    if figures["is_trained_on_sensor"].any():
        table.notes.append("* trained on data of this suite's sensor.")
    return marks
