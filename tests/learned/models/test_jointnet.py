"""The accuracy of the pretrained weights on the demo's real sample, which is not in their training data."""

from functools import cache
from itertools import product

import cv2
import numpy as np
import pytest
import torch
from skimage import data

import jointbench as jb
from jointbench.data.protocols import resolve_protocol
from jointbench.data.samples import LoadedSample
from jointbench.image import holes
from jointbench.learned.checkpoint import count_parameters
from jointbench.learned.pretrained import get_pretrained_path
from jointbench.plugins.resolution import resolve_suite


@cache
def load_demo_crop():
    sample = resolve_suite("demo").list_samples()[0].load()
    truth, guide = sample.truth[96:336, 200:520], sample.guide[96:336, 200:520]
    return holes.fill_holes(truth, np.isfinite(truth)), guide


def compute_rmse(result, truth):
    return np.sqrt(np.mean((result - truth) ** 2))


@pytest.mark.parametrize("recipe", ["jointnet", "jointnet:nyu", "jointnet:denoise", "jointnet:photos"])
def test_jointnet_has_at_most_two_million_parameters(recipe):
    assert 0 < count_parameters(get_pretrained_path(recipe)) <= 2e6


@pytest.mark.parametrize(
    ("ratio", "interpolation"),
    [
        *product([1.5, 2.5, 4, 5.3, 8, 11, 16], [cv2.INTER_AREA, cv2.INTER_LINEAR]),
        # At target ratios, nearest pixels lie too far from the centers of their blocks.
        *product([4, 5.3, 8, 11, 16], [cv2.INTER_NEAREST_EXACT]),
    ],
)
def test_jointnet_outperforms_bicubic_at_any_ratio(ratio, interpolation):
    truth, guide = load_demo_crop()
    target = cv2.resize(truth, (round(320 / ratio), round(240 / ratio)), interpolation=interpolation)
    actual, bicubic = (jb.apply(target, guide, name) for name in ("jointnet", "bicubic"))
    assert compute_rmse(actual, truth) < 0.92 * compute_rmse(bicubic, truth)


@pytest.mark.parametrize(("interpolation", "kind"), [(cv2.INTER_AREA, "area"), (cv2.INTER_NEAREST_EXACT, "point")])
def test_jointnet_infers_sampling_kind_only_if_unstated(interpolation, kind):
    truth, guide = load_demo_crop()
    target = cv2.resize(truth, (40, 30), interpolation=interpolation)
    inferred = jb.apply(target, guide, "jointnet")
    for stated_kind in ("area", "point"):
        stated = jb.apply(target, guide, "jointnet", sampling=jb.Sampling(8, 3.5, stated_kind))
        assert np.array_equal(inferred, stated) == (stated_kind == kind)


@pytest.mark.parametrize("stress", ["holes=30", "shift=2", "guide-noise=25", "dark=8"])
def test_jointnet_outperforms_jbu_under_stress(stress):
    truth, guide = load_demo_crop()
    degraded = resolve_protocol(f"nearest-last+{stress}").degrade_sample(LoadedSample("a", truth, guide), 8)
    actual, jbu = (
        jb.apply(degraded.target, degraded.guide, name, sampling=degraded.sampling) for name in ("jointnet", "jbu")
    )
    assert compute_rmse(actual, truth) < 0.95 * compute_rmse(jbu, truth)


@pytest.mark.parametrize("sigma", [2, None])
def test_jointnet_denoises_while_upsampling(sigma):
    truth, guide = load_demo_crop()
    target = truth[::4, ::4] + np.random.default_rng(0).normal(0, 2, (60, 80))
    actual, jbu = (jb.apply(target, guide, name, sampling="nearest-first", sigma=sigma) for name in ("jointnet", "jbu"))
    assert np.median(abs(actual - truth)) < 0.8 * np.median(abs(jbu - truth))


def test_jointnet_estimates_noise_per_batch_item():
    truth, guide = (image[:128, :128] for image in load_demo_crop())
    targets = np.float32([truth[::4, ::4] + np.random.default_rng(0).normal(0, sigma, (32, 32)) for sigma in (0, 3)])
    guides = torch.tensor(guide).permute(2, 0, 1).expand(2, -1, -1, -1)
    batched = jb.apply(torch.tensor(targets[:, None], requires_grad=True), guides, "jointnet", exact=True)
    separate = [jb.apply(target, guide, "jointnet", exact=True) for target in targets]
    np.testing.assert_allclose(batched[:, 0].detach(), separate, atol=0.02)


def test_jointnet_does_not_copy_guide_texture_onto_plane():
    plane = np.linspace(100, 130, 320, dtype=np.float32) + np.zeros((240, 1), np.float32)
    plane[:, :40] = 20
    result = jb.apply(
        cv2.resize(plane, (40, 30), interpolation=cv2.INTER_AREA), data.astronaut()[:240, :320], "jointnet"
    )
    assert compute_rmse(result[8:-8, 72:-8], plane[8:-8, 72:-8]) < 110 / 1000


def test_jointnet_completes_holes_and_keeps_samples():
    truth, guide = load_demo_crop()
    target = truth.copy()
    hole_mask = (
        cv2.resize(np.random.default_rng(0).standard_normal((24, 32)), (320, 240), interpolation=cv2.INTER_CUBIC) > 1
    )
    target[hole_mask] = np.nan
    actual, nearest = (jb.apply(target, guide, name) for name in ("jointnet", "nearest"))
    assert compute_rmse(actual[hole_mask], truth[hole_mask]) < 0.95 * compute_rmse(nearest[hole_mask], truth[hole_mask])
    assert compute_rmse(actual[~hole_mask], truth[~hole_mask]) < np.ptp(truth) / 200


@pytest.mark.parametrize("method", ["jointnet", "fwm", "jcnp"])
def test_network_outperforms_bicubic_on_average_with_white_guide_border(method):
    sample = resolve_suite("demo").list_samples()[0].load()
    filled = holes.fill_holes(sample.truth, np.isfinite(sample.truth))
    errors = []
    for y, x in product((0, 256), (0, 256, 512)):
        truth = filled[y : y + 160, x : x + 160]
        guide = np.pad(sample.guide[y + 6 : y + 154, x + 6 : x + 154], ((6, 6), (6, 6), (0, 0)), constant_values=255)
        results = (jb.apply(truth[7::8, 7::8], guide, name, sampling="nearest-last") for name in (method, "bicubic"))
        errors.append([compute_rmse(result, truth) for result in results])
    actual, bicubic = np.mean(errors, 0)
    assert actual < 0.95 * bicubic


def test_jointnet_denoises_depth_better_than_general_checkpoint():
    truth, guide = load_demo_crop()
    noisy = truth + np.random.default_rng(0).normal(0, 3, truth.shape)
    actual, general = (jb.apply(noisy, guide, "jointnet", sigma=3, weights=name) for name in (None, "jointnet"))
    assert compute_rmse(actual, truth) < 0.9 * compute_rmse(general, truth)


def test_jointnet_denoises_photograph_with_photos_checkpoint():
    clean = data.camera()[64:256, 160:352]
    noisy = clean + np.random.default_rng(0).normal(0, 25, clean.shape)
    result = jb.apply(noisy, method="jointnet")
    assert np.array_equal(result, jb.apply(noisy, method="jointnet", weights=get_pretrained_path("jointnet:photos")))
    assert compute_rmse(result, clean) < compute_rmse(jb.apply(noisy, method="bm3d"), clean)


@pytest.mark.parametrize("method", ["jointnet", "fwm"])
@pytest.mark.parametrize("guided", [True, False])
def test_pretrained_relu_channels_are_active(method, guided):
    truth, guide = load_demo_crop()
    noisy, active_fractions = guide[..., 1] + np.random.default_rng(0).normal(0, 25, truth.shape), []

    def record_active_fraction(layer, _, output):
        if isinstance(layer, torch.nn.ReLU):
            active_fractions.append((output.amax((0, 2, 3)) > 0).float().mean())

    with torch.nn.modules.module.register_module_forward_hook(record_active_fraction):
        jb.apply(*((truth[::8, ::8], guide) if guided else (noisy,)), method=method)
    assert min(active_fractions) > 0.5


def test_apply_command_defaults_to_jointnet(run_command):
    truth, guide = load_demo_crop()
    jb.write("small.npy", truth[::8, ::8])
    jb.write("guide.png", guide)
    assert run_command("apply", "small.npy", "--guide", "guide.png", "-o", "large.npy").status == 0
    assert np.array_equal(jb.read("large.npy"), jb.apply(truth[::8, ::8], guide, "jointnet"))
