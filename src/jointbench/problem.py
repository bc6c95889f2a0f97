"""`Problem`: the input of a method."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .image.color import LUMA, reduce_guide_channels
from .image.noise import estimate_noise
from .image.sampling import Kernel, Sampling
from .typedefs import Task

_IDENTITY = Sampling(1, 0)


def make_read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only, C-ordered view of `array`, so that no method can change the input of the next one."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False)
class Problem:
    """One target to repair. Its arrays are read-only.

    Attributes:
        target: float32, hxw (hxwxC for a `multichannel` method), scaled to [0, 1] by its range; only
            outliers lie outside. Holes are already filled from their neighbors.
        raw_guide: HxWxC, uint8 or float32 in [0, 1]. C is 1 or 3 unless the method sets `max_guide_channels`.
            Kernels that convert while reading take this and `guide_scale_factor`; all others take `guide`.
        sampling: where the target's samples lie on the guide's grid, and how they were made.
        valid: bool, hxw, false where the target had a hole.
        sigma: the noise's standard deviation on the target's scale, or None if unknown.
        task: "upsample", "denoise" or "complete". Only a method that lists "complete" gets that task.
        self_guided: true if the guide is only a copy of the target.
        device: the torch device that was asked for, or "auto".
        sample_weights: the user's confidence in each sample, or None. Methods read `confidence`.
    """

    target: np.ndarray
    raw_guide: np.ndarray
    sampling: Sampling
    valid: np.ndarray
    sigma: float | None = None
    task: Task = "upsample"
    self_guided: bool = False
    device: str = "auto"
    sample_weights: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name in ("target", "raw_guide", "valid", "sample_weights"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, make_read_only(getattr(self, name)))

    @property
    def shape(self) -> tuple[int, int]:
        """The result's height and width."""
        return self.raw_guide.shape[0], self.raw_guide.shape[1]

    @property
    def scale(self) -> float:
        """The distance between samples, in guide pixels."""
        return self.sampling.scale

    @property
    def uses_torch_device(self) -> bool:
        """Whether a device was named, so that a method with a torch kernel should use it."""
        return self.device not in ("auto", "cpu")

    @property
    def guide_scale_factor(self) -> np.float32:
        """The factor that takes `raw_guide` to [0, 1]."""
        return np.float32(1 / 255 if self.raw_guide.dtype == np.uint8 else 1)

    @cached_property
    def guide(self) -> np.ndarray:
        """float32 in [0, 1], with the shape of `raw_guide`."""
        return (
            make_read_only(self.raw_guide * self.guide_scale_factor)
            if self.raw_guide.dtype == np.uint8
            else self.raw_guide
        )

    @cached_property
    def confidence(self) -> np.ndarray:
        """float32 in [0, 1], hxw: 0 in holes, and elsewhere the user's weight or 1."""
        weights = np.float32(1) if self.sample_weights is None else self.sample_weights
        return make_read_only(self.valid * weights)

    @cached_property
    def noise(self) -> float:
        """`sigma` if it is known, or else an estimate."""
        return estimate_noise(self.target, self.valid) if self.sigma is None else self.sigma

    def upsampled(self, kernel: Kernel = "bicubic", copy: bool = True) -> np.ndarray:
        """Interpolate the target onto the guide's grid from the samples' true positions.

        Args:
            kernel: "nearest", "bilinear" or "bicubic".
            copy: If false, the result is read-only and may be the target itself.

        Returns:
            float32, with the guide's height and width and the target's channels.
        """
        if self.sampling == _IDENTITY and self.target.shape[:2] == self.shape:
            return self.target.copy() if copy else self.target
        upsampled = self.sampling.upsample(self.target, self.shape, kernel)
        return upsampled if copy else make_read_only(upsampled)

    def with_centered_sampling(self) -> Problem:
        """Return this problem with each sample assumed at its block's center, as in the papers' baselines."""
        return replace(self, sampling=Sampling.centered(self.target.shape, self.shape, self.sampling.kind))

    def with_grayscale_guide(self) -> Problem:
        """Return this problem with the guide's BT.601 luma as its guide."""
        if self.raw_guide.shape[2] == 1:
            return self
        guide = reduce_guide_channels(self.raw_guide, 3)
        scale_factor = np.float32(1 / 255 if guide.dtype == np.uint8 else 1)
        return replace(self, raw_guide=(guide @ (LUMA * scale_factor))[..., None])
