"""The steps before and after a method. Each takes HxWxC arrays or tensors, so that both pipelines share it.

A batch of tensors arrives with its items concatenated along the channel axis, and with one mask for all of them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..image.holes import compute_valid_mask, fill_holes, find_distant_pixels
from ..image.local_bounds import clip_to_local_range
from ..image.namespace import ArrayOrTensor, convert_like, convert_to_numpy, get_namespace
from ..image.sampling import Sampling
from ..image.sampling_modes import resolve_sampling
from ..image.sharpening import snap_to_surfaces
from ..image.validation import check_size, convert_confidence
from ..image.value_range import compute_extrema, exclude_outliers
from ..typedefs import Shape, Task
from .methods import Method
from .options import ApplyOptions

# Beyond this magnitude, an overshoot or `scale_vectors` could overflow float32.
MAX_MAGNITUDE = 1e30
# Up to this fraction, holes are dead pixels, which do not turn denoising into completion.
_MAX_DEAD_PIXEL_FRACTION = 0.001


@dataclass(frozen=True, eq=False)
class PreparedTarget:
    """A target with its holes filled and its range measured.

    Attributes:
        values: hxwxC and finite, in the target's unit.
        valid_mask: bool, hxw.
        sample_weights: float32, hxw, or None if the user gave no confidence.
        low: The minimum of each channel, without outliers.
        high: The maximum of each channel, without outliers.
    """

    values: ArrayOrTensor
    valid_mask: np.ndarray
    sample_weights: np.ndarray | None
    low: ArrayOrTensor
    high: ArrayOrTensor


def prepare_target(values: ArrayOrTensor, confidence: ArrayLike | None = None) -> PreparedTarget:
    """Fill the holes of a target and measure its range.

    Args:
        values: Float hxwxC, not finite in its holes.
        confidence: The user's weight of each sample. A sample of weight 0 is a hole.

    Raises:
        InputError: No sample is valid, a magnitude exceeds `MAX_MAGNITUDE`, or `confidence` is invalid.
    """
    xp = get_namespace(values)
    sample_weights = None if confidence is None else convert_confidence(confidence, tuple(values.shape))
    valid_mask = np.ones(values.shape[:2], bool) if sample_weights is None else sample_weights > 0
    low, high = compute_extrema(values)
    if not (xp.isfinite(low) & xp.isfinite(high)).all():
        valid_mask &= compute_valid_mask(convert_to_numpy(values))
    if not valid_mask.all():
        if not valid_mask.any():
            raise InputError(
                "the target is all holes: each sample is NaN, infinite, marked as a hole or of confidence 0"
            )
        values = fill_holes(values, valid_mask)
        low, high = compute_extrema(values)
    if xp.maximum(-low, high).max() > MAX_MAGNITUDE:
        raise InputError(
            f"the target ranges from {low.min().item():g} to {high.max().item():g}, and the limit of its magnitude is "
            f"{MAX_MAGNITUDE:g}; scale it, or mark these values with holes="
        )
    return PreparedTarget(values, valid_mask, sample_weights, *exclude_outliers(values, low, high))


def make_self_guide(target: PreparedTarget, white_level: float | None) -> ArrayOrTensor:
    """Return one target as its own guide, with 1 or 3 channels.

    It is divided by `white_level` if its dtype has one, kept if it lies in [0, 1], and otherwise scaled by its range.
    """
    low, high = target.low.min(), target.high.max()
    if white_level is not None:
        guide = target.values * (1 / white_level)
    elif low >= 0 and high <= 1:
        guide = target.values
    else:
        guide = (target.values - low) * (1 / (high - low) if high > low else 1)
    guide = guide.clip(-1, 2)  # outliers would cancel catastrophically in a filter's running sums
    return guide if guide.shape[2] in (1, 3) else guide.mean(2)[..., None]


def resolve_geometry(target_shape: Shape, guide_shape: Shape, options: ApplyOptions) -> Sampling:
    """Return the sampling of an hxwxC target on a guide's grid.

    Raises:
        InputError: The shapes do not fit `options`, or the result would exceed a size limit.
    """
    channel_count = target_shape[2]
    check_size(guide_shape[0], guide_shape[1], "the result", channel_count)
    if options.scale_vectors and channel_count > 2:
        raise InputError(f"scale_vectors requires disparity or flow, with 1 or 2 channels, got {channel_count}")
    return resolve_sampling(options.sampling, target_shape[:2], guide_shape[:2])


def _needs_completion(target: PreparedTarget, guided: bool) -> bool:
    """Return whether holes or weights, and not noise, are the main defect of a full-size target."""
    if target.sample_weights is not None:
        return True
    valid_mask = target.valid_mask
    valid_count = int(np.count_nonzero(valid_mask))
    if valid_count >= (1 - _MAX_DEAD_PIXEL_FRACTION) * valid_mask.size:
        return False
    if guided:
        return True
    # Without a guide, a dense image is denoised however large its holes are. Scattered samples are completed.
    dense_count = int(np.count_nonzero(valid_mask[:-1, :-1] & valid_mask[1:, :-1] & valid_mask[:-1, 1:]))
    return dense_count < valid_count / 2


def infer_task(method: Method, target: PreparedTarget, guide_shape: Shape | None) -> Task:
    """Choose the task of a call to `apply`.

    A smaller target is upsampled. A full-size target is denoised if `sigma` is given. Otherwise it is completed if it
    has holes and the method solves for them, denoised if the method can, and else upsampled at ratio 1.

    Args:
        method: The method with its parameters.
        target: The prepared target.
        guide_shape: The height and width of the guide, or None if the target guides itself.
    """
    if guide_shape is not None and target.valid_mask.shape != guide_shape:
        return "upsample"
    if method.sigma:
        return "denoise"
    if "complete" in method.tasks and _needs_completion(target, guide_shape is not None):
        return "complete"
    if "denoise" in method.tasks:
        return "denoise"
    if "complete" in method.tasks and not ("upsample" in method.tasks and target.valid_mask.all()):
        return "complete"
    return "upsample"


def check_output(result: ArrayOrTensor, expected_shape: Shape, producer_name: str) -> None:
    """Raise `InputError`, naming `producer_name`, unless the float `result` has `expected_shape` and is finite."""
    if tuple(result.shape) != expected_shape:
        raise InputError(f"{producer_name} returned shape {tuple(result.shape)}, not {expected_shape}")
    finite_mask = get_namespace(result).isfinite(result)
    if not finite_mask.all():
        raise InputError(f"{producer_name} returned NaN or infinity at {int((~finite_mask).sum())} values")


def _clip_result(
    result: ArrayOrTensor, target: PreparedTarget, sampling: Sampling, method: Method, task: Task
) -> ArrayOrTensor:
    if task != "denoise" or not target.valid_mask.all():
        return clip_to_local_range(result, target.values, target.valid_mask, sampling)
    if method.params and method.training is None:
        return result  # a classical denoiser with explicit parameters returns its published equation
    return result.clip(*compute_extrema(target.values))


def postprocess_result(
    result: ArrayOrTensor,
    target: PreparedTarget,
    sampling: Sampling,
    options: ApplyOptions,
    *,
    method: Method,
    task: Task,
    item_count: int = 1,
) -> ArrayOrTensor:
    """Apply `clip`, `sharp`, `scale_vectors` and `max_hole`, in that order.

    Args:
        result: HxWxC in the target's unit. An array may be modified in place.
        target: The target from which `result` was computed.
        sampling: The positions of the target's samples.
        options: The options of `apply`.
        method: The method that computed `result`.
        task: The task that it performed.
        item_count: The number of items whose channels `result` concatenates.

    Returns:
        The final result.
    """
    if options.clip:
        result = _clip_result(result, target, sampling, method, task)
    if options.sharp:
        result = snap_to_surfaces(result, sampling.scale, target.high - target.low)
    if options.scale_vectors:
        steps_xy = sampling.step[::-1][: result.shape[2] // item_count]
        result = result * convert_like(np.tile(np.array(steps_xy, np.float32), item_count), result)
    if options.max_hole is not None and not target.valid_mask.all():
        valid_pixels = sampling.upsample(target.valid_mask, tuple(result.shape), "nearest") > 0
        distant_mask = convert_like(find_distant_pixels(valid_pixels, options.max_hole)[..., None], result)
        result = get_namespace(result).where(distant_mask, math.nan, result)
    return result
