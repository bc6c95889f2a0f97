"""The filter modules."""

import io
from functools import partial

import pytest
import torch
from support.operator_cases import DEVICES, GPU_MARKS
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import jointbench as jb
from jointbench import nn

SIGMAS = {"sigma_space": 1.5, "sigma_color": 0.2}
FILTERS = {
    "guided": (nn.GuidedFilter, {"radius": 2, "eps": 1e-2}),
    "bilateral": (nn.JointBilateralFilter, {"radius": 2, **SIGMAS}),
    "jbu": (nn.JointBilateralUpsample, {"radius": 2, **SIGMAS}),
}
parametrize_filters = pytest.mark.parametrize("name", FILTERS)
parametrize_devices = pytest.mark.parametrize("device", DEVICES)


def make_module(name, **options):
    module_class, params = FILTERS[name]
    return module_class(**params | options)


def make_inputs(device="cpu", target_shape=(5, 6), guide_shape=(15, 22), channel_count=2):
    generator = torch.Generator().manual_seed(0)
    shapes = [(2, channel_count, *target_shape), (2, 3, *guide_shape)]
    return tuple(torch.rand(shape, generator=generator).to(device) for shape in shapes)


@parametrize_devices
@parametrize_filters
@pytest.mark.parametrize("target_shape", [(5, 6), (15, 22)])
def test_module_matches_apply_on_arrays(name, device, target_shape):
    target, guide = make_inputs(target_shape=target_shape)
    actual = make_module(name)(target.to(device), guide.to(device)).cpu()
    arrays = [tensor[1].permute(1, 2, 0).numpy() for tensor in (target, guide)]
    expected = jb.apply(*arrays, name, clip=False, **FILTERS[name][1])
    assert_close(actual[1].permute(1, 2, 0), torch.from_numpy(expected), atol=1e-4, rtol=0)


@parametrize_filters
def test_module_is_accurate_for_tiny_target_values(name):
    target, guide = make_inputs()
    module = make_module(name)
    assert_close(module(target * 1e-8, guide) * 1e8, module(target, guide), atol=1e-4, rtol=0)


@parametrize_filters
def test_learnable_module_recovers_constants(name):
    target, guide = make_inputs(target_shape=(15, 22))
    constants = {key: value for key, value in FILTERS[name][1].items() if key != "radius"}
    expected = make_module(name)(target, guide)
    module = make_module(name, learnable=True, **{key: 1.5 * value for key, value in constants.items()})
    optimizer = torch.optim.LBFGS(module.parameters(), line_search_fn="strong_wolfe")

    def compute_loss():
        optimizer.zero_grad()
        loss = (module(target, guide) - expected).square().sum()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    assert {key: getattr(module, key).item() for key in constants} == pytest.approx(constants, rel=0.02)
    assert not list(make_module(name).parameters())


@parametrize_devices
@parametrize_filters
def test_module_keeps_float32_precision_under_autocast(name, device):
    target, guide = make_inputs(device)
    module = make_module(name, learnable=True).to(device)
    half_target = target.bfloat16().requires_grad_()
    with torch.autocast(device, torch.bfloat16):
        output, half_output = module(target, guide), module(half_target, guide)
    assert_close(output, module(target, guide))
    assert_close(half_output, module(half_target.float(), guide).bfloat16())
    half_output.sum().backward()
    assert half_target.grad.float().sum().item() == pytest.approx(output.numel(), rel=0.01)


@parametrize_filters
@pytest.mark.parametrize(
    ("device", "backend"),
    [
        ("cpu", "aot_eager"),
        pytest.param("cpu", "inductor", marks=pytest.mark.slow),
        pytest.param("cuda", "aot_eager", marks=GPU_MARKS),
    ],
)
def test_module_compiles_to_one_graph(name, device, backend):
    module = make_module(name, learnable=True).to(device)
    inputs = [tensor.requires_grad_() for tensor in make_inputs(device)]
    results = []
    for function in (torch.compile(module, fullgraph=True, backend=backend), module):
        output = function(*inputs)
        results.append([output, *torch.autograd.grad(output.square().sum(), [*inputs, *module.parameters()])])
    assert_close(*results, atol=1e-3, rtol=1e-3)


@parametrize_filters
def test_exported_module_accepts_other_sizes(name):
    module = make_module(name, learnable=True)
    sizes = dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO)
    stream = io.BytesIO()
    torch.export.save(torch.export.export(module, make_inputs(), dynamic_shapes=(sizes, sizes)), stream)
    stream.seek(0)
    inputs = [tensor.repeat(2, 1, 1, 1) for tensor in make_inputs(target_shape=(4, 7), guide_shape=(17, 20))]
    assert_close(torch.export.load(stream).module()(*inputs), module(*inputs))


@parametrize_filters
def test_module_supports_function_transforms(name):
    target, guide = make_inputs()
    apply_filter = partial(make_module(name), guide=guide)
    # Each filter is linear in the target.
    assert_close(*torch.func.jvp(apply_filter, (target,), (target,)))
    assert_close(torch.func.vmap(apply_filter)(target[None])[0], apply_filter(target), atol=1e-4, rtol=0)


@parametrize_filters
def test_module_reads_no_tensor_values_on_other_devices(name):
    inputs = [tensor.requires_grad_() for tensor in make_inputs("meta")]
    make_module(name, learnable=True).to("meta")(*inputs).sum().backward()
    assert [tensor.grad.shape for tensor in inputs] == [tensor.shape for tensor in inputs]


@pytest.mark.parametrize("name", [pytest.param(name, marks=GPU_MARKS) for name in FILTERS])
@pytest.mark.parametrize("learnable", [False, True])
def test_module_never_synchronizes_with_cuda(name, learnable):
    module = make_module(name, learnable=learnable).cuda()
    inputs = [tensor.requires_grad_() for tensor in make_inputs("cuda")]
    torch.cuda.set_sync_debug_mode("error")
    try:
        module(*inputs).sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(tensor.grad.isfinite().all() for tensor in inputs)


class _Float64Detector(TorchDispatchMode):
    has_float64 = False

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.has_float64 |= getattr(result, "dtype", None) == torch.float64
        return result


@pytest.mark.parametrize("is_mps", [False, True])
def test_guided_filter_uses_float64_for_small_eps_except_on_mps(monkeypatch, is_mps):
    monkeypatch.setattr(torch.Tensor, "is_mps", is_mps)
    with _Float64Detector() as detector:
        nn.GuidedFilter(2, 1e-6)(*make_inputs("meta"))
    assert detector.has_float64 != is_mps


def test_upsampling_ignores_samples_without_confidence():
    _, guide = make_inputs()
    confidence = torch.ones(2, 1, 5, 6)
    confidence[:, :, 2, 3] = 0
    output = make_module("jbu", sigma_color=1)(confidence, guide, confidence)
    assert_close(output, torch.ones_like(output))


@parametrize_filters
def test_module_converts_integer_inputs(name):
    target, guide = ((255 * tensor).byte() for tensor in make_inputs())
    assert_close(make_module(name)(target, guide), make_module(name)(target.float(), guide / 255))


@parametrize_filters
def test_module_accepts_empty_batch(name):
    target, guide = (tensor[:0].requires_grad_() for tensor in make_inputs())
    output = make_module(name)(target, guide)
    output.sum().backward()
    assert output.shape == (0, 2, 15, 22)


@pytest.mark.parametrize(
    ("target", "guide", "message"),
    [
        (torch.ones(4, 4), torch.ones(1, 3, 8, 8), "target must be an NxCxHxW"),
        (torch.ones(1, 2049, 1, 1), torch.ones(1, 3, 8, 8), "target may have at most 2048"),
        (torch.ones(1, 1, 4, 4), torch.ones(1, 17, 8, 8), "guide may have at most 16"),
        (torch.ones(1, 3, 8, 8), torch.ones(1, 1, 4, 4), "at most its height and width"),
        (torch.ones(2, 1, 4, 4), torch.ones(1, 3, 8, 8), "batch size"),
        (torch.ones(1, 1, 4, 4), torch.ones(1, 3, 8, 8).long(), "guide must be uint8"),
    ],
)
def test_module_rejects_invalid_inputs(target, guide, message):
    with pytest.raises(jb.InputError, match=message):
        make_module("guided")(target, guide)


@pytest.mark.parametrize(("name", "option"), [("guided", "eps"), ("bilateral", "radius"), ("jbu", "sigma_color")])
def test_module_rejects_negative_constant(name, option):
    with pytest.raises(jb.InputError, match=option):
        make_module(name, **{option: -1})
