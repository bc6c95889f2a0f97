"""Resolution of a sampling mode such as "nearest-last" to a `Sampling`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..errors import InputError, make_unknown_name_error
from ..typedefs import Shape
from .sampling import Kind, Sampling

POINT_OFFSETS: dict[str, Callable[[int], int]] = {
    "nearest-first": lambda scale: 0,
    "nearest-center": lambda scale: (scale - 1) // 2,
    "nearest-last": lambda scale: scale - 1,
}
_CENTERED_KINDS: dict[str, Kind] = {"bicubic-aa": "average", "bilinear-aa": "gaussian", "area": "area"}
_MAX_ASPECT_MISMATCH = 1.05


def resolve_sampling(mode: Sampling | str | None, target_shape: Shape, guide_shape: Shape) -> Sampling:
    """Return the sampling of a target on its guide's grid.

    Args:
        mode: A `Sampling`, the name of a mode, or None for averages with aligned pixel centers.
        target_shape: Starts with the target's height and width.
        guide_shape: Starts with the guide's height and width.

    Raises:
        InputError: `mode` is unknown or does not fit the two shapes.
    """
    prefix = f"the target is {target_shape[1]}x{target_shape[0]} and the guide {guide_shape[1]}x{guide_shape[0]}"
    axis_sizes = list(zip(target_shape[:2], guide_shape[:2], strict=True))
    if any(sample_count > pixel_count for sample_count, pixel_count in axis_sizes):
        raise InputError(f"{prefix}: a target cannot be larger than its guide")
    if isinstance(mode, Sampling):
        for (sample_count, pixel_count), offset, step in zip(axis_sizes, mode.offset, mode.step, strict=True):
            if not -step <= offset + step * (sample_count - 1) < pixel_count + step:
                raise InputError(f"{prefix}: {mode} puts samples outside the guide")
        return mode
    if mode not in (None, *POINT_OFFSETS, *_CENTERED_KINDS):
        raise make_unknown_name_error("sampling", mode, [*POINT_OFFSETS, *_CENTERED_KINDS])
    if mode in POINT_OFFSETS:
        ratio = max(guide_shape[:2]) / max(target_shape[:2])
        for scale in sorted(range(1, int(2 * ratio) + 2), key=lambda scale: abs(scale - ratio)):
            offset = POINT_OFFSETS[mode](scale)
            if all(len(range(offset, pixel_count, scale)) == sample_count for sample_count, pixel_count in axis_sizes):
                return Sampling(scale, offset)
        raise InputError(f"{prefix}: no integer scale gives these sizes under sampling={mode!r}")
    # Each side of the target may have been rounded by up to one sample.
    min_ratio = max((sample_count - 1) / pixel_count for sample_count, pixel_count in axis_sizes)
    max_ratio = min((sample_count + 1) / pixel_count for sample_count, pixel_count in axis_sizes)
    if min_ratio > _MAX_ASPECT_MISMATCH * max_ratio:
        raise InputError(f"{prefix}: their aspects differ, so they cannot show the same view")
    centered = Sampling.centered(target_shape, guide_shape, _CENTERED_KINDS[mode or "bicubic-aa"])
    return replace(centered, assumed=mode is None)
