"""The options of `apply`, validated once for arrays and tensors."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from ..devices import check_device
from ..errors import InputError
from ..image.namespace import convert_to_numpy, is_tensor
from ..image.sampling import Sampling
from ..image.validation import Holes, validate_holes


@dataclass(frozen=True, eq=False)
class ApplyOptions:
    """The keyword arguments of `jointbench.apply`, which documents them.

    Raises:
        InputError: An option is invalid, or two options conflict.
    """

    sampling: Sampling | str | None = None
    holes: Holes = "auto"
    confidence: ArrayLike | None = None
    clip: bool = True
    max_hole: float | None = None
    sharp: bool = False
    labels: bool = False
    scale_vectors: bool = False
    device: str = "auto"

    def __post_init__(self) -> None:
        check_device(self.device)
        for name in ("holes", "confidence"):
            if is_tensor(getattr(self, name)):
                object.__setattr__(self, name, convert_to_numpy(getattr(self, name)))
        object.__setattr__(self, "holes", validate_holes(self.holes))
        for name in ("clip", "sharp", "labels", "scale_vectors"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be True or False, got {getattr(self, name)!r}")
        is_number = isinstance(self.max_hole, Real) and not isinstance(self.max_hole, bool)
        if self.max_hole is not None and not (is_number and self.max_hole >= 0):
            raise InputError(f"max_hole must be a distance of at least 0 pixels, or None, got {self.max_hole!r}")
        if self.labels and (self.scale_vectors or self.max_hole is not None):
            name = "scale_vectors" if self.scale_vectors else "max_hole"
            raise InputError(f"{name} cannot be used with labels=True, which returns only the target's labels")
