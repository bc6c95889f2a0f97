"""Type aliases that several packages share."""

import os
from collections.abc import Mapping
from typing import Any, Literal

Params = Mapping[str, Any]

Row = dict[str, Any]

Task = Literal["upsample", "denoise", "complete"]
PathLike = str | os.PathLike[str]
Shape = tuple[int, ...]
