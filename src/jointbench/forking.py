"""Detection of a forked process, in which the thread pools of the parent do not exist."""

from __future__ import annotations

import os
import sys


def _is_forked_worker() -> bool:
    """Return whether `multiprocessing` forked this process, which covers a first import after the fork."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is None or multiprocessing.parent_process() is None:
        return False
    return bool(multiprocessing.get_start_method(allow_none=True) == "fork")


_is_forked = _is_forked_worker()
_has_inherited_torch = _is_forked and "torch" in sys.modules


def _record_fork() -> None:
    global _is_forked, _has_inherited_torch
    _is_forked = True
    _has_inherited_torch = "torch" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_record_fork)


def is_forked() -> bool:
    """Return whether this process is a fork, in which GNU OpenMP deadlocks if the parent has used it."""
    return _is_forked


def limit_inherited_torch_threads() -> None:
    """In a fork that inherited torch, set it to one thread as `DataLoader` does, so that it avoids OpenMP."""
    if _has_inherited_torch and sys.modules["torch"].get_num_threads() > 1:
        sys.modules["torch"].set_num_threads(1)
