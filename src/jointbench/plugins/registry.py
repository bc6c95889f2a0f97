"""The plugin registry: methods, suites, report formats and commands."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

from ..data.suites import Suite
from ..errors import InputError, format_error, make_unknown_name_error
from ..filtering.methods import Method, Training
from ..problem import Problem
from ..typedefs import Params, Task

if TYPE_CHECKING:
    import pandas as pd


F = TypeVar("F", bound=Callable[..., Any])
DefaultRole = Literal["upsampling_method", "tuning_suite", "profiling_suite", "report_format"]

_methods: dict[str, Method] = {}
_suites: dict[str, Suite] = {}
_formats: dict[str, Callable[[pd.DataFrame, list[str] | None], str]] = {}
_commands: dict[str, Callable[..., None]] = {}
_defaults: dict[DefaultRole, str] = {}


@cache
def load_plugins() -> None:
    """Import every package that has an entry point in the group `jointbench.plugins`."""
    for plugin in entry_points(group="jointbench.plugins"):
        try:
            plugin.load()
        except Exception as error:
            raise InputError(f"the plugin {plugin.value} does not load: {format_error(error)}") from error


def _is_plugin_function(function: Callable[..., Any]) -> bool:
    prefixes = tuple(f"{plugin.module}." for plugin in entry_points(group="jointbench.plugins"))
    return f"{function.__module__}.".startswith(prefixes)


def _check_name_available(
    category: str, name: str, registered: Callable[..., Any] | None, function: Callable[..., Any]
) -> None:
    """Allow a name to be registered again, as in a notebook, unless that conflicts with an installed plugin."""
    if registered is None or registered.__module__ == function.__module__:
        return
    if _is_plugin_function(registered) or _is_plugin_function(function):
        raise InputError(f"the {category} name {name!r} is taken by {registered.__module__}; choose another")


def method(
    name: str,
    *,
    tasks: Iterable[Task] = ("upsample",),
    presets: Mapping[str, Params] | None = None,
    defaults: Callable[[Problem], Params] | None = None,
    multichannel: bool = False,
    slow: bool = False,
    differentiable: bool = False,
    training: Callable[[Params, str, int, float], Training] | None = None,
    max_guide_channels: int = 3,
) -> Callable[[F], F]:
    """Register a function from a `Problem` to an array as a method. Its keyword arguments are its parameters.

    Args:
        name: The name in commands and result rows.
        tasks: Any of "upsample", "denoise" and "complete".
        presets: Named sets of parameters, chosen as `name:preset`.
        defaults: Returns the parameters that have no default in the signature, for each problem.
        multichannel: The function takes and returns HxWxC, instead of being called for each channel.
        slow: A call takes over about a second, so a run includes the method only on request.
        differentiable: The function also takes a `jointbench.tensors.Batch`, and then returns a tensor.
        training: Describes the weights that the parameters select for a protocol, a scale and a noise level.
        max_guide_channels: 3 if the function needs a guide of 1 or 3 channels; 16 if it takes any count.

    Returns:
        A decorator that registers the function and returns it unchanged.

    Raises:
        InputError: `name` is invalid or belongs to an installed plugin, or a task is unknown.
    """
    task_set = frozenset([tasks] if isinstance(tasks, str) else tasks)
    if unknown_tasks := task_set - set(get_args(Task)):
        raise make_unknown_name_error("task", min(unknown_tasks), get_args(Task))
    if not isinstance(name, str) or not name or ":" in name:
        raise InputError(f'a method needs a name without a colon, as in @jb.method("median"), not {name!r}')

    def register(function: F) -> F:
        _check_name_available("method", name, _methods[name].function if name in _methods else None, function)
        options = (defaults, multichannel, slow, differentiable, training, max_guide_channels)
        _methods[name] = Method(name, function, task_set, presets or {}, *options)
        return function

    return register


def suite(name: str, **fields: Any) -> Callable[[F], F]:
    """Register a function from a directory to its `Sample`s as the suite `name`. `fields` are those of `Suite`."""

    def register(function: F) -> F:
        _check_name_available("suite", name, _suites[name].sample_finder if name in _suites else None, function)
        summary = (inspect.getdoc(function) or "").partition("\n")[0]
        _suites[name] = Suite(name, function, **{"summary": summary, **fields})
        return function

    return register


def report_format(name: str) -> Callable[[F], F]:
    """Register a function from result rows and metrics' names (or None) to text, for `jointbench report`."""

    def register(function: F) -> F:
        _formats[name] = function
        return function

    return register


def command[C: Callable[..., None]](function: C) -> C:
    """Register a typer function as a subcommand of `jointbench`."""
    _commands[function.__name__] = function
    return function


def set_default(role: DefaultRole, name: str) -> None:
    """Declare `name` as the method, suite or format that commands use in `role` unless the user names another."""
    _defaults[role] = name


def get_default(role: DefaultRole) -> str:
    """Return the name that a plugin has declared for `role`, or raise `InputError` if none has."""
    load_plugins()
    if role not in _defaults:
        raise InputError(f"no installed plugin declares a default {role.replace('_', ' ')}")
    return _defaults[role]


def get_methods() -> dict[str, Method]:
    """Return every method, by name."""
    load_plugins()
    return _methods


def get_suites() -> dict[str, Suite]:
    """Return every suite, by name."""
    load_plugins()
    return _suites


def get_formats() -> dict[str, Callable[[pd.DataFrame, list[str] | None], str]]:
    """Return every report format, by name."""
    load_plugins()
    return _formats


def get_commands() -> dict[str, Callable[..., None]]:
    """Return the commands that plugins add, by name."""
    load_plugins()
    return _commands
