"""One sample in one experiment."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from ..data.metrics import Scorer
from ..data.samples import DegradedSample, LoadedSample
from ..filtering.array_pipeline import ArrayPipeline
from ..filtering.methods import Method
from .experiments import Experiment


@dataclass(frozen=True, eq=False)
class EvaluationCase:
    """A sample in an experiment. Its input and its scorer are computed on first use and shared by all methods.

    Attributes:
        experiment: The suite, protocol, scale and noise level.
        sample: The decoded sample.
        device: The torch device for methods that can use one, or "auto".
        scorers: A cache that the cases of one sample may share.
    """

    experiment: Experiment
    sample: LoadedSample
    device: str = "auto"
    scorers: dict[object, Scorer] = field(default_factory=dict)

    @cached_property
    def degraded(self) -> DegradedSample:
        """The method's input and the ground truth. Raises `Skip` if the sample does not fit the experiment."""
        return self.experiment.degrade_sample(self.sample)

    @property
    def pipeline_factory(self) -> Callable[[], ArrayPipeline]:
        """A function that builds `pipeline`. It supports `pickle`, and holds no ground truth."""
        degraded = self.degraded
        task = self.experiment.protocol.task
        return partial(
            ArrayPipeline, degraded.target, degraded.guide, degraded.sampling, task, degraded.sigma, self.device
        )

    @cached_property
    def pipeline(self) -> ArrayPipeline:
        """The normalized input, on which methods run."""
        return self.pipeline_factory()

    @cached_property
    def scorer(self) -> Scorer:
        """The scorer of the pixels that the protocol scores."""
        protocol = self.experiment.protocol
        # Protocols only crop the truth, so its shape identifies it. A mask depends only on the base protocol.
        mask_name = None if self.degraded.score_mask is None else protocol.base_name
        key = (self.degraded.truth.shape, protocol.border, mask_name)
        if key not in self.scorers:
            self.scorers[key] = protocol.create_scorer(self.degraded, self.experiment.suite.peak)
        return self.scorers[key]

    def predict(self, method: Method) -> np.ndarray:
        """Run `method`, and return its prediction as float32 on the ground truth's grid.

        Raises:
            Skip: The method does not support the task, or the sample does not fit the experiment.
        """
        return self.degraded.resize_to_ground_truth(self.pipeline.run(method))

    def score(self, prediction: np.ndarray, metrics: Iterable[str] | None = None) -> dict[str, float]:
        """Score a prediction.

        Args:
            prediction: An array on the guide's or the ground truth's grid.
            metrics: Metric names. Defaults to `experiment.metrics`.

        Returns:
            The value of each metric.
        """
        metrics = self.experiment.metrics if metrics is None else metrics
        return self.scorer.score(self.degraded.resize_to_ground_truth(prediction), metrics)
