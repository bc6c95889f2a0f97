"""Computing and storing the rows of planned evaluations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from importlib.metadata import version
from itertools import chain

import pandas as pd

from ..data.samples import Sample
from ..data.suites import Suite, get_data_directory
from ..hashing import compute_hash
from ..progress import progress
from ..typedefs import PathLike, Row
from .evaluation import CacheHit, MethodEvaluation, evaluate_in_worker, evaluate_sample, load_sample
from .execution.contention import CpuContentionMonitor
from .execution.executors import TaskExecutor
from .row_cache import RowCache, compute_file_stamp
from .schema import ResultRow, to_frame
from .source_paths import save_source_path
from .store import ResultStore
from .suite_names import compute_directory_id

# Prefetching distorts the time of a fast method, so this many samples are evaluated without it.
_UNPREFETCHED_SAMPLE_COUNT = 8


@dataclass(frozen=True)
class RunConfig:
    """The settings of `execute_evaluations`.

    Attributes:
        store: Where rows are stored.
        history: The rows of `store` before the run.
        data_directory: See `get_data_directory`.
        sample_slice: The samples of each suite to evaluate.
        device: The requested device.
        force: Compute rows even if they are stored.
        executor: Distributes the samples. If it is None, they are evaluated in this process.
        get_worker_cpu_seconds: See `CpuContentionMonitor`.
    """

    store: ResultStore
    history: pd.DataFrame
    _: KW_ONLY
    data_directory: PathLike | None = None
    sample_slice: slice = field(default_factory=lambda: slice(None))
    device: str = "auto"
    force: bool = False
    executor: TaskExecutor | None = None
    get_worker_cpu_seconds: Callable[[], float] = float


def _evaluate_samples(
    samples: list[Sample], evaluations: list[MethodEvaluation], cached_keys: Mapping[str, set[str]], config: RunConfig
) -> Iterator[ResultRow | CacheHit]:
    if config.executor:
        tasks = (
            partial(evaluate_in_worker, sample, evaluations, cached_keys[sample.name], config.device)
            for sample in samples
        )
        yield from chain.from_iterable(config.executor(tasks))
        return
    monitor = CpuContentionMonitor(config.get_worker_cpu_seconds)
    with ThreadPoolExecutor(1) as reader:
        prefetch = reader.submit(load_sample, samples[0])

        def is_contended() -> bool:
            return not prefetch.done() or monitor.is_contended()

        for index, next_sample in enumerate([*samples[1:], None]):
            loaded = prefetch.result()
            if next_sample is not None:
                prefetch = reader.submit(load_sample, next_sample)
            if index < _UNPREFETCHED_SAMPLE_COUNT:
                prefetch.result()
            yield from evaluate_sample(loaded, evaluations, cached_keys[loaded.name], config.device, is_contended)


def _describe_suite(suite: Suite, samples: list[Sample], data_directory: PathLike | None) -> Row:
    """Return the columns that all rows of `suite` share, and record where its files are."""
    columns: Row = {
        "unit": suite.unit,
        "metric": suite.metrics[0],
        "suite_size": suite.size or len(samples),
        "caveat": suite.caveat(suite.get_directory(data_directory)) if suite.caveat else "",
    }
    edition = compute_hash([sample.name for sample in samples], columns)
    directory_id = compute_directory_id(suite.directory)
    if directory_id:
        edition = compute_hash(edition, directory_id)
        save_source_path(directory_id, suite.directory)
    save_source_path(edition, suite.directory or get_data_directory(data_directory))
    return columns | {"edition": edition, "directory_id": directory_id}


def _run_suite(
    evaluations: list[MethodEvaluation],
    samples: list[Sample],
    cache: RowCache,
    append_row: Callable[[Row], Row],
    config: RunConfig,
) -> list[Row]:
    """Return the rows of one suite's `evaluations` on those of its `samples` that `config` selects."""
    suite = evaluations[0].experiment.suite
    suite_columns = _describe_suite(suite, samples, config.data_directory)
    selected_samples = samples[config.sample_slice]
    file_stamps = {sample.name: compute_file_stamp(sample) for sample in selected_samples}
    sample_indices = {sample.name: index for index, sample in enumerate(samples)}
    cache.update_edition(suite.name, sample_indices, suite_columns)
    # A run may be partial or killed, so changed samples are marked first. Those of a published data set are checked
    # only if that needs no decoding.
    checked_samples = samples if suite.source is None else filter(compute_file_stamp, samples)
    cache.invalidate_samples(suite.name, checked_samples, suite_columns["edition"])
    cached_keys = defaultdict(set) if config.force else cache.find_valid_keys(evaluations)

    def get_columns(sample_name: str) -> Row:
        return suite_columns | {"file_stamp": file_stamps[sample_name]}

    records = []
    package_version = version("jointbench")
    with progress(suite.name, len(selected_samples) * len(evaluations)) as update_progress:
        for row in _evaluate_samples(selected_samples, evaluations, cached_keys, config):
            if isinstance(row, CacheHit):
                records.append(cache.reuse_row(row.key, get_columns))
            else:
                records.append(append_row(row.to_record() | get_columns(row.sample) | {"version": package_version}))
            update_progress(len(records))
    return sorted(records, key=lambda record: sample_indices[record["sample"]])


def execute_evaluations(evaluations: Sequence[MethodEvaluation], config: RunConfig) -> pd.DataFrame:
    """Return the rows of `evaluations`, which are ordered by experiment. Missing rows are computed and stored."""
    suites = {evaluation.experiment.suite.name: evaluation.experiment.suite for evaluation in evaluations}
    samples_by_suite = {name: suite.list_samples(config.data_directory) for name, suite in suites.items()}
    for evaluation in evaluations:
        save_source_path(evaluation.code, evaluation.source_path)
    records = []
    with config.store.open_writer() as append_row:
        cache = RowCache(config.history, append_row)
        cache.invalidate_dependencies(evaluations)
        for name, samples in samples_by_suite.items():
            suite_evaluations = [evaluation for evaluation in evaluations if evaluation.experiment.suite.name == name]
            records += _run_suite(suite_evaluations, samples, cache, append_row, config)
    return to_frame(records)
