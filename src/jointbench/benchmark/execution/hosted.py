"""A method in the process that executes it, which is the caller's process or a worker."""

from __future__ import annotations

import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...errors import InputError, Skip, format_error
from ...filtering.methods import Method, Training
from ...filtering.parameters import parse_options
from ...plugins import registry
from ...plugins.method_files import load_method_file
from ...source_graph import list_library_prefixes
from .dependencies import DependencyTracker, get_active_tracker, is_user_code
from .fingerprints import compute_file_fingerprint, list_parameter_files

if TYPE_CHECKING:
    from ...filtering.array_pipeline import ArrayPipeline

# The method files of this worker and of the workers that started it, one per line.
_ANCESTOR_FILES_VARIABLE = "JOINTBENCH_WORKER_FILES"
_NUMBA_LOCATORS = ("ConfiguredLocator", "InTreeLocator", "UserWideLocator")


class CallResult(NamedTuple):
    """The outcome of one call of a method. `prediction` is None unless `status` is "ok"."""

    status: str
    prediction: np.ndarray | None = None
    reason: str = ""
    seconds: float | None = None
    cold: bool = False
    dependencies: dict[str, str] | None = None

    @classmethod
    def from_error(cls, error: BaseException) -> CallResult:
        """Return the result of a call that raised `error`."""
        return cls("skipped" if isinstance(error, Skip) else "failed", reason=format_error(error))


@dataclass(frozen=True)
class MethodInfo:
    """What a run needs to know of a method without loading it.

    Attributes:
        name, tasks: As in `Method`.
        label: The name with the chosen parameters.
        fingerprint: Covers the code, the parameters and the weights. It is the `method_code` column.
        uses_torch: Whether the method may run on a GPU under `device="auto"`.
        accepts_device: Whether the method may run on a device that is named explicitly.
    """

    name: str
    label: str
    tasks: frozenset[str]
    fingerprint: str
    uses_torch: bool
    accepts_device: bool


@dataclass(eq=False)
class HostedMethod:
    """A loaded method, and the tracker of its file accesses. A shipped method has `has_user_code` false."""

    method: Method
    has_user_code: bool
    tracker: DependencyTracker = field(default_factory=DependencyTracker)
    is_warm: bool = False

    @cached_property
    def _parameter_files(self) -> list[Path]:
        return list_parameter_files(self.method)

    def describe_training(self, experiments: Iterable[tuple[str, Any, int, float]]) -> list[Training | None]:
        """Return the weights for each (protocol, task, scale, sigma), or None where the method uses none."""
        method = self.method
        return [
            method.training(method.params, protocol, scale, sigma)
            if method.training and method.resolve_task(task)
            else None
            for protocol, task, scale, sigma in experiments
        ]

    def predict(self, create_pipeline: Callable[[], ArrayPipeline]) -> CallResult:
        """Run the method on the input that `create_pipeline` returns. An exception gives a failed or skipped result."""
        self.tracker.record_files(self._parameter_files)
        try:
            pipeline = create_pipeline()
            with self.tracker.track() if self.has_user_code else nullcontext():
                start = time.perf_counter()
                prediction = pipeline.run(self.method)
                result = CallResult("ok", prediction, seconds=time.perf_counter() - start, cold=not self.is_warm)
            self.is_warm = True
        except (Exception, SystemExit) as error:
            result = CallResult.from_error(error)
        return result._replace(dependencies=self.tracker.get_hashes())


@dataclass(frozen=True)
class MethodFile:
    """A user's method file, with the sources of its local imports for a Dask worker whose machine lacks them."""

    path: Path
    sources: tuple[tuple[Path, bytes], ...] = field(repr=False)


def _configure_imports() -> None:
    """Compile local modules from their source, and make numba's cache follow their imports.

    Python's bytecode cache misses an edit of equal length within one second.
    """
    list_library_prefixes()  # Its first call imports modules, which must not happen inside `get_code`.
    get_cached_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, module_name: str) -> CodeType | None:
        if not is_user_code(loader.path):
            return get_cached_code(loader, module_name)
        if tracker := get_active_tracker():
            tracker.record_read(loader.path)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
    locators = ",".join(f"jointbench.jit_cache.{name}" for name in _NUMBA_LOCATORS)
    os.environ.setdefault("NUMBA_CACHE_LOCATOR_CLASSES", locators)


@cache
def _get_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="jointbench-")


def _materialize_file(file: MethodFile) -> Path:
    """Return the path of the method file, after copying the sources to a temporary directory if it does not exist."""
    if file.path.is_file():
        return file.path
    root = Path(_get_temporary_directory().name)
    for path, source in file.sources:
        copy = root.joinpath(*path.parts[1:])
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(source)
    return root.joinpath(*file.path.parts[1:])


@cache
def _load_file(file: MethodFile) -> tuple[list[Method], dict[str, str]]:
    """Execute the method file, once per worker. Return its methods, and the hashes of the files that it read."""
    ancestor_files = os.environ.get(_ANCESTOR_FILES_VARIABLE, "").splitlines()
    if str(file.path) in ancestor_files:
        raise InputError(f'{file.path} runs itself when it is loaded; put that call under if __name__ == "__main__"')
    os.environ[_ANCESTOR_FILES_VARIABLE] = "\n".join([*ancestor_files, str(file.path)])
    registry.load_plugins()
    _configure_imports()
    path = _materialize_file(file)
    tracker = DependencyTracker(all_threads=True)
    with tracker.track(is_loading=True):
        methods = load_method_file(path)
    return methods, tracker.get_hashes()


def describe_file(file: MethodFile, options: str, name: str | None = None) -> list[MethodInfo]:
    """Load `file` in this worker, and describe its methods, or only `name`, with the parameters `options`."""
    methods, loaded_files = _load_file(file)
    sources = [source for _, source in file.sources]
    uses_torch = "torch" in sys.modules or any(b"torch" in source for source in sources)
    descriptions = []
    for base_method in methods:
        if name in (None, base_method.name):
            method = base_method.with_parameters(*parse_options(options))
            fingerprint = compute_file_fingerprint(method, sources, loaded_files)
            is_network = uses_torch or method.training is not None
            descriptions.append(MethodInfo(method.name, method.label, method.tasks, fingerprint, is_network, True))
            _hosted_methods[method.label, fingerprint] = HostedMethod(method, True, _file_tracker)
    return descriptions


# The methods of this worker, by label and fingerprint.
_hosted_methods: dict[tuple[str, str], HostedMethod] = {}
# The methods of one file share its modules, so what one has read or imported may affect the others.
_file_tracker = DependencyTracker(all_threads=True)


def host_file_method(file: MethodFile, options: str, info: MethodInfo) -> None:
    """Load the method of `file` that `info` describes in this worker.

    Raises:
        InputError: The method no longer has the fingerprint `info.fingerprint`.
    """
    if (info.label, info.fingerprint) not in _hosted_methods and info not in describe_file(file, options, info.name):
        raise InputError(f"{file.path} or a file that it loads has changed during the run; run again")


def host_serialized_method(payload: bytes, has_user_code: bool, info: MethodInfo) -> None:
    """Load a method that `cloudpickle` serialized in this worker."""
    tracker = DependencyTracker(all_threads=True)
    _hosted_methods[info.label, info.fingerprint] = HostedMethod(pickle.loads(payload), has_user_code, tracker)


def call_hosted[T](info: MethodInfo, function: Callable[..., T], *arguments: object) -> T:
    """Return `function(hosted_method, *arguments)` for a method that this worker has loaded."""
    return function(_hosted_methods[info.label, info.fingerprint], *arguments)
