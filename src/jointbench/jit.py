"""The numba decorators of the plugins' kernels."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
from numba import extending
from numba.core.cpu_options import ParallelOptions

from .forking import is_forked
from .jit_cache import enable_disk_cache

Decorator = Callable[[Callable[..., Any]], Any]

_COMMON_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}
_PRANGE_ONLY = dict.fromkeys(["comprehension", "numpy", "reduction", "setitem", "stencil", "inplace_binop"], False)

_workqueue_lock = threading.Lock()


def _reset_workqueue_lock() -> None:
    global _workqueue_lock
    _workqueue_lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_workqueue_lock)


def _make_decorator(**options: Any) -> Decorator:
    return lambda function: enable_disk_cache(numba.njit(**_COMMON_OPTIONS, **options)(function))


jit_serial = _make_decorator()
# For kernels that do not allocate. Without reference counting, slicing a row of an array has no cost.
jit_no_alloc = _make_decorator(_nrt=False)
# Only `prange` loops are parallelized: parallelizing every array expression adds seconds of compilation.
_jit_threaded = _make_decorator(parallel=ParallelOptions(_PRANGE_ONLY))
# For functions that emit LLVM IR. Their first argument is numba's typing context, which callers omit.
intrinsic: Decorator = extending.intrinsic
prange: Any = numba.prange


@functools.cache
def _get_threading_layer() -> str:
    numba.get_num_threads()  # loads the layer
    return str(numba.threading_layer())


def _call_kernel(
    threaded_kernel: Callable[..., Any], serial_kernel: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    layer = _get_threading_layer()
    if layer == "workqueue":
        with _workqueue_lock:  # this layer aborts the process on concurrent calls
            return threaded_kernel(*args, **kwargs)
    # GNU OpenMP aborts or deadlocks after a fork, and TBB may if the parent had other threads.
    return (serial_kernel if is_forked() else threaded_kernel)(*args, **kwargs)


def jit_parallel(function: Callable[..., Any]) -> Any:
    """Compile a kernel whose `prange` loops use all threads, and that is safe after a fork and from several threads.

    Args:
        function: The kernel.

    Returns:
        A Python function, which other kernels cannot call. A forked process runs a serial build of `function`.
    """
    # numba's disk cache is keyed on the qualified name and not on the options, so the serial build needs its own.
    serial_function = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    serial_function.__qualname__ = f"{function.__qualname__}_serial"
    threaded_kernel = _jit_threaded(function)
    serial_kernel = jit_serial(serial_function)

    @functools.wraps(function)
    def run_kernel(*args: Any, **kwargs: Any) -> Any:
        return _call_kernel(threaded_kernel, serial_kernel, *args, **kwargs)

    return run_kernel
