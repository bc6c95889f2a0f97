"""Search of a method's parameters."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from ..data.metrics import METRICS
from ..data.samples import LoadedSample
from ..errors import InputError, Skip, format_error
from ..filtering.methods import Method
from ..filtering.parameters import Parameter, Range
from ..progress import progress
from ..typedefs import PathLike
from .cases import EvaluationCase
from .experiments import Experiment

# The relative increase of the cost that is accepted for a smaller integer parameter.
_COST_TOLERANCE = 3e-4


@dataclass(frozen=True)
class TuningResult:
    """The best method found, its score and that of the defaults, and the median noise level of the inputs."""

    method: Method
    score: float
    default_score: float
    noise: float


def _is_integer(parameter: Parameter, default: object) -> bool:
    """Return whether `parameter` takes integers. A `float` annotation takes precedence over a default such as 1."""
    return parameter.annotation is int or (parameter.annotation is not float and type(default) is int)


def _get_search_range(parameter: Parameter) -> tuple[float, float] | None:
    """Return the search range of a declared `Range`, or without one, a factor of 10 around a positive default."""
    if parameter.range != Range():
        return parameter.range.search
    default = parameter.default
    if type(default) not in (int, float) or default <= 0:
        return None
    if _is_integer(parameter, default):
        return max(default // 10, 1), default * 10
    return default / 10, default * 10


def _load_samples(
    experiment: Experiment, data_directory: PathLike | None, limit: int, crop_size: int | None
) -> Iterator[LoadedSample]:
    samples = experiment.suite.list_samples(data_directory)
    rng = np.random.default_rng(0)
    for index in np.unique(np.linspace(0, len(samples) - 1, limit).astype(int)):
        sample = samples[index].load()
        if crop_size and sample.target is None:
            top, left = rng.integers(np.maximum(np.subtract(sample.truth.shape[:2], crop_size), 0) + 1)
            window = np.s_[top : top + crop_size, left : left + crop_size]
            guide = None if sample.guide is None else sample.guide[window]
            sample = replace(sample, truth=sample.truth[window], guide=guide)
        yield sample


@dataclass
class _Objective:
    """The cost of parameters of `method`: the mean of `metric` over `cases`, times `sign` so that lower is better."""

    method: Method
    cases: list[EvaluationCase]
    metric: str
    integer_names: set[str]
    errors: list[str] = field(default_factory=list)

    @property
    def sign(self) -> int:
        return -1 if METRICS[self.metric].higher_is_better else 1

    def build_method(self, params: dict[str, Any]) -> Method:
        """Return the method with `params`, of which the floats are rounded to three significant digits."""
        rounded = {
            name: value if name in self.integer_names else float(f"{value:.3g}") for name, value in params.items()
        }
        return self.method.with_parameters(None, rounded)

    def compute_cost(self, params: dict[str, Any]) -> float:
        """Return the cost of `params`, which is infinite if the method raises an exception."""
        method = self.build_method(params)
        try:
            scores = [case.score(case.predict(method), [self.metric])[self.metric] for case in self.cases]
        except Skip:
            raise
        except Exception as error:
            self.errors.append(format_error(error))
            return math.inf
        return self.sign * float(np.mean(scores))


def _search_parameters(
    objective: _Objective, ranges: dict[str, tuple[float, float]], defaults: dict[str, Any], trial_count: int
) -> tuple[dict[str, Any], float]:
    """Return the best parameters of `trial_count` trials, of which the first has `defaults`, and their cost."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, multivariate=True))
    if all(isinstance(defaults[name], Real) and low <= defaults[name] <= high for name, (low, high) in ranges.items()):
        study.enqueue_trial(defaults)
    distributions: dict[str, optuna.distributions.BaseDistribution] = {}
    for name, (low, high) in ranges.items():
        if name in objective.integer_names:
            distributions[name] = optuna.distributions.IntDistribution(int(low), int(high), log=low > 0)
        else:
            distributions[name] = optuna.distributions.FloatDistribution(low, high, log=low > 0)
    with progress(f"tuning {objective.method.name}", trial_count) as update_progress:
        for count in range(1, trial_count + 1):
            trial = study.ask(distributions)
            study.tell(trial, objective.compute_cost(trial.params))
            update_progress(count)
    if study.best_value == math.inf:
        raise InputError(f"{objective.method.name} failed in every trial: {objective.errors[-1]}")
    return study.best_params, study.best_value


def _reduce_integer_parameters(
    objective: _Objective, ranges: dict[str, tuple[float, float]], params: dict[str, Any], cost: float
) -> tuple[dict[str, Any], float]:
    """Lower radii and iteration counts, which cost time, while the cost stays within `_COST_TOLERANCE`."""
    max_cost = cost + _COST_TOLERANCE * abs(cost)
    for name in sorted(objective.integer_names):
        while (value := params[name] * 3 // 4) >= max(ranges[name][0], 1):
            candidate = params | {name: value}
            candidate_cost = objective.compute_cost(candidate)
            if candidate_cost > max_cost:
                break
            params = candidate
            cost = candidate_cost
    return params, cost


def tune(
    method: Method,
    experiment: Experiment,
    data: PathLike | None = None,
    trials: int = 60,
    limit: int = 16,
    crop: int | None = None,
    *,
    allow_test_suite: bool = False,
) -> TuningResult:
    """Search the parameters that `method` does not fix, by the first metric of the suite.

    Args:
        method: The method. Its preset and its overrides stay fixed.
        experiment: The suite and its degradation.
        data: The data directory.
        trials: The number of parameter sets to evaluate.
        limit: The number of samples, spread evenly over the suite.
        crop: The size of a random square to cut from each sample.
        allow_test_suite: Accept a test suite, which the method's label then names.

    Raises:
        InputError: The suite is a test suite, no parameter can be searched, or every trial fails.
    """
    suite = experiment.suite
    if suite.split == "test" and not allow_test_suite:
        raise InputError(f"{suite.name} is a test suite; tune on a training suite or a directory, or add --insist")
    free_parameters = {name: item for name, item in method.parameters.items() if name not in method.params}
    ranges = {name: bounds for name, item in free_parameters.items() if (bounds := _get_search_range(item))}
    if not ranges:
        raise InputError(f"{method.label} has no parameter left to search")
    cases = [EvaluationCase(experiment, sample) for sample in _load_samples(experiment, data, limit, crop)]
    problems = [case.pipeline.get_problem(0)[0] for case in cases]
    computed_defaults = method.defaults(problems[0]) if method.defaults else {}
    defaults = {name: computed_defaults.get(name, free_parameters[name].default) for name in ranges}
    integer_names = {name for name in ranges if _is_integer(free_parameters[name], defaults[name])}
    objective = _Objective(method, cases, suite.metrics[0], integer_names)
    default_cost = objective.compute_cost({})
    params, cost = _search_parameters(objective, ranges, defaults, trials)
    params, cost = _reduce_integer_parameters(objective, ranges, params, cost)
    best_method = objective.build_method(params)
    if suite.split == "test":
        best_method = best_method.with_parameters(None, {"tuned_on": suite.name})
    noise = float(np.median([problem.noise for problem in problems]))
    return TuningResult(best_method, objective.sign * cost, objective.sign * default_cost, noise)
