import numpy as np
import pytest
import torch
from support.factories import make_scene
from torch.testing import assert_close

import jointbench as jb
from jointbench.learned.inputs import encode_upsampling_inputs
from jointbench.learned.layers.sampling import apply_on_sample_grid
from jointbench.learned.models.nlrn import model as nlrn
from jointbench.learned.models.pac import model as pac
from jointbench.learned.models.tnrd import model as tnrd
from jointbench.learned.registry import get_network_spec


@pytest.mark.parametrize(
    ("name", "options", "published", "tolerance"),
    [
        ("djf", {}, 56_323, 0),
        ("djfr", {}, 56_323, 0),
        ("dmsg", {"scale": 8}, 454_000, 500),
        ("pac", {"scale": 4}, 183_489, 0),
        ("pac", {"scale": 8}, 221_937, 0),
        ("pac", {"scale": 16}, 260_385, 0),
        ("svlrm", {}, 371_650, 0),
        ("fdkn", {}, 690_000, 5000),
        ("dncnn", {}, 560_000, 5000),
        ("tnrd", {}, 5 * (48 * 48 + 48 * 63 + 1), 0),
    ],
)
def test_baseline_parameter_count_matches_paper(name, options, published, tolerance):
    assert abs(sum(p.numel() for p in get_network_spec(name).build(**options).parameters()) - published) <= tolerance


@pytest.mark.parametrize("offset", [0, 1, 3, 1.5])
@pytest.mark.parametrize("window", [(slice(0, 37), slice(0, 50)), (slice(5, 21), slice(18, 42))])
def test_sample_grid_alignment_puts_samples_at_multiples_of_scale(offset, window):
    depth, _ = make_scene(37, 50)
    target = torch.tensor(depth[int(offset) :: 4, int(offset) :: 4] / 2500)[None, None]
    inputs = encode_upsampling_inputs(target, torch.rand(1, 3, 37, 50), jb.Sampling(4, offset), *window)
    coordinates = torch.tensor(np.mgrid[window], dtype=torch.float32)[None]

    def compute_correction(low_resolution, aligned):
        assert aligned.shape[2:] == (4 * low_resolution.shape[2], 4 * low_resolution.shape[3])
        sample_coordinates = aligned[..., 4::4, 4::4].flatten()
        assert ((sample_coordinates - offset + 0.5) % 4 <= 1).all()
        assert_close(low_resolution, gather_contrast(aligned[..., ::4, ::4]))
        return aligned[:, :1] + 100 * aligned[:, 1:]

    def gather_contrast(indices):
        return inputs.target[0, 0][indices[:, :1].long() - window[0].start, indices[:, 1:].long() - window[1].start]

    expected = inputs.base + inputs.spread * (coordinates[:, :1] + 100 * coordinates[:, 1:])
    assert_close(apply_on_sample_grid(inputs, 4, coordinates, compute_correction), expected)


def test_pac_transposed_convolution_matches_equation():
    torch.manual_seed(0)
    layer, features, guide = (
        pac.PacConvTranspose2d().double(),
        torch.randn(1, 32, 3, 4).double(),
        torch.rand(1, 16, 6, 8).double(),
    )
    expected = layer.bias[:, None, None].repeat(1, 6, 8)
    for i, j, a, b in np.ndindex(3, 4, 5, 5):
        y, x = 2 * i + a - 2, 2 * j + b - 2
        if 0 <= y < 6 and 0 <= x < 8:
            weight = (-(guide[0, :, y, x] - guide[0, :, 2 * i, 2 * j]).square().sum() / 2).exp()
            expected[:, y, x] += weight * features[0, :, i, j] @ layer.weight[:, :, a, b]
    assert_close(layer.upsample_guided(features, guide)[0], expected)
    assert_close(layer.upsample_guided(features, torch.ones_like(guide)), layer(features))


def test_diffusion_stage_matches_equation():
    torch.manual_seed(0)
    stage, u, noisy = (
        tnrd.DiffusionStage(2.5).requires_grad_(False),
        torch.randn(1, 1, 20, 22),
        torch.randn(1, 1, 20, 22),
    )
    stage.filters += torch.randn(48, 48) / 4
    kernels = (torch.nn.functional.normalize(stage.filters) @ stage.basis).view(48, 1, 7, 7)
    assert kernels.sum((1, 2, 3)).abs().max() < 1e-5
    centers = torch.linspace(-12, 12, 63)
    gaussians = (-(((torch.conv2d(u, kernels)[..., None] - centers) / (24 / 62)) ** 2) / 2).exp()
    flux = (gaussians * stage.influence[:, None, None]).sum(-1) / gaussians.sum(-1)
    expected = u - torch.conv_transpose2d(flux, kernels) / 49 - 0.1 * (u - noisy)
    assert_close(stage(u, noisy)[..., 6:-6, 6:-6], expected[..., 6:-6, 6:-6], atol=2e-3, rtol=0)


@pytest.mark.parametrize("step", [0, 1, 5])
def test_window_attention_reads_one_window_of_43(step):
    torch.manual_seed(0)
    queries, keys, values = torch.randn(3, 1, 4, 2, 130)
    values.requires_grad_()
    result = nlrn.apply_window_attention(queries, keys, values, step)[0, :, 1, 65]
    support = torch.autograd.grad(result[0], values)[0][0, 0] != 0
    assert (support.sum(1).tolist(), support[1, 65]) == ([43, 43], True)
    assert_close(result, values[0][:, support] @ (queries[0, :, 1, 65] @ keys[0][:, support] / 2).softmax(0))
