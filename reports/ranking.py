"""Mean scores, ranks, confidence intervals and paired tests."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from jointbench.benchmark.schema import EXPERIMENT
from jointbench.data.metrics import METRICS, get_metric
from jointbench.errors import InputError
from jointbench.plugins import registry

from .published import FIGURE_KEY, load_published_frame

SIGNIFICANCE_LEVEL = 0.05

_RESAMPLE_COUNT = 2000
_PROFILE_COLUMNS = ["profile_seconds", "peak_bytes", "parameters", "flops"]
_COPIED_COLUMNS = [*_PROFILE_COLUMNS, "budget", "unseen", "reference"]
_COLUMNS = [
    *(*EXPERIMENT, "method", "metric", "unit", "score", "rank", "low", "high", "p", "samples", "of", "seconds"),
    *(*_COPIED_COLUMNS, "suite_size", "reason"),
]
# The values of the columns that a user's frame may omit.
_COLUMN_DEFAULTS = {
    **dict.fromkeys(["key", "unit", "reason", "budget"], ""),
    **dict.fromkeys(["unseen", "contended", "cold", "reference"], False),
    **dict.fromkeys(["seconds", *_PROFILE_COLUMNS], np.nan),
    "status": "ok",
}


def _compute_interval(scores: np.ndarray) -> tuple[float, float]:
    """Return the 95 % percentile bootstrap interval of the mean of `scores`."""
    if len(scores) < 2 or not np.isfinite(scores).all():
        return np.nan, np.nan
    result = stats.bootstrap([scores], np.mean, method="percentile", n_resamples=_RESAMPLE_COUNT, batch=100, rng=0)
    return result.confidence_interval


def _compute_p_value(scores: np.ndarray, best_scores: np.ndarray) -> float:
    """Return the two-sided p-value of a paired t-test."""
    if len(scores) < 2 or not np.isfinite(scores + best_scores).all():
        return np.nan
    differences = scores - best_scores
    # `ttest_rel` returns NaN, or warns, if the differences have no variance.
    if np.allclose(differences, differences[0], rtol=1e-9, atol=0):
        return 0.0 if differences[0] else 1.0
    return float(stats.ttest_rel(scores, best_scores).pvalue)


def _rank_experiment(rows: pd.DataFrame, metric: str, intervals: bool) -> Iterator[dict[str, Any]]:
    """Yield one record per method. A method is ranked only if it has a score on every sample that any method has."""
    scored_rows = rows[(rows["status"] == "ok") & rows[metric].notna()]
    scores = scored_rows.pivot(index="sample", columns="method", values=metric).reindex(columns=rows["method"].unique())
    means = scores.mean()
    ranks = means[scores.notna().all()].dropna().rank(method="min", ascending=not METRICS[metric].higher_is_better)
    # A first call, or one under CPU contention, does not measure the method.
    seconds = rows[rows["contended"].eq(False) & rows["cold"].eq(False)].groupby("method")["seconds"].median()
    unscored_rows = rows[rows["status"] != "ok"].drop_duplicates("method")
    reasons = {row.method: f"{row.status}: {row.reason}" for row in unscored_rows.itertuples()}
    last_rows = rows.drop_duplicates("method", keep="last").set_index("method", drop=False).loc[scores.columns]
    for record in last_rows[[*EXPERIMENT, "method", "unit", *_COPIED_COLUMNS]].to_dict("records"):
        method = record["method"]
        record["suite_size"] = rows["suite_size"].iloc[-1]
        method_scores = scores[method].dropna().to_numpy()
        if METRICS[metric].unit is not None:
            record["unit"] = METRICS[metric].unit
        if intervals:
            record["low"], record["high"] = _compute_interval(method_scores)
        if method in ranks:
            record["rank"] = ranks[method]
            record["p"] = _compute_p_value(method_scores, scores[ranks.idxmin()].to_numpy())
        yield record | {
            "metric": metric,
            "score": means[method],
            "samples": len(method_scores),
            "of": len(scores),
            "seconds": seconds.get(method, np.nan),
            "reason": reasons.get(method, ""),
        }


def _add_missing_columns(frame: pd.DataFrame) -> pd.DataFrame:
    default_metric = next((name for name in METRICS if name in frame and frame[name].notna().any()), "rmse")
    defaults = _COLUMN_DEFAULTS | {"metric": default_metric, default_metric: np.nan}
    if "suite_size" not in frame:
        suite_sizes = {name: suite.size for name, suite in registry.get_suites().items() if suite.size}
        defaults["suite_size"] = frame["suite"].map(suite_sizes)
    return frame.assign(**{name: value for name, value in defaults.items() if name not in frame})


def leaderboard(
    frame: pd.DataFrame, metric: str | Sequence[str] | None = None, *, intervals: bool = True
) -> pd.DataFrame:
    """Return one row per experiment, metric and method, in the order of rank.

    Args:
        frame: Rows from `jointbench.run` or `jointbench.results`.
        metric: One metric name or several. Defaults to each suite's first metric.
        intervals: Whether to compute `low` and `high`.

    Returns:
        `score` is the mean over `samples` samples, with its 95 % bootstrap interval from `low` to `high`. `rank` is
        missing if `samples` is less than `of`, the number of samples that any method has. `p` is that of a paired
        t-test against the best method, and `seconds` the median time. `budget` describes a network's training, and
        `unseen` is true if that excluded this experiment. `reason` explains missing samples. `published` and `source`
        are set only if `samples` equals `suite_size`.

    Raises:
        InputError: A metric is unknown or has no value in `frame`, or `frame` has two versions of one result.
    """
    metrics = [metric] if isinstance(metric, str) else list(dict.fromkeys(metric or ()))
    for name in metrics:
        get_metric(name)
    frame = _add_missing_columns(frame).drop_duplicates([*EXPERIMENT, "method", "sample", "key"])
    if frame.duplicated([*EXPERIMENT, "method", "sample"]).any():
        raise InputError("frame holds two versions of one result; use jointbench.results() with history=False")
    records: list[dict[str, Any]] = []
    for _, rows in frame.groupby(EXPERIMENT):
        names = [rows["metric"].iloc[-1]]
        if metrics:
            has_scores = (rows["status"] == "ok").any()
            names = [name for name in metrics if name in rows and (rows[name].notna().any() or not has_scores)]
        for name in names:
            records += _rank_experiment(rows, name, intervals)
    if metrics and not records:
        raise InputError(f"none of these results has {' or '.join(metrics)}")
    column_types = {"scale": "int64", "sigma": float, "rank": "Int64", "low": float, "high": float, "p": float}
    result = pd.DataFrame(records, columns=_COLUMNS).astype(column_types)
    figures = load_published_frame(result["suite"].unique())
    result = result.merge(figures[[*FIGURE_KEY, "published", "source"]], how="left")
    result.loc[~(result["samples"] >= result["suite_size"]), ["published", "source"]] = np.nan
    return result.sort_values([*EXPERIMENT, "metric", "rank"], kind="stable", ignore_index=True)


def order_methods(leaderboard_frame: pd.DataFrame) -> list[str]:
    """Return the methods of a leaderboard with one metric, best first, comparing each pair on the cells that both have.

    A method precedes another if it is better in most of their shared cells. Methods without a rank come last.
    """
    methods = pd.Index(leaderboard_frame["method"].unique())
    scored = leaderboard_frame[leaderboard_frame["samples"] > 0]
    # Means over different numbers of samples are different cells.
    errors = scored.pivot(index="method", columns=[*EXPERIMENT, "samples"], values="score").reindex(methods).to_numpy()
    if METRICS[leaderboard_frame["metric"].iloc[0]].higher_is_better:
        errors = -errors
    win_counts = (errors[:, None] < errors[None]).sum(axis=2)
    beats = win_counts > win_counts.T
    win_fractions = win_counts.sum(axis=1) / np.maximum(win_counts.sum(axis=1) + win_counts.sum(axis=0), 1)
    is_unranked = ~methods.isin(scored.dropna(subset="rank")["method"])
    is_unscored = ~methods.isin(scored["method"])
    remaining = list(range(len(methods)))
    ordered = []
    while remaining:
        loss_counts = beats[remaining].sum(axis=0)
        sort_keys = [(is_unscored[i], is_unranked[i], loss_counts[i], -win_fractions[i], i) for i in remaining]
        best_index = min(sort_keys)[-1]
        remaining.remove(best_index)
        ordered.append(methods[best_index])
    return ordered
