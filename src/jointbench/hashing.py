"""Content hashes of arrays, bytes, values and files."""

import hashlib
from pathlib import Path

import numpy as np
import xxhash


def compute_hash(*parts: object) -> str:
    """Return a 128-bit hexadecimal hash: of arrays and bytes by content, and of any other part by its `repr`."""
    hasher = xxhash.xxh3_128()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype}{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            hasher.update(part if isinstance(part, bytes) else ascii(part).encode())
        hasher.update(b"\0")
    return hasher.hexdigest()


def hash_file(path: Path) -> str:
    """Return the hash of the content of the file `path`, which is read in chunks."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
