"""Time and memory against image size."""

from __future__ import annotations

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, StrMethodFormatter

from ..tables.profile import select_valid_measurements
from .style import escape_label, get_line_style

_MIN_PLOTTED_BYTES = 1e4
_LEGEND_ROW_COUNT = 20


def draw_profile(profile: pd.DataFrame) -> Figure:
    """Plot a frame from `jointbench.profile` on logarithmic axes, with the slowest method first in the legend."""
    measurements = select_valid_measurements(profile)
    measurements = measurements.assign(pixel_count=measurements["height"] * measurements["width"])
    measurements = measurements.sort_values(["pixel_count", "seconds"], ascending=[True, False])
    figure = Figure(figsize=(10, 4.8), dpi=110, layout="constrained")
    time_axes, memory_axes = figure.subplots(1, 2)
    methods = measurements.groupby("method", sort=False)
    for index, (method, rows) in enumerate(methods):
        style = get_line_style(index)
        time_axes.loglog(rows["pixel_count"], rows["seconds"] * 1e3, label=escape_label(method), **style)
        memory_axes.loglog(rows["pixel_count"], rows["peak_bytes"].clip(lower=_MIN_PLOTTED_BYTES) / 1e6, **style)
    sizes = measurements.drop_duplicates("pixel_count")
    for axes, label in ((time_axes, "time, ms"), (memory_axes, "peak memory, MB")):
        axes.set_xticks(sizes["pixel_count"], [f"{size.width}x{size.height}" for size in sizes.itertuples()])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.set(xlabel="output size", ylabel=label)
        axes.spines[["top", "right"]].set_visible(False)
    if len(methods):
        column_count = -(-len(methods) // _LEGEND_ROW_COUNT)
        figure.legend(loc="outside right upper", frameon=False, fontsize="small", ncols=column_count)
    return figure
