"""A sample of a suite: before loading, after loading, and after a protocol has degraded it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..image.sampling import Sampling
from ..image.validation import Holes, convert_guide, convert_target
from ..typedefs import Shape
from .resizing import resize_bilinear

ImageSource = np.ndarray | Path | Callable[[], np.ndarray]


@dataclass(frozen=True, eq=False)
class LoadedSample:
    """The decoded arrays of a sample.

    Attributes:
        name: Unique in its suite. It seeds the noise and the masks of every protocol.
        truth: float32, HxW or HxWxC, not finite in its holes.
        guide: HxWxC, uint8 or float32 in [0, 1]; None if the target guides itself.
        target: The low-resolution output of a sensor, if the suite has one.
        is_disparity: Whether larger values of `truth` are nearer to the camera.
        quarter_turns: The counterclockwise rotation that was applied to the stored images.
    """

    name: str
    truth: np.ndarray
    guide: np.ndarray | None = None
    target: np.ndarray | None = None
    is_disparity: bool = False
    quarter_turns: int = 0

    def rotate(self, quarter_turns: int) -> LoadedSample:
        """Return the sample rotated counterclockwise by `quarter_turns` times 90 degrees."""
        if quarter_turns % 4 == 0:
            return self
        images: dict[str, Any] = {
            role: np.ascontiguousarray(np.rot90(image, quarter_turns))
            for role in ("truth", "guide", "target")
            if (image := getattr(self, role)) is not None
        }
        return replace(self, quarter_turns=(self.quarter_turns + quarter_turns) % 4, **images)


@dataclass(frozen=True, eq=False)
class DegradedSample:
    """The input of a method under one protocol, and the ground truth of its prediction.

    Attributes:
        target: float32, not finite in its holes.
        guide: The guide on the prediction's grid, or None.
        sampling: The positions of the target's samples on the guide's grid.
        truth: The ground truth, cropped as the protocol specifies.
        sigma: The standard deviation of the added noise, or None if no noise was added.
        score_mask: bool, HxW, true at the pixels to score; None scores every valid pixel.
    """

    target: np.ndarray
    guide: np.ndarray | None
    sampling: Sampling
    truth: np.ndarray
    sigma: float | None = None
    score_mask: np.ndarray | None = None

    @property
    def shape(self) -> Shape:
        """The shape of a prediction."""
        full_resolution = self.target if self.guide is None else self.guide
        return full_resolution.shape[:2] + self.target.shape[2:]

    def resize_to_ground_truth(self, prediction: np.ndarray) -> np.ndarray:
        """Return `prediction` on the grid of `truth`. Only under `bilinear-aa` do the two grids differ."""
        return resize_bilinear(prediction, self.truth.shape)


def _load_image(source: ImageSource) -> np.ndarray:
    if isinstance(source, Path):
        from ..io.formats import read

        return read(source)
    return source() if callable(source) else source


@dataclass(frozen=True, eq=False)
class Sample:
    """One sample of a suite. Each image is an array, a `Path`, or a function that returns the array.

    Attributes:
        name: Unique in its suite.
        truth: The ground truth.
        guide: An image of the height and width of `truth`, or None if the target guides itself.
        target: The low-resolution output of a sensor, for the protocol `sensor`.
        holes, is_disparity: `Suite.list_samples` sets these from the suite.
        quarter_turns: The counterclockwise rotation that makes the stored images upright.
    """

    name: str
    truth: ImageSource
    guide: ImageSource | None = None
    target: ImageSource | None = None
    holes: Holes = "auto"
    is_disparity: bool = False
    quarter_turns: int = 0

    def _load_map(self, source: ImageSource, role: str) -> np.ndarray:
        return convert_target(_load_image(source), f"the {role} of {self.name}", self.guide is not None, self.holes)

    def load(self) -> LoadedSample:
        """Decode the images.

        Returns:
            The sample with `truth` and `target` as float32, not finite in their holes.

        Raises:
            InputError: A file cannot be read, or the guide and the truth differ in size.
        """
        truth = self._load_map(self.truth, "truth")
        target = None if self.target is None else self._load_map(self.target, "target")
        guide = None if self.guide is None else convert_guide(_load_image(self.guide), f"the guide of {self.name}")
        if guide is not None and guide.shape[:2] != truth.shape[:2]:
            raise InputError(
                f"the truth of {self.name} is {truth.shape[1]}x{truth.shape[0]} "
                f"but its guide is {guide.shape[1]}x{guide.shape[0]}; their sizes must be equal"
            )
        return LoadedSample(self.name, truth, guide, target, self.is_disparity).rotate(self.quarter_turns)
