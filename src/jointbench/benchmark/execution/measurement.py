"""Measurement of the time and memory of one method at one size, in a new process."""

from __future__ import annotations

import ctypes
import gc
import platform
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...api import apply
from ...data.samples import LoadedSample
from ...devices import resolve_device
from ...filtering.methods import Method
from ...image import holes
from ...typedefs import Row
from .contention import CpuContentionMonitor
from .dependencies import stop_monitoring
from .hosted import HostedMethod

_TIMING_SECONDS = 1.0
_MIN_CALL_COUNT = 3
_MAX_CALL_COUNT = 200
# A call that takes this long is timed once.
_SLOW_CALL_SECONDS = 5
_NOISE_SIGMA = 20


@dataclass(frozen=True)
class Workload:
    """The input to profile: `sample`, tiled by reflection to `height` x `width` so that its detail stays the same."""

    sample: LoadedSample
    height: int
    width: int
    scale: int
    device: str
    batch_size: int

    def _tile_image(self, image: np.ndarray) -> np.ndarray:
        padding = [(0, max(self.height - image.shape[0], 0)), (0, max(self.width - image.shape[1], 0))]
        padding += [(0, 0)] * (image.ndim - 2)
        return np.pad(image, padding, "symmetric")[: self.height, : self.width].copy()

    def build_arguments(self, method: Method) -> tuple[np.ndarray, np.ndarray | None, dict[str, Any]]:
        """Return the target, the guide and the keyword arguments of `apply` for the first task that `method` has."""
        assert self.sample.guide is not None
        truth = self.sample.truth
        depth = self._tile_image(holes.fill_holes(truth, holes.compute_valid_mask(truth)))
        guide = self._tile_image(self.sample.guide)
        samples = np.s_[:: self.scale, :: self.scale]
        if "upsample" in method.tasks:
            return depth[samples].copy(), guide, {"sampling": "nearest-first"}
        if "denoise" in method.tasks:
            noise = np.random.default_rng(0).standard_normal(depth.shape, np.float32)
            return guide[..., 1] + noise * _NOISE_SIGMA, None, {"sigma": _NOISE_SIGMA}
        sparse_depth = np.full_like(depth, np.nan)
        sparse_depth[samples] = depth[samples]
        return sparse_depth, guide, {}


def _read_memory_status(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text(encoding="utf-8"))[0]) * 1024


class _CpuProfiler:
    """Measures memory as the increase of the kernel's high-water mark, which covers every allocator."""

    device_type = "cpu"

    def synchronize(self) -> None:
        """Wait until the device has finished its queued work."""

    def measure_seconds(self, call: Callable[[], Any]) -> float:
        self.synchronize()
        start = time.perf_counter()
        call()
        self.synchronize()
        return time.perf_counter() - start

    def measure_repeatedly(self, call: Callable[[], Any]) -> list[float]:
        times = [self.measure_seconds(call)]
        while times[0] < _SLOW_CALL_SECONDS and len(times) < _MAX_CALL_COUNT:
            if len(times) >= _MIN_CALL_COUNT and sum(times) > _TIMING_SECONDS:
                break
            times.append(self.measure_seconds(call))
        return times

    def measure_peak_bytes(self, call: Callable[[], Any]) -> float:
        gc.collect()
        with suppress(AttributeError, OSError, TypeError):  # glibc retains freed memory, which would hide its reuse.
            ctypes.CDLL(None).malloc_trim(0)
        try:
            Path("/proc/self/clear_refs").write_text("5", encoding="ascii")
        except OSError:  # Only Linux has this file.
            return np.nan
        initial_bytes = _read_memory_status("VmRSS")
        call()
        return _read_memory_status("VmHWM") - initial_bytes

    def get_hardware_name(self) -> str:
        with suppress(OSError, IndexError):
            return re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))[0]
        return platform.processor() or platform.machine()


class _CudaProfiler(_CpuProfiler):
    """Measures memory as the peak of torch's allocator."""

    device_type = "cuda"

    def __init__(self, cuda: Any, index: int) -> None:
        self._cuda = cuda
        self._cuda.set_device(index)

    def synchronize(self) -> None:
        self._cuda.synchronize()

    def measure_peak_bytes(self, call: Callable[[], Any]) -> float:
        self._cuda.reset_peak_memory_stats()
        initial_bytes = self._cuda.memory_allocated()
        call()
        return self._cuda.max_memory_allocated() - initial_bytes

    def get_hardware_name(self) -> str:
        return self._cuda.get_device_name()


class _MpsProfiler(_CpuProfiler):
    """Measures no memory, since torch records no peak for MPS."""

    device_type = "mps"

    def __init__(self, mps: Any) -> None:
        self._mps = mps

    def synchronize(self) -> None:
        self._mps.synchronize()

    def measure_peak_bytes(self, call: Callable[[], Any]) -> float:
        return np.nan

    def get_hardware_name(self) -> str:
        return f"{super().get_hardware_name()} (MPS)"


def _select_profiler(device: str) -> _CpuProfiler:
    """Return the profiler of the device on which the first call has allocated memory."""
    torch = sys.modules.get("torch")
    if torch is None:
        return _CpuProfiler()
    if torch.cuda.is_initialized():
        for index in range(torch.cuda.device_count()):
            if torch.cuda.max_memory_allocated(index) > 0:
                return _CudaProfiler(torch.cuda, index)
    # `check_device` allocates no bytes, so the driver's allocation exceeds this only if the method used MPS.
    if device.startswith("mps") and torch.mps.driver_allocated_memory() > 2**20:
        return _MpsProfiler(torch.mps)
    return _CpuProfiler()


def _get_thread_count() -> int:
    """Return the thread count of the library that did the work."""
    for module, function in (("torch", "get_num_threads"), ("numba", "get_num_threads"), ("cv2", "getNumThreads")):
        if module in sys.modules:
            return getattr(sys.modules[module], function)()
    return 1


def measure_resident_tensors(method: Method, workload: Workload, profiler: _CpuProfiler | None = None) -> Row:
    """Return the time per frame of `apply` on tensors that are already on the device, singly and in a batch."""
    import torch

    profiler = profiler or _CpuProfiler()
    device = resolve_device(workload.device)
    target, guide, options = workload.build_arguments(method)

    def upload_batch(image: np.ndarray, batch_size: int) -> torch.Tensor:
        return torch.tensor(np.atleast_3d(image), device=device).permute(2, 0, 1).repeat(batch_size, 1, 1, 1)

    def measure_frame_seconds(batch_size: int) -> float:
        guides = None if guide is None else upload_batch(guide, batch_size)
        call = partial(apply, upload_batch(target, batch_size), guides, method, device=workload.device, **options)
        call()  # Compiles and tunes the kernels for this shape.
        return float(np.median(profiler.measure_repeatedly(call))) / batch_size

    columns = {}
    with torch.no_grad(), suppress(torch.OutOfMemoryError):
        columns["resident_seconds"] = measure_frame_seconds(1)
        columns["batch_seconds"] = measure_frame_seconds(workload.batch_size)
        columns["batch_size"] = workload.batch_size
    return columns


def _count_flops(call: Callable[[], Any]) -> int:
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        call()
    return counter.get_total_flops()


def measure_method(hosted_method: HostedMethod, workload: Workload) -> Row:
    """Return the measured columns of one row of a profile."""
    stop_monitoring()
    method = hosted_method.method
    target, guide, options = workload.build_arguments(method)
    call = partial(apply, target, guide, method, device=workload.device, **options)
    first_call_seconds = _CpuProfiler().measure_seconds(call)
    profiler = _select_profiler(workload.device)
    monitor = CpuContentionMonitor()
    times = profiler.measure_repeatedly(call)
    first_quartile, median, third_quartile = np.percentile(times, [25, 50, 75])
    row = {
        "contended": monitor.is_contended(0.05),
        "device": profiler.device_type,
        "seconds": median,
        "seconds_iqr": third_quartile - first_quartile,
        "calls": len(times),
        "first_call_seconds": first_call_seconds,
        "peak_bytes": profiler.measure_peak_bytes(call),
        "hardware": profiler.get_hardware_name(),
        "threads": _get_thread_count(),
    }
    if profiler.device_type != "cpu" and method.differentiable:
        row |= measure_resident_tensors(method, workload, profiler)
    if method.training:
        row["flops"] = _count_flops(call)
    return row
