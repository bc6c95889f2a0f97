"""Validation, conversion and resizing of the modules' inputs. Nothing here reads a tensor's values."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jointbench import InputError

from .holes import HoleValues

MAX_TARGET_CHANNELS = 2048
MAX_GUIDE_CHANNELS = 16


def _check_image(name: str, image: Tensor, max_channel_count: int) -> None:
    if not isinstance(image, Tensor):
        raise InputError(f"{name} must be an NxCxHxW tensor, got {type(image).__name__}")
    if image.ndim != 4 or 0 in image.shape[1:]:
        raise InputError(f"{name} must be an NxCxHxW tensor with C, H and W above 0, got shape {tuple(image.shape)}")
    if image.shape[1] > max_channel_count:
        raise InputError(f"{name} may have at most {max_channel_count} channels, got NxCxHxW = {tuple(image.shape)}")
    if image.is_complex():
        raise InputError(f"{name} must be real, got {image.dtype}")


def convert_inputs(target: Tensor, guide: Tensor) -> tuple[Tensor, Tensor]:
    """Return `target` and `guide` in float32, or in float64 if `target` is. A uint8 guide is divided by 255.

    Raises:
        InputError: A shape, dtype or device is invalid.
    """
    _check_image("target", target, MAX_TARGET_CHANNELS)
    _check_image("guide", guide, MAX_GUIDE_CHANNELS)
    if target.shape[0] != guide.shape[0] or target.shape[2] > guide.shape[2] or target.shape[3] > guide.shape[3]:
        raise InputError(
            "target must have the batch size of guide and at most its height and width, "
            f"got target {tuple(target.shape)} and guide {tuple(guide.shape)}"
        )
    if target.device != guide.device:
        raise InputError(f"target and guide must be on one device, got {target.device} and {guide.device}")
    if not guide.is_floating_point() and guide.dtype != torch.uint8:
        raise InputError(f"guide must be uint8, or floating point in [0, 1], got {guide.dtype}")
    dtype = torch.float64 if target.dtype == torch.float64 else torch.float32
    return target.to(dtype), guide.to(dtype) if guide.is_floating_point() else guide.to(dtype) / 255


def convert_output(output: Tensor, target: Tensor) -> Tensor:
    """Return `output` in the dtype of `target`, if that is a floating-point type."""
    return output.to(target.dtype) if target.is_floating_point() else output


def resize_like(image: Tensor, like: Tensor) -> Tensor:
    """Resize `image` to the height and width of `like`, with the bicubic kernel of `Sampling.centered`."""
    if image.shape[2:] == like.shape[2:]:
        return image
    return functional.interpolate(image, like.shape[2:], mode="bicubic", antialias=True)


def convert_holes(holes: str | float | Iterable[float] | None) -> HoleValues:
    """Return `holes` as "auto", None or a tuple of floats.

    Raises:
        InputError: `holes` is none of "auto", None, a number and a sequence of numbers.
    """
    if holes is None or (isinstance(holes, str) and holes == "auto"):
        return holes
    values = np.atleast_1d(holes)  # type: ignore[arg-type]
    if values.ndim != 1 or values.dtype.kind not in "iuf":
        raise InputError(f'holes must be "auto", None, a number or several numbers, got {holes!r}')
    return tuple(map(float, values)) or None
