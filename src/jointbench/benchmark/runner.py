"""`run`: from a request to result rows."""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from ..data.suites import Suite
from ..devices import check_device
from ..errors import InputError, MissingDataError
from ..filtering.methods import Method
from ..image.validation import Holes, resolve_hole_values
from ..plugins import registry
from ..plugins.resolution import MethodLike, resolve_suite
from ..typedefs import PathLike
from .evaluation import MethodEvaluation, build_evaluations
from .execution.executors import create_executor
from .execution.session import MethodHandle, Session
from .experiments import Experiment, convert_to_list, plan_experiments
from .store import ResultStore
from .suite_names import assign_suite_names
from .suite_run import RunConfig, execute_evaluations


def list_present_suites(data_directory: PathLike | None) -> list[Suite]:
    """Return the test suites whose data is in `data_directory`."""
    suites = []
    for suite in registry.get_suites().values():
        with suppress(MissingDataError):
            if suite.split == "test" and suite.list_samples(data_directory):
                suites.append(suite)
    return suites


def _select_default_methods(experiment: Experiment, include_slow: bool) -> list[Method]:
    """Return every method for the task of `experiment`, and under point sampling also its `published` preset."""
    methods = []
    for method in registry.get_methods().values():
        if experiment.protocol.task in method.tasks and (include_slow or not method.slow):
            methods.append(method)
            if "published" in method.presets and experiment.protocol.name.startswith("nearest-"):
                methods.append(method.with_parameters("published"))
    return methods


def _plan_evaluations(
    experiments: list[Experiment], specifications: list[MethodLike], session: Session, device: str
) -> list[MethodEvaluation]:
    handles: dict[str, MethodHandle] = {}
    for handle in session.resolve_handles(item for item in specifications if item != "all"):
        if handles.setdefault(handle.info.label, handle).info != handle.info:
            raise InputError(f"two of the methods are named {handle.info.label}; rename one")
    experiments_by_label = defaultdict(list, dict.fromkeys(handles, experiments))
    requested_labels = set(handles)
    if "all" in specifications or not specifications:
        for experiment in experiments:
            for method in _select_default_methods(experiment, include_slow=bool(specifications)):
                if method.label not in handles:
                    handles[method.label] = session.create_handle(method)
                if method.label not in requested_labels:
                    experiments_by_label[method.label].append(experiment)
    evaluations = []
    for label, handle in handles.items():
        evaluations += build_evaluations(handle, experiments_by_label[label], session, device)
    return sorted(evaluations, key=lambda evaluation: experiments.index(evaluation.experiment))


def _validate_limits(limit: int | None, every: int, jobs: int | None, timeout: float | None) -> None:
    for name, count in (("limit", limit), ("every", every), ("jobs", None if jobs == -1 else jobs)):
        if count is not None and count < 1:
            raise InputError(f"{name} must be at least 1, got {count}")
    if timeout is not None and not 0 < timeout < math.inf:
        raise InputError(f"timeout must be a positive number of seconds, got {timeout}")


def override_holes(suites: Sequence[Suite], holes: Holes) -> list[Suite]:
    """Return `suites` with `holes` set on each directory suite. A registered suite declares its own holes.

    Raises:
        InputError: `holes` is not "auto", and no suite is a directory.
    """
    if isinstance(holes, str) and holes == "auto":
        return list(suites)
    if all(suite.directory is None for suite in suites):
        raise InputError("holes (--holes) applies only to directory suites; registered suites declare their own holes")
    return [suite if suite.directory is None else replace(suite, holes=holes) for suite in suites]


def _report_sentinels(suite: Suite) -> None:
    """Print which values the automatic rule takes for holes in the first ground truth of a directory suite."""
    if suite.directory is None or not isinstance(suite.holes, str):
        return
    sample = suite.list_samples()[0]
    with suppress(InputError):  # The run reports a corrupt file as a failed row.
        if callable(sample.truth) and (values := resolve_hole_values(sample.truth(), sample.guide is not None)):
            listed_values = ", ".join(f"{value:g}" for value in values)
            print(f"{suite.name}: treated {listed_values} as holes; use --holes to override", file=sys.stderr)


def _select_suites(
    specifications: Iterable[PathLike | Suite] | PathLike | None,
    data_directory: PathLike | None,
    holes: Holes,
    history: pd.DataFrame,
) -> list[Suite]:
    suites = [resolve_suite(item) for item in convert_to_list(specifications)] or list_present_suites(data_directory)
    return assign_suite_names(override_holes(suites, holes), history)


def _run_experiments(
    experiments: list[Experiment],
    specifications: list[MethodLike],
    config: RunConfig,
    jobs: int,
    scheduler: str | None,
    timeout: float | None,
) -> pd.DataFrame:
    with Session(timeout) as session:
        evaluations = _plan_evaluations(experiments, specifications, session, config.device)
        for suite in {experiment.suite.name: experiment.suite for experiment in experiments}.values():
            _report_sentinels(suite)
        with create_executor(jobs, scheduler, session) as executor:
            if executor is not None:
                session.close()  # The executor's processes start their own workers.
            config = replace(config, executor=executor, get_worker_cpu_seconds=session.get_worker_cpu_seconds)
            return execute_evaluations(evaluations, config)


def run(
    suites: Iterable[PathLike | Suite] | PathLike | None = None,
    methods: Iterable[MethodLike] | MethodLike | None = None,
    protocol: Iterable[str] | str | None = None,
    scales: Iterable[int] | int | None = None,
    sigmas: Iterable[float] | float | None = None,
    limit: int | None = None,
    data: PathLike | None = None,
    results: PathLike | None = None,
    device: str = "auto",
    jobs: int | None = None,
    every: int = 1,
    scheduler: str | None = None,
    *,
    timeout: float | None = None,
    force: bool = False,
    holes: Holes = "auto",
) -> pd.DataFrame:
    """Run methods over suites. Each row is stored as it finishes, and is reused until something it depends on changes.

    Args:
        suites: Names or directories. Defaults to every test suite whose data is present.
        methods: Names, `name:preset`, `name:key=value`, Python files or decorated functions. Defaults to all that
            support the task, except the slow ones; "all" includes those.
        protocol, scales, sigmas: One value or several. Each defaults to the suite's.
        limit, every: Evaluate only the first `limit` of every `every`-th sample.
        data: The data directory. Defaults to $JOINTBENCH_DATA, then to the user's cache.
        results: The directory of the store. Defaults to `./results`.
        device: The device of networks. If it names a GPU, differentiable filters also run there.
        jobs: The number of processes, or -1 for one per core.
        scheduler: The address of a Dask scheduler, whose workers have the data at the same path.
        timeout: A call of a method that takes longer than this many seconds fails its row.
        force: Compute every row, even if it is stored.
        holes: The values that mark holes in the truth and the targets of directory suites, as for `apply`.

    Returns:
        One row per method, experiment and sample. An exception, a crash or a timeout gives `status` "failed".

    Raises:
        InputError: An argument is invalid, a method file does not load, or a suite's data is missing.
    """
    _validate_limits(limit, every, jobs, timeout)
    check_device(device)
    store = ResultStore(results)
    history = store.read_history()
    experiments = plan_experiments(_select_suites(suites, data, holes, history), protocol, scales, sigmas, data)
    samples = slice(0, limit and limit * every, every)
    config = RunConfig(store, history, data_directory=data, sample_slice=samples, device=device, force=force)
    return _run_experiments(experiments, convert_to_list(methods), config, jobs or 1, scheduler, timeout)
