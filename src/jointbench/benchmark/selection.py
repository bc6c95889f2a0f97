"""Selection of the mutually consistent rows of a store's history."""

import json

import pandas as pd

from .schema import EXPERIMENT, INVALIDATED


def _keep_latest_value(rows: pd.DataFrame, column: str, group_columns: list[str]) -> pd.DataFrame:
    return rows[rows[column] == rows.groupby(group_columns)[column].transform("last")]


def _keep_latest_method_code(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep one `method_code` per method, across all suites and experiments."""
    # Rows without the `dependencies` column predate this rule: their `method_code` varies with the experiment.
    method_codes = rows["method_code"].where(rows["dependencies"].notna())
    latest_codes = method_codes.groupby(rows["method"]).transform("last")
    return rows[latest_codes.isna() | (method_codes == latest_codes)]


def select_consistent_dependencies(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop each row that read another version of a file than the latest row of its method that read this file."""
    tracked = rows.loc[rows["dependencies"].fillna("") != "", ["method", "dependencies"]]
    latest_hashes: dict[tuple[str, str], str] = {}
    outdated = set()
    for method, encoded in tracked[::-1].drop_duplicates().itertuples(index=False):
        hashes = json.loads(encoded)
        if [name for name, value in hashes.items() if latest_hashes.setdefault((method, name), value) != value]:
            outdated.add((method, encoded))
    return rows.drop(tracked.index[[pair in outdated for pair in tracked.itertuples(index=False, name=None)]])


def select_latest_rows(history: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of each method's latest code and dependencies on each suite's latest data, oldest first."""
    rows = history.sort_values("created", kind="stable", ignore_index=True)
    latest_data = rows.groupby(["suite", "sample"])["data"].transform("last")
    latest_edition = rows.groupby("suite")["edition"].transform("last")
    has_latest_data = (rows["data"] == latest_data) & (rows["edition"] == latest_edition)
    rows = select_consistent_dependencies(_keep_latest_method_code(rows))
    rows = rows[has_latest_data[rows.index] & (rows["status"] != INVALIDATED)]
    rows = _keep_latest_value(rows, "code", [*EXPERIMENT, "method"])
    return rows.drop_duplicates([*EXPERIMENT, "method", "sample"], keep="last").reset_index(drop=True)
