"""The `gallery` command."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jointbench.cli.options import Data, Device, Force, Methods, OneProtocol, OneScale, OneSigma, OneSuite
from jointbench.errors import InputError, make_unknown_name_error

from .outputs import FIGURE_SUFFIXES, check_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The text width of a CVPR page, in inches.
DEFAULT_WIDTH = 6.875

_DEFAULT_METHODS = {"upsample": ["bicubic", "jbu"], "complete": ["nearest", "mrf"], "denoise": ["bilateral", "guided"]}
_MAX_WIDTH = 30
_MAX_METHOD_COUNT = 61


def _validate_options(crop: str | None, width: float) -> None:
    if crop is not None and not re.fullmatch(r"\d{1,6}(,\d{1,6}){3}", crop):
        raise InputError(f"--crop must be X,Y,WIDTH,HEIGHT in pixels, such as 120,80,64,48, got {crop!r}")
    if not 2 <= width <= _MAX_WIDTH:
        raise InputError(f"--width must be from 2 to {_MAX_WIDTH} inches, got {width:g}")


def create_gallery(
    suite: str,
    methods: list[str] | None,
    *,
    sample_name: str | None = None,
    protocol: str | None = None,
    scale: int | None = None,
    sigma: float | None = None,
    crop: str | None = None,
    with_errors: bool = False,
    width: float = DEFAULT_WIDTH,
    data_directory: Path | None = None,
    device: str = "auto",
) -> Figure:
    """Resolve the arguments of `gallery` and return its figure. Of several default experiments, the middle one is used.

    Raises:
        InputError: A name is unknown, or `crop`, `width` or the number of methods is out of range.
    """
    from jointbench.benchmark.cases import EvaluationCase
    from jointbench.benchmark.execution.session import Session
    from jointbench.benchmark.experiments import plan_experiments
    from jointbench.plugins.resolution import resolve_suite

    from ..plots.gallery import Crop, draw_gallery
    from ..plots.predictions import compute_prediction

    _validate_options(crop, width)
    experiments = plan_experiments([resolve_suite(suite)], protocol, scale, sigma, data_directory)
    experiment = experiments[len(experiments) // 2]
    samples = {sample.name: sample for sample in experiment.suite.list_samples(data_directory)}
    if sample_name is not None and sample_name not in samples:
        raise make_unknown_name_error(f"sample of {experiment.suite.name}", sample_name, samples)
    case = EvaluationCase(experiment, samples[sample_name or next(iter(samples))].load(), device)
    specs = methods or _DEFAULT_METHODS[experiment.protocol.task]
    with Session() as session:
        handles = session.resolve_handles(specs)
        if len(handles) > _MAX_METHOD_COUNT:
            raise InputError(f"a gallery has at most {_MAX_METHOD_COUNT} methods, got {len(handles)}")
        predictions = {handle.info.label: compute_prediction(session, handle, case) for handle in handles}
    rectangle = Crop(*map(int, crop.split(","))) if crop else None
    return draw_gallery(case, predictions, crop=rectangle, with_errors=with_errors, width=width)


def gallery(
    output: Annotated[Path, Option("--output", "-o", help="A PNG, PDF or SVG file.")],
    suite: OneSuite = "demo",
    methods: Methods = None,
    sample: Annotated[str | None, Option(help="The sample's name. By default, the suite's first.")] = None,
    protocol: OneProtocol = None,
    scale: OneScale = None,
    sigma: OneSigma = None,
    crop: Annotated[str | None, Option(help="X,Y,WIDTH,HEIGHT. By default, where the methods differ most.")] = None,
    with_errors: Annotated[bool, Option("--errors", help="Add each method's error in the crop.")] = False,
    width: Annotated[float, Option(help="The figure's width in inches.")] = DEFAULT_WIDTH,
    data: Data = None,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Draw one sample through each method, with a magnified crop, at print size."""
    from jointbench.devices import check_device
    from jointbench.plugins.resolution import resolve_suite

    from ..plots.style import save_figure

    check_device(device)
    resolved_suite = resolve_suite(suite)
    has_files = resolved_suite.source or resolved_suite.directory
    inputs = [resolved_suite.get_directory(data)] if has_files else []
    check_output("--output", output, FIGURE_SUFFIXES, inputs=inputs, force=force)
    figure = create_gallery(
        suite,
        methods,
        sample_name=sample,
        protocol=protocol,
        scale=scale,
        sigma=sigma,
        crop=crop,
        with_errors=with_errors,
        width=width,
        data_directory=data,
        device=device,
    )
    save_figure(figure, output)
