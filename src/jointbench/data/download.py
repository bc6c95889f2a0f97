"""Download, verification and extraction of a data set."""

from __future__ import annotations

import re
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from ..errors import InputError, format_error
from ..progress import progress
from ..typedefs import PathLike
from .suites import Checksum, Source, Suite, get_data_directory

_CHUNK_BYTES = 1 << 20
_TIMEOUT_SECONDS = 30


class _VerificationError(Exception):
    """A download differs from its `Checksum`."""


@dataclass
class _DownloadMonitor:
    """A progress bar for pooch, which also aborts a transfer of an unexpected size.

    Attributes:
        show_progress: Takes the received and the total MiB.
        expected_bytes: The file's size, if known.
        total: The response's Content-Length, or 0. pooch sets it before the first chunk.
    """

    show_progress: Callable[[int, int], None]
    expected_bytes: int | None
    total: int = 0
    received_bytes: int = 0

    def update(self, byte_count: int) -> None:
        if self.expected_bytes is not None and self.total not in (0, self.expected_bytes):
            raise _VerificationError(f"its size is {self.total:,} bytes, expected {self.expected_bytes:,}")
        self.received_bytes += byte_count
        self.show_progress(self.received_bytes >> 20, self.total >> 20)

    def reset(self) -> None:
        self.received_bytes = 0

    def close(self) -> None:
        pass


def _download_file(url: str, checksum: Checksum | None, output_directory: Path) -> Path:
    import pooch

    file_name = Path(urlsplit(url).path).name or "download"
    output_directory.mkdir(exist_ok=True)
    path = output_directory / file_name
    with progress(f"{file_name}, MiB", 0) as show_progress:
        monitor = _DownloadMonitor(show_progress, checksum.byte_count if checksum else None)
        # Without compression, Content-Length is the file's size.
        options = {"timeout": _TIMEOUT_SECONDS, "headers": {"Accept-Encoding": "identity"}}
        pooch.HTTPDownloader(progressbar=monitor, chunk_size=_CHUNK_BYTES, **options)(url, str(path), None)
    if checksum is not None:
        algorithm, _, expected_digest = checksum.digest.lower().rpartition(":")
        actual_digest = pooch.file_hash(str(path), algorithm or "sha256")
        if actual_digest != expected_digest:
            raise _VerificationError(f"its hash {actual_digest} does not match {checksum.digest}")
    return path


def _stage_file(url: str, checksum: Checksum | None, source: Source, staging_directory: Path) -> None:
    """Download and verify `url`, and put it or its selected members in the source's directory."""
    output_directory = staging_directory / source.directory_name
    try:
        path = _download_file(url, checksum, staging_directory / ".archives")
        if path.suffix != ".zip":
            path.rename(output_directory / path.name)
            return
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if re.search(source.member_pattern, name, re.IGNORECASE)]
            # zipfile drops drive letters, leading slashes and "..", and writes links as regular files.
            archive.extractall(output_directory, members)
    except _VerificationError as error:
        origin = checksum.origin if checksum else ""
        raise InputError(
            f"{url} failed verification: {error}, which is from {origin}; see {source.homepage_url}"
        ) from error
    except Exception as error:  # requests, zipfile and zlib share no base class.
        raise InputError(f"{url} could not be downloaded ({format_error(error)}); see {source.homepage_url}") from error


def download_suite(suite: Suite, data_directory: PathLike | None = None, mirror_url: str | None = None) -> Path:
    """Download, verify and extract a suite's files. Its directory is created only after one sample has loaded.

    Args:
        suite: A suite whose source has URLs.
        data_directory: See `get_data_directory`.
        mirror_url: The URL of a directory that holds the official files under their own names.

    Returns:
        The suite's directory.

    Raises:
        InputError: The suite has no URL, its directory is not empty, or a download fails or differs from its checksum.
    """
    source = suite.source
    directory = suite.get_directory(data_directory)
    if source is None:
        raise InputError(f"suite {suite.name} has no source to download from")
    if not source.urls:
        raise InputError(
            f"suite {suite.name} has no public archive; extract it to {directory} from {source.homepage_url}"
        )
    if directory.exists() and any(directory.iterdir()):
        raise InputError(
            f"{directory} is not empty and lacks samples of {suite.name}; move it away to download the set"
        )
    data_directory = get_data_directory(data_directory)
    data_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".downloading-", dir=data_directory) as staging_directory:
        staged_directory = suite.get_directory(staging_directory)
        staged_directory.mkdir(parents=True)
        for official_url, checksum in source.get_checksums().items():
            url = f"{mirror_url.rstrip('/')}/{official_url.rpartition('/')[2]}" if mirror_url else official_url
            _stage_file(url, checksum, source, Path(staging_directory))
        try:
            suite.list_samples(staging_directory)[-1].load()
        except InputError as error:
            raise InputError(f"{url} does not contain the data of {suite.name}; see {source.homepage_url}") from error
        if directory.exists():
            directory.rmdir()
        staged_directory.rename(directory)
    return directory
