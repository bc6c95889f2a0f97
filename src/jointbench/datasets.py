"""A suite as a sequence of degraded samples, for use outside `run`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from .benchmark.cases import EvaluationCase
from .benchmark.experiments import Experiment, resolve_single_experiment
from .data.samples import Sample
from .data.scoring import convert_prediction
from .data.suites import Suite
from .image.sampling import Sampling
from .typedefs import PathLike


@dataclass(frozen=True, eq=False)
class SuiteItem:
    """One sample as `run` gives it to a method, with its ground truth. The arrays are contiguous copies.

    Attributes:
        name: The sample's name in result rows.
        target: float32, hxw or hxwxC, in the suite's unit, not finite in its holes.
        guide: HxWxC, uint8 or float32 in [0, 1]; None if the target guides itself.
        truth: float32, HxW or HxWxC, not finite in its holes.
        sampling: The positions of the target's samples on the guide's grid, as `jb.apply` takes them.
        border: The number of pixels at each side that the protocol does not score.
        score_mask: bool, HxW, true at the pixels that a completion protocol scores; otherwise None.
    """

    name: str
    target: np.ndarray
    guide: np.ndarray | None
    truth: np.ndarray
    sampling: Sampling
    border: int
    score_mask: np.ndarray | None
    _case: EvaluationCase = field(repr=False)

    def score(self, prediction: ArrayLike, metrics: Iterable[str] | str | None = None) -> dict[str, float]:
        """Score a prediction as `run` does.

        Args:
            prediction: An array or tensor on the grid of `guide`; see `compute_metrics`.
            metrics: Metric names. Defaults to those of the suite.

        Returns:
            The value of each metric.

        Raises:
            InputError: The shape of `prediction` is wrong, or a metric is unknown.
        """
        names = [metrics] if isinstance(metrics, str) else metrics
        return self._case.score(convert_prediction(prediction, self._case.degraded.shape), names)


@dataclass(frozen=True, eq=False)
class SuiteDataset(Sequence[SuiteItem]):
    """The samples of one experiment. Each access decodes and degrades one, with the same result every time."""

    experiment: Experiment
    samples: Sequence[Sample] = field(repr=False)

    def __len__(self) -> int:
        return len(self.samples)

    @overload
    def __getitem__(self, index: int) -> SuiteItem: ...

    @overload
    def __getitem__(self, index: slice) -> SuiteDataset: ...

    def __getitem__(self, index: int | slice) -> SuiteItem | SuiteDataset:
        if isinstance(index, slice):
            return replace(self, samples=self.samples[index])
        case = EvaluationCase(self.experiment, self.samples[index].load())
        degraded = case.degraded
        return SuiteItem(
            name=case.sample.name,
            target=degraded.target.copy(),
            guide=None if degraded.guide is None else degraded.guide.copy(),
            truth=degraded.truth.copy(),
            sampling=degraded.sampling,
            border=self.experiment.protocol.border,
            score_mask=None if degraded.score_mask is None else degraded.score_mask.copy(),
            _case=case,
        )


def load_suite(
    name: PathLike | Suite,
    protocol: str | None = None,
    scale: int | None = None,
    sigma: float | None = None,
    *,
    data: PathLike | None = None,
) -> SuiteDataset:
    """Return the samples of a suite, degraded exactly as by `run`.

    Args:
        name: A registered suite or the path of a directory of samples.
        protocol: A protocol's name. Defaults to the suite's first.
        scale: The upsampling factor. Required if the experiment has several by default.
        sigma: The noise standard deviation in the suite's unit. Required if the suite has several by default.
        data: The data directory. Defaults to $JOINTBENCH_DATA, then to the user's cache.

    Returns:
        A lazy sequence of `SuiteItem`s. Accessing a sample that `run` would skip raises `Skip`.

    Raises:
        InputError: The suite, its data or the protocol is missing, or the arguments do not identify one experiment.
    """
    experiment = resolve_single_experiment(name, protocol, scale, sigma, data)
    return SuiteDataset(experiment, experiment.suite.list_samples(data))
