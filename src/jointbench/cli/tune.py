"""The `tune` command."""

from __future__ import annotations

import sys
from typing import Annotated

from typer import Option

from ..plugins import registry
from .options import Data, OneMethod, OneProtocol, Scales, Sigmas


def tune(
    method: OneMethod,
    suite: Annotated[
        str | None, Option("--suite", "-s", help="A suite's name or a directory. By default, NYU's training frames.")
    ] = None,
    protocol: OneProtocol = None,
    scale: Scales = None,
    sigma: Sigmas = None,
    trials: Annotated[int, Option(min=1, help="The number of parameter sets to evaluate.")] = 60,
    limit: Annotated[int, Option(min=1, help="The number of samples, spread evenly over the suite.")] = 16,
    crop: Annotated[int | None, Option(min=32, help="Use only a square of this size from each sample.")] = None,
    allow_test_suite: Annotated[
        bool, Option("--insist", help="Allow a test suite. The printed name then includes it.")
    ] = False,
    data: Data = None,
) -> None:
    """Search a method's parameters, and print them in the form that -m takes.

    Parameters given with -m stay fixed. Each scale and noise level gets its own search and its own line.
    """
    from ..benchmark import tuning
    from ..benchmark.experiments import plan_experiments
    from ..plugins.resolution import resolve_method, resolve_suite

    base_method = resolve_method(method)
    tuning_suite = resolve_suite(suite or registry.get_default("tuning_suite"))
    for experiment in plan_experiments([tuning_suite], protocol, scale, sigma, data):
        result = tuning.tune(base_method, experiment, data, trials, limit, crop, allow_test_suite=allow_test_suite)
        description = ", ".join(f"{key} {value}" for key, value in experiment.columns.items())
        scores = f"{tuning_suite.metrics[0]} {result.score:.4g}, with the defaults {result.default_score:.4g}"
        print(f"{description}: {scores}", file=sys.stderr)
        print(f"{base_method.file or base_method.name}:{result.method.label.partition(':')[2]}", flush=True)
