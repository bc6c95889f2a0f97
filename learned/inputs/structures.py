"""The tensors that a network receives."""

from typing import NamedTuple

from torch import Tensor

TARGET_CHANNELS = 8
GUIDE_CHANNELS = 10
GRID_CHANNELS = 6

UNKNOWN_SIGMA = -1.0
# Added to the local range of the target, as a fraction of the unit range, which outliers do not widen.
CONTRAST_FLOOR = 0.02
# The unit range excludes outliers. Features ignore the part of a value that lies further than this outside it.
_MAX_RANGE_EXCESS = 0.5


class SamplingOperators(NamedTuple):
    """The linear maps between a window's HxW pixels and its hxw samples, as Nx1 stacks of matrices.

    Attributes:
        residual: The samples minus the downsampled `base`, hxw.
        row_downsampling, column_downsampling: hxH and wxW.
        row_upsampling, column_upsampling: Hxh and Wxw, zero for samples whose support leaves the window.
    """

    residual: Tensor
    row_downsampling: Tensor
    column_downsampling: Tensor
    row_upsampling: Tensor
    column_upsampling: Tensor


class Inputs(NamedTuple):
    """A batch of windows, each tensor NxCxHxW in float32. A network returns `base` plus `spread` times a correction.

    These are the channels for upsampling. `encode_denoising_inputs` and `encode_completion_inputs` describe those of
    the other tasks, which have the same counts.

    Attributes:
        base: The aligned bicubic, in the target's unit range (1 channel).
        spread: The range of the surrounding 3x3 samples, plus `CONTRAST_FLOOR` (1). It is 0 at a point sample.
        target: The target minus its local mean, its two gradients, and the four nearest samples minus `base`, all
            divided by the local range; and the log of that range (8).
        guide: The guide (3), the detail that downsampling would remove from it (3), and the log of each pixel's
            color distance to the four nearest samples (4).
        grid: The sine and cosine of the position between samples along y and x, the log of the scale, and a code
            for the kind of sampling (6).
        step: The guide pixels between samples along x and y, Nx2x1x1.
        flaws: The fraction of holes among the nearest samples, and the noise level relative to the local range, or -1
            if it is unknown (2). Both are 0 unless the network is `informed`; its `spread` is positive and grows
            with both.
        fit: The sampling operators, for an informed network only.
    """

    base: Tensor
    spread: Tensor
    target: Tensor
    guide: Tensor
    grid: Tensor
    step: Tensor
    flaws: Tensor
    fit: SamplingOperators | None = None


class DegradationInfo(NamedTuple):
    """The holes and the noise of a batch of targets.

    Attributes:
        valid_mask: Nx1xhxw, or None if there are no holes.
        sigma: The noise level, as one number or Nx1x1x1. It is `UNKNOWN_SIGMA` where it is not known.
    """

    valid_mask: Tensor | None
    sigma: float | Tensor


def clamp_outliers(values: Tensor) -> Tensor:
    """Bound absolute `values` for use as features, so that an outlier's magnitude does not reach distant pixels."""
    return values.clamp(-_MAX_RANGE_EXCESS, 1 + _MAX_RANGE_EXCESS)


def encode_color_distance(squared_distance: Tensor) -> Tensor:
    """Return the log of a squared RGB distance, scaled to about [-1, 2]."""
    return (squared_distance + 4e-4).log() / 3 + 1.5
