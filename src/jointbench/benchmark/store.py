"""The result store: a directory of immutable Parquet files.

A run appends each finished row to its own journal, and compacts the journal into a Parquet file when it ends. Readers
also read journals, so a killed run loses no row, and concurrent runs never write to the same file.
"""

import json
import time
import uuid
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from ..errors import InputError, format_error
from ..io.atomic import atomic_write
from ..typedefs import PathLike, Row
from .schema import FORMAT, REPORTED_SIZE, SCHEMA, conform_table
from .selection import select_latest_rows

# Every release has written these columns, so a file that lacks one has a corrupt footer.
_REQUIRED_ROW_COLUMNS = frozenset(
    {"suite", "protocol", "scale", "sigma", "method", "sample", "status", "key", "code", "data", "edition", "created"}
)
# The last member of a journal line's JSON object is the CRC-32 of the bytes before it.
_CHECKSUM_MEMBER = b', "checksum": '


def _check_format(version: object, path: Path) -> None:
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"{path} has the newer format {version}; upgrade jointbench, which reads up to {FORMAT}")


def _encode_journal_line(record: Row) -> bytes:
    content = json.dumps(record).encode().removesuffix(b"}")
    return b"%s%s%d}\n" % (content, _CHECKSUM_MEMBER, zlib.crc32(content))


def _decode_journal_line(line: bytes) -> Row:
    record = json.loads(line)
    if not isinstance(record, dict) or "format" not in record:
        raise ValueError("not a result row")
    if "checksum" in record and record["checksum"] != zlib.crc32(line.rpartition(_CHECKSUM_MEMBER)[0]):
        raise ValueError("checksum mismatch")
    return record


def _read_journal(path: Path) -> list[Row]:
    records = []
    # Bytes after the last newline are a write in progress, or one that a kill or a full disk truncated.
    for line_number, line in enumerate(path.read_bytes().split(b"\n")[:-1], 1):
        try:
            records.append(_decode_journal_line(line))
        except ValueError:
            warnings.warn(f"{path}: line {line_number} is damaged and ignored; run again to compute it", stacklevel=1)
    _check_format(max((record["format"] for record in records), default=0), path)
    return records


def read_parquet(path: Path, required_columns: Iterable[str] = ()) -> pa.Table:
    """Read one Parquet file of a store, verifying its page checksums.

    Raises:
        InputError: The file is corrupt, lacks one of `required_columns`, or has a newer format.
    """
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            table = file.read()
        table.validate(full=True)
        _check_format(max(table["format"].to_pylist(), default=0), path)
        table.select(list(required_columns))
    except InputError:
        raise
    except (pa.ArrowException, KeyError, OSError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({format_error(error)}); move it away, and run its rows again") from error
    return table


def _write_parquet(table: pa.Table, path: Path) -> None:
    with atomic_write(path) as temporary_path:
        pq.write_table(table, temporary_path, write_page_checksum=True)


class ResultStore:
    """The result rows and profiles in `directory`, by default `./results`."""

    def __init__(self, directory: PathLike | None = None) -> None:
        self.directory = Path(directory or "results").expanduser()
        # Parquet dataset readers ignore a directory whose name starts with an underscore.
        self._profile_directory = self.directory / "_profiles"

    def read_history(self) -> pd.DataFrame:
        """Return every row, superseded ones included."""
        records = []
        # Journals are read first: one that is compacted meanwhile is a Parquet file when those are listed.
        for path in sorted(self.directory.glob(".rows-*.jsonl")):
            with suppress(FileNotFoundError):
                records += _read_journal(path)
        tables = [read_parquet(path, _REQUIRED_ROW_COLUMNS) for path in sorted(self.directory.glob("rows-*.parquet"))]
        tables.append(pa.Table.from_pylist(records, SCHEMA))
        frame = pa.concat_tables(map(conform_table, tables)).to_pandas()
        return frame.drop_duplicates(["key", "created"], ignore_index=True)

    def write_rows(self, frame: pd.DataFrame) -> None:
        """Store the rows of `frame` unchanged, as one new file."""
        table = conform_table(pa.Table.from_pandas(frame, preserve_index=False))
        _write_parquet(table, self.directory / f"rows-{uuid.uuid4().hex}.parquet")

    def read_profiles(self) -> pd.DataFrame:
        """Return every stored profile row, oldest first. The frame is empty if there is none."""
        frames = [read_parquet(path).to_pandas() for path in self._profile_directory.glob("[!.]*.parquet")]
        return pd.concat(frames).sort_values("created") if frames else pd.DataFrame()

    def write_profile(self, frame: pd.DataFrame) -> None:
        """Store the profile rows of `frame` as one new file."""
        _write_parquet(pa.Table.from_pandas(frame), self._profile_directory / f"{uuid.uuid4().hex}.parquet")

    def _compact_journal(self, journal: Path) -> None:
        if records := _read_journal(journal):
            _write_parquet(pa.Table.from_pylist(records, SCHEMA), self.directory / f"{journal.stem[1:]}.parquet")
        journal.unlink()

    @contextmanager
    def _lock_journal(self, journal: Path) -> Iterator[None]:
        """Hold the lock of `journal`, which the operating system releases if the run dies, and compact it on exit."""
        lock_path = journal.with_suffix(".lock")
        with FileLock(lock_path, timeout=0):
            try:
                yield
            finally:
                # On a full disk the journal remains, and readers still find its rows.
                with suppress(OSError):
                    self._compact_journal(journal)
        with suppress(OSError):
            lock_path.unlink()

    @contextmanager
    def open_writer(self) -> Iterator[Callable[[Row], Row]]:
        """Yield a function that stores a row immediately, and returns it with `created` and `format` set."""
        self.directory.mkdir(parents=True, exist_ok=True)
        for other_journal in self.directory.glob(".rows-*.jsonl"):
            with suppress(Timeout), self._lock_journal(other_journal):
                pass
        journal = self.directory / f".rows-{uuid.uuid4().hex}.jsonl"
        last_created = 0
        with self._lock_journal(journal), journal.open("ab") as file:

            def append_row(record: Row) -> Row:
                nonlocal last_created
                # `created` orders the rows, so it must increase on a clock with a coarse resolution too.
                last_created = max(time.time_ns(), last_created + 1)
                record = record | {"created": last_created, "format": FORMAT}
                file.write(_encode_journal_line(record))
                file.flush()
                return record

            yield append_row


def join_profile_columns(rows: pd.DataFrame, results: PathLike | None) -> pd.DataFrame:
    """Return `rows` with columns of the latest uncontended profile of the same `method_code` at 640x480.

    The columns are `profile_seconds`, `peak_bytes`, `parameters` and `flops`, of which the last two may also come
    from a contended profile. They are absent if the store `results` has no profile.
    """
    profiles = ResultStore(results).read_profiles()
    if profiles.empty:
        return rows
    has_reported_size = (profiles["height"] == REPORTED_SIZE[0]) & (profiles["width"] == REPORTED_SIZE[1])
    profiles = profiles[has_reported_size & (profiles["status"] == "ok")]
    sizes = profiles.drop_duplicates("method_code", keep="last").set_index("method_code")
    profiles = profiles[~profiles["contended"]]
    # Times are comparable only on the same hardware.
    profiles = profiles[profiles["hardware"].isin(profiles["hardware"].tail(1))]
    profiles = profiles.drop_duplicates("method_code", keep="last").set_index("method_code")
    columns = {"profile_seconds": profiles["seconds"], "peak_bytes": profiles["peak_bytes"]}
    columns |= {"parameters": sizes["parameters"], "flops": sizes["flops"]}
    return rows.assign(**{name: rows["method_code"].map(values) for name, values in columns.items()})


def results(results: PathLike | None = None, history: bool = False, reference: bool = False) -> pd.DataFrame:
    """Return the stored rows, with the columns that `run` returns.

    Args:
        results: The directory of the store. Defaults to `./results`.
        history: Also return the rows that newer code or data has superseded.
        reference: Add the shipped reference rows of other methods on the same samples and experiments. Their
            `reference` column is true, and they have no times.

    Raises:
        InputError: A file of the store is corrupt or has a newer format.
    """
    rows = ResultStore(results).read_history()
    if not history:
        rows = select_latest_rows(rows)
    if reference:
        from .reference import merge_reference_rows

        rows = merge_reference_rows(rows)
    return rows
