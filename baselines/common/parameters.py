"""Parameter types that several methods share."""

from typing import Annotated

import jointbench as jb

SigmaColor = Annotated[float, jb.Range(1e-4, 1e4, search=(0.005, 2))]
Anchor = Annotated[float, jb.Range(0, 1e4, search=(1e-4, 30))]
Smoothness = Annotated[float, jb.Range(1e-4, 1e4, search=(0.005, 30))]
Floor = Annotated[float, jb.Range(1e-6, 1, search=(1e-5, 0.3))]
Steps = Annotated[int, jb.Range(1, 100_000)]
