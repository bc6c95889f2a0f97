"""Methods that run outside jointbench: exporting their inputs, and scoring the files that they write."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..data.samples import DegradedSample
from ..errors import InputError, Skip, escape_surrogates, format_error, format_name_list, make_unknown_name_error
from ..filtering.array_pipeline import validate_output
from ..hashing import compute_hash, hash_file
from ..image.validation import convert_target
from ..io import formats
from ..io.atomic import atomic_write
from ..io.containers import Selector
from ..io.pairing import index_image_files
from ..io.roles import read_map
from ..plugins import registry
from ..progress import progress
from ..typedefs import PathLike
from .cases import EvaluationCase
from .evaluation import MethodEvaluation
from .execution.fingerprints import hash_package_code
from .execution.hosted import CallResult
from .experiments import Experiment
from .store import ResultStore
from .suite_names import assign_suite_names
from .suite_run import RunConfig, execute_evaluations

_TARGET_FORMATS = ("npy", "pfm", "mat", "tiff", "flo")
_MANIFEST_NAME = "experiment.json"


def _check_export_directory(
    directory: Path, experiment: Experiment, data_directory: PathLike | None, force: bool
) -> None:
    suite = experiment.suite
    suite_directory = suite.get_directory(data_directory).resolve() if suite.source or suite.directory else None
    written_paths = [(directory / name).resolve() for name in ("", "guide", "target", "truth")]
    if suite_directory in written_paths:
        raise InputError(f"the output {directory} holds the suite itself; export to another directory")
    if directory.exists() and not directory.is_dir():
        raise InputError(f"the output {directory} is a file; name a directory")
    if directory.exists() and any(directory.iterdir()) and not force:
        raise InputError(f"the output {directory} is not empty; choose another directory, or add --force")


def _write_sample(degraded: DegradedSample, name: str, directory: Path, file_format: str, include_truth: bool) -> None:
    formats.write(directory / "target" / f"{name}.{file_format}", degraded.target)
    if include_truth:
        formats.write(directory / "truth" / f"{name}.{file_format}", degraded.truth)
    guide = degraded.guide
    if guide is None:
        return
    if guide.shape[2] not in (1, 3):
        formats.write(directory / "guide" / f"{name}.npy", guide)
        return
    if guide.dtype != np.uint8:
        guide = (guide.clip(0, 1) * 65535).round().astype(np.uint16)
    formats.write(directory / "guide" / f"{name}.png", guide)


def export_inputs(
    experiment: Experiment,
    directory: Path,
    *,
    file_format: str = "npy",
    data_directory: PathLike | None = None,
    include_truth: bool = False,
    force: bool = False,
) -> int:
    """Write guide/NAME.png, target/NAME.`file_format` and experiment.json to `directory`.

    Args:
        experiment: The suite and its degradation.
        directory: The output directory.
        file_format: One of npy, pfm, mat, tiff and flo.
        data_directory: See `get_data_directory`.
        include_truth: Also write truth/NAME.`file_format`, for training.
        force: Allow a directory that is not empty.

    Returns:
        The number of samples written.

    Raises:
        InputError: `directory` is the suite's own or is not empty, or `include_truth` is set for a test suite.
    """
    suite = experiment.suite
    if file_format not in _TARGET_FORMATS:
        raise make_unknown_name_error("format", file_format, _TARGET_FORMATS)
    if include_truth and suite.split == "test":
        raise InputError(f"--truth is for training, and {suite.name} is a test suite; export a training suite")
    samples = suite.list_samples(data_directory)
    _check_export_directory(directory, experiment, data_directory, force)
    descriptions = {}
    with progress("export", len(samples)) as update_progress:
        for count, sample in enumerate(samples, 1):
            try:
                degraded = experiment.degrade_sample(sample.load())
            except Skip:
                continue
            _write_sample(degraded, sample.name, directory, file_format, include_truth)
            descriptions[sample.name] = {"result_shape": degraded.shape, **vars(degraded.sampling)}
            update_progress(count)
    manifest = experiment.columns | {"unit": suite.unit, "samples": descriptions}
    with atomic_write(directory / _MANIFEST_NAME) as temporary_path:
        temporary_path.write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    return len(descriptions)


def read_prediction(paths: Mapping[str, Path], case: EvaluationCase) -> np.ndarray:
    """Return the prediction for `case` from the file that `paths` gives for the name of its sample.

    Raises:
        InputError: There is no such file, or its content has the wrong shape or is not finite.
    """
    if case.sample.name not in paths:
        raise InputError(f"there is no file named {case.sample.name}")
    path = paths[case.sample.name]
    shape = case.degraded.shape
    image = convert_target(read_map(path, Selector()).values, str(path), guided=False, holes=None)
    if np.atleast_3d(image).shape == (*shape, 1)[:3]:
        image = image.reshape(shape)
    return validate_output(image, shape, path.name)


def _check_manifest(directory: Path, experiment: Experiment) -> None:
    """Raise `InputError` if the experiment.json in `directory`, or else in its parent, describes another experiment."""
    candidates = (parent / _MANIFEST_NAME for parent in (directory, directory.resolve().parent))
    path = next(filter(Path.is_file, candidates), None)
    if path is None:
        return
    try:
        manifest = json.loads(path.read_bytes())
        exported = {name: manifest[name] for name in experiment.columns}
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a file that `export` wrote ({format_error(error)})") from error
    for name, value in experiment.columns.items():
        if exported[name] != value:
            raise InputError(
                f"{path} says that the inputs have {name}={exported[name]}, not {value}; pass --{name} {exported[name]}"
            )


def score_predictions(
    experiment: Experiment,
    directory: Path,
    name: str,
    *,
    data_directory: PathLike | None = None,
    results: PathLike | None = None,
) -> pd.DataFrame:
    """Score the files SAMPLE.* in `directory` as the method `name`, and store the rows in `results`.

    Returns:
        One row per sample. A missing file, or one of the wrong shape, gives a failed row.

    Raises:
        InputError: `name` is taken, no file is named after a sample, or experiment.json describes another experiment.
    """
    if not directory.is_dir():
        raise InputError(f"there is no directory {directory}")
    if not name.strip() or name.partition(":")[0] in registry.get_methods():
        raise InputError(f"the name {name!r} is empty or that of a registered method; choose another")
    _check_manifest(directory, experiment)
    sample_names = [sample.name for sample in experiment.suite.list_samples(data_directory)]
    all_paths = {escape_surrogates(stem): path for stem, path in index_image_files(directory).items()}
    paths = {sample_name: all_paths[sample_name] for sample_name in sample_names if sample_name in all_paths}
    if not paths:
        listed_names = format_name_list(sample_names)
        raise InputError(f"no file in {directory} is named after a sample of {experiment.suite.name}: {listed_names}")
    store = ResultStore(results)
    history = store.read_history()
    method_code = hash_package_code()
    file_hashes = [(sample_name, hash_file(path)) for sample_name, path in paths.items()]
    evaluation = MethodEvaluation(
        experiment=replace(experiment, suite=assign_suite_names([experiment.suite], history)[0]),
        predict=lambda case: CallResult("ok", read_prediction(paths, case)),
        method=escape_surrogates(name),
        method_code=method_code,
        code=compute_hash(method_code, file_hashes, experiment.metrics, experiment.suite.peak),
        source_path=directory.resolve(),
    )
    return execute_evaluations([evaluation], RunConfig(store=store, history=history, data_directory=data_directory))
