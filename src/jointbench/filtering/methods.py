"""A method: one function, its parameters and its presets."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Skip, escape_surrogates, make_unknown_name_error
from ..problem import Problem
from ..typedefs import Params, Task
from .parameters import Parameter, Range


@dataclass(frozen=True)
class Training:
    """A description of a learned method's weights.

    Attributes:
        fingerprint: changes with the weights.
        budget: the cost of training, as text.
        covers_experiment: whether training included this protocol, scale and noise level.
        parameters: the number of learned parameters.
    """

    fingerprint: str
    budget: str
    covers_experiment: bool
    parameters: int = 0


# Every method takes these, unless it has a parameter of the same name.
_COMMON_PARAMETERS = {
    "sigma": Parameter("sigma", float, None, Range(0), True),
    "tuned_on": Parameter("tuned_on", str, None, Range(), True),
}

# Python 3.14 evaluates annotations lazily, and by default raises NameError for a name under TYPE_CHECKING.
_SIGNATURE_OPTIONS: dict[str, Any] = {}
with suppress(ImportError):
    import annotationlib

    _SIGNATURE_OPTIONS["annotation_format"] = annotationlib.Format.FORWARDREF


def _evaluate_annotation(annotation: Any, scope: dict[str, Any]) -> Any:
    try:
        return eval(annotation, scope) if isinstance(annotation, str) else annotation
    except NameError:  # a type that is imported only for type checkers
        return Any


@dataclass(frozen=True)
class Method:
    """A registered function, with the preset and the parameters that were chosen for it. See `jointbench.method`."""

    name: str
    function: Callable[..., np.ndarray]
    tasks: frozenset[str]
    presets: Mapping[str, Params] = field(default_factory=dict)
    defaults: Callable[[Problem], Params] | None = None
    multichannel: bool = False
    slow: bool = False
    differentiable: bool = False
    training: Callable[[Params, str, int, float], Training] | None = None
    max_guide_channels: int = 3
    file: Path | None = None
    preset: str | None = None
    overrides: Params = field(default_factory=dict)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The function's arguments after the problem."""
        arguments = list(inspect.signature(self.function, **_SIGNATURE_OPTIONS).parameters.values())[1:]
        scope = getattr(inspect.unwrap(self.function), "__globals__", {})
        return {
            argument.name: Parameter.from_signature(argument, _evaluate_annotation(argument.annotation, scope))
            for argument in arguments
            if argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
        }

    @property
    def params(self) -> Params:
        """The preset's parameters, updated with `overrides`."""
        return {**self.presets.get(self.preset or "", {}), **self.overrides}

    @property
    def sigma(self) -> float | None:
        """The noise level that the user stated, in the target's unit."""
        return None if "sigma" in self.parameters else self.params.get("sigma")

    @property
    def label(self) -> str:
        """The name under which rows are stored, which `-m` reads back."""
        options = [self.preset] if self.preset else []
        for name, value in self.overrides.items():
            options.append(f"{name}={str(value).lower() if value is None or isinstance(value, bool) else value}")
        return escape_surrogates(f"{self.name}:{','.join(options)}" if options else self.name)

    @property
    def summary(self) -> str:
        """The first line of the docstring."""
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    def with_parameters(self, preset: str | None = None, params: Params | None = None) -> Method:
        """Return this method with a preset and further parameters.

        Args:
            preset: A key of `presets`, or None to keep the current one.
            params: Values by name, which are added to `overrides`. Strings are parsed.

        Raises:
            InputError: The preset or a parameter is unknown, or a value is invalid.
        """
        if preset is not None and preset not in self.presets:
            raise make_unknown_name_error(f"preset of {self.name}", preset, self.presets)
        overrides = dict(self.overrides)
        valid_parameters = _COMMON_PARAMETERS | self.parameters
        for name, value in (params or {}).items():
            if name not in valid_parameters:
                raise make_unknown_name_error(f"parameter of {self.name}", name, [*self.parameters, "sigma"])
            overrides[name] = valid_parameters[name].validate_value(value, self.name)
        configured = replace(self, preset=preset or self.preset, overrides=overrides)
        configured.__dict__["parameters"] = self.parameters
        return configured

    def resolve_task(self, task: Task) -> Task | None:
        """Return the task that this method performs when asked for `task`, or None if it does not support it.

        A method that lists "upsample" but not "complete" upsamples the filled target at ratio 1.
        """
        if task in self.tasks:
            return task
        return "upsample" if task == "complete" and "upsample" in self.tasks else None

    @property
    def needs_defaults(self) -> bool:
        """Whether a parameter is neither chosen nor has a default in the signature."""
        return any(
            p.default is inspect.Parameter.empty for name, p in self.parameters.items() if name not in self.params
        )

    def __call__(self, problem: Any) -> Any:
        """Call the function on a `Problem` or, if it is `differentiable`, on a `tensors.Batch`."""
        params = {name: value for name, value in self.params.items() if name in self.parameters}
        if self.defaults and self.needs_defaults:
            params = {**self.defaults(problem), **params}
        return self.function(problem, **params)


_TASK_DESCRIPTIONS: dict[Task, str] = {
    "upsample": "upsample a target",
    "denoise": "denoise",
    "complete": "complete a target",
}


def check_task(method: Method, task: Task) -> Task:
    """Return `method.resolve_task(task)`, or raise `Skip` if the method does not support `task`."""
    resolved_task = method.resolve_task(task)
    if resolved_task is None:
        raise Skip(f"{method.name} does not {_TASK_DESCRIPTIONS[task]}")
    return resolved_task
