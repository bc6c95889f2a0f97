"""Resolution of method and suite specifications."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..data.suites import Suite
from ..errors import InputError, make_unknown_name_error
from ..filtering.methods import Method
from ..filtering.parameters import parse_options
from ..typedefs import PathLike
from . import registry
from .method_files import load_method_file

MethodLike = PathLike | Method | Callable[..., Any]


def parse_file_specification(specification: MethodLike) -> tuple[Path, str] | None:
    """Return the path and the options of `file.py` or `file.py:options`, or None for any other specification."""
    if callable(specification):
        return None
    match = re.fullmatch(r"(.*?\.py)(?::(.*))?", str(specification).strip())
    # In `name:config=file.py`, the file is the value of a parameter.
    if match is None or re.match(r"[^:/\\]+:(.*,)?\w+=", match[1]):
        return None
    return Path(match[1]).expanduser(), match[2] or ""


def resolve_methods(specification: MethodLike) -> list[Method]:
    """Return the methods of `name`, `name:preset,key=value`, `file.py`, `file.py:key=value` or a decorated function.

    A method file is executed in this process.

    Raises:
        InputError: The method, preset or parameter is unknown, or the file does not load.
    """
    if isinstance(specification, Method):
        return [specification]
    registered_methods = registry.get_methods()
    if callable(specification):
        methods = [method for method in registered_methods.values() if method.function is specification]
        if not methods:
            raise InputError(f'{specification!r} is not a method; put @jb.method("name") above it')
        return methods[:1]
    if file_specification := parse_file_specification(specification):
        path, options = file_specification
        methods = load_method_file(path)
    else:
        name, _, options = str(specification).strip().partition(":")
        if name not in registered_methods:
            raise make_unknown_name_error("method", name, registered_methods)
        methods = [registered_methods[name]]
    return [method.with_parameters(*parse_options(options)) for method in methods]


def resolve_method(specification: MethodLike) -> Method:
    """Return the one method of `resolve_methods(specification)`, or raise `InputError` if there are several."""
    methods = resolve_methods(specification)
    if len(methods) > 1:
        raise InputError(f"{specification} registers {len(methods)} methods, and only one can be used here")
    return methods[0]


def resolve_suite(specification: PathLike | Suite) -> Suite:
    """Return the registered suite of that name, or the suite in that directory.

    Raises:
        InputError: There is no such suite or directory.
    """
    if isinstance(specification, Suite):
        return specification
    registered_suites = registry.get_suites()
    if isinstance(specification, str) and specification in registered_suites:
        return registered_suites[specification]
    directory = Path(specification).expanduser()
    if directory.is_dir():
        from .directory_suite import load_directory_suite

        return load_directory_suite(directory)
    if directory.name != specification:
        raise InputError(f"there is no directory {specification}")
    raise make_unknown_name_error("suite", specification, registered_suites)
