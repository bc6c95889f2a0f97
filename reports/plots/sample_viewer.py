"""The sample viewer of the HTML report. It computes the predictions of the worst and the median sample again."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from jointbench.benchmark import source_paths
from jointbench.benchmark.cases import EvaluationCase
from jointbench.benchmark.execution.session import MethodHandle, Session
from jointbench.benchmark.experiments import Experiment
from jointbench.benchmark.external import read_prediction
from jointbench.benchmark.schema import EXPERIMENT
from jointbench.data.metrics import METRICS
from jointbench.data.protocols import resolve_protocol
from jointbench.errors import InputError, format_error
from jointbench.io.pairing import index_image_files
from jointbench.plugins import registry
from jointbench.plugins.resolution import resolve_suite

from ..tables.model import format_experiment, format_metric, format_score
from .colorize import Colorizer, colorize_error, convert_guide_to_rgb, make_error_scale
from .predictions import compute_prediction
from .style import make_data_url

_MAX_IMAGE_SIZE = 1024
# Predictions are bit-identical on one machine, but another machine may round a network's arithmetic differently.
_SCORE_TOLERANCE = 0.01


@dataclass
class SampleView:
    """The images of one sample, as data URLs.

    Attributes:
        title: The sample and its experiment.
        scale_note: What the colors mean.
        inputs: The name and the image of the guide, the input and the ground truth.
        results: The caption, the prediction and the error map of each method.
        failure_notes: Why the sample or a method has no image.
    """

    title: str
    scale_note: str = ""
    inputs: list[tuple[str, str]] = field(default_factory=list)
    results: list[tuple[str, str, str]] = field(default_factory=list)
    failure_notes: list[str] = field(default_factory=list)


def _encode_image(rgb: np.ndarray) -> str:
    image = Image.fromarray(np.ascontiguousarray(rgb))
    image.thumbnail((_MAX_IMAGE_SIZE, _MAX_IMAGE_SIZE))
    buffer = io.BytesIO()
    image.save(buffer, "WEBP", quality=85, method=2)
    return make_data_url(buffer.getvalue(), "image/webp")


def _load_case(row: Any) -> EvaluationCase:
    source_path = source_paths.load_source_path(row.directory_id) or source_paths.load_source_path(row.edition)
    is_registered = row.suite in registry.get_suites()
    if source_path is None and not is_registered:
        raise InputError("its directory is not on this machine")
    suite = resolve_suite(row.suite if is_registered else str(source_path))
    samples = {sample.name: sample for sample in suite.list_samples(source_path)}
    experiment = Experiment(suite, resolve_protocol(row.protocol), row.scale, row.sigma)
    return EvaluationCase(experiment, samples[row.sample].load())


def _resolve_handle(session: Session, label: str, method_path: Path | None) -> MethodHandle:
    if method_path is not None:
        return session.resolve_handles([method_path, label])[-1]
    if label.partition(":")[0] not in registry.get_methods():
        raise InputError("its code is not on this machine")
    return session.resolve_handles([label])[0]


def _predict_again(session: Session, row: Any, case: EvaluationCase, metric: str) -> np.ndarray:
    source_path = source_paths.load_source_path(row.code)
    if source_path and source_path.is_dir():
        result = case.degraded.resize_to_ground_truth(read_prediction(index_image_files(source_path), case))
    else:
        result = compute_prediction(session, _resolve_handle(session, row.method, source_path), case)
    if not math.isclose(case.score(result, [metric])[metric], getattr(row, metric), rel_tol=_SCORE_TOLERANCE):
        raise InputError("its code or data has changed since it was scored")
    return result


def _build_view(session: Session, title: str, rows: pd.DataFrame, metric: str, unit: str) -> SampleView:
    view = SampleView(title)
    try:
        case = _load_case(next(rows.itertuples()))
        colorizer = Colorizer(case)
    except Exception as error:  # The tables are valid without the data.
        view.failure_notes.append(f"The sample cannot be drawn: {format_error(error)}")
        return view
    predictions = {}
    for row in rows.itertuples():
        try:
            caption = f"{row.method}: {format_score(getattr(row, metric), metric)}"
            predictions[caption] = _predict_again(session, row, case, metric)
        except Exception as error:
            view.failure_notes.append(f"{row.method} cannot be drawn: {format_error(error)}")
    errors = [colorizer.compute_error(result) for result in predictions.values()]
    error_scale = make_error_scale(errors)
    view.scale_note = (
        f"Captions give {format_metric(metric, unit)}. Maps range from {colorizer.minimum:.3g} to "
        f"{colorizer.maximum:.3g}, and errors from 0 (black) to {error_scale.norm.vmax:.3g} (yellow). Holes are gray."
    )
    degraded = case.degraded
    images = {} if degraded.guide is None else {"guide": convert_guide_to_rgb(degraded.guide)}
    images |= {"input": colorizer.colorize(degraded.target), "ground truth": colorizer.colorize(degraded.truth)}
    view.inputs = [(name, _encode_image(image)) for name, image in images.items()]
    view.results = [
        (caption, _encode_image(colorizer.colorize(result)), _encode_image(colorize_error(error_map, error_scale)))
        for (caption, result), error_map in zip(predictions.items(), errors, strict=True)
    ]
    return view


def build_sample_views(session: Session, leaderboard_frame: pd.DataFrame, rows: pd.DataFrame) -> Iterator[SampleView]:
    """Yield the samples with the median and the worst mean score, for the leaderboard of one experiment.

    Reference rows are not drawn, since that would run every shipped method.
    """
    first = leaderboard_frame.iloc[0]
    metric = first["metric"]
    rows = leaderboard_frame[[*EXPERIMENT, "method"]].merge(rows[rows[metric].notna() & ~rows["reference"]])
    means = rows.groupby("sample")[metric].mean().sort_values(ascending=METRICS[metric].higher_is_better)
    if means.empty:
        return
    roles = {means.index[len(means) // 2]: "typical", means.index[0]: "worst" if len(means) > 1 else "only"}
    experiment_label = format_experiment(first["protocol"], first["scale"], first["sigma"])
    for sample, role in roles.items():
        title = ", ".join(filter(None, [f"{role} sample: {sample}", first["suite"], experiment_label]))
        yield _build_view(session, title, rows[rows["sample"] == sample], metric, first["unit"])
