"""Which stored rows a run reuses, and which it marks as invalid."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd

from ..data.samples import Sample
from ..hashing import compute_hash
from ..typedefs import Row
from .evaluation import LOCATION_KEY, MethodEvaluation, load_sample
from .execution.dependencies import hash_dependency
from .schema import INVALIDATED, ResultRow, to_frame, to_records
from .selection import select_consistent_dependencies, select_latest_rows


def _rehash_dependencies(encoded: str, location: str) -> dict[str, str]:
    """Return the present hash of each entry of a `dependencies` value."""
    return {name: location if name == LOCATION_KEY else hash_dependency(Path(name)) for name in json.loads(encoded)}


def compute_file_stamp(sample: Sample) -> str:
    """Return a hash of the metadata of a sample's files, or "" if one of its images is not a file."""
    sources = [source for source in (sample.truth, sample.guide, sample.target) if source is not None]
    # A directory suite wraps each path in a partial application of its reader.
    files = [source.args[0] if isinstance(source, partial) and source.args else source for source in sources]
    paths = [file for file in files if isinstance(file, Path)]
    with suppress(OSError):
        if len(paths) == len(sources):
            statuses = [
                (item.st_ino, item.st_size, item.st_mtime_ns, item.st_ctime_ns) for item in map(Path.stat, paths)
            ]
            return compute_hash(statuses, sample.holes)
    return ""


def _create_marker(**columns: str) -> Row:
    row = ResultRow(suite="", protocol="", scale=0, sigma=0, method="", sample="", status=INVALIDATED)
    return row.to_record() | columns


class RowCache:
    """The history of a store during one run.

    Args:
        history: Every stored row.
        append_row: Stores a row and returns it as stored.
    """

    def __init__(self, history: pd.DataFrame, append_row: Callable[[Row], Row]) -> None:
        self._history = history.sort_values("created", kind="stable", ignore_index=True)
        self._append_row = append_row
        self._rows_by_key: dict[str, Row] = {}
        self._reported_rows: set[tuple[str, int]] = set()

    def _append_rows(self, records: Iterable[Row]) -> None:
        if stored_records := list(map(self._append_row, records)):
            self._history = pd.concat([self._history, to_frame(stored_records)], ignore_index=True)

    def invalidate_dependencies(self, evaluations: Iterable[MethodEvaluation]) -> None:
        """Record the present hashes of changed dependencies, so that reports omit even rows that this run skips."""
        tracked = self._history[self._history["dependencies"].fillna("") != ""]
        for evaluation in {item.method: item for item in evaluations}.values():
            rows = tracked[
                (tracked["method"] == evaluation.method) & (tracked["method_code"] == evaluation.method_code)
            ]
            stored_hashes: dict[str, str] = {}
            for encoded in select_consistent_dependencies(rows)["dependencies"].unique():
                stored_hashes |= json.loads(encoded)
            hashes = _rehash_dependencies(json.dumps(stored_hashes), evaluation.location)
            if hashes != stored_hashes:
                columns = {"method": evaluation.method, "method_code": evaluation.method_code}
                self._append_rows([_create_marker(**columns, dependencies=json.dumps(hashes))])

    def update_edition(self, suite_name: str, sample_names: Iterable[str], suite_columns: Row) -> None:
        """Store the reported rows of an earlier edition again under the present one, unless their sample is gone."""
        rows = select_latest_rows(self._history)
        is_retained = (rows["suite"] == suite_name) & rows["sample"].isin(list(sample_names))
        is_retained &= (rows["caveat"] == suite_columns["caveat"]) & (rows["edition"] != suite_columns["edition"])
        self._append_rows(record | suite_columns for record in to_records(rows[is_retained]))

    def invalidate_samples(self, suite_name: str, samples: Iterable[Sample], edition: str) -> None:
        """Record the present fingerprint of each of `samples` that has rows and has changed since."""
        rows = self._history[self._history["suite"] == suite_name].drop_duplicates("sample", keep="last")
        latest_rows = {record["sample"]: record for record in to_records(rows[["sample", "data", "file_stamp"]])}
        markers = []
        for sample in samples:
            latest_row = latest_rows.get(sample.name)
            file_stamp = compute_file_stamp(sample)
            if latest_row is None or (file_stamp and file_stamp == latest_row["file_stamp"]):
                continue
            data = load_sample(sample).data
            if data != latest_row["data"]:
                columns = {"suite": suite_name, "sample": sample.name, "edition": edition}
                markers.append(_create_marker(**columns, data=data, file_stamp=file_stamp))
        self._append_rows(markers)

    def find_valid_keys(self, evaluations: Sequence[MethodEvaluation]) -> Mapping[str, set[str]]:
        """Return, by sample name, the keys of the stored rows of one suite's `evaluations` that may be reused."""
        locations = {(evaluation.method, evaluation.code): evaluation.location for evaluation in evaluations}
        rows = self._history[self._history["suite"] == evaluations[0].experiment.suite.name]
        rows = rows[rows["status"].isin(["ok", "skipped"]) & rows["code"].isin([code for _, code in locations])]
        is_current: dict[tuple[str, str], bool] = {}
        keys_by_sample = defaultdict(set)
        for record in to_records(rows):
            encoded = record["dependencies"] or "{}"
            location = locations.get((record["method"], record["code"]), "")
            if (encoded, location) not in is_current:
                is_current[encoded, location] = _rehash_dependencies(encoded, location) == json.loads(encoded)
            if is_current[encoded, location]:
                self._rows_by_key[record["key"]] = record
                keys_by_sample[record["sample"]].add(record["key"])
        reported = select_latest_rows(self._history)
        self._reported_rows = set(zip(reported["key"].tolist(), reported["created"].tolist(), strict=True))
        return keys_by_sample

    def reuse_row(self, key: str, get_columns: Callable[[str], Row]) -> Row:
        """Return the row `key` that `find_valid_keys` found. `get_columns` maps its sample to the present columns."""
        record = self._rows_by_key[key]
        if (key, record["created"]) in self._reported_rows:
            return record
        # Reports select rows by the latest `created`. A superseded row is appended again, so that it is the latest.
        return self._append_row(record | get_columns(record["sample"]))
