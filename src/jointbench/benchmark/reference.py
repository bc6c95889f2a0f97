"""The reference rows: the per-sample scores behind the project's leaderboards, shipped in the package."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ..data.metrics import METRICS
from ..io.atomic import atomic_write
from .schema import EXPERIMENT, INVALIDATED, KEY_COLUMNS, compute_row_key, conform_table, to_frame, to_records

REFERENCE_PATH = Path(__file__).with_name("reference.parquet")

_SORT_COLUMNS = [*EXPERIMENT, "method", "sample"]
# These columns describe a machine or a moment, or are derived when the file is read.
_OMITTED_COLUMNS = [
    *("seconds", "contended", "cold", "created", "key"),
    *("dependencies", "directory_id", "file_stamp", "reference"),
]
_SUITE_COLUMNS = ["unit", "metric", "suite_size", "caveat", "edition", "directory_id"]


def write_reference_rows(rows: pd.DataFrame, path: Path | None = None) -> None:
    """Write `rows`, except failed ones, to `path` or `REFERENCE_PATH`, with scores as float32 and without times.

    Equal rows give equal bytes, in any order.
    """
    path = path or REFERENCE_PATH
    rows = rows[~rows["status"].isin(["failed", INVALIDATED])].sort_values(_SORT_COLUMNS)
    table = conform_table(pa.Table.from_pandas(rows, preserve_index=False)).drop_columns(_OMITTED_COLUMNS)
    narrow_fields = [field.with_type(pa.float32()) if field.name in METRICS else field for field in table.schema]
    with atomic_write(path) as temporary_path:
        pq.write_table(
            table.cast(pa.schema(narrow_fields)).combine_chunks(),
            temporary_path,
            compression="zstd",
            compression_level=15,
            use_dictionary=[name for name in table.column_names if name not in METRICS],
            use_byte_stream_split=list(METRICS),
            write_page_checksum=True,
        )


def read_reference_rows(path: Path | None = None, suite_names: list[str] | None = None) -> pd.DataFrame:
    """Return the rows in `path` or `REFERENCE_PATH` with all columns of a store, or no rows if there is no such file.

    Args:
        path: A file that `write_reference_rows` wrote.
        suite_names: Return only the rows of these suites.
    """
    path = path or REFERENCE_PATH
    if not path.is_file() or suite_names == []:
        return to_frame([])
    filters = None if suite_names is None else [("suite", "in", suite_names)]
    rows = conform_table(pq.read_table(path, filters=filters, page_checksum_verification=True)).to_pandas()
    keys = pd.Series(list(map(compute_row_key, to_records(rows[KEY_COLUMNS]))), dtype=rows["key"].dtype)
    # With `created` 0, any row that a run stores is later than a reference row.
    return rows.assign(key=keys, created=0, contended=False, cold=False, dependencies="", reference=True)


def merge_reference_rows(rows: pd.DataFrame, path: Path | None = None) -> pd.DataFrame:
    """Return `rows` followed by the reference rows with the same experiment, sample name and sample fingerprint.

    A method that has a row of its own in an experiment gets no reference rows in that experiment.
    """
    sample_columns = [*EXPERIMENT, "sample", "data"]
    samples = rows.drop_duplicates(sample_columns, keep="last")[sample_columns + _SUITE_COLUMNS]
    reference_rows = read_reference_rows(path, list(rows["suite"].unique()))
    matches = reference_rows.drop(columns=_SUITE_COLUMNS).merge(samples, on=sample_columns)
    method_columns = [*EXPERIMENT, "method"]
    is_superseded = matches.set_index(method_columns).index.isin(rows.set_index(method_columns).index)
    return pd.concat([rows, matches[~is_superseded]], ignore_index=True)
