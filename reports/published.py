"""The published figures that suites declare, as a frame."""

from __future__ import annotations

from collections.abc import Iterable

import pandas as pd

from jointbench.benchmark.schema import EXPERIMENT
from jointbench.data.published import load_published_figures
from jointbench.plugins import registry

FIGURE_KEY = [*EXPERIMENT, "metric", "method"]

_COLUMNS = [*FIGURE_KEY, "published", "source", "citation_key", "bibtex", "is_quoted", "is_trained_on_sensor"]


def load_published_frame(suite_names: Iterable[str]) -> pd.DataFrame:
    """Return one row per published figure of the registered suites among `suite_names`."""
    suites = filter(None, map(registry.get_suites().get, suite_names))
    rows = [vars(figure) | {"published": figure.value} for suite in suites for figure in load_published_figures(suite)]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"scale": "int64", "sigma": float, "published": float})
