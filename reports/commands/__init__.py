"""Registration of this plugin's commands and report formats. Heavy libraries are imported when one is used."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import jointbench as jb

from ..formats import FORMAT_NAMES, render_report
from . import gallery, profile, report, reproduce, robustness

if TYPE_CHECKING:
    import pandas as pd


def _render_with_default_options(format_name: str, rows: pd.DataFrame, metrics: list[str] | None) -> str:
    from ..tables.model import TableOptions

    return render_report(rows, format_name, TableOptions(metrics=metrics))


for _format_name in FORMAT_NAMES:
    jb.report_format(_format_name)(partial(_render_with_default_options, _format_name))
for _command in (report.report, gallery.gallery, profile.profile, robustness.robustness, reproduce.reproduce):
    jb.command(_command)
