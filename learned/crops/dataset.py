"""Degraded crops as a torch `Dataset`, for a user's own training loop."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset

import jointbench as jb
from jointbench.errors import make_unknown_name_error
from jointbench.typedefs import PathLike

from ..recipe import parse_recipe
from .rng import BatchRng
from .sampler import CropSampler
from .suites import load_training_samples, reject_test_suites

# The recipe keys that leave the shapes of the items unchanged.
_AUGMENTATION_KEYS = (
    *("edges", "mirror", "turns", "tint", "white_borders"),
    *("synthetic", "masks", "colours", "spoilt", "sensor_artifacts"),
)
_CPU = torch.device("cpu")


class CropDataset(Dataset[dict[str, Tensor]]):
    """Random crops of a training suite, degraded by a protocol and scaled as `jointbench.wrap_module` scales inputs.

    An item depends only on `seed` and its index, so it is the same for any number of `DataLoader` workers. It is a
    dictionary of CxHxW tensors:

    - "guide": RGB in [0, 1].
    - "target": The degraded input, at low resolution for upsampling, with its holes filled.
    - "target_mask": Booleans, false in the holes of "target".
    - "upsampled": The aligned bicubic upsampling of "target".
    - "truth": The ground truth, scaled to [0, 1] by the range of its frame, and 0 in its holes.
    - "truth_mask": Booleans, false in the holes of "truth".

    Args:
        suite: A training suite, or a directory with `guide/` and `truth/`. Its frames are held in memory.
        protocol: An upsampling, denoising or completion protocol that degrades the ground truth.
        scale: The downsampling factor of an upsampling protocol.
        sigma: The noise level of "gaussian-noise" in the suite's unit, or a range (min, max).
        crop_size: The height and width of "truth".
        length: The number of items.
        seed: Selects the crops.
        data: The data directory; None for the default.
        augmentations: The recipe keys edges, mirror, turns, tint, white_borders, synthetic, masks, colours, spoilt
            and sensor_artifacts.

    Raises:
        InputError: An argument is invalid, `suite` is a test suite, or one of its frames is smaller than the crop.
    """

    def __init__(
        self,
        suite: PathLike = "nyu-train",
        protocol: str = "bicubic-aa",
        scale: int = 8,
        sigma: float | tuple[float, float] = 0,
        *,
        crop_size: int = 96,
        length: int = 10_000,
        seed: int = 0,
        data: PathLike | None = None,
        **augmentations: Any,
    ) -> None:
        if unknown_keys := sorted(augmentations.keys() - _AUGMENTATION_KEYS):
            raise make_unknown_name_error("argument of CropDataset", unknown_keys[0], _AUGMENTATION_KEYS)
        if not isinstance(length, int) or length < 1:
            raise jb.InputError(f"length must be a positive integer, got {length!r}")
        fields = {
            "network": "",
            "sets": [os.fspath(suite)],
            "protocols": {protocol: 1},
            "scales": {scale: 1},
            "sigmas": sigma if isinstance(sigma, tuple | list) else (sigma, sigma),
            "crop": crop_size,
            "seed": seed,
        }
        self._recipe = parse_recipe(fields | augmentations, "CropDataset")
        if self._recipe.uses_sensor:
            raise jb.InputError(f"protocol={protocol!r} has no crops; use jointbench.load_suite for its whole frames")
        reject_test_suites([os.fspath(suite)])
        samples_by_suite = load_training_samples(self._recipe, None if data is None else Path(data))
        self._sampler = CropSampler(self._recipe, samples_by_suite, is_informed=False, device=_CPU)
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        seed = [self._recipe.seed, range(self._length)[index]]
        crops = self._sampler.draw_crops(BatchRng(seed, 1, self._recipe.crop_size, _CPU))
        truth_mask = crops.truth.isfinite()
        tensors = {
            "guide": crops.batch.guide,
            "target": crops.batch.target,
            "target_mask": crops.batch.valid,
            "upsampled": crops.batch.upsampled(),
            "truth": crops.truth.where(truth_mask, 0),
            "truth_mask": truth_mask,
        }
        return {name: tensor[0] for name, tensor in tensors.items()}
