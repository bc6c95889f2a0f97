"""Evaluation of methods on one sample."""

from __future__ import annotations

import json
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ..data.metrics import Scorer
from ..data.samples import LoadedSample, Sample
from ..errors import format_error
from ..hashing import compute_hash
from ..typedefs import Row
from .cases import EvaluationCase
from .execution.hosted import CallResult, HostedMethod
from .execution.session import MethodHandle, Session
from .experiments import Experiment
from .schema import ResultRow, compute_row_key

# The entry of the `dependencies` column that identifies the directories against which relative paths were resolved.
LOCATION_KEY = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class MethodEvaluation:
    """A method in an experiment. `method`, `method_code`, `code`, `budget` and `unseen` are columns of its rows.

    Attributes:
        predict: Returns the method's prediction for a case.
        resolve_device: Returns the device on which the method runs in the calling process.
        source_path: The method's file or the directory of its predictions, if it has one.
        location: A hash of the working directory and of `source_path`.
    """

    experiment: Experiment
    predict: Callable[[EvaluationCase], CallResult]
    method: str
    method_code: str
    code: str
    budget: str = ""
    unseen: bool = False
    resolve_device: Callable[[], str] = lambda: "cpu"
    source_path: Path | None = None
    location: str = ""


class CacheHit(NamedTuple):
    """The key of a stored row that was reused."""

    key: str


class SampleLoadResult(NamedTuple):
    """A decoded sample and its fingerprint `data`, or the `reason` why it does not load."""

    name: str
    sample: LoadedSample | None
    data: str = ""
    reason: str = ""


def build_evaluations(
    handle: MethodHandle, experiments: Sequence[Experiment], session: Session, device: str
) -> list[MethodEvaluation]:
    """Return one evaluation of the method of `handle` per experiment, to be executed by `session` on `device`."""
    settings = [(item.protocol.name, item.protocol.task, item.scale, item.sigma) for item in experiments]
    trainings = session.call(handle, HostedMethod.describe_training, settings, is_timed=False)
    source_path = handle.file.path if handle.file else getattr(handle.method, "file", None)
    info = handle.info
    return [
        MethodEvaluation(
            experiment=experiment,
            predict=lambda case: session.predict(handle, case),
            method=info.label,
            method_code=info.fingerprint,
            code=compute_hash(
                info.fingerprint, training and training.fingerprint, experiment.metrics, experiment.suite.peak
            ),
            budget=training.budget if training else "",
            unseen=bool(training and not training.covers_experiment),
            resolve_device=lambda: session.resolve_device_name(info, device),
            source_path=source_path,
            location=compute_hash(str(Path.cwd()), str(source_path)),
        )
        for experiment, training in zip(experiments, trainings, strict=True)
    ]


def load_sample(sample: Sample) -> SampleLoadResult:
    """Decode `sample`. An exception is returned as the reason, so that one corrupt file does not end a run."""
    try:
        loaded = sample.load()
    except Exception as error:
        return SampleLoadResult(sample.name, None, reason=format_error(error))
    return SampleLoadResult(sample.name, loaded, compute_hash(loaded.truth, loaded.guide, loaded.target))


def _run_and_score(
    row: ResultRow, evaluation: MethodEvaluation, case: EvaluationCase, is_contended: Callable[[], bool]
) -> ResultRow:
    """Return `row` with the outcome of `evaluation` on `case`."""
    try:
        _ = case.scorer  # A sample that cannot be scored is not given to the method.
        was_contended = is_contended()
        result = evaluation.predict(case)
        row = replace(row, contended=was_contended or is_contended())
        if result.dependencies:
            row = replace(row, dependencies=json.dumps(result.dependencies | {LOCATION_KEY: evaluation.location}))
        if result.prediction is not None:
            row = replace(row, scores=case.score(result.prediction))
    except Exception as error:
        result = CallResult.from_error(error)
    return replace(row, status=result.status, reason=result.reason, seconds=result.seconds, cold=result.cold)


def evaluate_sample(
    loaded: SampleLoadResult,
    evaluations: Sequence[MethodEvaluation],
    cached_keys: Container[str],
    device: str,
    is_contended: Callable[[], bool],
) -> Iterator[ResultRow | CacheHit]:
    """Yield the row of each evaluation on one sample, or a `CacheHit` if its key is in `cached_keys`.

    Args:
        loaded: The sample.
        evaluations: Evaluations of one suite, ordered by experiment.
        cached_keys: The keys of the stored rows that are valid.
        device: The requested device.
        is_contended: Returns whether other work competes for the cores at this moment.
    """
    case = None
    scorers: dict[object, Scorer] = {}
    for evaluation in evaluations:
        experiment = evaluation.experiment
        columns: Row = experiment.columns | {"method": evaluation.method, "code": evaluation.code}
        columns |= {"device": evaluation.resolve_device(), "sample": loaded.name, "data": loaded.data}
        key = compute_row_key(columns)
        if key in cached_keys:
            yield CacheHit(key)
            continue
        row = ResultRow(
            **columns,
            status="failed",
            reason=loaded.reason,
            budget=evaluation.budget,
            unseen=evaluation.unseen,
            key=key,
            method_code=evaluation.method_code,
        )
        if loaded.sample is not None:
            if case is None or case.experiment is not experiment:
                case = EvaluationCase(experiment, loaded.sample, device, scorers)
            row = _run_and_score(row, evaluation, case, is_contended)
        yield row


def evaluate_in_worker(
    sample: Sample, evaluations: Sequence[MethodEvaluation], cached_keys: Container[str], device: str
) -> list[ResultRow | CacheHit]:
    """Load and evaluate `sample` as a task of an executor. Its rows are marked as contended."""
    return list(evaluate_sample(load_sample(sample), evaluations, cached_keys, device, lambda: True))
