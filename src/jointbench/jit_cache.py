"""A numba disk cache that is invalidated by an edit to any file that a kernel's module imports.

numba stamps a cache entry with the kernel's own file only, although the machine code contains the inlined helpers and
constants of other files.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching

from .hashing import compute_hash
from .source_graph import collect_local_sources, collect_package_sources, is_library_path, is_package_module


class _ImportClosureStamp:
    """Mixin for numba's locators that replaces the source stamp with a hash of the import closure."""

    def __init__(self, function: Callable[..., Any], file_name: str) -> None:
        super().__init__(function, file_name)  # type: ignore[call-arg]
        self._function = function

    def get_source_stamp(self) -> object:
        if is_package_module(self._function.__module__):
            return compute_hash(*collect_package_sources(self._function.__module__).values())
        path = Path(inspect.getfile(self._function)).absolute()
        if is_library_path(path):
            return super().get_source_stamp()  # type: ignore[misc]
        return compute_hash(*collect_local_sources(path).values())


class ConfiguredLocator(_ImportClosureStamp, caching.UserProvidedCacheLocator):
    """Caches under `$NUMBA_CACHE_DIR`."""


class InTreeLocator(_ImportClosureStamp, caching.InTreeCacheLocator):
    """Caches in the `__pycache__` directory beside the source file."""


class UserWideLocator(_ImportClosureStamp, caching.UserWideCacheLocator):
    """Caches in the user's cache directory."""


class _CacheImplementation(caching.CompileResultCacheImpl):
    _locator_classes = [ConfiguredLocator, InTreeLocator, UserWideLocator]  # noqa: RUF012


class _FunctionCache(caching.FunctionCache):
    _impl_class = _CacheImplementation


def enable_disk_cache(dispatcher: Any) -> Any:
    """Attach the cache to a numba `dispatcher` and return it. Without a writable directory, it stays uncached."""
    # Under NUMBA_DISABLE_JIT, `dispatcher` is the plain function. RuntimeError is numba's "no locator available".
    if hasattr(dispatcher, "py_func"):
        with suppress(RuntimeError):
            dispatcher._cache = _FunctionCache(dispatcher.py_func)
    return dispatcher
