"""The degradations of the upsampling protocols. Each maps a sample and a scale to a `DegradedSample`."""

from dataclasses import replace

import numpy as np

from ..errors import Skip
from ..image.sampling import Kind, Sampling
from ..image.sampling_modes import POINT_OFFSETS, resolve_sampling
from .resizing import resize_bilinear, resize_with_holes
from .samples import DegradedSample, LoadedSample


def _crop_to_multiple(sample: LoadedSample, multiple: int, scale: int) -> tuple[np.ndarray, np.ndarray | None]:
    height, width = (size // multiple * multiple for size in sample.truth.shape[:2])
    if min(height, width) < scale:
        raise Skip(f"{sample.name} is {sample.truth.shape[1]}x{sample.truth.shape[0]}, too small for scale {scale}")
    guide = None if sample.guide is None else sample.guide[:height, :width]
    return sample.truth[:height, :width], guide


def downsample_nearest(sample: LoadedSample, scale: int, *, mode: str, multiple: int | None = None) -> DegradedSample:
    """Crop to a multiple of `multiple` (by default `scale`), and keep the pixel of each block that `mode` names."""
    truth, guide = _crop_to_multiple(sample, multiple or scale, scale)
    offset = POINT_OFFSETS[mode](scale)
    return DegradedSample(truth[offset::scale, offset::scale].copy(), guide, Sampling(scale, offset), truth)


def downsample_filtered(sample: LoadedSample, scale: int, *, sampling_kind: Kind) -> DegradedSample:
    """Crop to a multiple of `scale`, and sample the block centers with the filter of `sampling_kind`."""
    truth, guide = _crop_to_multiple(sample, scale, scale)
    target_shape = (truth.shape[0] // scale, truth.shape[1] // scale)
    sampling = Sampling.centered(target_shape, truth.shape, sampling_kind)
    target = resize_with_holes(truth, lambda image: sampling.downsample(image, target_shape))
    return DegradedSample(target, guide, sampling, truth)


def downsample_opencv_cubic(sample: LoadedSample, scale: int) -> DegradedSample:
    """Crop to a multiple of `scale`, and resize with `cv2.INTER_CUBIC`, which does not anti-alias."""
    import cv2

    truth, guide = _crop_to_multiple(sample, scale, scale)
    height, width = truth.shape[0] // scale, truth.shape[1] // scale
    target = resize_with_holes(truth, lambda image: _resize_opencv(image, height, width, cv2.INTER_CUBIC))
    return DegradedSample(target, guide, Sampling.centered(target.shape, truth.shape, "point"), truth)


def downsample_bilinear(sample: LoadedSample, scale: int) -> DegradedSample:
    """Resize up to a multiple of `scale`, then down by `scale`, as Su et al. 2019 do for optical flow."""
    target_shape = tuple(-(-size // scale) for size in sample.truth.shape[:2])
    guide_shape = tuple(size * scale for size in target_shape)
    guide = None if sample.guide is None else resize_bilinear(sample.guide, guide_shape)
    target = resize_bilinear(resize_bilinear(sample.truth, guide_shape), target_shape)
    return DegradedSample(target, guide, Sampling.centered(target_shape, guide_shape, "gaussian"), sample.truth)


def use_sensor_target(sample: LoadedSample, scale: int) -> DegradedSample:
    """Take the sample's own low-resolution target. Its size fixes the ratio, so `scale` is ignored."""
    if sample.target is None:
        raise Skip(f"{sample.name} has no low-resolution target, which protocol 'sensor' requires")
    sampling = resolve_sampling(None, sample.target.shape, sample.truth.shape)
    return DegradedSample(sample.target, sample.guide, sampling, sample.truth)


def _resize_opencv(image: np.ndarray, height: int, width: int, interpolation: int) -> np.ndarray:
    import cv2

    # OpenCV drops a channel axis of length 1.
    return cv2.resize(image, (width, height), interpolation=interpolation).reshape(height, width, *image.shape[2:])


def resize_sensor_pair(sample: LoadedSample, scale: int) -> DegradedSample:
    """Take the sample's own target, and resize to the ratio `scale` as the loader of ARKitScenes does.

    The truth and the guide are downsampled to `scale` times the target's size. If they are smaller than that, the
    target is downsampled instead. Depth is resized by `cv2.INTER_NEAREST` and the guide by `cv2.INTER_LINEAR`.
    """
    import cv2

    # INTER_NEAREST rounds coordinates down, so it does not commute with a rotation.
    stored = sample.rotate(-sample.quarter_turns)
    if stored.target is None:
        raise Skip(f"{sample.name} has no low-resolution target, which protocol 'sensor-resized' requires")
    resolve_sampling(None, stored.target.shape, stored.truth.shape)  # Raises if the aspect ratios differ.
    height, width = (min(stored.target.shape[axis], stored.truth.shape[axis] // scale) for axis in (0, 1))
    if min(height, width) == 0:
        raise Skip(f"{sample.name} is {sample.truth.shape[1]}x{sample.truth.shape[0]}, too small for scale {scale}")
    resized = replace(
        stored,
        target=_resize_opencv(stored.target, height, width, cv2.INTER_NEAREST),
        truth=_resize_opencv(stored.truth, height * scale, width * scale, cv2.INTER_NEAREST),
    )
    if stored.guide is not None:
        resized = replace(resized, guide=_resize_opencv(stored.guide, height * scale, width * scale, cv2.INTER_LINEAR))
    return use_sensor_target(resized.rotate(sample.quarter_turns), scale)
