"""Suites, their sources and the data directory."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ..errors import InputError, MissingDataError, format_name_list
from ..image.validation import Holes
from ..typedefs import PathLike
from .samples import Sample


def get_data_directory(data_directory: PathLike | None = None) -> Path:
    """Return `data_directory` as an absolute path. It defaults to $JOINTBENCH_DATA, then to the user's cache."""
    from platformdirs import user_cache_dir

    directory = data_directory or os.environ.get("JOINTBENCH_DATA") or user_cache_dir("jointbench")
    return Path(directory).expanduser().absolute()


@dataclass(frozen=True)
class Checksum:
    """The expected content of a download.

    Attributes:
        digest: The algorithm and the hexadecimal hash, such as "md5:0123...".
        origin: Who published the hash.
        byte_count: The file's size, if known. A download of another size is aborted at its first chunk.
    """

    digest: str
    origin: str
    byte_count: int | None = None


@dataclass(frozen=True)
class Source:
    """The origin of a data set.

    Attributes:
        directory_name: Its directory under the data directory.
        credit: Its authors.
        homepage_url: Its official page.
        urls: The official files, each with a `Checksum`, a digest such as "sha256:...", or None if none is published.
            Empty if the data set must be downloaded manually.
        member_pattern: A regular expression that selects the archive members to extract.
    """

    directory_name: str
    credit: str
    homepage_url: str
    urls: Mapping[str, Checksum | str | None] = field(default_factory=dict)
    member_pattern: str = ""

    def get_checksums(self) -> dict[str, Checksum | None]:
        """Return `urls` with each plain digest as a `Checksum`."""
        return {
            url: Checksum(checksum, "the suite's declaration") if isinstance(checksum, str) else checksum
            for url, checksum in self.urls.items()
        }


@dataclass(frozen=True)
class Suite:
    """A set of samples and its experiments.

    Attributes:
        name: The name in commands and result rows.
        sample_finder: Lists the samples in the suite's directory without decoding them.
        summary: One line for listings.
        unit: The unit of the ground truth.
        metrics: Keys of `METRICS`. The first one ranks the methods.
        protocols: Protocol names. The first one is the default.
        scales: The default upsampling factors.
        sigmas: The default noise standard deviations, in `unit`.
        source: The origin of the files, or None if the suite needs no download.
        size: The sample count of the complete set, so that a partial copy is labeled.
        split: Training and tuning reject a suite whose split is "test".
        peak: The peak intensity for PSNR and SSIM.
        published: A CSV file of published figures; see `load_published_figures`.
        caveat: Maps the suite's directory to a note that every report shows, or to "".
        directory: The suite's directory, if it is not under the data directory.
        holes: The finite values that mark holes in the truth and the target, as for `jb.apply`.
        is_disparity: Whether larger values are nearer to the camera. It decides where `occlusion-holes` puts shadows.
    """

    name: str
    sample_finder: Callable[[Path], Iterable[Sample]]
    summary: str = ""
    unit: str = ""
    metrics: tuple[str, ...] = ("rmse", "rmse_255", "mae", "rmse_edge", "flying_pixels")
    protocols: tuple[str, ...] = ("nearest-last", "nearest-center", "bicubic-aa")
    scales: tuple[int, ...] = (4, 8, 16)
    sigmas: tuple[float, ...] = (0,)
    source: Source | None = None
    size: int | None = None
    split: Literal["test", "train", "validation", "own"] = "test"
    peak: float = 255
    published: Path | None = None
    caveat: Callable[[Path], str] | None = None
    directory: Path | None = None
    holes: Holes = "auto"
    is_disparity: bool = False

    def get_directory(self, data_directory: PathLike | None = None) -> Path:
        """Return the directory of this suite's files."""
        directory_name = self.source.directory_name if self.source else ""
        return self.directory or get_data_directory(data_directory) / directory_name

    def list_samples(self, data_directory: PathLike | None = None) -> list[Sample]:
        """List the samples that are present, without decoding them.

        Args:
            data_directory: See `get_data_directory`.

        Returns:
            At least one sample, each with the suite's `holes` and `is_disparity`.

        Raises:
            MissingDataError: There is no sample. The message says how to get the data.
            InputError: Two samples have the same name.
        """
        directory = self.get_directory(data_directory)
        samples = list(self.sample_finder(directory)) if self.source is None or directory.is_dir() else []
        if not samples:
            raise MissingDataError(self._describe_missing_data(directory))
        duplicate_names = [name for name, count in Counter(sample.name for sample in samples).items() if count > 1]
        if duplicate_names:
            raise InputError(
                f"suite {self.name} has several samples named {format_name_list(duplicate_names)} in {directory}; "
                "remove the duplicates"
            )
        return [replace(sample, holes=self.holes, is_disparity=self.is_disparity) for sample in samples]

    def _describe_missing_data(self, directory: Path) -> str:
        if self.source is None:
            return f"suite {self.name} has no samples"
        if self.source.urls:
            return f"the data of {self.name} is not in {directory}; run: jointbench data {self.name}"
        return f"the data of {self.name} is not in {directory}; extract it there from {self.source.homepage_url}"
