"""Curves of error against the level of each stress."""

from __future__ import annotations

import pandas as pd
from matplotlib.figure import Figure

from ..ranking import order_methods
from ..tables.model import Table, format_metric
from ..tables.robustness import CLEAN
from .style import escape_label, get_line_style

_AXIS_LABELS = {
    "sigma": "noise on the target",
    "holes": "holes, %",
    "shift": "shift of the guide, px",
    "guide-noise": "noise on the guide, of 255",
    "dark": "divisor of the guide",
}
# More curves than this cannot be told apart, so the others are drawn as one band.
_MAX_CURVE_COUNT = 5


def _select_stress(frame: pd.DataFrame, stress: str) -> pd.DataFrame:
    """Return the scores under `stress`, with the levels as index and the methods as columns."""
    frame = frame[frame["stress"].isin([CLEAN, stress])]
    clean_level = 1 if stress == "dark" else 0
    return frame.assign(level=frame["level"].clip(lower=clean_level)).pivot(
        index="level", columns="method", values="score"
    )


def draw_robustness(table: Table) -> Figure:
    """Plot one panel per stress of a robustness table: a curve for each of the best methods, and the others' range."""
    frame = table.leaderboard_frame.dropna(subset="rank")
    methods = order_methods(frame) if len(frame) else []
    other_methods = methods[_MAX_CURVE_COUNT:]
    figure = Figure(figsize=(10, 6), dpi=110, layout="constrained")
    *panels, legend_axes = figure.subplots(2, 3).flat
    for panel, (stress, label) in zip(panels, _AXIS_LABELS.items(), strict=True):
        scores = _select_stress(frame, stress).reindex(columns=methods)
        for index, method in enumerate(methods[:_MAX_CURVE_COUNT]):
            panel.plot(scores.index, scores[method], label=escape_label(method), **get_line_style(index))
        if other_methods:
            limits = scores[other_methods].min(axis=1), scores[other_methods].max(axis=1)
            panel.fill_between(scores.index, *limits, color="#dddddd", label=f"range of the other {len(other_methods)}")
        panel.set(xlabel=label, xticks=scores.index)
        panel.set_ylabel(format_metric(*table.leaderboard_frame.iloc[0][["metric", "unit"]]), parse_math=False)
        panel.spines[["top", "right"]].set_visible(False)
    legend_axes.legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    legend_axes.set_axis_off()
    figure.suptitle(table.title, fontsize="medium", parse_math=False)
    return figure
