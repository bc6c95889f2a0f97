"""Loading and selection of the result rows of a report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

import jointbench as jb
from jointbench.benchmark.outdated import list_outdated_cells
from jointbench.benchmark.schema import EXPERIMENT, REPORTED_SIZE
from jointbench.benchmark.source_paths import load_source_path
from jointbench.benchmark.store import join_profile_columns
from jointbench.benchmark.suite_names import get_stored_suite_name
from jointbench.data.metrics import METRICS
from jointbench.errors import InputError, make_unknown_name_error
from jointbench.plugins import registry

from .published import load_published_frame

# The profile behind the project's leaderboards, written by tools/build_leaderboards.py.
REFERENCE_PROFILE_PATH = Path(__file__).with_name("reference_profile.csv")


def read_reference_profile(path: Path | None = None) -> pd.DataFrame:
    """Return the profile in `path` or `REFERENCE_PROFILE_PATH`. The frame is empty if there is no such file."""
    path = path or REFERENCE_PROFILE_PATH
    if not path.is_file():
        return pd.DataFrame()
    return pd.read_csv(path, dtype={"method_code": str, "version": str, "reason": str}).fillna({"reason": ""})


def _add_reference_sizes(rows: pd.DataFrame) -> pd.DataFrame:
    """Set `parameters` and `flops` of the reference rows. Unlike times, they do not depend on the machine."""
    profile = read_reference_profile()
    if profile.empty:
        return rows
    sizes = profile[(profile[["height", "width"]] == list(REPORTED_SIZE)).all(axis=1)].set_index("method")
    for column in ("parameters", "flops"):
        reference_values = rows["method"].map(sizes[column])
        rows = rows.assign(**{column: reference_values.where(rows["reference"], rows.get(column, float("nan")))})
    return rows


def _add_stale_rows(rows: pd.DataFrame, results_directory: Path) -> pd.DataFrame:
    """Append one row without scores, and with status "stale", for each cell that only superseded rows have."""
    cell_columns = [*EXPERIMENT, "method"]
    cells = list_outdated_cells(results_directory)
    cells = cells[~cells.set_index(cell_columns).index.isin(rows.set_index(cell_columns).index)]
    if cells.empty:
        return rows
    history = jb.results(results_directory, history=True).sort_values("created")
    stale_rows = history.merge(cells).drop_duplicates(cell_columns, keep="last")
    stale_rows[[*METRICS, "seconds"]] = float("nan")
    reasons = "computed by earlier code or data; fill it with: " + stale_rows.pop("command")
    stale_rows = stale_rows.assign(status="stale", reason=reasons, budget="", method_code="")
    # The last row of a suite provides its unit and size, so stale rows go first.
    return pd.concat([stale_rows, rows], ignore_index=True)


def load_report_rows(results_directory: Path, *, with_reference: bool = False) -> pd.DataFrame:
    """Return the current rows of a store with their profile columns, and one "stale" row per superseded cell.

    Args:
        results_directory: The store.
        with_reference: Whether to add the reference rows of other methods on the same samples.

    Raises:
        InputError: The store has no rows, or is corrupt.
    """
    rows = _add_stale_rows(jb.results(results_directory, reference=with_reference), results_directory)
    if rows.empty:
        raise InputError(f"there are no results in {results_directory}; create some with: jointbench run")
    rows = join_profile_columns(rows, results_directory)
    if with_reference and "profile_seconds" in rows:
        rows.loc[rows["reference"], ["profile_seconds", "peak_bytes"]] = float("nan")
    return _add_reference_sizes(rows) if with_reference else rows


def list_suite_directories(rows: pd.DataFrame) -> list[Path]:
    """Return the directories on this machine from which the suites of `rows` were read."""
    directories = []
    for row in rows.drop_duplicates(["suite", "edition"]).itertuples():
        suite = registry.get_suites().get(row.suite)
        source_path = load_source_path(row.directory_id) or load_source_path(row.edition)
        if source_path is not None and suite is None:
            directories.append(source_path)
        elif source_path is not None and suite is not None and suite.source is not None:
            directories.append(suite.get_directory(source_path))
    return directories


def _resolve_suite_name(spec: str, rows: pd.DataFrame) -> str:
    is_directory = spec not in registry.get_suites() and Path(spec).is_dir()
    return get_stored_suite_name(Path(spec), rows) if is_directory else spec


def filter_rows(rows: pd.DataFrame, selectors: Mapping[str, Sequence | None]) -> pd.DataFrame:
    """Return the rows that have one of the listed values in each column of `selectors`. A suite may be a directory.

    Raises:
        InputError: No remaining row has one of the values.
    """
    for column, values in selectors.items():
        if not values:
            continue
        if column == "suite":
            values = [_resolve_suite_name(spec, rows) for spec in values]
        available_values = rows[column].unique().tolist()
        unknown_values = [value for value in values if value not in available_values]
        if unknown_values:
            raise make_unknown_name_error(f"{column} in these results", unknown_values[0], map(str, available_values))
        rows = rows[rows[column].isin(values)]
    return rows


def select_common_samples(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the samples that every method of their experiment has, and all stale rows.

    Raises:
        InputError: There is no such sample.
    """
    is_stale = rows["status"] == "stale"
    methods = rows["method"].mask(is_stale)
    method_counts = methods.groupby([rows[name] for name in EXPERIMENT]).transform("nunique")
    sample_method_counts = methods.groupby([rows[name] for name in (*EXPERIMENT, "sample")]).transform("nunique")
    common_rows = rows[is_stale | (sample_method_counts == method_counts)]
    if common_rows.empty:
        raise InputError("--common leaves no rows: no sample was run with every method")
    return common_rows


def resolve_published_methods(names: Sequence[str] | None, rows: pd.DataFrame) -> list[str] | None:
    """Return the values of `--published` without "none", or None if the option is absent.

    Raises:
        InputError: A name has no published figure in the suites of `rows`.
    """
    if not names:
        return None
    valid_names = ["none", *load_published_frame(rows["suite"].unique())["method"].unique()]
    unknown_names = [name for name in names if name not in valid_names]
    if unknown_names:
        raise make_unknown_name_error("method with published figures", unknown_names[0], valid_names)
    return [name for name in names if name != "none"]
