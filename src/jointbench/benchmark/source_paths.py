"""An index from a fingerprint to the local file or directory that it was computed from.

It is in the user's cache and not in the store, because a store from someone else must not name code to execute.
"""

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from ..hashing import compute_hash


def _get_entry_path(fingerprint: object) -> Path:
    return user_cache_path("jointbench") / ".origins" / compute_hash(str(fingerprint))


def save_source_path(fingerprint: object, path: Path | None) -> None:
    """Record that `fingerprint` was computed from `path`. Nothing is recorded if the cache is not writable."""
    if path is not None:
        entry_path = _get_entry_path(fingerprint)
        with suppress(OSError):
            entry_path.parent.mkdir(parents=True, exist_ok=True)
            entry_path.write_bytes(os.fsencode(path))


def load_source_path(fingerprint: object) -> Path | None:
    """Return the path that was recorded for `fingerprint`, if there is one."""
    entry_path = _get_entry_path(fingerprint)
    return Path(os.fsdecode(entry_path.read_bytes())) if entry_path.is_file() else None
