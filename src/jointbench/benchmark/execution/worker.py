"""A worker process that executes functions, and whose crash or timeout fails only the current call."""

from __future__ import annotations

import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ...errors import InputError, Skip, format_error

_POLL_SECONDS = 0.2
_EXIT_TIMEOUT_SECONDS = 2
_SOCKET_BUFFER_BYTES = 2**22
_HEAP_BLOCK_BYTES = 2**24
# `multiprocessing.Process` would execute the user's main script again, and cannot start in a Dask worker.
_BOOTSTRAP = "import sys; sys.path[:] = sys.argv[2:]; from {} import serve_requests; serve_requests(int(sys.argv[1]))"


class WorkerError(InputError):
    """A call in a worker raised an exception, exceeded its timeout, or ended the process."""


def _serialize_message(value: object) -> list[Any]:
    """Return the pickle of `value`, followed by views of its arrays. Copying those would dominate a fast call."""
    buffers: list[pickle.PickleBuffer] = []
    payload = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return [payload, *(buffer.raw() for buffer in buffers)]


def _deserialize_message(parts: list[bytearray]) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


def _send_message(stream: Any, parts: list[Any]) -> None:
    stream.write(b"%s\n" % b" ".join(b"%d" % len(part) for part in parts))
    stream.writelines(parts)
    stream.flush()


def _receive_message(stream: Any) -> list[bytearray]:
    """Read a line of lengths and then the parts. Raise `EOFError` if the stream ends before."""
    header = stream.readline()
    parts = [bytearray(int(length)) for length in header.split()]
    if not header.endswith(b"\n") or any(stream.readinto(part) != len(part) for part in parts):
        raise EOFError
    return parts


def _describe_exit(return_code: int) -> str:
    if return_code >= 0:
        return f"the worker process exited with status {return_code}"
    description = f"the worker process was terminated by signal {-return_code} ({signal.strsignal(-return_code)})"
    return f"{description}, possibly for lack of memory" if -return_code == signal.SIGKILL else description


class Worker:
    """A Python process that starts on the first call, and again after a call has ended it.

    Attributes:
        cpu_seconds: The CPU time of its calls so far.
        is_new: Whether the next call is the first one of its process.
    """

    def __init__(self) -> None:
        self.cpu_seconds = 0.0
        self.is_new = True
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        """Start the process unless it is running, and return it without waiting for its imports."""
        if self._process is None:
            self._socket, child_socket = socket.socketpair()
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER_BYTES)
            self._stream = self._socket.makefile("rwb")
            self._selector = selectors.DefaultSelector()
            self._selector.register(self._socket, selectors.EVENT_READ)
            with child_socket:
                handle = child_socket.fileno()
                child_socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER_BYTES)
                child_socket.set_inheritable(True)
                options: dict[str, Any] = {"close_fds": False} if sys.platform == "win32" else {"pass_fds": [handle]}
                arguments = ["-u", "-c", _BOOTSTRAP.format(__name__), str(handle), *map(str, sys.path)]
                self._process = subprocess.Popen([sys.executable, *arguments], **options)
        return self._process

    def call[T](self, function: Callable[..., T], *arguments: object, timeout: float | None = None) -> T:
        """Return `function(*arguments)`, executed in the worker. All three must support `pickle`.

        Raises:
            Skip: The function raised it.
            WorkerError: The function raised another exception, took over `timeout` seconds, or ended the process.
        """
        request = _serialize_message((function, arguments))
        with self._lock:
            process = self.start()
            try:
                _send_message(self._stream, request)
                self._wait_for_response(process, timeout)
                result, error, cpu_seconds = _deserialize_message(_receive_message(self._stream))
            except (EOFError, OSError):  # fmt: skip
                self.close()
                raise WorkerError(_describe_exit(process.returncode)) from None
            except BaseException:
                self.close(timeout=0)
                raise
        self.is_new = False
        self.cpu_seconds += cpu_seconds
        if error is not None:
            raise error
        return result

    def _wait_for_response(self, process: subprocess.Popen[bytes], timeout: float | None) -> None:
        start = time.monotonic()
        while not self._selector.select(min(_POLL_SECONDS, timeout or _POLL_SECONDS)):
            # A forked child of the worker keeps the socket open after the worker has ended.
            if process.poll() is not None:
                raise EOFError
            if timeout is not None and time.monotonic() - start >= timeout:
                raise WorkerError(f"the call exceeded the timeout of {timeout:g} s")

    def close(self, timeout: float = _EXIT_TIMEOUT_SECONDS) -> None:
        """End the process. If it does not exit within `timeout` seconds, kill it and its descendants."""
        process = self._process
        self._process = None
        self.is_new = True
        if process is None:
            return
        self._selector.close()
        with suppress(OSError), self._socket:
            self._stream.close()
        try:
            process.wait(timeout)
        except subprocess.TimeoutExpired:
            _kill_descendants(process.pid)
            process.kill()
            process.wait()


def _kill_descendants(process_id: int) -> None:
    import psutil

    with suppress(psutil.Error):
        for descendant in psutil.Process(process_id).children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()


def _exit_with_parent(parent_id: int) -> None:
    while os.getppid() == parent_id:
        time.sleep(1)
    os._exit(1)


def _execute_request(request: list[bytearray]) -> tuple[object, InputError | None]:
    try:
        function, arguments = _deserialize_message(request)
        return function(*arguments), None
    except (Exception, SystemExit) as error:
        if os.environ.get("JOINTBENCH_DEBUG"):
            traceback.print_exc()
        # The parent cannot unpickle an exception whose class is defined in the user's file.
        return None, (Skip if isinstance(error, Skip) else WorkerError)(format_error(error))


def serve_requests(handle: int) -> None:
    """Execute the requests that arrive on the socket `handle` until the parent closes it. This is the worker's main."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which ends this process.
    threading.Thread(target=_exit_with_parent, args=[os.getppid()], daemon=True).start()
    del sys.argv[1:]
    # Freeing a large block raises glibc's trim threshold. Otherwise every call faults its arrays' pages in again.
    bytes(_HEAP_BLOCK_BYTES)
    with suppress(EOFError, OSError), socket.socket(fileno=handle) as connection, connection.makefile("rwb") as stream:
        while True:
            request = _receive_message(stream)
            start = time.process_time()
            result, error = _execute_request(request)
            _send_message(stream, _serialize_message((result, error, time.process_time() - start)))
