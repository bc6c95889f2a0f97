"""Degradations of training crops: downsampling of any kind and ratio, sensor artifacts, and corrupted guides."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

import jointbench as jb
from jointbench.data.protocols import resolve_protocol
from jointbench.data.samples import LoadedSample
from jointbench.image.holes import fill_holes
from jointbench.image.sampling import Kernel, build_resampling_matrix
from jointbench.tensors import compute_luma

from .rng import BatchRng


@lru_cache(maxsize=256)
def build_protocol_matrix(protocol_name: str, scale: int, crop_size: int) -> tuple[jb.Sampling, np.ndarray]:
    """Return a protocol's sampling at `scale`, and its samples x pixels matrix along one axis of a crop."""
    multiple = math.lcm(16, scale)
    identity = np.eye(-(-crop_size // multiple) * multiple, dtype=np.float32)
    impulses = identity[:, None, :crop_size].repeat(-(-scale // 16) * 16, 1)
    degraded = resolve_protocol(protocol_name).degrade(LoadedSample("impulses", impulses), scale)
    matrix = degraded.target[degraded.sampling.compute_positions(0, len(degraded.target)) <= crop_size - 0.5, 0]
    return degraded.sampling, matrix / matrix.sum(1, keepdims=True)


def draw_downsampling_matrix(rng: BatchRng, max_scale: int, labels_area: bool) -> tuple[jb.Sampling, np.ndarray]:
    """Return a sampling at a random ratio in [1, `max_scale`], and its samples x pixels matrix along one axis.

    Samples of the kind "average" come from several kernels, as users' do. With `labels_area`, those that do not come
    from Pillow's bicubic have the kind "area".
    """
    size = rng.crop_size
    ratio = max_scale ** rng.numpy_rng.random()
    if rng.numpy_rng.random() < 0.25:
        offset = int(rng.numpy_rng.integers(min(round(ratio), size)))
        return jb.Sampling(round(ratio), offset), np.eye(size, dtype=np.float32)[offset :: round(ratio)]
    sample_count = max(round(size / ratio), 1)
    is_averaged = rng.numpy_rng.random() < 0.85
    sampling = jb.Sampling.centered((sample_count, sample_count), (size, size), "average" if is_averaged else "point")
    step = sampling.step[0]
    kernel_weights: dict[tuple[Kernel, float], float] = {("nearest", 1): 2, ("bilinear", 1): 2}
    if sampling.kind == "average":
        kernel_weights |= {("bicubic", step): 2, ("nearest", step): 3, ("bilinear", step): 1}
    kernel, stretch = rng.choose_weighted(kernel_weights)
    kernel_width = max(round(stretch), 1) if kernel == "nearest" else stretch
    matrix = build_resampling_matrix(sampling.offset[0], step, sample_count, size, kernel, kernel_width)
    if labels_area and sampling.kind == "average" and kernel != "bicubic":
        sampling = replace(sampling, kind="area")
        if kernel == "nearest" and stretch > 1:
            matrix = sampling.build_downsampling_matrix(0, sample_count, size)
    return sampling, matrix.toarray()


def add_holes(rng: BatchRng, target: Tensor) -> tuple[Tensor, Tensor]:
    """Remove blobs or single samples from `target`. Return it filled as the pipeline fills it, and its valid mask."""
    size = target.shape[2]
    field = rng.draw_smooth_field(rng.numpy_rng.uniform(1, 4 + size / 10), size=size)
    field = field + rng.draw_normal(target.shape[1:]) * rng.draw_log_uniform(0.01, 1)
    valid_mask = (field < rng.draw_uniform(-0.3, 1.8)) | (field == field.amin((2, 3), True))
    items = zip(target[:, 0].numpy(force=True), valid_mask[:, 0].numpy(force=True), strict=True)
    filled = np.stack([values if mask.all() else fill_holes(values, mask) for values, mask in items])
    return torch.from_numpy(filled)[:, None].to(target), valid_mask


def add_outliers(rng: BatchRng, target: Tensor) -> Tensor:
    """Return `target` with up to 1 % of its samples moved by 0.3 to 1.5 times the unit range."""
    shape = target.shape[1:]
    outlier_mask = rng.draw_uniform(shape=shape) < rng.draw_log_uniform(1e-3, 1e-2)
    return target + rng.draw_uniform(0.3, 1.5, shape).where(outlier_mask, 0) * rng.draw_normal(shape).sign()


def draw_noise_gain(rng: BatchRng, target: Tensor) -> Tensor:
    """Return a factor for each sample's noise, with a mean square of 1. It grows with the value in half the crops."""
    gain = (target.clamp(0, 1) + 0.25) ** rng.draw_uniform(1, 2).where(rng.draw_bernoulli(0.5), 0)
    return gain * gain.square().mean((2, 3), keepdim=True).rsqrt()


def draw_gamma(rng: BatchRng, jitter: float) -> Tensor:
    """Return Nx3x1x1 exponents for the guide. Their logs have a common part of 2 `jitter` and one of `jitter` each."""
    return ((rng.draw_normal() * 2 + rng.draw_normal((3, 1, 1))) * jitter).exp()


def shift_guide(rng: BatchRng, guide: Tensor) -> Tensor:
    """Return `guide` translated by a few pixels."""
    indices = torch.arange(rng.crop_size, device=rng.device)
    for dim, shift_sigma in ((2, 1.2), (3, 2.5)):
        shift = round(rng.numpy_rng.normal(0, shift_sigma))
        guide = guide.index_select(dim, (indices + shift).clamp(0, rng.crop_size - 1))
    return guide


def add_guide_noise(rng: BatchRng, guide: Tensor) -> Tensor:
    """Return `guide` with color or gray Gaussian noise."""
    noise = rng.draw_normal(guide.shape[1:])
    noise = torch.where(rng.draw_bernoulli(0.8), noise, noise[:, :1])
    return (guide + noise * rng.draw_log_uniform(0.015, 0.25)).clamp(0, 1)


def darken_or_desaturate_guide(rng: BatchRng, guide: Tensor) -> Tensor:
    """Return `guide` darkened, converted to gray, or both, and quantized to 8 bits."""
    is_gray = rng.draw_bernoulli(0.4)
    gain = torch.where(is_gray & rng.draw_bernoulli(0.7), 1, rng.draw_log_uniform(0.03, 0.5))
    return (torch.where(is_gray, compute_luma(guide), guide) * (255 * gain)).round() / 255


def paint_white_border(rng: BatchRng, guide: Tensor, probability: float) -> Tensor:
    """Return `guide`, where each crop has `probability` of a white border of 2 to 12 px on some of its sides."""
    widths = rng.draw_uniform(2, 13, (4, 1, 1)).floor()
    has_border = rng.draw_bernoulli(0.7, (4, 1, 1)) & rng.draw_bernoulli(probability)
    top, bottom, left, right = widths.where(has_border, 0).split(1, 1)
    columns = torch.arange(rng.crop_size, device=rng.device)
    rows = columns[:, None]
    border_mask = (
        (rows < top) | (rows >= rng.crop_size - bottom) | (columns < left) | (columns >= rng.crop_size - right)
    )
    return torch.where(border_mask, 1, guide)
