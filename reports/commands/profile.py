"""The `profile` command."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import jointbench as jb
from jointbench.cli.options import Device, Force, Methods, Results

from .outputs import FIGURE_SUFFIXES, check_output, print_tables, write_text


def parse_size(text: str) -> tuple[int, int]:
    """Return the (height, width) of "WIDTHxHEIGHT", or raise `InputError`."""
    match = re.fullmatch(r"(\d{1,9})[xX](\d{1,9})", text.strip())
    if match is None:
        raise jb.InputError(f"--size must be WIDTHxHEIGHT, such as 1920x1080, got {text!r}")
    return int(match[2]), int(match[1])


def profile(
    methods: Methods = None,
    sizes: Annotated[list[str] | None, Option("--size", help="WIDTHxHEIGHT; by default 640x480. Repeatable.")] = None,
    scale: Annotated[int, Option(help="The upsampling factor.")] = 8,
    device: Device = "auto",
    output: Annotated[Path | None, Option("--output", "-o", help="Also write a .md or .csv file.")] = None,
    plot: Annotated[Path | None, Option(help="Also draw time and memory against size, as PNG, PDF or SVG.")] = None,
    results: Results = Path("results"),
    force: Force = False,
) -> None:
    """Measure time and memory, of every method by default.

    The profile is stored, and leaderboards then show its figures for 640x480 beside the scores.
    """
    from ..formats.csv import render_escaped_csv
    from ..tables.profile import build_profile_table

    shapes = [parse_size(size) for size in sizes or ["640x480"]]
    check_output("--output", output, (".md", ".csv"), force=force)
    check_output("--plot", plot, FIGURE_SUFFIXES, force=force)
    frame = jb.profile(methods, sizes=shapes, scale=scale, device=device, results=results)
    if output and output.suffix.lower() == ".csv":
        write_text(output, render_escaped_csv(frame))
        output = None
    print_tables([build_profile_table(frame)], output)
    if plot:
        from ..plots.profile import draw_profile
        from ..plots.style import save_figure

        save_figure(draw_profile(frame), plot)
    if (frame["status"] == "failed").any():
        raise Exit(1)
