"""Discovery of image files, and their pairing by name or by timestamp."""

import bisect
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError, format_name_list

DEFAULT_TIME_TOLERANCE_SECONDS = 0.02
ROLE_NAMES = {
    "guide": ("guide", "guides", "rgb", "color", "colour", "image", "images"),
    "truth": ("truth", "gt", "ground_truth", "groundtruth", "hr", "depth"),
    "target": ("target", "targets", "lr", "low", "input"),
}
_ROLE_WORDS = "|".join([*(word for words in ROLE_NAMES.values() for word in words), "confidence", "conf"])
_ROLE_AFFIX = re.compile(rf"^(?:{_ROLE_WORDS})[_. -]?(?=\d)|^(?:{_ROLE_WORDS})[_. -]|[_. -](?:{_ROLE_WORDS})$")
# COLMAP names the maps of "a.jpg" "a.jpg.photometric.bin" and, after filtering, "a.jpg.geometric.bin".
_COLMAP_AFFIX = re.compile(r"\.\w+\.(?:geometric|photometric)$")
# Seconds with at least 3 decimals, or Unix time as an integer of milliseconds, microseconds or nanoseconds.
_TIMESTAMP = re.compile(r"(?<!\d)(?:(?P<seconds>\d+\.\d{3,})|(?P<unix>[12]\d{9})(?P<fraction>(?:\d{3}){1,3}))(?!\d)")
# Beside images, files with these suffixes usually hold calibration, poses or point clouds.
_GENERIC_SUFFIXES = {".bin", ".npz", ".h5", ".hdf5"}

_Timestamp = tuple[str, Decimal]


class FileMatches(NamedTuple):
    """The result of `match_files`.

    Attributes:
        pairs: For each paired name of the first index, one file of each index.
        unpaired: The files without a partner. By timestamp, only those of the first index are listed.
        is_by_timestamp: Whether timestamps were compared instead of names.
    """

    pairs: dict[str, tuple[Path, ...]]
    unpaired: list[Path]
    is_by_timestamp: bool = False


def find_image_files(directory: Path, pattern: str = "") -> Iterator[Path]:
    """Yield the image files at any depth whose relative path matches the case-insensitive regex `pattern`.

    Hidden entries and `__MACOSX` are skipped. So are BIN, NPZ and HDF5 files, if there is a match of another format.
    """
    from .formats import SUFFIXES

    regex = re.compile(pattern, re.IGNORECASE)
    matches = []
    for parent, subdirectories, file_names in os.walk(directory, followlinks=True):
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith((".", "__MACOSX")))
        for path in (Path(parent, name) for name in sorted(file_names) if not name.startswith(".")):
            if path.suffix.lower() in SUFFIXES and regex.search(path.relative_to(directory).as_posix()):
                matches.append(path)
    yield from [path for path in matches if path.suffix.lower() not in _GENERIC_SUFFIXES] or matches


def index_by_name(named_paths: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    """Return the paths by name, or raise `InputError` if two have the same name."""
    index: dict[str, Path] = {}
    for name, path in named_paths:
        if index.setdefault(name, path) != path:
            raise InputError(f"{index[name]} and {path} have the same name; remove one")
    return index


def index_image_files(directory: Path) -> dict[str, Path]:
    """Return the image files by relative path without suffix. COLMAP's geometric map hides its photometric one."""
    index = index_by_name(
        (path.relative_to(directory).with_suffix("").as_posix(), path) for path in find_image_files(directory)
    )
    superseded_names = {name.replace(".geometric", ".photometric") for name in index if name.endswith(".geometric")}
    return {name: path for name, path in index.items() if name not in superseded_names}


def _normalize_name(name: str) -> str:
    parent, separator, stem = name.casefold().rpartition("/")
    return parent + separator + _ROLE_AFFIX.sub("", _COLMAP_AFFIX.sub("", stem))


def _match_by_name(indexes: Sequence[Mapping[str, Path]]) -> FileMatches:
    normalize = str if all(index.keys() == indexes[0].keys() for index in indexes) else _normalize_name
    normalized = [index_by_name((normalize(name), path) for name, path in index.items()) for index in indexes]
    common_names = set(normalized[0]).intersection(*normalized)
    paired_names = [name for name in sorted(indexes[0]) if normalize(name) in common_names]
    return FileMatches(
        {name: tuple(index[normalize(name)] for index in normalized) for name in paired_names},
        [path for index in normalized for name, path in index.items() if name not in common_names],
    )


def _parse_timestamp(name: str) -> _Timestamp:
    """Return a frame's sequence (its directory and any digits before the time) and its seconds, or raise ValueError."""
    parent, _, stem = name.rpartition("/")
    match = _TIMESTAMP.search(stem)
    if match is None:
        raise ValueError(f"{name} has no timestamp")
    sequence = "/".join([parent, *re.findall(r"\d+", stem[: match.start()])])
    return sequence, Decimal(match["seconds"] or f"{match['unix']}.{match['fraction']}")


def _find_nearest_files(
    queries: Mapping[str, _Timestamp], index: Mapping[str, Path], tolerance: float
) -> dict[str, Path]:
    """Return the file of `index` that is nearest in time to each query, for those within `tolerance` seconds."""
    sequences: dict[str, list[tuple[Decimal, Path]]] = defaultdict(list)
    for (sequence, seconds), path in sorted((_parse_timestamp(name), path) for name, path in index.items()):
        sequences[sequence].append((seconds, path))
    nearest_files = {}
    for name, (sequence, seconds) in queries.items():
        position = bisect.bisect(sequences[sequence], seconds, key=lambda frame: frame[0])
        neighbors = sequences[sequence][max(position - 1, 0) : position + 1]
        distances = [(float(abs(other_seconds - seconds)), path) for other_seconds, path in neighbors]
        if distances and min(distances)[0] <= tolerance:
            nearest_files[name] = min(distances)[1]
    return nearest_files


def match_files(*indexes: Mapping[str, Path], time_tolerance: float = DEFAULT_TIME_TOLERANCE_SECONDS) -> FileMatches:
    """Pair each file of the first index with one file of each other index.

    Names are compared exactly, or else without letter case and role words such as "_depth". If files remain and every
    name has a timestamp, each file of the first index gets the partners that are nearest in time.

    Args:
        indexes: Results of `index_image_files`.
        time_tolerance: The maximum time between partners, in seconds.

    Raises:
        InputError: Two names of one index become equal without case and role words.
    """
    name_matches = _match_by_name(indexes)
    if not name_matches.unpaired:
        return name_matches
    try:
        timestamps = {name: _parse_timestamp(name) for name in sorted(indexes[0])}
        partners = [_find_nearest_files(timestamps, index, time_tolerance) for index in indexes[1:]]
    except ValueError:
        return name_matches
    pairs = {
        name: (indexes[0][name], *(files[name] for files in partners))
        for name in timestamps
        if all(name in files for files in partners)
    }
    return FileMatches(pairs, [path for name, path in indexes[0].items() if name not in pairs], is_by_timestamp=True)


def pair_files(*indexes: Mapping[str, Path]) -> dict[str, tuple[Path, ...]]:
    """Return the pairs of `match_files`. Frames that are unpaired by timestamp are left out, unless all are.

    Raises:
        InputError: A file has no partner of the same name, or no frame has a partner in time.
    """
    matches = match_files(*indexes)
    if matches.is_by_timestamp and matches.pairs:
        return matches.pairs
    if matches.unpaired:
        criterion = f"within {DEFAULT_TIME_TOLERANCE_SECONDS} s" if matches.is_by_timestamp else "of the same name"
        raise InputError(f"these files have no partner {criterion}: {format_name_list(matches.unpaired)}")
    return matches.pairs
