"""Detection of CPU load from other processes, which invalidates a timing."""

import time
from collections.abc import Callable

import psutil


class CpuContentionMonitor:
    """Measures how many cores other processes use.

    Args:
        get_worker_cpu_seconds: Returns the CPU time of this process's workers, which is not counted as contention.
    """

    def __init__(self, get_worker_cpu_seconds: Callable[[], float] = float) -> None:
        self._get_worker_cpu_seconds = get_worker_cpu_seconds
        self._window_start = time.perf_counter()
        self._start_cpu_seconds = self._read_other_cpu_seconds()
        self._is_contended = False

    def _read_other_cpu_seconds(self) -> float:
        times = psutil.cpu_times()
        total = times.user + times.system + getattr(times, "nice", 0)
        return total - time.process_time() - self._get_worker_cpu_seconds()

    def is_contended(self, window: float = 0.5) -> bool:
        """Return whether they used over half a core and a quarter of all cores in the last `window` seconds or more."""
        now = time.perf_counter()
        if now - self._window_start >= window:
            cpu_seconds = self._read_other_cpu_seconds()
            core_count = (cpu_seconds - self._start_cpu_seconds) / (now - self._window_start)
            self._is_contended = core_count > max(0.5, (psutil.cpu_count() or 1) / 4)
            self._window_start = now
            self._start_cpu_seconds = cpu_seconds
        return self._is_contended
