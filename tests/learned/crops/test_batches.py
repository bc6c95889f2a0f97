from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.ndimage import distance_transform_edt
from support.factories import make_scene

from jointbench.data.protocols import resolve_protocol
from jointbench.data.samples import LoadedSample
from jointbench.learned.crops import degradations, masks
from jointbench.learned.crops.batches import BatchGenerator, draw_encoded_crops
from jointbench.learned.crops.frame_pool import FramePool
from jointbench.learned.crops.rng import BatchRng
from jointbench.learned.crops.sampler import CropSampler
from jointbench.learned.recipe import load_recipe

CPU = torch.device("cpu")


@pytest.mark.parametrize("protocol", ["nearest-last", "nearest-center", "bicubic-aa", "bilinear-aa", "area"])
@pytest.mark.parametrize("scale", [2, 3, 8, 16])
def test_protocol_matrix_matches_protocol(protocol, scale):
    truth = np.random.default_rng(0).random((48, 48), np.float32)
    expected = resolve_protocol(protocol).degrade_sample(LoadedSample("a", truth), scale)
    sampling, matrix = degradations.build_protocol_matrix(protocol, scale, 48)
    assert sampling == expected.sampling
    assert_allclose(matrix @ truth @ matrix.T, expected.target, atol=1e-5)


@pytest.mark.parametrize("labels_area", [False, True])
def test_random_downsampling_matrix_matches_its_sampling(labels_area):
    kinds = set()
    for seed in range(40):
        sampling, matrix = degradations.draw_downsampling_matrix(BatchRng([seed], 1, 96, CPU), 16, labels_area)
        assert_allclose(matrix.sum(1), 1, atol=1e-5)
        assert_allclose((matrix @ np.arange(96))[2:-2], sampling.compute_positions(0, len(matrix))[2:-2], atol=0.501)
        kinds.add(sampling.kind)
    assert ("area" in kinds) == labels_area


def test_frame_pool_keeps_truth_mask_and_guide_aligned():
    samples = []
    for height, width in ((40, 70), (55, 33)):
        guide = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
        samples.append(LoadedSample("a", np.where(guide[..., 1] < 20, np.nan, guide[..., 0].astype(np.float32)), guide))
    truth, valid_mask, guide = FramePool(samples, 32, CPU).sample_crops(
        BatchRng([0], 50, 32, CPU), edge_probability=0.5, flip_probability=0.5, random_rotation=True
    )
    assert torch.equal(valid_mask, guide[:, 1:2] > 19.5 / 255)
    torch.testing.assert_close(truth[valid_mask], guide[:, :1][valid_mask])


@pytest.mark.parametrize("key", ["synthetic", "flows", "masks", "colours", "spoilt", "any_scale"])
def test_batches_are_finite_deterministic_and_near_their_bicubic(key):
    fractions = dict.fromkeys(["synthetic", "flows", "masks", "colours"], 0) | {key: 1}
    recipe = load_recipe("jointnet", crop=48, batch=12, group=2, **fractions)
    sampler = CropSampler(recipe, {"scenes": [LoadedSample("a", *make_scene(64, 80))]}, True, CPU)
    generator = BatchGenerator(recipe, partial(draw_encoded_crops, sampler, True), CPU)
    first, second = generator.generate_chunk(3)
    torch.testing.assert_close(first.to_tensors(), generator.generate_chunk(3)[0].to_tensors(), rtol=0, atol=0)
    assert all(tensor.isfinite().all() for tensor in first.to_tensors())
    assert not torch.equal(first.truth, second.truth)
    assert (first.inputs.base - first.truth).mean((1, 2, 3)).abs().median() < 0.02


def test_white_border_is_2_to_12_pixels_wide():
    painted = degradations.paint_white_border(BatchRng([0], 400, 32, CPU), torch.zeros(400, 3, 32, 32), 0.5)
    assert painted.amax((1, 2, 3)).mean() == pytest.approx(0.5, abs=0.08)
    assert painted[:, 0, :16, 16].sum(1).unique().tolist() == [0, *range(2, 13)]
    assert not painted[..., 12:-12, 12:-12].any()


def test_outliers_are_sparse_and_large():
    offsets = degradations.add_outliers(BatchRng([0], 20, 64, CPU), torch.zeros(20, 1, 64, 64))
    assert 1e-3 < offsets.count_nonzero() / offsets.numel() < 1e-2
    assert offsets[offsets != 0].abs().min() >= 0.3
    assert offsets.min() < -1 < 1 < offsets.max()


def test_noise_gain_keeps_mean_variance_and_grows_with_value():
    gain = degradations.draw_noise_gain(BatchRng([0], 40, 16, CPU), torch.linspace(0, 1, 16).expand(40, 1, 16, 16))
    assert_allclose(gain.square().mean((1, 2, 3)), 1, rtol=1e-5)
    assert gain.diff().min() >= 0
    assert 10 < (gain[:, 0, 0, -1] > 4 * gain[:, 0, 0, 0]).sum() < 30


@pytest.mark.parametrize(
    ("protocol", "min_density", "max_density"),
    [
        ("random-points=1", 0, 1e-3),
        ("random-points=3000", 0.008, 0.02),
        ("scan-lines=64", 0.08, 0.2),
        ("occlusion-holes", 0.5, 0.95),
    ],
)
def test_completion_mask_has_expected_density_and_nearest_fill(protocol, min_density, max_density):
    truth = torch.tensor(make_scene(48, 48)[0] / 2500).expand(30, 1, 48, 48)
    valid_mask = masks.draw_valid_mask(BatchRng([0], 30, 48, CPU), protocol, truth)
    assert valid_mask.any((1, 2, 3)).all()
    assert min_density < valid_mask.float().mean() < max_density
    indices = torch.arange(48 * 48).view(48, 48).expand_as(truth)
    for mask, source in zip(
        valid_mask[:, 0].numpy(), masks.fill_from_nearest(indices, valid_mask)[:, 0].numpy(), strict=True
    ):
        assert mask.flat[source].all()
        offsets = np.array(np.divmod(source, 48)) - np.indices((48, 48))
        assert_allclose(np.hypot(*offsets), distance_transform_edt(~mask))
