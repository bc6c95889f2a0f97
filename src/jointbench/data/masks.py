"""Seeded masks that decide which pixels a protocol or a stress keeps."""

import zlib

import numpy as np

from ..image.holes import compute_valid_mask
from ..image.sampling import Sampling
from ..typedefs import Shape
from .samples import LoadedSample

# The amplitude of a scan line, in line spacings. Below 0.5, every line stays inside the image.
_SCAN_LINE_AMPLITUDE = 0.4
# The parallax between the nearest and the farthest point, in image widths.
_MAX_PARALLAX = 0.1
_OCCLUSION_BLOB_PERCENTAGE = 5
_OCCLUSION_BLOBS_PER_SIDE = 24


def make_rng(seed_text: str) -> np.random.Generator:
    """Return a generator that depends only on `seed_text`, in every process."""
    return np.random.default_rng(zlib.crc32(seed_text.encode(errors="surrogateescape")))


def draw_blobs(shape: Shape, knot_spacing: int, percentage: float, rng: np.random.Generator) -> np.ndarray:
    """Return an HxW mask that is true in blobs about `knot_spacing` wide, which cover `percentage` % of it."""
    knots = rng.standard_normal([size // knot_spacing + 2 for size in shape[:2]], np.float32)
    smooth_field = Sampling(knot_spacing, 0).upsample(knots, shape)
    return smooth_field > np.percentile(smooth_field, 100 - percentage)


def draw_random_points(sample: LoadedSample, rng: np.random.Generator, *, count: int) -> np.ndarray:
    """Return a mask of `count` distinct valid pixels, drawn uniformly, or of all valid pixels if there are fewer."""
    valid_indices = np.flatnonzero(compute_valid_mask(sample.truth))
    keep_mask = np.zeros(sample.truth.shape[:2], bool)
    keep_mask.flat[rng.choice(valid_indices, min(count, len(valid_indices)), replace=False)] = True
    return keep_mask


def draw_scan_lines(sample: LoadedSample, rng: np.random.Generator, *, count: int) -> np.ndarray:
    """Return a mask of `count` evenly spaced lines, 1 px thick. Each is one period of a sine, with a random phase."""
    height, width = sample.truth.shape[:2]
    if count >= height:
        return np.ones((height, width), bool)
    columns = np.arange(width)
    offsets = 0.5 + _SCAN_LINE_AMPLITUDE * np.sin(2 * np.pi * (columns / width + rng.random()))
    rows = ((np.arange(count)[:, None] + offsets) * (height / count)).astype(np.intp)
    keep_mask = np.zeros((height, width), bool)
    keep_mask[rows, columns] = True
    return keep_mask


def _find_shadows(parallax: np.ndarray) -> np.ndarray:
    """Return the pixels that are hidden from a second view, in which each pixel moves left by `parallax`."""
    projected_columns = np.arange(parallax.shape[1], dtype=np.float32) - parallax
    leftmost_from_right = np.fmin.accumulate(projected_columns[:, ::-1], axis=1)[:, ::-1]
    return leftmost_from_right < projected_columns


def draw_unoccluded_pixels(sample: LoadedSample, rng: np.random.Generator) -> np.ndarray:
    """Return the pixels that a structured-light sensor measures.

    The projector is on a random side of the camera. It leaves a shadow on the far side of each depth edge, whose
    width is proportional to the step. Blobs stand for dark or specular surfaces.
    """
    depth = np.atleast_3d(sample.truth).mean(axis=2)
    nearness = np.where(np.isfinite(depth), depth if sample.is_disparity else -depth, np.nan)
    farthest, nearest = np.nanmin(nearness), np.nanmax(nearness)
    parallax = (nearness - farthest) / (nearest - farthest or 1) * np.float32(_MAX_PARALLAX * depth.shape[1])
    direction = rng.choice([1, -1])
    shadow_mask = _find_shadows(parallax[:, ::direction])[:, ::direction]
    knot_spacing = max(2, max(depth.shape) // _OCCLUSION_BLOBS_PER_SIDE)
    return ~(shadow_mask | draw_blobs(depth.shape, knot_spacing, _OCCLUSION_BLOB_PERCENTAGE, rng))
