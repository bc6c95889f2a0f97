"""A user's directory as a `Suite`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..data.samples import LoadedSample, Sample
from ..data.suites import Suite
from ..errors import InputError, escape_surrogates
from ..io.containers import Selector
from ..io.pairing import DEFAULT_TIME_TOLERANCE_SECONDS, ROLE_NAMES, index_image_files, match_files, pair_files
from ..io.roles import read_guide, read_map
from . import registry

_MAX_PROBED_SAMPLES = 8
# `run` has no --key, so an image of a file that holds several is selected by these names.
_MAP_NAMES = ("depth", "disparity", "flow")
_TRUTH_SELECTOR = Selector(default_names=(*ROLE_NAMES["truth"], *_MAP_NAMES), option="a name such as 'depth'")
_TARGET_SELECTOR = Selector(default_names=(*ROLE_NAMES["target"], *_MAP_NAMES), option="a name such as 'depth'")
_GUIDE_SELECTOR = Selector(option="a name such as 'rgb'")


def _find_role_directories(directory: Path) -> dict[str, Path]:
    """Return the subdirectories for "truth", "guide" and, if present, "target", in that order."""
    subdirectories = sorted(path for path in directory.iterdir() if path.is_dir())
    matches = {
        role: [path for path in subdirectories if path.name.lower() in names] for role, names in ROLE_NAMES.items()
    }
    # Beside another ground-truth directory, `depth` holds the sensor's maps.
    depth_directories = [path for path in matches["truth"] if path.name.lower() == "depth"]
    if len(matches["truth"]) == 2 and len(depth_directories) == 1 and not matches["target"]:
        matches["truth"].remove(depth_directories[0])
        matches["target"] = depth_directories
    for role, paths in matches.items():
        if len(paths) > 1:
            raise InputError(f"{directory}: {' and '.join(path.name for path in paths)} could each be the {role}")
        if not paths and role != "target":
            raise InputError(f"{directory} has no {role} directory; name it one of: {', '.join(ROLE_NAMES[role])}")
    return {role: matches[role][0] for role in ("truth", "guide", "target") if matches[role]}


def get_directory_suite_name(directory: Path) -> str:
    """Return a directory's name in results. It differs from every registered suite, which has published figures."""
    name = escape_surrogates(directory.resolve().name)
    return f"{name}-folder" if name in registry.get_suites() else name


def _load_map(path: Path, selector: Selector) -> np.ndarray:
    return read_map(path, selector).values


def _make_sample(name: str, truth_path: Path, guide_path: Path, target_path: Path | None = None) -> Sample:
    return Sample(
        escape_surrogates(name),
        truth=partial(_load_map, truth_path, _TRUTH_SELECTOR),
        guide=partial(read_guide, guide_path, partial(read_map, truth_path, _TRUTH_SELECTOR), _GUIDE_SELECTOR),
        target=None if target_path is None else partial(_load_map, target_path, _TARGET_SELECTOR),
    )


def _index_role_files(directory: Path) -> list[dict[str, Path]]:
    return [index_image_files(subdirectory) for subdirectory in _find_role_directories(directory).values()]


def _list_samples(directory: Path) -> list[Sample]:
    return [_make_sample(name, *paths) for name, paths in pair_files(*_index_role_files(directory)).items()]


def _describe_unpaired_frames(directory: Path) -> str:
    """Return the caveat for a sequence in which some frames have no partner in time, or ""."""
    matches = match_files(*_index_role_files(directory))
    if not matches.unpaired:
        return ""
    return (
        f"{len(matches.unpaired)} of {len(matches.unpaired) + len(matches.pairs)} frames have no partner within "
        f"{DEFAULT_TIME_TOLERANCE_SECONDS} s and are not scored."
    )


def _load_first_readable_sample(samples: list[Sample]) -> LoadedSample:
    """Load the first sample that is valid, so that a corrupt first frame fails only its own rows."""
    errors = []
    for sample in samples[:_MAX_PROBED_SAMPLES]:
        try:
            return sample.load()
        except InputError as error:
            errors.append(error)
    raise errors[0]


def load_directory_suite(directory: Path) -> Suite:
    """Return the suite of a directory with `guide/`, `truth/` and optionally `target/`. Two-channel truth is flow."""
    directory = directory.resolve()
    suite = Suite(
        get_directory_suite_name(directory),
        _list_samples,
        "Your own scenes.",
        "the truth's unit",
        split="own",
        caveat=_describe_unpaired_frames,
        directory=directory,
    )
    test_suites = (other for other in registry.get_suites().values() if other.source and other.split == "test")
    if any(directory.is_relative_to(other.get_directory().resolve()) for other in test_suites):
        suite = replace(suite, split="test")
    first_sample = _load_first_readable_sample(suite.list_samples())
    if first_sample.target is not None:
        suite = replace(suite, protocols=("sensor",))
    if first_sample.truth.shape[2:] == (2,):
        suite = replace(suite, unit="px", metrics=("epe", "rmse"))
    return suite
