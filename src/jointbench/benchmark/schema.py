"""Schemas and format version of result rows and profiles."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields

import pandas as pd
import pyarrow as pa

from ..data.metrics import METRICS
from ..hashing import compute_hash
from ..typedefs import Row

FORMAT = 1
EXPERIMENT = ["suite", "protocol", "scale", "sigma"]
KEY_COLUMNS = [*EXPERIMENT, "method", "code", "device", "sample", "data"]
# The (height, width) of the profile that leaderboards show.
REPORTED_SIZE = (480, 640)
# The status of a row that holds no result, but records that a sample or a method's dependency has changed.
INVALIDATED = "invalidated"


@dataclass(frozen=True, kw_only=True)
class ResultRow:
    """One method on one sample in one experiment. Each field is a column, and `scores` expands to one per metric."""

    suite: str
    protocol: str
    scale: int
    sigma: float
    method: str
    sample: str
    status: str
    seconds: float | None = None
    scores: dict[str, float] = field(default_factory=dict)
    reason: str = ""
    budget: str = ""
    unseen: bool = False
    device: str = "cpu"
    contended: bool = False
    cold: bool = False
    unit: str = ""
    metric: str = ""
    suite_size: int = 0
    caveat: str = ""
    key: str = ""
    code: str = ""
    method_code: str = ""
    data: str = ""
    edition: str = ""
    version: str = ""
    created: int = 0
    format: int = FORMAT
    dependencies: str = ""
    directory_id: str = ""
    file_stamp: str = ""
    reference: bool = False

    def to_record(self) -> Row:
        """Return the row as a flat dictionary of columns."""
        return {name: value for name, value in vars(self).items() if name != "scores"} | self.scores


def compute_row_key(columns: Row) -> str:
    """Return the `key` of the row that has `columns`, which include `KEY_COLUMNS`."""
    return compute_hash([columns[name] for name in KEY_COLUMNS])


def _build_schema() -> pa.Schema:
    arrow_types = {str: pa.string(), int: pa.int64(), bool: pa.bool_()}
    columns: dict[str, pa.DataType] = {}
    for column in fields(ResultRow):
        names = list(METRICS) if column.name == "scores" else [column.name]
        columns |= dict.fromkeys(names, arrow_types.get(column.type, pa.float64()))  # type: ignore[arg-type]
    return pa.schema(columns)


SCHEMA = _build_schema()

PROFILE_COLUMNS = [
    *("method", "height", "width", "device", "seconds", "seconds_iqr", "first_call_seconds", "peak_bytes"),
    *("parameters", "flops", "scale", "calls", "contended", "hardware", "threads", "status", "reason"),
    *("method_code", "version", "created", "format", "resident_seconds", "batch_seconds", "batch_size", "code"),
]


def conform_table(table: pa.Table) -> pa.Table:
    """Return `table` with exactly the columns and types of `SCHEMA`. Absent columns are filled with nulls."""
    columns = [
        table[column.name].cast(column.type) if column.name in table.column_names else pa.nulls(len(table), column.type)
        for column in SCHEMA
    ]
    table = pa.table(columns, SCHEMA)
    return table.set_column(SCHEMA.get_field_index("reference"), "reference", table["reference"].fill_null(False))


def to_frame(records: Iterable[Row]) -> pd.DataFrame:
    """Return `records` as a frame with all columns of `SCHEMA`."""
    return conform_table(pa.Table.from_pylist(list(records), SCHEMA)).to_pandas()


def to_records(frame: pd.DataFrame) -> list[Row]:
    """Return the rows of `frame` as dictionaries of Python values, with None for a missing value."""
    return pa.Table.from_pandas(frame, preserve_index=False).to_pylist()
