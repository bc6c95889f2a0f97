"""The `report` command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from jointbench.cli.options import Force, Protocols, Results, Scales, Sigmas, check_output_path
from jointbench.errors import InputError, make_unknown_name_error
from jointbench.plugins import registry

from ..formats import FORMAT_NAMES, build_tables, render_report
from .outputs import write_text

if TYPE_CHECKING:
    import pandas as pd

    from ..tables.model import TableOptions

_FORMATS_BY_SUFFIX = {
    ".md": "markdown",
    ".csv": "csv",
    ".tex": "latex",
    ".html": "html",
    ".htm": "html",
    ".txt": "terminal",
}

FormatName = Annotated[
    str | None, Option("--format", help="terminal, markdown, headline, csv, latex or html. By default, by suffix.")
]
Layout = Annotated[Literal["suite", "wide"], Option(help="A table per suite, or suites and scales side by side.")]
PublishedMethods = Annotated[
    list[str] | None, Option("--published", help="Only this method's published figures, or none. Repeatable.")
]
WithBibtex = Annotated[
    bool, Option("--bibtex", help="Cite the published figures' sources, and write them beside --output as .bib.")
]


def _resolve_format_name(format_name: str | None, output: Path | None) -> str:
    if format_name is None and output is None:
        return "terminal"
    if format_name is None and output is not None:
        if output.suffix.lower() not in _FORMATS_BY_SUFFIX:
            raise make_unknown_name_error("report suffix", output.suffix, _FORMATS_BY_SUFFIX)
        return _FORMATS_BY_SUFFIX[output.suffix.lower()]
    resolved_name = _FORMATS_BY_SUFFIX.get(f".{format_name}", str(format_name))
    if resolved_name not in registry.get_formats():
        raise make_unknown_name_error("format", resolved_name, registry.get_formats())
    return resolved_name


def _render(rows: pd.DataFrame, format_name: str, options: TableOptions) -> str:
    if format_name in FORMAT_NAMES:
        return render_report(rows, format_name, options)
    if options.layout != "suite" or options.with_sizes or options.published_methods is not None:
        raise InputError(
            f"--layout, --sizes and --published apply only to {', '.join(FORMAT_NAMES)}, not {format_name}"
        )
    return registry.get_formats()[format_name](rows, list(options.metrics) if options.metrics else None)


def _write_report(rows: pd.DataFrame, format_name: str, options: TableOptions, output: Path | None) -> None:
    from ..formats.latex import render_bibtex

    text = _render(rows, format_name, options)
    bibtex = render_bibtex(build_tables(rows, format_name, options)) if options.with_citations else ""
    if output is None:
        print(text + bibtex, end="")
        return
    write_text(output, text)
    if options.with_citations:
        write_text(output.with_suffix(".bib"), bibtex)


def report(
    suites: Annotated[list[str] | None, Option("--suite", "-s", help="Only this suite. Repeatable.")] = None,
    methods: Annotated[list[str] | None, Option("--method", "-m", help="Only this method. Repeatable.")] = None,
    protocol: Protocols = None,
    scale: Scales = None,
    sigma: Sigmas = None,
    metric: Annotated[list[str] | None, Option(help="By default, each suite's first. Repeatable.")] = None,
    common_samples_only: Annotated[bool, Option("--common", help="Only the samples that all methods have.")] = False,
    with_reference: Annotated[bool, Option("--reference", help="Add the shipped scores of other methods.")] = False,
    layout: Layout = "suite",
    published_methods: PublishedMethods = None,
    with_sizes: Annotated[bool, Option("--sizes", help="Add parameters and FLOPs, from `profile`.")] = False,
    with_bibtex: WithBibtex = False,
    format_name: FormatName = None,
    output: Annotated[Path | None, Option("--output", "-o", help="By default, standard output.")] = None,
    results: Results = Path("results"),
    force: Force = False,
) -> None:
    """Write the leaderboards of the stored results."""
    from .. import selection
    from ..tables.model import TableOptions

    format_name = _resolve_format_name(format_name, output)
    rows = selection.load_report_rows(results, with_reference=with_reference)
    inputs = [results, *selection.list_suite_directories(rows)]
    check_output_path(output, inputs=inputs, force=force)
    if with_bibtex and output:
        if output.suffix.lower() == ".bib":
            raise InputError(f"--bibtex writes {output} itself; give --output another suffix")
        check_output_path(output.with_suffix(".bib"), inputs=inputs, force=force)
    selectors = {"suite": suites, "protocol": protocol, "scale": scale, "sigma": sigma, "method": methods}
    rows = selection.filter_rows(rows, selectors)
    if common_samples_only:
        rows = selection.select_common_samples(rows)
    published_names = selection.resolve_published_methods(published_methods, rows)
    options = TableOptions(metric, layout, published_names, with_sizes=with_sizes, with_citations=with_bibtex)
    _write_report(rows, format_name, options, output)
