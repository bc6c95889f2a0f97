"""The network modules, and the static versions of the steps of `apply`, against the NumPy versions."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.depth_cases import SCALE, convert_to_batch, make_depth_cases
from support.factories import make_scene
from support.operator_cases import DEVICES, GPU_MARKS
from torch.testing import assert_close

import jointbench as jb
from jointbench import nn
from jointbench.image import holes, local_bounds
from jointbench.learned.inference import estimation as array_estimation
from jointbench.learned.inputs import UNKNOWN_SIGMA
from jointbench.nn import estimation, steps

CASES, GUIDE = make_depth_cases()


def make_inputs(*case_names, device="cpu"):
    targets = convert_to_batch(*(CASES[name] for name in case_names))
    return targets.to(device), convert_to_batch(*[GUIDE] * len(case_names)).to(device) / 255


@pytest.mark.parametrize("seed", range(12))
def test_prepared_target_matches_numpy_fill_and_bounds(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 45, 2).tolist())
    target = rng.random((*shape, 1 + seed % 2), np.float32)
    valid_mask = rng.random(shape) < [0.02, 0.5, 0.95][seed % 3]
    valid_mask[: shape[0] // 2, : shape[1] // 2] = False
    valid_mask[-1, -1] = True
    batch = convert_to_batch(np.where(valid_mask[..., None], target, np.nan))
    prepared = steps.prepare_target(batch, shape, jb.Sampling(1, 0), None)
    actual = (steps.restore_unit(prepared.values, prepared, clip=False), prepared.lower_bound, prepared.upper_bound)
    expected = (holes.fill_holes(target, valid_mask), *local_bounds.compute_local_bounds(target, valid_mask))
    assert_allclose(torch.cat(actual), convert_to_batch(*expected), atol=1e-6)


def test_estimates_match_numpy_versions():
    prepared = steps.prepare_target(make_inputs(*CASES)[0], GUIDE.shape[:2], jb.Sampling(SCALE, 1.5), "auto")
    items = list(zip(prepared.values[:, 0].numpy(), prepared.valid_mask[:, 0].numpy(), strict=True))
    sigmas = [array_estimation.estimate_white_noise_sigma(*item) for item in items]
    point_flags = [array_estimation.is_point_sampled(*item) for item in items]
    assert min(sigmas) == UNKNOWN_SIGMA < max(sigmas)
    assert set(point_flags) == {False, True}
    assert_allclose(estimation.estimate_white_noise_sigma(*prepared[:2]).flatten(), sigmas, rtol=1e-4)
    assert_array_equal(estimation.detect_point_sampling(*prepared[:2]).flatten(), point_flags)


@pytest.mark.parametrize("device", DEVICES)
def test_jointnet_matches_apply(monkeypatch, device):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    outputs = nn.JointNet(SCALE).to(device)(*make_inputs(*CASES, device=device)).cpu()
    for (name, target), actual in zip(CASES.items(), outputs, strict=True):
        expected = jb.apply(target, GUIDE, "jointnet:exact=true", device="cpu")
        assert_allclose(actual[0], expected, atol=2e-4 * np.ptp(expected), err_msg=name)


@pytest.mark.parametrize("name", ["jointnet", "djf"])
def test_upsampler_matches_apply_with_tiles_and_channels(name):
    depth, guide = make_scene(12, 900)
    target = np.dstack([depth, -depth / 3])[3::4, 3::4]
    module = nn.PretrainedUpsampler(name, 4, sampling="nearest-last", clip=False)
    actual = module(convert_to_batch(target), convert_to_batch(guide[..., 0]))
    expected = jb.apply(target, guide[..., 0], name, exact=True, sampling="nearest-last", clip=False, device="cpu")
    assert_allclose(actual, convert_to_batch(expected), atol=0.1)


def test_jointnet_returns_zeros_for_frame_without_valid_samples():
    output = nn.JointNet(2, holes=7)(torch.full((1, 1, 2, 3), 7.0), torch.rand(1, 3, 4, 6))
    assert_close(output, torch.zeros(1, 1, 4, 6))


def test_learnable_jointnet_has_finite_gradients_and_own_weights():
    inputs = [tensor.requires_grad_() for tensor in make_inputs("sparse")]
    module = nn.JointNet(SCALE, learnable=True)
    module(*inputs).square().mean().backward()
    assert all(tensor.grad.isfinite().all() and tensor.grad.any() for tensor in [*inputs, module.network.first.weight])
    module.network.first.weight.data.zero_()
    frozen_weight = nn.JointNet(SCALE).network.first.weight
    assert frozen_weight.any()
    assert not frozen_weight.requires_grad


@pytest.mark.parametrize("device", DEVICES)
def test_jointnet_keeps_depth_precision_under_autocast(device):
    module = nn.JointNet(SCALE).to(device)
    target, guide = (
        tensor[..., : 8 * size, : 8 * size]
        for tensor, size in zip(make_inputs("noisy", device=device), (1, SCALE), strict=True)
    )
    with torch.autocast(device, torch.bfloat16):
        actual = module(target, guide)
    assert_close(actual, module(target, guide), atol=0, rtol=3e-3)


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=GPU_MARKS)])
def test_jointnet_never_synchronizes_with_cuda(device):
    module = nn.JointNet(SCALE).to(device)
    inputs = make_inputs("zero holes", device=device)
    torch.cuda.set_sync_debug_mode("error")
    try:
        output = module(*inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert output.isfinite().all()


@pytest.mark.slow
@pytest.mark.parametrize("tracer", ["export", "compile"])
def test_traced_jointnet_follows_other_inputs(tracer):
    module = nn.JointNet(SCALE)
    if tracer == "export":
        traced = torch.export.export(module, make_inputs("averages")).module()
    else:
        traced = torch.compile(module, fullgraph=True, backend="aot_eager")
    for name in ("averages", "points", "zero holes"):
        assert_close(traced(*make_inputs(name)), module(*make_inputs(name)), atol=0.1, rtol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": 1}, "scale must be"),
        ({"scale": 2}, "scale=2 times"),
        ({"scale": 4, "holes": "zero"}, "holes must be"),
        ({"scale": 4, "sampling": "cubic"}, "sampling"),
    ],
)
def test_jointnet_rejects_invalid_arguments(options, message):
    with pytest.raises(jb.InputError, match=message):
        nn.JointNet(**options)(*make_inputs("averages"))
