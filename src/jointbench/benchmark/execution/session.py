"""Method handles, and the session that executes them in this process or in workers."""

from __future__ import annotations

import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import cloudpickle

from ...devices import resolve_device
from ...errors import InputError
from ...filtering.methods import Method
from ...plugins import registry
from ...plugins.method_files import check_method_file
from ...plugins.resolution import MethodLike, parse_file_specification, resolve_methods
from ...source_graph import collect_local_sources
from . import hosted
from .dependencies import DependencyTracker, stop_monitoring
from .fingerprints import compute_object_fingerprint
from .hosted import CallResult, HostedMethod, MethodFile, MethodInfo
from .worker import Worker

if TYPE_CHECKING:
    from ..cases import EvaluationCase

# With a timeout, loading a method and compiling a shipped one may take this much longer than a call.
_STARTUP_SECONDS = 120

# A call may fill a cache or a counter that the method refers to. This maps the fingerprint of that state after a run
# to the fingerprint before it, so that a second run in this process reuses the rows of the first.
_initial_fingerprints: dict[str, str] = {}
# The trackers and the warm methods of this process, by fingerprint. A loader's cache outlives a session.
_trackers: dict[str, DependencyTracker] = defaultdict(DependencyTracker)
_warm_fingerprints: set[str] = set()
# The sessions that other processes have sent here, by identifier.
_remote_sessions: dict[str, Session] = {}
_remote_sessions_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class MethodHandle:
    """A method that a `Session` can call: `method` if it is loaded in this process, or else `file` and `options`."""

    info: MethodInfo
    method: Method | None = None
    has_user_code: bool = True
    file: MethodFile | None = None
    options: str = ""


def _get_remote_session(identifier: str, timeout: float | None) -> Session:
    with _remote_sessions_lock:
        if identifier not in _remote_sessions:
            _remote_sessions[identifier] = Session(timeout, identifier=identifier)
        return _remote_sessions[identifier]


def close_remote_session(identifier: str) -> None:
    """Close this process's copy of the session `identifier`, if it has one."""
    if session := _remote_sessions.pop(identifier, None):
        session.close()


@dataclass(eq=False)
class Session:
    """Executes the methods of one run. Each method file has a worker process, so that it loads once and in isolation.

    Other methods run in this process, or with a `timeout` in one more worker. Unpickling a session gives the one copy
    of it in that process, which has workers of its own.

    Attributes:
        timeout: The limit of one call in seconds.
        isolate_all: Run every method in a worker.
    """

    timeout: float | None = None
    isolate_all: bool = False
    identifier: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __post_init__(self) -> None:
        self._workers: dict[Path | None, Worker] = defaultdict(Worker)
        # The methods that each worker has loaded, each with its number of timed calls.
        self._timed_call_counts: dict[Path | None, dict[MethodInfo, int]] = defaultdict(dict)
        self._worker_lock = threading.Lock()
        self._hosted_methods: dict[MethodInfo, HostedMethod] = {}
        self._devices: dict[str, str] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _get_remote_session, (self.identifier, self.timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the workers, and record the state that the calls have left in this process."""
        for worker in self._workers.values():
            worker.close()
        stop_monitoring()
        for info, hosted_method in self._hosted_methods.items():
            if hosted_method.is_warm:
                _warm_fingerprints.add(info.fingerprint)
            if hosted_method.has_user_code:
                _initial_fingerprints[compute_object_fingerprint(hosted_method.method)[0]] = info.fingerprint
        self._hosted_methods.clear()

    def get_worker_cpu_seconds(self) -> float:
        """Return the CPU time of the calls in this session's workers."""
        return sum(worker.cpu_seconds for worker in self._workers.values())

    def resolve_device_name(self, info: MethodInfo, device: str) -> str:
        """Return the device on which a method runs in this process if `device` is requested, such as "cuda:0"."""
        if device == "cpu" or not (info.uses_torch if device == "auto" else info.accepts_device):
            return "cpu"
        if device not in self._devices:
            self._devices[device] = str(resolve_device(str(resolve_device(device))))
        return self._devices[device]

    def create_handle(self, method: Method) -> MethodHandle:
        """Return the handle of a method that is loaded in this process."""
        fingerprint, hasher = compute_object_fingerprint(method)
        uses_torch = method.training is not None or (hasher.has_user_code and "torch" in hasher.library_names)
        accepts_device = uses_torch or method.differentiable or hasher.has_user_code
        initial_fingerprint = _initial_fingerprints.get(fingerprint, fingerprint)
        if initial_fingerprint == fingerprint:
            _trackers.pop(fingerprint, None)  # No earlier call has left state, such as a loaded file, in the method.
        info = MethodInfo(method.name, method.label, method.tasks, initial_fingerprint, uses_torch, accepts_device)
        return MethodHandle(info, method, hasher.has_user_code)

    def _get_load_timeout(self) -> float | None:
        return None if self.timeout is None else self.timeout + _STARTUP_SECONDS

    def _describe_file(self, file: MethodFile, options: str, name: str | None = None) -> list[MethodHandle]:
        worker = self._workers[file.path]
        try:
            descriptions = worker.call(hosted.describe_file, file, options, name, timeout=self._get_load_timeout())
        except InputError as error:
            if not worker.is_new:
                raise
            raise InputError(f"{file.path} does not load: {error}") from error
        return [MethodHandle(info, file=file, options=options) for info in descriptions]

    def resolve_handles(self, specifications: Iterable[MethodLike]) -> list[MethodHandle]:
        """Return the handles of the methods that `specifications` name. A name may refer to an earlier file's method.

        Raises:
            InputError: A method or parameter is unknown, or a method file does not load.
        """
        handles: list[MethodHandle] = []
        for specification in specifications:
            name, _, options = str(specification).strip().partition(":")
            files = [handle.file for handle in handles if handle.file and handle.info.name == name]
            if file_specification := parse_file_specification(specification):
                path = check_method_file(file_specification[0])
                self._workers[path].start()
                file = MethodFile(path, tuple(collect_local_sources(path).items()))
                handles += self._describe_file(file, file_specification[1])
            elif files:
                handles += self._describe_file(files[-1], options, name)
            else:
                handles += map(self.create_handle, resolve_methods(specification))
        return handles

    def _host_in_process(self, handle: MethodHandle) -> HostedMethod:
        assert handle.method is not None
        if handle.info not in self._hosted_methods:
            tracker = _trackers[handle.info.fingerprint]
            tracker.start_run()
            is_warm = handle.info.fingerprint in _warm_fingerprints
            self._hosted_methods[handle.info] = HostedMethod(handle.method, handle.has_user_code, tracker, is_warm)
        return self._hosted_methods[handle.info]

    def _runs_in_worker(self, handle: MethodHandle) -> bool:
        return handle.file is not None or self.timeout is not None or self.isolate_all

    def call[T](self, handle: MethodHandle, function: Callable[..., T], *arguments: object, is_timed: bool = True) -> T:
        """Return `function(hosted_method, *arguments)`, executed where the method of `handle` runs.

        Args:
            handle: The method.
            function, arguments: The call, which must support `pickle`.
            is_timed: Whether `timeout` applies. If not, the call has the time limit of loading.

        Raises:
            WorkerError: The call failed, timed out or crashed in a worker.
        """
        if not self._runs_in_worker(handle):
            return function(self._host_in_process(handle), *arguments)
        key = handle.file.path if handle.file else None
        with self._worker_lock:
            worker = self._workers[key]
            if worker.is_new:
                self._timed_call_counts[key].clear()
            call_counts = self._timed_call_counts[key]
            if handle.info not in call_counts:
                self._load_in_worker(worker, handle)
                call_counts[handle.info] = 0
            may_compile = call_counts[handle.info] == 0 and not handle.has_user_code
            timeout = self.timeout if is_timed and not may_compile else self._get_load_timeout()
            if is_timed:
                call_counts[handle.info] += 1
            return worker.call(hosted.call_hosted, handle.info, function, *arguments, timeout=timeout)

    def predict(self, handle: MethodHandle, case: EvaluationCase) -> CallResult:
        """Run the method of `handle` on `case`. In this process, all methods share the case's normalized input."""
        create_pipeline = case.pipeline_factory if self._runs_in_worker(handle) else lambda: case.pipeline
        return self.call(handle, HostedMethod.predict, create_pipeline)

    def _load_in_worker(self, worker: Worker, handle: MethodHandle) -> None:
        timeout = self._get_load_timeout()
        if handle.file is not None:
            worker.call(hosted.host_file_method, handle.file, handle.options, handle.info, timeout=timeout)
            return
        worker.call(registry.load_plugins, timeout=timeout)
        payload = cloudpickle.dumps(handle.method)
        worker.call(hosted.host_serialized_method, payload, handle.has_user_code, handle.info, timeout=timeout)
