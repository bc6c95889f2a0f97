"""Corruptions of a protocol's input: holes in the target, and a misaligned, noisy or dark guide."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .masks import draw_blobs

TargetAndGuide = tuple[np.ndarray, np.ndarray]

_HOLE_KNOT_SPACING = 3


@dataclass(frozen=True)
class Stress:
    """A corruption with an integer level.

    Attributes:
        apply: Maps the target, the guide, the level and a generator to a new target and guide.
        max_level: Levels are in [1, max_level].
        summary: A format string with one field for the level.
    """

    apply: Callable[[np.ndarray, np.ndarray, int, np.random.Generator], TargetAndGuide]
    max_level: int
    summary: str


def _add_holes(target: np.ndarray, guide: np.ndarray, level: int, rng: np.random.Generator) -> TargetAndGuide:
    corrupted_target = target.copy()
    corrupted_target[draw_blobs(target.shape, _HOLE_KNOT_SPACING, level, rng)] = np.nan
    return corrupted_target, guide


def _shift_guide(target: np.ndarray, guide: np.ndarray, level: int, rng: np.random.Generator) -> TargetAndGuide:
    return target, guide.take(np.arange(guide.shape[1]) - level, axis=1, mode="clip")


def _quantize_guide(guide: np.ndarray, *, gain: float = 1, noise: np.ndarray | float = 0) -> np.ndarray:
    """Return `gain * guide + noise` as uint8. `noise` is in 8-bit levels."""
    to_levels = 1 if guide.dtype == np.uint8 else 255
    return (guide * np.float32(gain * to_levels) + noise).clip(0, 255).round().astype(np.uint8)


def _add_guide_noise(target: np.ndarray, guide: np.ndarray, level: int, rng: np.random.Generator) -> TargetAndGuide:
    return target, _quantize_guide(guide, noise=rng.standard_normal(guide.shape, np.float32) * level)


def _darken_guide(target: np.ndarray, guide: np.ndarray, level: int, rng: np.random.Generator) -> TargetAndGuide:
    return target, _quantize_guide(guide, gain=1 / level)


STRESSES = {
    "holes": Stress(_add_holes, 95, "{} % of the samples are removed, in blobs"),
    "shift": Stress(_shift_guide, 64, "the guide is shifted {} px to the right"),
    "guide-noise": Stress(_add_guide_noise, 255, "the guide gets noise of sigma {} of 255"),
    "dark": Stress(_darken_guide, 255, "the guide is divided by {} and rounded to 8 bits"),
}
