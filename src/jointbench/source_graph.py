"""The import closure of a source file, found by parsing and without executing it."""

import ast
import os
import sysconfig
import time
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

PACKAGE_NAME = "jointbench"
# A shipped source file that was modified after this time may differ from the code that executes.
IMPORT_TIME = time.time()

_LIBRARY_DIRECTORY_NAMES = frozenset({"site-packages", "dist-packages"})
# These parts of the package cannot change a score: a row's `data` column already hashes the decoded sample.
_EXCLUDED_MODULE_PREFIXES = tuple(f"{PACKAGE_NAME}.{name}." for name in ("cli", "errors", "io", "plugins", "progress"))


def _walk_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the statements under `node` at any depth, except those under `if TYPE_CHECKING`."""
    if isinstance(node, ast.If) and getattr(node.test, "id", None) == "TYPE_CHECKING":
        return
    yield node
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            yield from _walk_statements(child)


@lru_cache(maxsize=512)
def _parse_imports(source: bytes) -> list[tuple[str, str]]:
    """Return each import as a module with its leading dots and the imported name, which is "" for `import module`."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # fmt: skip
        return []
    imports = []
    for node in _walk_statements(tree):
        if isinstance(node, ast.Import):
            imports += [(alias.name, "") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports += [("." * node.level + (node.module or ""), alias.name) for alias in node.names]
    return imports


def _find_source_file(path_without_suffix: Path) -> Path | None:
    candidates = (path_without_suffix / "__init__.py", Path(f"{path_without_suffix}.py"))
    return next((path for path in candidates if path.is_file()), None)


@cache
def _find_package_directory(package_name: str) -> Path | None:
    spec = find_spec(package_name)
    return Path(spec.origin).parent if spec and spec.origin and spec.submodule_search_locations else None


def find_package_module(module_name: str) -> Path | None:
    """Return the file of a module of this package. An editable install maps each plugin to its own directory."""
    root_name, *parts = module_name.split(".")
    if root_name != PACKAGE_NAME or not parts:
        return None
    directory = _find_package_directory(f"{PACKAGE_NAME}.{parts[0]}") or Path(__file__).parent / parts[0]
    return _find_source_file(directory.joinpath(*parts[1:]))


def is_package_module(module_name: str | None) -> bool:
    """Return whether `module_name` is shipped in the `jointbench` package."""
    return (module_name or "").startswith(f"{PACKAGE_NAME}.")


@cache
def list_library_prefixes() -> tuple[str, ...]:
    """Return the directories of the standard library and of jointbench, each with a trailing separator."""
    plugin_names = ("baselines", "learned", "nn", "reports", "suites")
    directories = [sysconfig.get_path("stdlib"), Path(__file__).parent]
    directories += filter(None, (_find_package_directory(f"{PACKAGE_NAME}.{name}") for name in plugin_names))
    return tuple(f"{directory}{os.sep}" for directory in directories)


def is_library_path(path: str | Path) -> bool:
    """Return whether the absolute `path` is part of the standard library, an installed package or jointbench."""
    text = f"{path}{os.sep}"
    return text.startswith(list_library_prefixes()) or not _LIBRARY_DIRECTORY_NAMES.isdisjoint(text.split(os.sep))  # noqa: PTH206


def collect_package_sources(*module_names: str) -> dict[str, bytes]:
    """Return the sources of shipped modules and of the shipped modules that they import, by sorted module name.

    The result is the same for a wheel and for an editable install.
    """
    sources: dict[str, bytes] = {}
    pending_names = list(module_names)
    while pending_names:
        module_name = pending_names.pop()
        if module_name in sources or f"{module_name}.".startswith(_EXCLUDED_MODULE_PREFIXES):
            continue
        path = find_package_module(module_name)
        if path is None:
            continue
        sources[module_name] = path.read_bytes()
        package_name = module_name if path.stem == "__init__" else module_name.rpartition(".")[0]
        for imported_module, imported_name in _parse_imports(sources[module_name]):
            parent_name = resolve_name(imported_module, package_name)
            child_name = f"{parent_name}.{imported_name}"
            pending_names.append(child_name if imported_name and find_package_module(child_name) else parent_name)
    return dict(sorted(sources.items()))


def _list_local_imports(path: Path, source: bytes, search_directories: list[Path]) -> Iterator[Path]:
    """Yield the files that the imports of `source` may execute, the `__init__.py` of parent packages included."""
    for imported_module, imported_name in _parse_imports(source):
        level = len(imported_module) - len(imported_module.lstrip("."))
        parts = [part for part in (*imported_module.split("."), imported_name) if part]
        if level > len(path.parents) or (not level and parts[0] == PACKAGE_NAME):
            continue
        for directory in [path.parents[level - 1]] if level else search_directories:
            part_counts = range(0 if level else 1, len(parts) + 1)
            yield from filter(None, (_find_source_file(directory.joinpath(*parts[:count])) for count in part_counts))


def collect_local_sources(path: Path) -> dict[Path, bytes]:
    """Return the source of the Python file `path` and of all that it imports from its own directory or package.

    For a file of an installed package, imports of other installed packages are not followed.
    """
    top_level = path
    while (top_level.parent / "__init__.py").is_file() and top_level.parent != top_level:
        top_level = top_level.parent
    is_installed = is_library_path(path)
    sources: dict[Path, bytes] = {}
    pending_paths = [path]
    while pending_paths:
        current_path = pending_paths.pop()
        if current_path in sources or (is_installed and not current_path.is_relative_to(top_level)):
            continue
        sources[current_path] = current_path.read_bytes()
        pending_paths += _list_local_imports(current_path, sources[current_path], [top_level.parent, path.parent])
    return sources
