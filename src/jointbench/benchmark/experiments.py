"""Experiments, and the expansion of a request into experiments."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

from ..data.protocols import Protocol, resolve_protocol
from ..data.samples import DegradedSample, LoadedSample, Sample
from ..data.suites import Suite
from ..errors import InputError, Skip
from ..plugins.resolution import resolve_suite
from ..typedefs import PathLike

MAX_SCALE = 64

# Planning decodes at most this many samples to find a sensor's ratios.
_MAX_PROBED_SAMPLES = 16
# Ratios that round to one scale may differ by this factor.
_MAX_RATIO_SPREAD = 1.1


def convert_to_list(value: Any) -> list[Any]:
    """Convert None, one item or an iterable of items to a list without duplicates."""
    if value is None:
        return []
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [item for index, item in enumerate(items) if item not in items[:index]]


def _compute_sensor_ratio(sample: LoadedSample) -> float | None:
    """Return the geometric mean of the two size ratios of the truth to the target, or None without a target."""
    if sample.target is None:
        return None
    return math.sqrt(math.prod(sample.truth.shape[:2]) / math.prod(sample.target.shape[:2]))


def _round_to_scale(ratio: float) -> int:
    return max(1, math.floor(ratio + 0.5))


@dataclass(frozen=True, eq=False)
class Experiment:
    """A suite under one protocol, at one scale and noise level.

    Under a sensor protocol, `scale` is the size ratio of the truth to the target, rounded to an integer.
    """

    suite: Suite
    protocol: Protocol
    scale: int
    sigma: float

    @property
    def columns(self) -> dict[str, Any]:
        """The columns that identify the experiment in a result row."""
        return {"suite": self.suite.name, "protocol": self.protocol.name, "scale": self.scale, "sigma": self.sigma}

    @property
    def metrics(self) -> tuple[str, ...]:
        """The suite's metrics, and `within_5_percent` for the completion of a suite that has `mae`."""
        if self.protocol.task == "complete" and "mae" in self.suite.metrics:
            return tuple(dict.fromkeys([*self.suite.metrics, "within_5_percent"]))
        return self.suite.metrics

    def degrade_sample(self, sample: LoadedSample) -> DegradedSample:
        """Return the input that this experiment makes of `sample`.

        Raises:
            Skip: The protocol cannot be applied to the sample, or its sensor target has another scale.
        """
        ratio = _compute_sensor_ratio(sample) if self.protocol.uses_sensor_target else None
        if ratio is not None and _round_to_scale(ratio) != self.scale:
            raise Skip(
                f"the target of {sample.name} has ratio {ratio:.3g}, not {self.scale}; "
                f"it is scored with --scale {_round_to_scale(ratio)}"
            )
        return self.protocol.degrade_sample(sample, self.scale, self.sigma)


def _find_sensor_scales(suite: Suite, samples: Sequence[Sample]) -> list[int]:
    """Return the distinct scales of the sensor targets of `samples`."""
    ratios_by_scale: dict[int, list[float]] = {}
    for sample in samples:
        # The run reports a sample that does not load as a failed row.
        with suppress(Exception):
            ratio = _compute_sensor_ratio(sample.load())
            if ratio is not None:
                ratios_by_scale.setdefault(_round_to_scale(ratio), []).append(ratio)
    if not ratios_by_scale:
        samples[0].load()  # Raises the cause, if no sample loads.
    for scale, ratios in ratios_by_scale.items():
        if max(ratios) > _MAX_RATIO_SPREAD * min(ratios):
            raise InputError(
                f"suite {suite.name} has targets of ratios {min(ratios):.3g} and {max(ratios):.3g}, which would both "
                f"be labeled scale {scale}; put each ratio in a directory of its own"
            )
    return sorted(ratios_by_scale)


def _select_sensor_scales(
    suite: Suite, protocol: Protocol, scales: list[int], is_requested: bool, data_directory: PathLike | None
) -> list[int]:
    """Return the scales of a suite's sensor targets, or those among `scales` if there are any."""
    samples = suite.list_samples(data_directory)
    if all(sample.target is None for sample in samples):
        raise InputError(f"protocol {protocol.name!r} requires low-resolution targets, and suite {suite.name} has none")
    probe_count = min(len(samples), _MAX_PROBED_SAMPLES)
    stride = (len(samples) - 1) / max(probe_count - 1, 1)
    sensor_scales = _find_sensor_scales(suite, [samples[round(index * stride)] for index in range(probe_count)])
    # A registered suite comes from one sensor, but any sample of a user's directory may have another ratio.
    if suite.source is None and probe_count < len(samples) and not set(scales) <= set(sensor_scales):
        sensor_scales = _find_sensor_scales(suite, samples)
    selected_scales = [scale for scale in scales if scale in sensor_scales]
    if len(selected_scales) < len(scales) and not is_requested:
        raise InputError(
            f"scales={scales} cannot be used with protocol {protocol.name!r}: the targets of suite {suite.name} have "
            f"scales {sensor_scales}; omit --scale, or pass --protocol bicubic-aa to downsample the ground truth"
        )
    return selected_scales or sensor_scales


def _validate_levels(scales: list[Any], sigmas: list[Any]) -> None:
    for scale in scales:
        if scale not in range(1, MAX_SCALE + 1):
            raise InputError(f"scale must be an integer from 1 to {MAX_SCALE}, got {scale!r}")
    for sigma in sigmas:
        if not isinstance(sigma, Real) or not 0 <= float(sigma) < math.inf:
            raise InputError(f"sigma must be a finite number of at least 0, got {sigma!r}")


def _is_applicable(protocol: Protocol, suite: Suite) -> bool:
    """Denoising suites take denoising protocols. Upsampling and completion suites take each other's."""
    return (protocol.task == "denoise") == (resolve_protocol(suite.protocols[0]).task == "denoise")


def plan_experiments(
    suites: Sequence[Suite],
    protocol_names: Iterable[str] | str | None = None,
    scales: Iterable[int] | int | None = None,
    sigmas: Iterable[float] | float | None = None,
    data_directory: PathLike | None = None,
) -> list[Experiment]:
    """Return one experiment per suite, protocol, scale and noise level.

    Args:
        suites: Suites with distinct names.
        protocol_names: Protocols to run. A suite to which none of them applies uses `suite.protocols[0]`.
        scales: Upsampling factors in [1, MAX_SCALE]. Defaults to `suite.scales`, or to the scales of the suite's
            sensor targets. Denoising and completion always have scale 1.
        sigmas: Noise standard deviations in the suite's unit. Defaults to `suite.sigmas`.
        data_directory: Where to read sensor targets, whose sizes determine their scale.

    Returns:
        The experiments, in the order of the arguments.

    Raises:
        InputError: A scale or sigma is out of range, or a protocol applies to no suite.
    """
    requested_protocols = [resolve_protocol(name) for name in convert_to_list(protocol_names)]
    requested_scales = convert_to_list(scales)
    requested_sigmas = convert_to_list(sigmas)
    _validate_levels(requested_scales, requested_sigmas)
    suite_names = [suite.name for suite in suites]
    if len(set(suite_names)) < len(suite_names):
        raise InputError(f"two suites have the same name in {suite_names}; rename one directory")
    for protocol in requested_protocols:
        if not any(_is_applicable(protocol, suite) for suite in suites):
            raise InputError(f"protocol {protocol.name!r} has the task {protocol.task!r}, which no chosen suite has")

    experiments = []
    for suite in suites:
        protocols = [protocol for protocol in requested_protocols if _is_applicable(protocol, suite)]
        for protocol in protocols or [resolve_protocol(suite.protocols[0])]:
            if protocol.uses_sensor_target:
                suite_scales = _select_sensor_scales(suite, protocol, requested_scales, bool(protocols), data_directory)
            elif protocol.has_variable_scale:
                suite_scales = requested_scales or list(suite.scales)
            else:
                suite_scales = [1]
            for scale, sigma in product(suite_scales, requested_sigmas or suite.sigmas):
                experiments.append(Experiment(suite, protocol, int(scale), float(sigma)))
    return experiments


def resolve_single_experiment(
    suite: PathLike | Suite,
    protocol_name: str | None = None,
    scale: int | None = None,
    sigma: float | None = None,
    data_directory: PathLike | None = None,
) -> Experiment:
    """Return the one experiment that the arguments identify. They are those of `plan_experiments`.

    Raises:
        InputError: The suite has several default scales or noise levels, and the argument that selects one is None.
    """
    experiments = plan_experiments([resolve_suite(suite)], protocol_name, scale, sigma, data_directory)
    for parameter in ("scale", "sigma"):
        values = convert_to_list(experiment.columns[parameter] for experiment in experiments)
        if len(values) > 1:
            raise InputError(
                f"suite {experiments[0].suite.name} has several experiments, with {parameter} in {values}; "
                f"choose one with --{parameter} ({parameter}= in Python)"
            )
    return experiments[0]
