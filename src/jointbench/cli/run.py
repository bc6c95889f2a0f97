"""The `run` command."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from ..errors import format_name_list
from ..plugins import registry
from .options import Data, Device, Every, Jobs, Methods, Protocols, Results, Scales, Sigmas, Suites, parse_holes

if TYPE_CHECKING:
    import pandas as pd

_MAX_PRINTED_FAILURES = 12


def print_run_summary(rows: pd.DataFrame) -> None:
    """Print the leaderboard of a run's `rows`, and exit with status 1 if any failed or none was scored."""
    print(registry.get_formats()[registry.get_default("report_format")](rows, None), end="")
    failures = rows[rows["status"] == "failed"].groupby(["method", "suite", "reason"], sort=False)["sample"].unique()
    for (method, suite, reason), samples in failures.head(_MAX_PRINTED_FAILURES).items():
        print(f"jointbench: {method} failed on {suite} ({format_name_list(samples)}): {reason}", file=sys.stderr)
    if len(failures) > _MAX_PRINTED_FAILURES:
        print(f"jointbench: {len(failures) - _MAX_PRINTED_FAILURES} more failures are in the store", file=sys.stderr)
    if len(failures) or not (rows["status"] == "ok").any():
        raise Exit(1)


def run(
    suites: Suites = None,
    methods: Methods = None,
    protocol: Protocols = None,
    scale: Scales = None,
    sigma: Sigmas = None,
    limit: Annotated[int | None, Option(help="Only this many samples of each suite.")] = None,
    every: Every = 1,
    data: Data = None,
    results: Results = Path("results"),
    device: Device = "auto",
    jobs: Jobs = 1,
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler to run on.")] = None,
    timeout: Annotated[float | None, Option(help="Fail a row whose method takes over this many seconds.")] = None,
    force: Annotated[bool, Option("--force", help="Compute every row, even if it is stored.")] = False,
    holes: Annotated[str, Option(help="Holes of a directory suite: auto, none, 0,65535 or a mask file.")] = "auto",
) -> None:
    """Run methods over suites, and print the leaderboard.

    With no suite, all whose data is present are run. With no method, all but the slow ones; -m all adds those.
    Stored rows are not computed again, so a run that was killed resumes.
    """
    from ..benchmark import runner

    rows = runner.run(
        suites,
        methods,
        protocol=protocol,
        scales=scale,
        sigmas=sigma,
        limit=limit,
        data=data,
        results=results,
        device=device,
        jobs=jobs,
        every=every,
        scheduler=scheduler,
        timeout=timeout,
        force=force,
        holes=parse_holes(holes),
    )
    print_run_summary(rows)
