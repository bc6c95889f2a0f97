import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter
from support.factories import make_scene

import jointbench as jb
from jointbench.learned import checkpoint, explain
from jointbench.learned.inference import loading, tiling
from jointbench.learned.inputs import (
    DegradationInfo,
    encode_completion_inputs,
    encode_denoising_inputs,
    encode_upsampling_inputs,
)
from jointbench.learned.layers.prelu import PReLU
from jointbench.learned.models.fwm import model as fwm
from jointbench.learned.models.jcnp.model import JCNP
from jointbench.learned.models.jointnet import build_jointnet
from jointbench.learned.pretrained import get_pretrained_path


def make_inputs(height, width, scale=4, window=None):
    depth, guide = make_scene(height, width)
    target = torch.tensor(depth[scale - 1 :: scale, scale - 1 :: scale] / 2500)[None, None]
    guide_tensor = torch.tensor(guide / np.float32(255)).permute(2, 0, 1)[None]
    return encode_upsampling_inputs(
        target, guide_tensor, jb.Sampling(scale, scale - 1), *(window or (slice(0, height), slice(0, width)))
    )


def test_fwm_matches_explicit_matrix():
    torch.manual_seed(0)
    network, inputs = fwm.FWM().eval(), make_inputs(12, 20)
    for head in (network.eta, network.kappa):
        torch.nn.init.normal_(head[-1].weight, std=5)
    with torch.no_grad():
        queries, keys, gain, eta, kappa = (factor[0].double().numpy() for factor in network.compute_factors(inputs))
        result = network(inputs)[0, 0].numpy()
    assert min(abs(gain).max(), abs(eta).max()) > 0.01

    correlation = queries @ keys.T
    low_rank = gain.reshape(-1, 1) * correlation / (correlation.sum(1, keepdims=True) + fwm.EPSILON)
    sparse = np.zeros((240, 240))
    for tap, y, x in np.ndindex(eta.shape):
        tap_x, tap_y = np.clip(kappa[tap, :, y, x] + (x, y), 0, (19, 11))
        # Equation 3.
        bilinear_weights = np.outer(
            np.maximum(1 - abs(np.arange(12) - tap_y), 0), np.maximum(1 - abs(np.arange(20) - tap_x), 0)
        )
        sparse[y * 20 + x] += eta[tap, y, x] * bilinear_weights.ravel()
    factors, (ys, xs) = network.requires_grad_(False).compute_factors(inputs), np.indices((12, 20)).reshape(2, -1)
    assert_allclose(explain.compute_sparse_block(factors, ys, xs), sparse, atol=1e-4)
    assert_allclose(
        gain.reshape(-1, 1) * explain.compute_low_rank_block(factors, *[np.arange(240)] * 2), low_rank, atol=1e-5
    )
    sparse += np.diag(1 - low_rank.sum(1) - sparse.sum(1))

    assert np.linalg.matrix_rank(low_rank) <= fwm.RANK
    assert np.count_nonzero(sparse, axis=1).max() <= 4 * fwm.TAP_COUNT + 1
    assert_allclose(result.ravel(), (low_rank + sparse) @ inputs.base.double().numpy().ravel(), atol=2e-5)


def test_jcnp_gate_moves_pixels_except_samples_toward_midrange():
    network, inputs = JCNP(has_gate=True), make_inputs(16, 24)
    assert torch.equal(network(inputs), inputs.base)
    torch.nn.init.constant_(network.gate.bias, 25)
    expected = (inputs.base + 0.5) / 2
    expected[..., 3::4, 3::4] = inputs.base[..., 3::4, 3::4]
    assert_allclose(network(inputs).detach(), expected, atol=1e-6)


@pytest.mark.parametrize(
    "build",
    [
        JCNP,
        lambda: JCNP(0),
        lambda: JCNP(3),
        fwm.FWM,
        lambda: fwm.FWM(False),
        lambda: fwm.FWM(True, False),
        lambda: fwm.FWM(widths=(16, 16, 32, 32, 32), block_count=2),
        build_jointnet,
    ],
)
def test_untrained_network_returns_aligned_bicubic(build):
    depth, guide = make_scene(37, 51)
    expected = jb.apply(depth[3::4, 3::4] / 2500, guide, "bicubic", sampling="nearest-last", clip=False)
    assert_allclose(build()(make_inputs(37, 51))[0, 0].detach(), expected, atol=1e-5)


@pytest.mark.parametrize(("levels", "published"), [(0, 0.15), (1, 0.41), (2, 0.67), (3, 0.92)])
def test_jcnp_parameter_count_matches_its_table_1(levels, published):
    wider_inputs = (14 - 1 + 16 - 3) * 64 * 9
    assert (sum(p.numel() for p in JCNP(levels).parameters()) - wider_inputs) / 1e6 == pytest.approx(
        published, rel=0.04
    )


def test_prelu_matches_torch_values_and_gradients():
    torch.manual_seed(0)
    x, weights, layer = torch.randn(2, 3, 5, 5, requires_grad=True), torch.randn(2, 3, 5, 5), PReLU()
    actual, expected = layer(x.clone()), torch.nn.functional.prelu(x, layer.log_slope.exp())
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, (x, layer.log_slope), weights) for y in (actual, expected)))


@pytest.mark.parametrize("scale", [2, 5, 16])
def test_upsampling_inputs_of_window_match_full_image(scale):
    full, windowed = make_inputs(130, 150, scale), make_inputs(130, 150, scale, (slice(50, 90), slice(100, 150)))
    for name in ("base", "spread", "target", "guide", "grid"):
        expected = getattr(full, name)[..., 51:89, 101:]
        torch.testing.assert_close(getattr(windowed, name)[..., 1:-1, 1:], expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize(("sigma", "noise"), [(-1, -1), (0, 0), (0.1, 1)])
def test_upsampling_inputs_encode_holes_and_noise(sigma, noise):
    valid = torch.ones(1, 1, 12, 12, dtype=torch.bool)
    valid[..., 8, 7] = False
    inputs = torch.zeros(1, 1, 12, 12), torch.zeros(1, 3, 48, 48), jb.Sampling(4, 0), slice(24, 48), slice(20, 40)
    encoded = encode_upsampling_inputs(*inputs, DegradationInfo(valid, sigma))
    tent = np.maximum(1 - abs(np.arange(-8, 16)) / 4, 0)
    assert_allclose(encoded.flaws[0, 0], np.outer(tent, tent[:20]), atol=1e-6)
    assert_allclose(encoded.flaws[0, 1], noise, atol=1e-6)
    assert encoded.spread.min() > 0 == encode_upsampling_inputs(*inputs).spread.min()


@pytest.mark.parametrize("guided", [False, True])
def test_denoising_inputs_of_window_match_full_image(guided):
    torch.manual_seed(0)
    inputs = torch.rand(1, 1, 90, 100), torch.rand(1, 3, 90, 100) if guided else None, 0.1
    full, windowed = (
        encode_denoising_inputs(*inputs, slice(0, 90), slice(0, 100)),
        encode_denoising_inputs(*inputs, slice(30, 60), slice(70, 100)),
    )
    for name in ("base", "spread", "target", "guide", "grid"):
        expected = getattr(full, name)[..., 31:59, 71:]
        torch.testing.assert_close(getattr(windowed, name)[..., 1:-1, 1:], expected, atol=1e-4, rtol=0)
    blurred = gaussian_filter(inputs[0][0, 0].double().numpy(), 4, truncate=4)
    assert_allclose((full.base - 0.2 * full.target)[0, 0, 16:-16, 16:-16], blurred[16:-16, 16:-16], atol=1e-5)


def test_completion_inputs_of_window_match_full_image():
    torch.manual_seed(0)
    arguments = torch.rand(1, 1, 150, 140), torch.rand(1, 1, 150, 140) < 0.05, torch.rand(1, 3, 150, 140)
    full = encode_completion_inputs(*arguments, slice(0, 150), slice(0, 140))
    windowed = encode_completion_inputs(*arguments, slice(60, 90), slice(100, 140))
    for name in ("base", "spread", "target", "guide", "grid", "flaws"):
        torch.testing.assert_close(getattr(windowed, name), getattr(full, name)[..., 60:90, 100:], atol=1e-3, rtol=0)
    assert torch.equal(full.spread == 0, arguments[1])


def test_load_network_fuses_batch_norm_without_changing_output():
    path = get_pretrained_path("jointnet")
    unfused = build_jointnet(**checkpoint.read_metadata(path, "jointnet").options).eval()
    unfused.load_state_dict(checkpoint.read_tensors(path))
    loaded, inputs = loading.load_network("jointnet", build_jointnet, path, "cpu").module, make_inputs(32, 48)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in loaded.modules())
    torch.testing.assert_close(loaded(inputs), unfused(inputs), atol=1e-5, rtol=0)


@pytest.mark.parametrize("kind", ["point", "average"])
def test_data_consistency_reproduces_samples_in_any_window(kind):
    depth, guide = make_scene(96, 128)
    sampling, network = jb.Sampling(4, 1.5, kind), build_jointnet(rounds=60).eval()
    target = sampling.downsample(depth / 2500, (24, 32))
    inputs = torch.tensor(target)[None, None], torch.tensor(guide / np.float32(255)).permute(2, 0, 1)[None], sampling
    with torch.no_grad():
        full, windowed = (
            network(encode_upsampling_inputs(*inputs, rows, slice(0, 128), DegradationInfo(None, 0)))[0, 0]
            for rows in (slice(0, 96), slice(16, 80))
        )
    assert abs(sampling.downsample(sampling.upsample(target, depth.shape), target.shape) - target).max() > 0.01
    assert_allclose(sampling.downsample(full.numpy(), target.shape), target, atol=1e-3)
    assert_allclose(windowed[20:-20], full[36:60], atol=2e-3)


@pytest.mark.parametrize("seed", range(40))
def test_tile_weights_sum_to_one(seed):
    size, tile = np.random.default_rng(seed).integers((1, 128), (3000, 800 if seed % 2 else 140)).tolist()
    total = torch.zeros(size)
    for tile_slice, weights in tiling.compute_tiles(size, tile):
        total[tile_slice] += weights
        assert len(weights) <= tile + 16
    assert_allclose(total, 1, atol=1e-6)


@pytest.mark.parametrize("method", ["jcnp", "fwm", "jointnet"])
def test_predict_leaves_no_seam_between_tiles(method):
    depth, guide = make_scene(300, 340)
    full, tiled = (
        jb.apply(depth[7::8, 7::8], guide, method, sampling="nearest-last", tile=tile) for tile in (768, 160)
    )
    error, difference = np.sqrt(np.mean((full - depth) ** 2)), tiled - full
    assert 0 < np.sqrt(np.mean(difference**2)) < 0.1 * error
    # A seam is a step along an entire row or column. A quarter of an 8-bit level is invisible.
    assert (
        max(np.median(abs(np.diff(difference, axis=axis)), axis=1 - axis).max() for axis in (0, 1))
        < np.ptp(depth) / 1000
    )


def test_explain_plots_figure_for_guide_pixel(run_command, run_failing_command):
    depth, guide = make_scene(24, 32)
    jb.write("depth.npy", depth[::4, ::4])
    jb.write("guide.png", guide)
    command = ("explain", "depth.npy", "--guide", "guide.png", "--pixel")
    assert "outside the guide" in run_failing_command(*command, 5, 24, "-o", "figure.png")
    assert "is an input" in run_failing_command(*command, 5, 5, "-o", "guide.png", "--force")
    assert run_command(*command, 31, 5, "-o", "figure.png").status == 0
    assert jb.read("figure.png").shape[:2] == (800, 1300)
