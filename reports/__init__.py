"""Leaderboards of result rows, in the terminal and as markdown, CSV, LaTeX, HTML and figures."""

import lazy_loader

from jointbench.plugins import registry

from . import commands as commands

registry.set_default("report_format", "terminal")

# `leaderboard` imports pandas, which the other commands do not need.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
