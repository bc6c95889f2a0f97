"""The Pareto front of accuracy against time."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from jointbench.data.metrics import METRICS

from ..tables.model import format_experiment, format_metric
from ..tables.notes import format_method_labels
from .style import ACCENT_COLOR

_MAX_LABEL_LENGTH = 48


def compute_pareto_front(leaderboard_frame: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of one experiment's ranked methods that no faster method outranks, fastest first."""
    timed = leaderboard_frame.dropna(subset=["rank", "seconds"]).sort_values(["seconds", "rank"])
    ranks = timed["rank"].astype(float)
    return timed[ranks < ranks.cummin().shift(fill_value=np.inf)]


def draw_pareto_front(leaderboard_frame: pd.DataFrame) -> Figure | None:
    """Plot one experiment's scores against time, or return None if fewer than two methods have both."""
    frame = leaderboard_frame
    uses_profile = frame["profile_seconds"].count() > frame["seconds"].count()
    if uses_profile:
        frame = frame.assign(seconds=frame["profile_seconds"])
    timed = frame[np.isfinite(frame["score"])].dropna(subset=["rank", "seconds"]).sort_values("score")
    if len(timed) < 2:
        return None
    front = compute_pareto_front(timed)
    labels = format_method_labels(timed)
    figure = Figure(figsize=(7.5, max(3.6, 0.19 * len(timed) + 0.8)), dpi=140, layout="constrained")
    axes = figure.subplots()
    axes.step(front["seconds"] * 1e3, front["score"], where="post", color=ACCENT_COLOR, marker="o", zorder=3)
    axes.scatter(timed["seconds"] * 1e3, timed["score"], color="#888888")
    # The labels form a column in the order of the scores, so that they cannot overlap.
    for index, row in enumerate(timed.itertuples()):
        axes.annotate(
            labels[row.method][:_MAX_LABEL_LENGTH],
            (row.seconds * 1e3, row.score),
            (1.03, (index + 0.5) / len(timed)),
            textcoords="axes fraction",
            arrowprops={"arrowstyle": "-", "color": "#dddddd", "relpos": (0, 0.5)},
            color=ACCENT_COLOR if row.Index in front.index else "#555555",
            va="center",
            zorder=0,
            parse_math=False,
        )
    first = timed.iloc[0]
    axes.set(xscale="log", xlabel="ms at 640x480" if uses_profile else "median ms per sample")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    if timed["seconds"].max() > 10 * timed["seconds"].min():
        axes.xaxis.set_minor_formatter(NullFormatter())
    names = [first["suite"], first["protocol"], format_experiment(first["protocol"], first["scale"], first["sigma"])]
    axes.set_title(", ".join(filter(None, names)), fontsize="medium", parse_math=False)
    direction = "higher" if METRICS[first["metric"]].higher_is_better else "lower"
    axes.set_ylabel(f"{format_metric(first['metric'], first['unit'])}, {direction} is better", parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    return figure
