"""Progress reporting: a bar on a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_INTERVAL_SECONDS = 10


@contextmanager
def progress(label: str, total: int, completed: int = 0) -> Iterator[Callable[..., None]]:
    """Yield a callback `update(completed, total=total)` that reports on standard error. A `total` of 0 is unknown."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
            task = bar.add_task(escape(label), total=total or None, completed=completed)
            yield lambda completed, total=total: bar.update(task, completed=completed, total=total or None)
        return

    last_log_time = time.monotonic()

    def log_progress(completed: int, total: int = total) -> None:
        nonlocal last_log_time
        if time.monotonic() - last_log_time >= _LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            print(f"{label}: {completed} of {total or 'unknown'}", file=sys.stderr, flush=True)

    yield log_progress
