"""Method parameters: ranges, validation and parsing of "key=value"."""

from __future__ import annotations

import inspect
import math
import os
import re
import typing
from contextlib import suppress
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAliasType

import numpy as np

from ..errors import InputError, make_unknown_name_error

_KEYWORD_VALUES = {"true": True, "false": False, "none": None}
_TYPE_DESCRIPTIONS = {bool: "true or false", int: "an integer", float: "a finite number", str: "a string"}


@dataclass(frozen=True)
class Range:
    """Metadata for `Annotated` that bounds a numeric parameter.

    Attributes:
        low: The minimum valid value.
        high: The maximum valid value.
        search: The interval that `jointbench tune` searches.
    """

    low: float = -math.inf
    high: float = math.inf
    search: tuple[float, float] | None = None


def _parse_literal(text: str) -> Any:
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(text)
    return _KEYWORD_VALUES.get(text.lower(), text)


def _is_finite_number(value: object) -> bool:
    try:
        return isinstance(value, int | float) and math.isfinite(value)
    except OverflowError:  # an integer beyond float64
        return False


@dataclass(frozen=True)
class Parameter:
    """One keyword argument of a method.

    Attributes:
        name: The keyword.
        annotation: The declared type, without `Annotated`, aliases and `| None`.
        default: The default in the signature, converted to float if `annotation` is float.
        range: The valid values.
        optional: Whether None is valid.
    """

    name: str
    annotation: Any
    default: Any
    range: Range
    optional: bool

    @classmethod
    def from_signature(cls, parameter: inspect.Parameter, annotation: Any) -> Parameter:
        """Return the description of `parameter`, whose evaluated type is `annotation`."""
        value_range = Range()
        optional = parameter.default is None
        while True:
            origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
            if isinstance(annotation, TypeAliasType):
                annotation = annotation.__value__
            elif origin is Annotated:
                annotation, *metadata = arguments
                value_range = next((item for item in metadata if isinstance(item, Range)), value_range)
            elif origin in (UnionType, typing.Union):
                optional = optional or NoneType in arguments
                members = [member for member in arguments if member is not NoneType]
                annotation = float if members == [int, float] else members[0]
            else:
                break
        is_integer_literal = annotation is float and type(parameter.default) is int
        default = float(parameter.default) if is_integer_literal else parameter.default
        return cls(parameter.name, annotation, default, value_range, optional)

    def validate_value(self, value: Any, method_name: str) -> Any:
        """Return `value` in this parameter's type. A string, as typed on a command line, is parsed.

        Raises:
            InputError: `value` has another type or is out of range. The message names `method_name`.
        """
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        parsed = _parse_literal(value) if isinstance(value, str) else value
        if isinstance(parsed, np.generic):
            parsed = parsed.item()
        if parsed is None and self.optional:
            return None
        if self.annotation is str and isinstance(value, str):
            return value
        description = f"{self.name} of {method_name}"
        if typing.get_origin(self.annotation) is Literal and parsed not in typing.get_args(self.annotation):
            raise make_unknown_name_error(description, value, map(str, typing.get_args(self.annotation)))
        if self.annotation not in (bool, int, float, str):
            return parsed
        if self.annotation is str or not _is_finite_number(parsed) or self.annotation(parsed) != parsed:
            raise InputError(f"{description} must be {_TYPE_DESCRIPTIONS[self.annotation]}, not {value!r}")
        if not self.range.low <= parsed <= self.range.high:
            raise InputError(f"{description} must be from {self.range.low:g} to {self.range.high:g}, not {value}")
        return self.annotation(parsed)


def parse_options(text: str) -> tuple[str | None, dict[str, str]]:
    """Split `preset,key=value,...` into the preset and the values by key. A value may contain commas, as paths do."""
    preset = None
    params = {}
    for option in filter(None, re.split(r",(?=\s*\w+\s*=)", text.strip(" ,"))):
        key, separator, value = (part.strip() for part in option.partition("="))
        if separator:
            params[key] = value
        else:
            preset = key
    return preset, params
