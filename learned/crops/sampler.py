"""Drawing degraded crops as a recipe specifies. Each crop is degraded as if it were a whole test sample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

import jointbench as jb
from jointbench.data.protocols import resolve_protocol
from jointbench.data.samples import LoadedSample
from jointbench.tensors import Batch

from ..recipe import Recipe
from . import degradations, masks, synthetic
from .frame_pool import Crops, FramePool
from .rng import BatchRng

_GUIDE_CORRUPTIONS = {
    "shift": degradations.shift_guide,
    "dark": degradations.darken_or_desaturate_guide,
    "guide-noise": degradations.add_guide_noise,
}
_CORRUPTION_WEIGHTS = {"noise": 3, "holes": 3, "shift": 2, "guide-noise": 2, "dark": 2}
_OUTLIER_WEIGHT = 1.5
# Real guides get a white border less often than synthetic ones, by this factor.
_REAL_BORDER_FACTOR = 0.3


class DegradedCrops(NamedTuple):
    """Crops that share their scene type, protocol, scale and corruptions.

    Attributes:
        batch: What a method would receive. Its `sigma` is the true noise level.
        truth: Nx1xHxW on the scale of `batch.target`, NaN in its holes.
        scene_type: "real", or the type of a synthetic scene.
        has_holes: Whether holes were added to the target as a corruption.
    """

    batch: Batch
    truth: Tensor
    scene_type: str
    has_holes: bool


class CropSampler:
    """The frames of a recipe's training suites, and its random degradations.

    Args:
        recipe: Gives the crop size, the protocols and the augmentations.
        samples_by_suite: The samples of each of `recipe.training_suites`.
        is_informed: Whether the network takes the noise level as an input. Its noise is then biased toward 0.
        device: Where the frames are stored and degraded.

    Raises:
        InputError: A sample is smaller than the crop, or lacks a guide that the task requires.
    """

    def __init__(
        self,
        recipe: Recipe,
        samples_by_suite: Mapping[str, Sequence[LoadedSample]],
        is_informed: bool,
        device: torch.device,
    ) -> None:
        self._recipe = recipe
        self._is_informed = is_informed
        self._pool_weights: dict[FramePool, float] = {}
        for suite_name, samples in samples_by_suite.items():
            guided_samples = [sample for sample in samples if sample.guide is not None]
            unguided_samples = [sample for sample in samples if sample.guide is None]
            if unguided_samples and recipe.task != "denoise":
                raise jb.InputError(
                    f"{unguided_samples[0].name} has no guide, which training to {recipe.task} requires"
                )
            sample_weight = recipe.compute_sample_weight(suite_name, len(samples))
            for group in filter(None, (guided_samples, unguided_samples)):
                self._pool_weights[FramePool(group, recipe.crop_size, device)] = sample_weight * len(group)

    def _draw_scenes(self, rng: BatchRng, pool: FramePool, scene_type: str) -> Crops:
        recipe = self._recipe

        def sample_texture() -> Tensor:
            return pool.sample_crops(rng, edge_probability=0.3, flip_probability=0.5, random_rotation=True).guide

        if scene_type == "color":
            return synthetic.generate_color_scene(rng, sample_texture)
        if scene_type != "real":
            return synthetic.generate_layered_scene(rng, sample_texture, scene_type)
        truth, valid_mask, guide = pool.sample_crops(
            rng,
            edge_probability=recipe.edge_crop_probability,
            flip_probability=recipe.flip_probability,
            random_rotation=recipe.random_rotation,
        )
        if pool.is_guided:
            # Disparity is large where depth is small, and one network serves both.
            truth = torch.where(rng.draw_bernoulli(0.2), 1 - truth, truth)
            guide = guide ** degradations.draw_gamma(rng, recipe.gamma_jitter)
        return Crops(truth, valid_mask, guide)

    def _draw_corruption_names(self, rng: BatchRng) -> set[str]:
        if rng.numpy_rng.random() >= self._recipe.corruption_probability:
            return set()
        weights: dict[str, float] = dict(_CORRUPTION_WEIGHTS)
        if self._recipe.sensor_artifacts:
            weights["outliers"] = _OUTLIER_WEIGHT
        corruption_count = 2 if rng.numpy_rng.random() < 0.3 else 1
        return {rng.choose_weighted(weights) for _ in range(corruption_count)}

    def _corrupt_guide(self, rng: BatchRng, guide: Tensor, scene_type: str, corruption_names: set[str]) -> Tensor:
        for name, corrupt in _GUIDE_CORRUPTIONS.items():
            if name in corruption_names:
                guide = corrupt(rng, guide)
        if probability := self._recipe.white_border_probability:
            factor = _REAL_BORDER_FACTOR if scene_type == "real" else 1
            guide = degradations.paint_white_border(rng, guide, probability * factor)
        return guide

    def _draw_sigma(self, rng: BatchRng, pool: FramePool, is_denoising: bool, corruption_names: set[str]) -> float:
        """Return a noise level as a fraction of the noisy target's range."""
        sigma = rng.numpy_rng.uniform(*self._recipe.sigma_range) if is_denoising or "noise" in corruption_names else 0
        if self._is_informed or not is_denoising:
            # Weak noise is more common, except for a network that only denoises.
            sigma *= rng.numpy_rng.random()
        # The pipeline scales a target by its own range, which the noise widens by about six standard deviations.
        return sigma / (rng.numpy_rng.choice(pool.value_ranges) + 6 * sigma)

    def _downsample(self, rng: BatchRng, truth: Tensor, protocol_name: str) -> tuple[Tensor, jb.Sampling]:
        recipe = self._recipe
        if rng.numpy_rng.random() < recipe.random_scale_probability:
            labels_area = "area" in recipe.protocols
            sampling, array = degradations.draw_downsampling_matrix(rng, max(recipe.scales), labels_area)
        else:
            scale = rng.choose_weighted(recipe.scales)
            sampling, array = degradations.build_protocol_matrix(protocol_name, scale, recipe.crop_size)
        matrix = torch.from_numpy(array).to(truth.device)
        return matrix @ truth @ matrix.T, sampling

    def _corrupt_target(
        self, rng: BatchRng, target: Tensor, sigma: float, corruption_names: set[str]
    ) -> tuple[Tensor, Tensor]:
        """Return `target` with noise, outliers and filled holes, and its valid mask."""
        if sigma:
            gain = degradations.draw_noise_gain(rng, target) if self._recipe.sensor_artifacts else 1
            target = target + rng.draw_normal(target.shape[1:]) * sigma * gain
        if "outliers" in corruption_names:
            target = degradations.add_outliers(rng, target)
        if "holes" in corruption_names:
            return degradations.add_holes(rng, target)
        return target, torch.ones_like(target, dtype=torch.bool)

    def draw_crops(self, rng: BatchRng) -> DegradedCrops:
        """Return `rng.crop_count` degraded crops."""
        recipe = self._recipe
        pool = rng.choose_weighted(self._pool_weights)
        scene_type = rng.choose_weighted(recipe.scene_type_fractions) if pool.is_guided else "real"
        uses_flow_protocol = scene_type == "flow" and recipe.task == "upsample"
        protocol_name = "bilinear-aa" if uses_flow_protocol else rng.choose_weighted(recipe.protocols)
        task = resolve_protocol(protocol_name).task
        corruption_names = self._draw_corruption_names(rng)
        truth, truth_mask, guide = self._draw_scenes(rng, pool, scene_type)
        guide = self._corrupt_guide(rng, guide, scene_type, corruption_names)

        sampling = jb.Sampling(1, 0)
        if task == "complete":
            sigma = 0.0
            valid_mask = masks.draw_valid_mask(rng, protocol_name, truth)
            target = masks.fill_from_nearest(truth, valid_mask)
        else:
            sigma = self._draw_sigma(rng, pool, task == "denoise", corruption_names)
            target = truth = truth * (1 - 6 * sigma) + 3 * sigma
            if task == "upsample":
                target, sampling = self._downsample(rng, truth, protocol_name)
            target, valid_mask = self._corrupt_target(rng, target, sigma, corruption_names)
        return DegradedCrops(
            Batch(target, guide, sampling, valid_mask, sigma, task, self_guided=not pool.is_guided),
            truth if truth_mask is None else truth.where(truth_mask, torch.nan),
            scene_type,
            has_holes="holes" in corruption_names,
        )
