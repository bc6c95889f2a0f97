"""The `export` and `score` commands."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import Data, Force, OneProtocol, OneScale, OneSigma, OneSuite, Results
from .run import print_run_summary


def export(
    suite: OneSuite,
    output: Annotated[Path, Option("--output", "-o", help="A new directory.")],
    protocol: OneProtocol = None,
    scale: OneScale = None,
    sigma: OneSigma = None,
    file_format: Annotated[str, Option("--format", help="Of the targets: npy, pfm, mat, tiff or flo.")] = "npy",
    include_truth: Annotated[bool, Option("--truth", help="Also write the ground truth of a training suite.")] = False,
    data: Data = None,
    force: Force = False,
) -> None:
    """Write a suite's inputs as files, for a method that runs outside jointbench."""
    from ..benchmark.experiments import resolve_single_experiment
    from ..benchmark.external import export_inputs

    experiment = resolve_single_experiment(suite, protocol, scale, sigma, data)
    sample_count = export_inputs(
        experiment,
        output,
        file_format=file_format.lower(),
        data_directory=data,
        include_truth=include_truth,
        force=force,
    )
    print(f"wrote {sample_count} samples to {output}; experiment.json gives each result's shape and sample positions")


def score(
    predictions: Annotated[Path, Argument(help="A directory with one file for each sample, named after it.")],
    suite: OneSuite,
    name: Annotated[str, Option(help="The method's name in the results.")],
    protocol: OneProtocol = None,
    scale: OneScale = None,
    sigma: OneSigma = None,
    data: Data = None,
    results: Results = Path("results"),
) -> None:
    """Score predictions for the inputs that `export` wrote, and store the rows."""
    from ..benchmark.experiments import resolve_single_experiment
    from ..benchmark.external import score_predictions

    experiment = resolve_single_experiment(suite, protocol, scale, sigma, data)
    print_run_summary(score_predictions(experiment, predictions, name, data_directory=data, results=results))
