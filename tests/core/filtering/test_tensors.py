"""The torch path against the NumPy path, on the CPU and, where there is one, on a GPU."""

from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support.factories import make_scene, write_scene_directory

import jointbench as jb
from jointbench.learned.inference import predictor

CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"))
# Naming the CPU by its index takes the path that a GPU would.
DEVICES = ["cpu:0", CUDA]
LOCAL_FILTERS = ["guided", "jbu", "bilateral"]
NETWORKS = ["jcnp:exact=true", "fwm:exact=true", "jointnet:exact=true"]


def make_batch(images, device="cpu"):
    return torch.tensor(np.stack([np.atleast_3d(image) for image in images])).permute(0, 3, 1, 2).to(device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", [*LOCAL_FILTERS, *NETWORKS, "guided:published", "guided:eps=1e-7", "mrf", "bicubic"])
@pytest.mark.parametrize(("scale", "is_gray"), [(4, False), (3, True), (1, False)])
def test_batch_matches_arrays(device, method, scale, is_gray):
    targets, guides = [], []
    for seed in (0, 1):
        depth, guide = make_scene(30, 37, seed)
        targets.append(np.dstack([depth, -depth / (1 + seed)])[::scale, ::scale])
        guides.append(guide[..., :1] if is_gray else guide)
    targets[1][2, 3:5] = np.nan
    result = jb.apply(make_batch(targets, device), make_batch(guides, device), method, device=device)
    assert result.device.type == torch.device(device).type
    expected = make_batch([jb.apply(*pair, method, device="cpu") for pair in zip(targets, guides, strict=True)])
    assert_allclose(result.cpu(), expected, atol=0.3 if device != "cuda" else 3)


@pytest.mark.parametrize("method", ["guided", "jbu", "dncnn:exact=true", "fwm:exact=true"])
@pytest.mark.parametrize("sigma", [20, None])
def test_denoising_uses_noise_level_of_each_item_and_channel(method, sigma):
    depth, guide = make_scene(24, 28)
    noise = np.random.default_rng(0).normal(0, 20, (2, 24, 28, 2))
    targets = [np.dstack([depth / 5, depth]) + noise[0], np.dstack([depth, depth / 3]) + noise[1]]
    result = jb.apply(make_batch(targets), make_batch([guide, guide]), method, sigma=sigma, device="cpu:0")
    assert_allclose(result, make_batch([jb.apply(target, guide, method, sigma=sigma) for target in targets]), atol=0.3)


def test_upsampling_scales_sigma_for_each_item():
    depth, guide = make_scene(24, 28)
    targets = [gain * depth[::4, ::4] + np.random.default_rng(0).normal(0, 20, (6, 7)) for gain in (1, 0.1)]
    method = "jointnet:exact=true"
    result = jb.apply(make_batch(targets), make_batch([guide, guide]), method, sigma=20, device="cpu:0")
    assert_allclose(result, make_batch([jb.apply(target, guide, method, sigma=20) for target in targets]), atol=0.3)


@pytest.mark.parametrize("method", LOCAL_FILTERS)
@pytest.mark.parametrize("convert", [lambda a: a, lambda a: a / 255, lambda a: a * 3.0, lambda a: a.astype(np.uint16)])
def test_self_guided_tensor_matches_array(method, convert):
    image = convert(make_scene(20, 24)[1])
    expected = make_batch([jb.apply(image, method=method, sigma=image.std() / 5)])
    for device in ("cpu:0", "auto"):
        result = jb.apply(make_batch([image]), method=method, sigma=image.std() / 5, device=device)
        assert_allclose(result, expected, rtol=2e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", [*LOCAL_FILTERS, *NETWORKS, "mrf", "tgv"])
def test_run_on_device_matches_cpu(device, method):
    on_device, on_cpu = (
        jb.run(write_scene_directory(count=1), method, scales=4, device=name, force=True) for name in (device, "cpu")
    )
    assert (on_device["key"][0] != on_cpu["key"][0]) == (device == "cuda")  # the key holds the resolved device
    assert on_device["rmse"][0] == pytest.approx(on_cpu["rmse"][0], rel=2e-3)


@pytest.mark.parametrize("method", LOCAL_FILTERS)
def test_local_filter_passes_gradcheck(method):
    torch.manual_seed(0)
    target, guide = (
        torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in ((2, 2, 3, 4), (2, 3, 6, 8))
    )
    hole = torch.where(torch.arange(12).view(3, 4) == 5, torch.nan, 0)
    assert torch.autograd.gradcheck(
        lambda t, g: jb.apply(t + hole, g, method, device="cpu:0"), (target, guide), fast_mode=True
    )


@pytest.mark.parametrize("radius", [0, 2, 9])
def test_guided_derivatives_in_float32_match_float64(radius):
    torch.manual_seed(radius)
    tensors = [torch.rand(shape, dtype=torch.float64) for shape in ((2, 2, 3, 4), (2, 3, 6, 8))]

    def compute_derivatives(dtype):
        inputs = [tensor.to(dtype, copy=True).requires_grad_() for tensor in tensors]
        guided = partial(jb.apply, method="guided", radius=radius, eps=1e-2, device="cpu:0")
        first = torch.autograd.grad(guided(*inputs).square().sum(), inputs, create_graph=True)
        second = torch.autograd.grad(sum(part.square().sum() for part in first), inputs)
        jacobians = [mode(guided)(*inputs) for mode in (torch.func.jacrev, torch.func.jacfwd)]
        return [part.detach().double() for part in (*first, *second, *jacobians)]

    for actual, expected in zip(compute_derivatives(torch.float32), compute_derivatives(torch.float64), strict=True):
        assert_allclose(actual, expected, atol=1e-3 * (1 + expected.abs().max()))


@pytest.mark.parametrize("method", NETWORKS)
def test_network_gradient_matches_finite_difference(method):
    depth, guide = make_scene(32, 32)
    tensors = [
        make_batch([depth[::4, ::4] / 1000]).requires_grad_(),
        make_batch([guide / np.float32(255)]).requires_grad_(),
    ]

    def compute_loss(target, guide_rgb):
        return (jb.apply(target, guide_rgb, method).double() - make_batch([depth / 1000])).square().sum()

    for index, gradient in enumerate(torch.autograd.grad(compute_loss(*tensors), tensors)):
        step = 3e-4 * gradient / gradient.norm()
        forward_loss, backward_loss = (
            compute_loss(*(x + sign * step if i == index else x for i, x in enumerate(tensors))) for sign in (1, -1)
        )
        assert (forward_loss - backward_loss).item() == pytest.approx(6e-4 * gradient.norm().item(), rel=0.1)


@pytest.mark.parametrize(
    ("target", "guide", "method", "message"),
    [
        (torch.ones(4, 4), torch.ones(8, 8), "guided", "NxCxHxW"),
        (torch.ones(1, 1, 4, 4), np.ones((8, 8)), "guided", "NxCxHxW"),
        (torch.ones(2, 1, 4, 4), torch.ones(1, 3, 8, 8), "guided", "one batch size"),
        (torch.ones(1, 1, 4, 4), torch.full((1, 3, 8, 8), 255.0), "guided", r"in \[0, 1\]"),
        (torch.ones(1, 1, 4, 4), torch.rand(1, 17, 8, 8), "guided", "at most 16 channels"),
        (torch.ones(1, 1, 4, 4, dtype=torch.complex64), torch.ones(1, 3, 8, 8), "guided", "real"),
        (torch.full((1, 1, 4, 4), torch.nan), torch.ones(1, 3, 8, 8), "guided", "all holes"),
        (torch.ones(1, 1, 4, 4, requires_grad=True), torch.ones(1, 3, 8, 8), "mrf", "not differentiable"),
    ],
)
def test_apply_rejects_invalid_tensors(target, guide, method, message):
    with pytest.raises(jb.InputError, match=message):
        jb.apply(target, guide, method, device="cpu:0")


@pytest.mark.parametrize(("max_tile_width", "status"), [(200, "ok"), (50, "failed")])
def test_out_of_memory_reduces_tile_size_or_fails_row(monkeypatch, max_tile_width, status):
    encode = predictor.encode_inputs

    def encode_with_memory_limit(batch, rows, columns, degradation):
        torch.empty(1 << 60 if columns.stop - columns.start > max_tile_width else 1, dtype=torch.uint8)
        return encode(batch, rows, columns, degradation)

    monkeypatch.setattr(predictor, "encode_inputs", encode_with_memory_limit)
    rows = jb.run(write_scene_directory(count=1, size=(48, 320)), ["fwm", "bicubic"], scales=4)
    assert list(rows["status"]) == [status, "ok"]


@pytest.mark.parametrize("device", ["auto", *DEVICES])
@pytest.mark.parametrize("option", ["sentinel", "mask", "confidence", "max_hole", "sharp", "scale_vectors", "infrared"])
def test_batch_matches_arrays_under_option(device, option):
    depths, guides = zip(*(make_scene(seed=seed) for seed in (0, 1)), strict=True)
    targets = [depth[::4, ::4] for depth in depths]
    masks = [target < 1500 for target in targets]
    if option == "sentinel":
        targets[1] = np.where(masks[1], -9999, targets[1])
    if option == "infrared":
        guides = [np.dstack([guide, guide[::-1, :, 0]]) for guide in guides]
    maps = {"mask": {"holes": masks}, "max_hole": {"holes": masks}, "confidence": {"confidence": targets}}.get(
        option, {}
    )
    options = {"max_hole": {"max_hole": 3}, "sharp": {"sharp": True}, "scale_vectors": {"scale_vectors": True}}.get(
        option, {}
    )
    location = "cpu" if device == "auto" else device
    batch_options = options | {name: make_batch(arrays, location) for name, arrays in maps.items()}
    actual = jb.apply(make_batch(targets, location), make_batch(guides, location), device=device, **batch_options)
    for index, item in enumerate(actual.cpu()):
        item_options = options | {name: arrays[index] for name, arrays in maps.items()}
        expected = jb.apply(targets[index], guides[index], **item_options)
        assert np.isclose(item[0], expected, rtol=1e-3, equal_nan=True).mean() > 0.999


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("method", ["guided", "djf:exact=true"])
def test_result_dtype_is_independent_of_gradients(dtype, method):
    target, guide = torch.rand(1, 1, 4, 4).to(dtype), torch.rand(1, 3, 16, 16)
    results = [jb.apply(target.clone().requires_grad_(enabled), guide, method) for enabled in (False, True)]
    assert {result.dtype for result in results} == {torch.promote_types(dtype, torch.float32)}


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda batch: batch.upsampled() * torch.nan, {}, "returned NaN"),
        (lambda batch: batch.target, {}, "returned shape"),
        (lambda batch: None, {}, "returned NoneType"),
        (lambda batch: batch.upsampled(), {"holes": "zero"}, "holes must be"),
        (lambda batch: batch.upsampled(), {"holes": torch.zeros(3, 1, 4, 4, dtype=torch.bool)}, "holes has shape"),
        (lambda batch: batch.upsampled(), {"labels": True}, "not differentiable"),
    ],
)
def test_gradient_path_rejects_invalid_output_and_options(function, options, message):
    jb.method("custom", differentiable=True)(function)
    with pytest.raises(jb.InputError, match=message):
        jb.apply(torch.rand(1, 1, 4, 4, requires_grad=True), torch.rand(1, 3, 8, 8), "custom", **options)


def test_clip_holds_with_gradients():
    depth, guide = make_scene()
    target = make_batch([np.roll(depth, 3)[::4, ::4]]).requires_grad_()
    unclipped, clipped = (jb.apply(target, make_batch([guide]), eps=1e-4, clip=clip) for clip in (False, True))
    assert unclipped.min() < target.min() <= clipped.min()
    clipped.mean().backward()
    assert target.grad.sum().item() == pytest.approx(
        1, rel=1e-3
    )  # adding a constant to the target adds it to the result
