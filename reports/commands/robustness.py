"""The `robustness` command."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import jointbench as jb
from jointbench.cli.options import Data, Device, Every, Force, Jobs, Methods, OneSuite, Results, Sigmas
from jointbench.plugins import registry

from .outputs import FIGURE_SUFFIXES, check_output, print_tables


def robustness(
    suite: OneSuite = "middlebury",
    methods: Methods = None,
    protocol: Annotated[str, Option(help="The protocol that the stresses are added to.")] = "nearest-last",
    scale: Annotated[int, Option(help="The upsampling factor.")] = 8,
    sigma: Sigmas = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Also write a .md file.")] = None,
    plot: Annotated[Path | None, Option(help="Also draw the curves, as PNG, PDF or SVG.")] = None,
    every: Every = 1,
    data: Data = None,
    results: Results = Path("results"),
    device: Device = "auto",
    jobs: Jobs = 1,
    force: Force = False,
) -> None:
    """Tabulate the upsampling error as noise, holes, misalignment and corruption of the guide increase.

    By default, all upsampling methods run, and --sigma is 2, 5 and 10. Rows are stored and reused, as by `run`.
    """
    import pandas as pd

    from ..tables.robustness import DEFAULT_SIGMAS, build_robustness_table, list_stress_protocols

    inputs = [suite] if Path(suite).is_dir() else []
    check_output("--output", output, (".md",), inputs=inputs, force=force)
    check_output("--plot", plot, FIGURE_SUFFIXES, inputs=inputs, force=force)
    methods = methods or [name for name, method in registry.get_methods().items() if "upsample" in method.tasks]
    run = partial(
        jb.run, suite, methods, scales=scale, data=data, results=results, device=device, jobs=jobs, every=every
    )
    noise_rows = run(protocol=protocol, sigmas=[0, *(sigma or DEFAULT_SIGMAS)])
    rows = pd.concat([noise_rows, run(protocol=list_stress_protocols(protocol), sigmas=0)], ignore_index=True)
    table = build_robustness_table(rows, protocol)
    print_tables([table], output)
    if plot:
        from ..plots.robustness import draw_robustness
        from ..plots.style import save_figure

        save_figure(draw_robustness(table), plot)
    if (rows["status"] == "failed").any():
        raise Exit(1)
