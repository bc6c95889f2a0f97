"""The names under which a store holds directory suites. Two directories with equal names are different suites."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ..data.suites import Suite
from ..errors import escape_surrogates
from ..hashing import compute_hash
from ..plugins import registry
from ..plugins.directory_suite import get_directory_suite_name
from .evaluation import load_sample
from .source_paths import load_source_path

# Samples that are compared to recognize a directory that was moved.
_MAX_COMPARED_SAMPLES = 3


def compute_directory_id(directory: Path | None) -> str:
    """Return the `directory_id` column of a suite in `directory`, which is "" for a registered suite."""
    return "" if directory is None else compute_hash(str(directory.resolve()))


def _get_directory_ids(rows: pd.DataFrame) -> dict[str, str]:
    """Return the latest `directory_id` of each directory suite in `rows`, by suite name."""
    rows = rows[rows["directory_id"].fillna("") != ""].sort_values("created", kind="stable")
    return dict(rows[["suite", "directory_id"]].drop_duplicates("suite", keep="last").to_numpy().tolist())


def get_stored_suite_name(directory: Path, rows: pd.DataFrame) -> str:
    """Return the name of the suite in `directory` among the result rows `rows`, or an unused name if it has none."""
    directory_ids = _get_directory_ids(rows)
    directory_id = compute_directory_id(directory)
    matches = [name for name, value in directory_ids.items() if value == directory_id]
    if matches:
        return matches[0]
    names = _generate_names(get_directory_suite_name(directory), directory.resolve())
    return next(name for name in names if not _exists_elsewhere(directory_ids.get(name)))


def _exists_elsewhere(directory_id: str | None) -> bool:
    directory = None if directory_id is None else load_source_path(directory_id)
    return directory is not None and directory.is_dir()


def _generate_names(default_name: str, directory: Path) -> Iterator[str]:
    """Yield ever longer names, such as "test", "kinect/test" and "data/kinect/test"."""
    yield default_name
    for parent in directory.parents[1:]:
        yield escape_surrogates(directory.relative_to(parent).as_posix())
    yield escape_surrogates(directory.as_posix())


def _has_stored_samples(suite: Suite, rows: pd.DataFrame) -> bool:
    stored_hashes = rows.groupby("sample")["data"].agg(set).to_dict()
    samples = [sample for sample in suite.list_samples() if sample.name in stored_hashes][:_MAX_COMPARED_SAMPLES]
    return any(load_sample(sample).data in stored_hashes[sample.name] for sample in samples)


def assign_suite_names(suites: Sequence[Suite], history: pd.DataFrame) -> list[Suite]:
    """Return `suites` without duplicates, each directory suite under a name that no other directory has in `history`.

    A directory takes over the name of one that no longer exists if it has the same samples, as after a move.
    """
    directory_ids = _get_directory_ids(history)
    named_suites: dict[str, Suite] = {}
    for suite in suites:
        if suite.directory is None or suite.name in registry.get_suites():
            named_suites[suite.name] = suite
            continue
        directory_id = compute_directory_id(suite.directory)
        stored_names = [name for name, value in directory_ids.items() if value == directory_id]
        for name in (*stored_names, *_generate_names(suite.name, suite.directory.resolve())):
            if directory_ids.get(name, directory_id) == directory_id:
                break
            is_vacated = name not in named_suites and not _exists_elsewhere(directory_ids[name])
            if is_vacated and _has_stored_samples(suite, history[history["suite"] == name]):
                break
        directory_ids[name] = directory_id
        named_suites[name] = replace(suite, name=name)
    return list(named_suites.values())
