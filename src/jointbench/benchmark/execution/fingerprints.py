"""Fingerprints of a method's code, parameters and weights, from which the key of a result row is made."""

from __future__ import annotations

import ast
import os
import re
import time
import uuid
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path

from ...errors import InputError
from ...filtering.methods import Method
from ...hashing import compute_hash
from ...source_graph import IMPORT_TIME, collect_package_sources, find_package_module
from .dependencies import hash_dependency
from .object_hash import ObjectHasher, UnhashableStateError

# The module that degrades a sample, normalizes it and scores a prediction.
_HARNESS_MODULE = "jointbench.benchmark.cases"
# The (protocol, scale, sigma) at which each task's weights enter the fingerprint, which is one for all experiments.
_WEIGHT_PROBES = {
    "upsample": [("nearest-last", scale, 0.0) for scale in (4, 8, 16)],
    "denoise": [("gaussian-noise", 1, 0.0)],
}
# Fields that hold no behavior, or that not every supported Python version has.
_IGNORED_FIELDS = frozenset({"ctx", "kind", "type_comment", "type_ignores", "type_params"})
_PROCESS_TOKEN = uuid.uuid4().hex


def _append_tokens(node: object, tokens: list[object]) -> None:
    if isinstance(node, list):
        for item in node:
            _append_tokens(item, tokens)
        tokens.append(")")
    elif not isinstance(node, ast.AST):
        tokens.append(node)
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        tokens.append(type(node).__name__)
        for field in node._fields:
            if field not in _IGNORED_FIELDS:
                _append_tokens(getattr(node, field, None), tokens)


@lru_cache(maxsize=512)
def hash_syntax(source: bytes) -> str:
    """Return a hash of Python `source` that does not depend on its comments, docstrings or formatting."""
    tokens: list[object] = []
    _append_tokens(ast.parse(source), tokens)
    return compute_hash(tokens)


def hash_package_code(module_names: Iterable[str] = ()) -> str:
    """Return the hash of the harness, the shipped modules `module_names`, and the shipped modules that they import."""
    sources = collect_package_sources(_HARNESS_MODULE, *module_names)
    paths = filter(None, map(find_package_module, sources))
    # After an edit or an upgrade in a running process, the source is not the code that executes.
    is_modified = any(IMPORT_TIME < path.stat().st_mtime <= time.time() for path in paths)
    return compute_hash(*map(hash_syntax, sources.values()), is_modified and _PROCESS_TOKEN)


def list_parameter_files(method: Method) -> list[Path]:
    """Return the existing files that a parameter of `method` names, and the files in a directory that one names."""
    defaults = {name: parameter.default for name, parameter in method.parameters.items()}
    paths: list[Path] = []
    for name, value in (defaults | dict(method.params)).items():
        if name in defaults and isinstance(value, str | os.PathLike) and os.fspath(value):
            with suppress(OSError, RuntimeError, ValueError):
                path = Path(value).expanduser().absolute()
                paths += filter(Path.is_file, sorted(path.iterdir()) if path.is_dir() else [path])
    return paths


def _describe_method(method: Method) -> Iterator[object]:
    yield sorted(method.params.items()), sorted(method.tasks), method.multichannel, method.max_guide_channels
    yield [hash_dependency(path) for path in list_parameter_files(method)]
    if method.training is None:
        return
    for task in sorted(method.tasks):
        for probe in _WEIGHT_PROBES.get(task, ()):
            with suppress(InputError):
                yield method.training(method.params, *probe).fingerprint


def compute_object_fingerprint(method: Method) -> tuple[str, ObjectHasher]:
    """Return the fingerprint of a method that is loaded in this process, and the hasher that visited its objects.

    If an object that the method refers to cannot be hashed, the fingerprint is unique, so no stored row matches it.
    """
    hasher = ObjectHasher()
    try:
        object_hash = hasher.hash_functions(method.function, method.defaults)
    except UnhashableStateError as error:
        message = f"{method.name} refers to a {error}, which cannot be hashed, so each run computes all its rows"
        warnings.warn(message, stacklevel=1)
        object_hash = uuid.uuid4().hex
    # The user's code may call any shipped method by name.
    package_version = version("jointbench") if hasher.has_user_code else None
    code_hash = hash_package_code(hasher.package_modules)
    return compute_hash(object_hash, code_hash, package_version, *_describe_method(method)), hasher


def _list_environment_values(source: bytes) -> list[tuple[str, str]]:
    """Return the environment variables that `source` names in a string literal, if it accesses the environment."""
    if b"environ" not in source and b"getenv" not in source:
        return []
    names = [name.decode() for name in re.findall(rb"""["']([A-Za-z]\w*)["']""", source)]
    return [(name, os.environ[name]) for name in names if name in os.environ]


def compute_file_fingerprint(method: Method, sources: Iterable[bytes], loaded_files: Mapping[str, str]) -> str:
    """Return the fingerprint of a method from a user's file.

    Args:
        method: The method, with its parameters.
        sources: The source of the file and of the local modules that it may import.
        loaded_files: The content hash of each module and file that was read while the method file executed.
    """
    source_parts = [(compute_hash(source), _list_environment_values(source)) for source in sources]
    parts = (source_parts, list(loaded_files.values()), hash_package_code(), version("jointbench"))
    return compute_hash(*parts, *_describe_method(method))
