"""The report as one self-contained HTML page."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from jinja2 import Environment, FileSystemLoader

from jointbench.benchmark.execution.session import Session
from jointbench.progress import progress

from ..plots.pareto import draw_pareto_front
from ..plots.sample_viewer import build_sample_views
from ..plots.style import encode_figure
from ..tables.model import Table


def render_html(tables: Sequence[Table], rows: pd.DataFrame) -> str:
    """Return a page with each table, and the Pareto front and sample viewer of its middle experiment.

    Args:
        tables: Tables of `rows`.
        rows: The result rows, from which the viewer computes the predictions again.
    """
    sections = []
    with progress("drawing", len(tables)) as update_progress, Session() as session:
        for table in tables:
            experiments = [frame for _, frame in table.leaderboard_frame.groupby(["suite", "scale", "sigma"])]
            frame = experiments[len(experiments) // 2]
            figure = draw_pareto_front(frame)
            sections.append(
                (table, encode_figure(figure) if figure else "", list(build_sample_views(session, frame, rows)))
            )
            update_progress(len(sections))
    environment = Environment(loader=FileSystemLoader(Path(__file__).with_name("templates")), autoescape=True)
    return environment.get_template("report.html").render(sections=sections)
