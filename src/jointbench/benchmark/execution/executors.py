"""Distribution of tasks over this machine's cores or a Dask cluster."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import as_completed
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import cloudpickle

from ...errors import InputError, format_error
from .session import Session, close_remote_session

# Runs tasks, and yields their results in the order of completion.
TaskExecutor = Callable[[Iterable[Callable[[], Any]]], Iterable[Any]]

_CONNECT_TIMEOUT_SECONDS = 3
_THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def _run_serialized_task(payload: bytes) -> Any:
    return pickle.loads(payload)()


@contextmanager
def _create_cluster_executor(scheduler: str, session: Session) -> Iterator[TaskExecutor]:
    try:
        import distributed
    except ImportError as error:
        raise InputError("scheduler= requires the package distributed: pip install distributed") from error
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler} ({format_error(error)})") from error

    def run_tasks(tasks: Iterable[Callable[[], Any]]) -> Iterator[Any]:
        futures = [client.submit(_run_serialized_task, cloudpickle.dumps(task), pure=False) for task in tasks]
        # Each result is fetched on completion, because it is lost if its worker ends later.
        return (result for _, result in distributed.as_completed(futures, loop=client.loop, with_results=True))

    with client:
        try:
            yield run_tasks
        finally:
            with suppress(OSError):
                client.run(close_remote_session, session.identifier, on_error="ignore")


@contextmanager
def _create_process_executor(jobs: int) -> Iterator[TaskExecutor]:
    from joblib.externals import loky

    process_count = loky.cpu_count() if jobs == -1 else jobs
    environment = dict.fromkeys(_THREAD_COUNT_VARIABLES, str(max(loky.cpu_count() // process_count, 1)))
    pool = loky.ProcessPoolExecutor(process_count, env=environment, initializer=_disable_memory_check)

    def run_tasks(tasks: Iterable[Callable[[], Any]]) -> Iterator[Any]:
        futures = [pool.submit(_run_serialized_task, cloudpickle.dumps(task)) for task in tasks]
        return (future.result() for future in as_completed(futures))

    try:
        yield run_tasks
    finally:
        pool.shutdown(kill_workers=True)


def _disable_memory_check() -> None:
    """Prevent loky from restarting a process whose memory grows, as it does when a model is loaded."""
    from joblib.externals.loky import process_executor

    process_executor._MAX_MEMORY_LEAK_SIZE = float("inf")


def create_executor(jobs: int, scheduler: str | None, session: Session) -> AbstractContextManager[TaskExecutor | None]:
    """Return a context manager of the executor of a run, which is None if all tasks are to run in this process.

    Args:
        jobs: The number of processes, or -1 for one per core.
        scheduler: The address of a Dask scheduler. It takes precedence over `jobs`.
        session: The session whose copies in other processes are closed on exit.
    """
    if scheduler is not None:
        return _create_cluster_executor(scheduler, session)
    return nullcontext() if jobs == 1 else _create_process_executor(jobs)
