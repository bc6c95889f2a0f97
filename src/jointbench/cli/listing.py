"""The `list` command."""

import inspect
from collections.abc import Mapping
from typing import Annotated

from typer import Argument, Option

from ..data.protocols import PROTOCOLS
from ..data.suites import Suite
from ..errors import make_unknown_name_error
from ..filtering.methods import Method
from ..plugins import registry


def print_columns(rows: list[tuple[str, ...]]) -> None:
    """Print `rows` with left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())


def _sort_by_name[T](items: Mapping[str, T]) -> list[T]:
    return [items[name] for name in sorted(items)]


def _format_tasks(method: Method) -> str:
    return ", ".join(sorted(method.tasks, reverse=True))


def _build_overview() -> dict[str, list[tuple[str, ...]]]:
    methods = _sort_by_name(registry.get_methods())
    return {
        "methods": [(method.name, _format_tasks(method), method.summary) for method in methods],
        "suites": [(suite.name, suite.split, suite.summary) for suite in _sort_by_name(registry.get_suites())],
        "protocols": [(protocol.name, protocol.task, protocol.summary) for protocol in PROTOCOLS.values()],
    }


def _format_parameter(name: str, value: object) -> str:
    if value is inspect.Parameter.empty:
        return f"`{name}` (tuned)"
    return f"`{name}={value:.4g}`" if isinstance(value, float) else f"`{name}={value}`"


def _format_method_entry(method: Method) -> str:
    tasks = f"{_format_tasks(method)} (slow)" if method.slow else _format_tasks(method)
    lines = [f"### {method.name}", "", method.summary, "", f"- Tasks: {tasks}"]
    if method.parameters:
        parameters = (_format_parameter(name, parameter.default) for name, parameter in method.parameters.items())
        lines.append(f"- Parameters: {', '.join(parameters)}")
    for preset, params in method.presets.items():
        lines.append(f"- Preset `{preset}`: " + ", ".join(_format_parameter(*item) for item in params.items()))
    if description := (inspect.getdoc(method.function) or "").partition("\n")[2].strip():
        lines += ["", "```text", description, "```"]
    return "\n".join(lines)


def _format_suite_entry(suite: Suite) -> str:
    lines = [f"### {suite.name}", "", suite.summary, ""]
    lines.append(f"- Split: {suite.split}; samples: {suite.size or 'any'}; unit: {suite.unit}")
    lines.append(f"- Protocols: {', '.join(suite.protocols)}; metrics: {', '.join(suite.metrics)}")
    if source := suite.source:
        lines.append(f"- Directory `{source.directory_name}`; by {source.credit}; <{source.homepage_url}>")
    return "\n".join(lines)


def list_(
    name: Annotated[str | None, Argument(help="methods, suites, protocols, or one method's or suite's name.")] = None,
    as_manual: Annotated[
        bool, Option("--manual", help="The full entry of every method and suite, as markdown.")
    ] = False,
) -> None:
    """List the methods, suites and protocols, or describe one."""
    methods = registry.get_methods()
    suites = registry.get_suites()
    overview = _build_overview()
    if as_manual:
        sections = ["# Methods and suites", "Written by `jointbench list --manual`."]
        sections += ["## Methods", *map(_format_method_entry, _sort_by_name(methods))]
        sections += ["## Suites", *map(_format_suite_entry, _sort_by_name(suites))]
        print("\n\n".join(sections))
    elif name in methods:
        print(_format_method_entry(methods[name]))
    elif name in suites:
        print(_format_suite_entry(suites[name]))
    elif name is None or name in overview:
        for title in [name] if name else overview:
            print(f"{title}:")
            print_columns(overview[title])
    else:
        raise make_unknown_name_error("name", name, [*overview, *methods, *suites])
