"""Scoring of a user's arrays."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..image.sentinels import find_sentinels
from ..image.validation import Holes, convert_target, validate_image
from ..typedefs import Shape
from .metrics import Scorer


def _convert_to_array(image: Any) -> np.ndarray:
    """Return an array as it is, and a CxHxW or 1xCxHxW tensor with its channels last."""
    if not hasattr(image, "detach"):
        return np.asanyarray(image)
    tensor = image.detach().cpu()
    array = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    if array.ndim == 4 and len(array) == 1:
        return np.moveaxis(array[0], 0, 2)
    if array.ndim == 3 and len(array) < array.shape[2] and len(array) <= 4:
        return np.moveaxis(array, 0, 2)
    return array


def convert_prediction(prediction: ArrayLike, shape: Shape) -> np.ndarray:
    """Return an array or tensor as float32 of `shape`, or raise `InputError` if its size or channels differ."""
    array = convert_target(_convert_to_array(prediction), "prediction", False, None)
    if np.atleast_3d(array).shape != (*shape, 1)[:3]:
        raise InputError(f"prediction has shape {array.shape}; expected {tuple(shape)}")
    return array.reshape(shape)


def _convert_truth(truth: ArrayLike, holes: Holes) -> np.ndarray:
    array = validate_image(_convert_to_array(truth), "truth")
    if isinstance(holes, str) and holes == "auto":
        # Published protocols score the zeros of Middlebury and RGB-D-D, which suites give as float32.
        is_camera_dtype = array.dtype.kind in "iu" and array.dtype.itemsize > 1
        holes = tuple(value for value in find_sentinels(array) if value != 0 or is_camera_dtype) or None
    return convert_target(array, "truth", True, holes)


def compute_metrics(
    prediction: ArrayLike,
    truth: ArrayLike,
    metrics: Iterable[str] | str = ("rmse", "mae"),
    border: int = 0,
    *,
    mask: ArrayLike | None = None,
    holes: Holes = "auto",
    peak: float = 255,
) -> dict[str, float]:
    """Score one prediction with the benchmark's metrics.

    Args:
        prediction: An HxW or HxWxC array, or an HxW, CxHxW or 1xCxHxW tensor on any device.
        truth: The ground truth, in the same size and unit. Its holes are not scored.
        metrics: Metric names, such as "rmse", "mae", "epe", "psnr" and "ssim".
        border: The number of pixels at each side that are not scored.
        mask: bool, HxW, true at the pixels to score.
        holes: The finite values that mark holes in `truth`, as for `jb.apply`. Under "auto", 0 is a hole only in
            integer types of 16 bits or more.
        peak: The peak intensity for PSNR, SSIM and the F-measure.

    Returns:
        The value of each metric; NaN if it is undefined on this ground truth.

    Raises:
        InputError: The shapes differ, an argument is out of range, a metric is unknown, or no pixel is left to score.
    """
    truth_array = _convert_truth(truth, holes)
    prediction_array = convert_prediction(prediction, truth_array.shape)
    max_border = (min(truth_array.shape[:2]) - 1) // 2
    if not isinstance(border, Integral) or not 0 <= border <= max_border:
        raise InputError(f"border must be an integer from 0 to {max_border} for this truth, got {border!r}")
    if not 0 < peak < np.inf:
        raise InputError(f"peak must be positive and finite, got {peak!r}")
    score_mask = None if mask is None else _convert_to_array(mask)
    if score_mask is not None:
        if score_mask.dtype != bool or np.atleast_3d(score_mask).shape != (*truth_array.shape[:2], 1):
            raise InputError(
                f"mask must be bool of shape {truth_array.shape[:2]}, got {score_mask.dtype} of {score_mask.shape}"
            )
        score_mask = score_mask.reshape(truth_array.shape[:2])
    scorer = Scorer(truth_array, int(border), peak, score_mask)
    return scorer.score(prediction_array, [metrics] if isinstance(metrics, str) else metrics)
