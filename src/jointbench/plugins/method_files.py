"""Executing a user's method file in this process."""

import importlib.util
import sys
from dataclasses import replace
from importlib.machinery import PathFinder
from pathlib import Path

from ..errors import InputError, format_error
from ..filtering.methods import Method
from ..hashing import compute_hash
from ..source_graph import collect_local_sources, is_library_path
from . import registry

_MODULE_PREFIX = "jointbench_file_"

# The local modules that earlier method files have imported into this process.
_imported_module_names: set[str] = set()


def check_method_file(file: Path) -> Path:
    """Return the absolute path of `file`, or raise `InputError` if it does not exist."""
    if not file.is_file():
        raise InputError(f"there is no method file {file}")
    return file.resolve()


def _list_local_modules() -> dict[str, str]:
    """Return the file of each imported module that is neither a library's nor the main script, by module name."""
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    return {
        name: file
        for name, file in files.items()
        if isinstance(file, str) and not name.startswith(("jointbench", "__m")) and not is_library_path(file)
    }


def _prepare_imports(path: Path) -> None:
    """Make the modules beside `path` importable, and unload earlier versions of them and other files' modules."""
    source_files = set(map(str, collect_local_sources(path)))
    for name, file in _list_local_modules().items():
        if file in source_files or name in _imported_module_names:
            del sys.modules[name]
    directory = str(path.parent)
    sys.path[:] = [entry for entry in sys.path if entry != directory]
    # A file that is named after the library that it wraps, such as bm3d.py, must not shadow that library.
    library = PathFinder.find_spec(path.stem, [entry for entry in sys.path if is_library_path(entry)])
    sys.path.insert(len(sys.path) if library else 0, directory)


def load_method_file(file: Path) -> list[Method]:
    """Execute the Python file `file`, which may import the modules beside it, and return the methods it registers.

    Raises:
        InputError: The file does not exist, raises an exception, or registers no method.
    """
    path = check_method_file(file)
    previous_methods = dict(registry.get_methods())
    _prepare_imports(path)
    previous_module_names = set(sys.modules)
    spec = importlib.util.spec_from_file_location(f"{_MODULE_PREFIX}{compute_hash(str(path))[:12]}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # A bytecode cache would miss an edit of equal length within one second.
    previous_setting = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        raise InputError(f"{file} does not load: {format_error(error)}") from error
    finally:
        sys.dont_write_bytecode = previous_setting
        _imported_module_names.update(_list_local_modules().keys() - previous_module_names)
    methods = [method for name, method in registry.get_methods().items() if previous_methods.get(name) is not method]
    if not methods:
        raise InputError(f'{file} registers no method; put @jb.method("name") above its function')
    return [replace(method, file=path) for method in methods]
