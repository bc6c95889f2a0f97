"""A hash of live Python objects: functions, and the code, arrays, tensors and containers that they refer to."""

from __future__ import annotations

import copyreg
import dis
import gc
import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from ...hashing import compute_hash
from ...source_graph import collect_local_sources, is_library_path, is_package_module

_SCALAR_TYPES = (type(None), bool, int, float, complex, str, bytes)
# Instances of these types cannot be pickled, and hold no value that a result depends on.
_STATELESS_TYPE_NAMES = frozenset({"lock", "RLock", "_lru_list_elem", "_abc_data", "ReferenceType"})


class UnhashableStateError(Exception):
    """The state of an object cannot be read. The message is the name of its type."""


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


def _is_library_module(module: ModuleType | None) -> bool:
    attributes = getattr(module, "__dict__", {})
    location = attributes.get("__file__") or next(iter(attributes.get("__path__", ())), None)
    if location is None:
        return attributes.get("__spec__") is not None and attributes["__name__"] != "__main__"
    return is_library_path(location) and attributes["__name__"] != "__main__"


class ObjectHasher:
    """Hashes the user's objects by content, and those of libraries by name.

    Attributes:
        package_modules: The shipped modules that define a visited function or class. The caller hashes their source.
        library_names: The top-level packages of the other libraries that the visited objects refer to.
        has_user_code: Whether a visited function is not shipped.
    """

    def __init__(self) -> None:
        self.package_modules: set[str] = set()
        self.library_names: set[str] = set()
        self.has_user_code = False
        self._ignores_training_mode = False
        # The objects are retained, because the id of a temporary object would be reused.
        self._visited: dict[int, tuple[int, object]] = {}

    def hash_functions(self, *functions: object) -> str:
        """Return the hash of `functions` and of all that they refer to. Those of an installed plugin count by source.

        Raises:
            UnhashableStateError: An object that they refer to does not support pickling.
        """
        parts: list[object] = []
        try:
            for function in functions:
                # Shipped code, such as that of `wrap_module`, switches a torch module to evaluation mode itself.
                self._ignores_training_mode = is_package_module(getattr(function, "__module__", None))
                parts += self._describe(function)
                if isinstance(function, FunctionType) and self._is_library_function(function):
                    parts += self._describe_plugin_function(function)
        except RecursionError as error:
            raise UnhashableStateError("deeply nested container") from error
        return compute_hash(*parts)

    def _describe_all(self, values: Iterable[object]) -> Iterator[object]:
        for value in values:
            yield from self._describe(value)
        yield "end"

    def _describe(self, value: Any) -> Iterator[object]:
        if type(value) in _SCALAR_TYPES or isinstance(value, np.generic):
            yield value
        elif type(value) is tuple:
            yield from self._describe_all(value)
        elif type(value) in (set, frozenset):
            yield sorted(compute_hash(*self._describe(item)) for item in value)
        elif isinstance(value, Path):
            # The location of the package differs between a wheel and a checkout.
            yield value.name if is_library_path(value) else str(value)
        elif id(value) in self._visited:
            yield "reference", self._visited[id(value)][0]
        else:
            self._visited[id(value)] = len(self._visited), value
            yield from self._describe_mutable(value)

    def _describe_mutable(self, value: Any) -> Iterator[object]:
        torch = sys.modules.get("torch")
        if type(value) is list:
            yield from self._describe_all(value)
        elif type(value) in (dict, MappingProxyType):
            yield from self._describe_all(list(value.items()))
        elif type(value) is np.ndarray and not value.dtype.hasobject:
            yield value
        elif torch and isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_quantized:
            self.library_names.add("torch")
            yield value.dtype, tuple(value.shape)
            yield value.detach().flatten().contiguous().view(torch.uint8).numpy(force=True)
        elif isinstance(value, FunctionType):
            yield from self._describe_function(value)
        elif isinstance(value, type):
            yield from self._describe_class(value)
        elif isinstance(value, ModuleType):
            yield from self._describe_module(value, ())
        elif isinstance(value, property):
            yield from self._describe_all((value.fget, value.fset))
        elif isinstance(value, cached_property):
            yield from self._describe(value.func)
        elif isinstance(value, staticmethod | classmethod):
            yield from self._describe(value.__func__)
        elif "__wrapped__" in getattr(value, "__dict__", ()):
            yield from self._describe_wrapper(value)
        elif not isinstance(value, io.IOBase) and type(value).__name__ not in _STATELESS_TYPE_NAMES:
            yield from self._describe_instance(value)

    def _describe_wrapper(self, wrapper: Any) -> Iterator[object]:
        """Describe a numba dispatcher or a `functools.cache` function, whose cache may hold a loaded model."""
        wrapped = wrapper.__wrapped__
        yield from self._describe(wrapped)
        if hasattr(wrapper, "cache_info") and isinstance(wrapped, FunctionType) and self._is_user_function(wrapped):
            yield from self._describe_all(item for item in gc.get_referents(wrapper) if item is not vars(wrapper))

    def _describe_instance(self, value: Any) -> Iterator[object]:
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception as error:
            raise UnhashableStateError(type(value).__qualname__) from error
        if isinstance(reduced, str):
            yield getattr(value, "__module__", None), reduced
            return
        torch = sys.modules.get("torch")
        if self._ignores_training_mode and torch and isinstance(value, torch.nn.Module):
            reduced = (type(value), vars(value) | {"training": False})
        # The fourth and fifth items of the pickle protocol are iterators over the items of a list or a dictionary.
        yield from self._describe_all(tuple(part) if isinstance(part, Iterator) else part for part in reduced)

    def _record_library(self, module_name: str) -> None:
        if is_package_module(module_name):
            self.package_modules.add(module_name)
        else:
            self.library_names.add(module_name.partition(".")[0])

    @staticmethod
    def _is_library_function(function: FunctionType) -> bool:
        module_name = function.__globals__.get("__name__")
        return not is_package_module(module_name) and is_library_path(function.__code__.co_filename)

    def _is_user_function(self, function: FunctionType) -> bool:
        return not is_package_module(function.__globals__.get("__name__")) and not self._is_library_function(function)

    def _describe_closure(self, function: FunctionType) -> Iterator[object]:
        yield from self._describe_all((function.__defaults__, function.__kwdefaults__))
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The variable is not assigned yet.
                yield from self._describe(cell.cell_contents)

    def _describe_plugin_function(self, function: FunctionType) -> Iterator[object]:
        self.has_user_code = True
        path = Path(function.__code__.co_filename)
        if path.is_file() and not hasattr(function, "__wrapped__"):
            yield from collect_local_sources(path).values()
            yield from self._describe_closure(function)

    def _describe_function(self, function: FunctionType) -> Iterator[object]:
        if self._is_user_function(function):
            self.has_user_code = True
            yield from self._describe_code(function)
            yield from self._describe_closure(function)
            return
        module_name = function.__globals__.get("__name__", "")
        self._record_library(module_name)
        yield module_name, function.__code__.co_qualname
        if is_package_module(module_name):
            yield from self._describe_closure(function)
        else:
            yield from self._describe(vars(function).get("__wrapped__"))

    def _describe_code(self, function: FunctionType) -> Iterator[object]:
        """Describe the bytecode that will run, since the source may be absent, as in a notebook, or newer."""
        codes = list(_walk_code(function.__code__))
        attribute_names = {name for code in codes for name in code.co_names}
        for code in codes:
            constants = [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
            yield from self._describe_all((code.co_code, code.co_names, *constants))
            if not attribute_names.isdisjoint(("environ", "getenv")):
                yield [os.environ.get(constant) for constant in constants if isinstance(constant, str)]
            for instruction in dis.get_instructions(code):
                name = instruction.argval
                if instruction.opname == "IMPORT_NAME":
                    yield from self._describe_import(name, attribute_names)
                elif instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__:
                    yield from self._describe_variable(function.__globals__[name], attribute_names)

    def _describe_variable(self, value: object, attribute_names: Iterable[str]) -> Iterator[object]:
        if isinstance(value, ModuleType):
            return self._describe_module(value, attribute_names)
        return self._describe(value)

    def _describe_import(self, module_name: str, attribute_names: Iterable[str]) -> Iterator[object]:
        root_name = module_name.partition(".")[0]
        if module_name in sys.modules and not _is_library_module(sys.modules[module_name]):
            yield from self._describe_module(sys.modules[module_name], attribute_names)
            return
        self._record_library(module_name)
        with suppress(ImportError, ValueError):
            spec = find_spec(root_name)
            if spec and spec.has_location and spec.origin and not is_library_path(spec.origin):
                yield from collect_local_sources(Path(spec.origin)).values()

    def _describe_module(self, module: ModuleType, attribute_names: Iterable[str]) -> Iterator[object]:
        """Describe a local module by its source and by those of its attributes that the referring code names."""
        yield module.__name__
        if _is_library_module(module):
            self._record_library(module.__name__)
            return
        path = Path(vars(module).get("__file__") or "")
        if path.is_file():
            yield from collect_local_sources(path).values()
        names = {name for name in attribute_names if name in vars(module) and not name.startswith("__")}
        for name in sorted(names):
            yield from self._describe_variable(vars(module)[name], set(attribute_names) - {name})

    def _describe_class(self, cls: type) -> Iterator[object]:
        yield cls.__qualname__
        if is_package_module(cls.__module__) or _is_library_module(sys.modules.get(cls.__module__)):
            self._record_library(cls.__module__)
            return
        attributes: Mapping[str, object] = vars(cls)
        yield from self._describe_all(cls.__bases__)
        for name, value in list(attributes.items()):
            is_method = isinstance(value, FunctionType) and not name.startswith("__annotate")
            if is_method or not name.startswith("__"):
                yield from self._describe_all((name, value))
