"""Tracking of the files that a method reads.

An audit hook sees what Python opens. Libraries that open files in native code, such as OpenCV, h5py, safetensors and
ONNX Runtime, raise no audit event, so `sys.monitoring` also reports the paths that the user's code passes to a call.
"""

from __future__ import annotations

import os
import re
import stat
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from ...hashing import compute_hash, hash_file
from ...source_graph import is_library_path, list_library_prefixes

ABSENT = "absent"
# The value of a file that had several contents during one run. It equals no hash, so the row is computed again.
_MODIFIED = "modified"
_SYSTEM_PREFIXES = ("/proc/", "/sys/", "/etc/", "/usr/share/", "/usr/lib/", "/usr/bin/", "/bin/")
_CACHE_SUFFIXES = (".pyc", ".nbi", ".nbc")
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR
_WRITER_NAME = re.compile("write|save|dump|export|unlink|remove", re.IGNORECASE)
_EXISTENCE_CHECK_NAMES = frozenset({"exists", "isfile", "is_file"})
_AUDITED_EVENTS = frozenset({"open", "import", "ctypes.dlopen", "subprocess.Popen", "os.listdir", "os.scandir"})
_MONITORING_TOOL_ID = 4
_MAX_PATH_LENGTH = 4096
# A file that was changed this recently can be changed again without a new timestamp.
_TIMESTAMP_RESOLUTION_NS = 50_000_000

# The active tracker of each thread. The key None stands for all threads.
_active_trackers: dict[int | None, DependencyTracker] = {}


@lru_cache(maxsize=4096)
def _hash_unchanged_file(path: Path, *status: int) -> str:
    return hash_file(path)


def hash_dependency(path: Path) -> str:
    """Return the hash of a file's content or of a directory's entry names, or `ABSENT` if `path` is not readable."""
    with suppress(OSError, ValueError):
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            return compute_hash(sorted(entry.name for entry in path.iterdir() if entry.name != "__pycache__"))
        if stat.S_ISREG(status.st_mode):
            if time.time_ns() - max(status.st_ctime_ns, status.st_mtime_ns) < _TIMESTAMP_RESOLUTION_NS:
                return hash_file(path)
            return _hash_unchanged_file(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return ABSENT


def is_user_code(file_name: str) -> bool:
    """Return whether code that was compiled from `file_name` is neither a library's nor jointbench's."""
    return not file_name.startswith("<frozen") and not is_library_path(file_name)


def _is_library_import_active(frame: FrameType | None) -> bool:
    """Return whether the import system lies between `frame` and the nearest frame of the user's code."""
    while frame is not None and not is_user_code(frame.f_code.co_filename):
        if frame.f_globals.get("__name__", "").startswith(("importlib.", "_frozen_importlib")):
            return True
        frame = frame.f_back
    return False


class DependencyTracker:
    """Accumulates the files that a method reads. A file that one call has read may affect every later call.

    Args:
        all_threads: Track every thread of the process, and not only the one that calls `track`.
    """

    def __init__(self, *, all_threads: bool = False) -> None:
        self._all_threads = all_threads
        self._hashes: dict[Path, str] = {}
        self._inherited_hashes: dict[Path, str] = {}
        self._written_paths: set[Path] = set()
        self._call_start_ns: int | None = None
        self._is_hashing = False

    def get_hashes(self) -> dict[str, str]:
        """Return the hash of each dependency by its absolute path, in the order of first access."""
        hashes = self._inherited_hashes | self._hashes
        return {str(path): value for path, value in hashes.items() if path not in self._written_paths}

    def start_run(self) -> None:
        """Allow each dependency a new content. One that is not read again keeps its hash, since it may be cached."""
        self._inherited_hashes |= self._hashes
        self._hashes = {}

    def record_write(self, name: Any) -> None:
        """Exclude the file `name` from the dependencies: it is an output, a log or a temporary file."""
        if not isinstance(name, int):
            self._written_paths.add(Path(os.fsdecode(name)).absolute())

    def record_read(self, name: Any) -> None:
        """Record the present content of the file or directory `name`, unless it belongs to the system or a library."""
        if self._is_hashing or isinstance(name, int):
            return
        path = Path(os.fsdecode(name)).absolute()
        is_ignored = str(path).startswith(_SYSTEM_PREFIXES) or path.suffix in _CACHE_SUFFIXES or is_library_path(path)
        if is_ignored or path in self._written_paths:
            return
        self._is_hashing = True
        try:
            value = hash_dependency(path)
            if path.is_dir():
                self._hashes.setdefault(path, value)
            elif value != ABSENT and self._is_written_during_call(path):
                self._record_recent_file(path)
            elif self._hashes.setdefault(path, value) != value:
                self._hashes[path] = _MODIFIED
        finally:
            self._is_hashing = False

    def _is_written_during_call(self, path: Path) -> bool:
        return self._call_start_ns is not None and self._call_start_ns <= path.stat().st_mtime_ns <= time.time_ns()

    def _record_recent_file(self, path: Path) -> None:
        """Record a file that was written during this call: by a subprocess or native code, unless it is an input."""
        if (self._inherited_hashes | self._hashes).get(path, ABSENT) == ABSENT:
            self._written_paths.add(path)
        else:
            self._hashes[path] = _MODIFIED

    def record_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Record the files that an audit event of `_AUDITED_EVENTS` names."""
        if event == "open" and arguments[2] & _WRITE_FLAGS:
            self.record_write(arguments[0])
        elif event == "import":
            self.record_files([arguments[1]])  # Only an extension module has a file name here.
        elif _is_library_import_active(sys._getframe()):
            return
        elif event == "open":
            self.record_read(arguments[0])
        elif event in ("os.listdir", "os.scandir"):
            # Each run loads a method file again, so a listing at load time shows in the files that it selects.
            if self._call_start_ns is not None:
                self.record_read(arguments[0] or ".")
        elif event == "subprocess.Popen":
            self.record_files(arguments[1][:2] if isinstance(arguments[1], list) else [])  # The program or its script.
        else:
            self.record_files(arguments[:1])

    def record_files(self, names: Iterable[Any]) -> None:
        """Record those of `names` that are paths of existing files."""
        for name in names:
            if isinstance(name, str | os.PathLike) and os.path.isfile(name):  # noqa: PTH113
                self.record_read(name)

    def record_call(self, function_name: str, path: str | os.PathLike[str]) -> None:
        """Record that the user's code passes `path` to the function `function_name` as its first argument."""
        if _WRITER_NAME.search(function_name):
            self.record_write(path)
        elif function_name in _EXISTENCE_CHECK_NAMES and not Path(path).is_dir():
            self.record_read(path)
        else:
            self.record_files([path])

    @contextmanager
    def track(self, *, is_loading: bool = False) -> Iterator[None]:
        """Record the accesses of the block. With `is_loading`, a file that the block downloads also counts."""
        if _install_hooks():
            sys.monitoring.set_events(_MONITORING_TOOL_ID, sys.monitoring.events.CALL)
        thread_id = None if self._all_threads else threading.get_ident()
        self._call_start_ns = None if is_loading else time.time_ns()
        _active_trackers[thread_id] = self
        try:
            yield
        finally:
            del _active_trackers[thread_id]
            self._call_start_ns = None


def get_active_tracker() -> DependencyTracker | None:
    """Return the tracker that records the accesses of the calling thread, if there is one."""
    return _active_trackers.get(threading.get_ident()) or _active_trackers.get(None)


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if _active_trackers and event in _AUDITED_EVENTS and (tracker := get_active_tracker()):
        with suppress(OSError, TypeError, ValueError):
            tracker.record_event(event, arguments)


def _handle_call(code: CodeType, offset: int, function: object, first_argument: object) -> object:
    # A disabled call site costs nothing from then on.
    if not isinstance(first_argument, str | os.PathLike) or not is_user_code(code.co_filename):
        return sys.monitoring.DISABLE
    if (tracker := get_active_tracker()) and len(str(first_argument)) < _MAX_PATH_LENGTH:
        with suppress(OSError, TypeError, ValueError):
            tracker.record_call(str(getattr(function, "__name__", "")), first_argument)
    return None


@cache
def _install_hooks() -> bool:
    """Install the audit hook, and return whether call monitoring is available."""
    list_library_prefixes()  # Its first call imports modules, which must not happen inside a hook.
    sys.addaudithook(_handle_audit_event)
    try:
        sys.monitoring.use_tool_id(_MONITORING_TOOL_ID, "jointbench")
    except ValueError:  # Another tool has this identifier.
        return False
    sys.monitoring.register_callback(_MONITORING_TOOL_ID, sys.monitoring.events.CALL, _handle_call)
    return True


def stop_monitoring() -> None:
    """Stop monitoring calls until a tracker is next used. Switching it for each call would deoptimize all code."""
    if sys.monitoring.get_tool(_MONITORING_TOOL_ID) == "jointbench" and not _active_trackers:
        sys.monitoring.set_events(_MONITORING_TOOL_ID, sys.monitoring.events.NO_EVENTS)
