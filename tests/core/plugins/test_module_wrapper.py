from pathlib import Path

import numpy as np
import pytest
import torch
from support.factories import make_scene, write_scene_directory
from torch import nn
from torch.nn import functional

import jointbench as jb


class ResidualModel(nn.Module):
    def __init__(self, gain=1.0):
        super().__init__()
        torch.manual_seed(0)
        self.gain = gain
        self.body = nn.Sequential(nn.Conv2d(4, 1, 3, padding=1), nn.BatchNorm2d(1), nn.Dropout(0.5))

    def forward(self, guide, upsampled):
        return upsampled + self.gain * self.body(torch.cat([guide, upsampled], 1))


class RecordingModel(nn.Module):
    def forward(self, target, upsampled, guide):
        self.arguments = target, upsampled, guide
        return functional.interpolate(target, scale_factor=4), "auxiliary output"


def test_wrap_module_matches_direct_call_in_eval_mode():
    depth, guide = make_scene()
    target = depth[::4, ::4]
    model = ResidualModel()
    model.body[1].eval()
    actual = jb.apply(target, guide, jb.wrap_module(model, "wrapped"), sampling="nearest-first")
    assert [layer.training for layer in model.body] == [True, False, True]

    jb.method("unclipped")(lambda problem: call_model(problem))

    def call_model(problem):
        with torch.no_grad():
            guide_tensor = torch.tensor(problem.guide).permute(2, 0, 1)[None]
            return model.eval()(guide_tensor, torch.tensor(problem.upsampled())[None, None])[0, 0].numpy()

    np.testing.assert_allclose(actual, jb.apply(target, guide, "unclipped", sampling="nearest-first"), rtol=1e-5)


def test_wrap_module_orders_normalizes_and_pads_inputs():
    depth, guide = make_scene(44, 52)
    model = RecordingModel()
    method = jb.wrap_module(model, "wrapped", ("target", "upsampled", "guide"), "imagenet", multiple=6)
    actual = jb.apply(depth[::4, ::4], guide, method)
    np.testing.assert_allclose(actual, np.kron(depth[::4, ::4], np.ones((4, 4))), rtol=1e-5)
    assert [tuple(tensor.shape[1:]) for tensor in model.arguments] == [(1, 12, 15), (1, 48, 60), (3, 48, 60)]
    expected_guide = (guide / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    np.testing.assert_allclose(model.arguments[2][0, :, :44, :52].permute(1, 2, 0), expected_guide, atol=1e-5)


def test_wrap_module_selects_module_by_scale_and_skips_other_scales():
    directory = write_scene_directory(count=1)
    jb.wrap_module({4: ResidualModel(gain=0), 8: ResidualModel()}, "wrapped")
    rows = jb.run([directory], ["wrapped", "bicubic"], scales=[2, 4, 8], jobs=1).set_index(["method", "scale"])
    assert rows.status["wrapped"].to_dict() == {2: "skipped", 4: "ok", 8: "ok"}
    assert rows.rmse["wrapped", 4] == pytest.approx(rows.rmse["bicubic", 4], rel=1e-4)
    assert rows.rmse["wrapped", 8] != pytest.approx(rows.rmse["bicubic", 8], rel=1e-2)


@pytest.mark.parametrize(
    "modify",
    [
        lambda model: model.body[0].weight.data.mul_(2),
        lambda model: model.body[1].running_mean.add_(1),
        lambda model: setattr(model, "gain", 2.0),
        lambda model: model.body.append(nn.ReLU()),
    ],
)
def test_wrap_module_recomputes_rows_after_module_changes(modify):
    directory = write_scene_directory(count=1)
    model = ResidualModel()
    jb.wrap_module(model, "wrapped")
    first, repeated = (jb.run([directory], ["wrapped"], scales=[4], jobs=1) for _ in range(2))
    assert repeated.seconds[0] == first.seconds[0]
    modify(model)
    assert jb.run([directory], ["wrapped"], scales=[4], jobs=1).rmse[0] != first.rmse[0]


def test_wrap_module_profile_counts_parameters_and_flops(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3])  # The worker process imports ResidualModel by name.
    row = jb.profile(jb.wrap_module(ResidualModel(), "wrapped"), sizes=[(32, 48)]).iloc[0]
    assert row.status == "ok", row.reason
    assert row.parameters == 4 * 9 + 1 + 2
    assert row.flops == 2 * 4 * 9 * 32 * 48


def test_wrap_module_propagates_gradients():
    target = torch.rand(1, 1, 8, 8, requires_grad=True)
    jb.apply(target, torch.rand(1, 3, 32, 32), jb.wrap_module(ResidualModel(), "wrapped")).sum().backward()
    assert target.grad.abs().min() > 0


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ({"module": ResidualModel}, "instance of torch.nn.Module"),
        ({"inputs": ("rgb", "upsampled")}, "'rgb'"),
        ({"inputs": "guide"}, "must include"),
        ({"inputs": ("upsampled",)}, "ResidualModel.forward"),
        ({"guide_normalization": "clip"}, "guide_normalization"),
        ({"multiple": 0}, "multiple"),
        ({"scales": [2.5]}, "scales"),
        ({"name": "bicubic"}, "bicubic"),
    ],
)
def test_wrap_module_rejects_invalid_argument(arguments, expected_text):
    with pytest.raises(jb.InputError, match=expected_text):
        jb.wrap_module(**{"module": ResidualModel(), "name": "wrapped"} | arguments)


def test_wrap_module_rejects_wrong_output_shape():
    depth, guide = make_scene()
    with pytest.raises(jb.InputError, match=r"shape \(1, 1, 12, 16\); expected"):
        jb.apply(depth[::4, ::4], guide, jb.wrap_module(nn.Identity(), "wrapped", inputs=["target"]))


def test_wrap_module_recomputes_rows_after_forward_is_redefined():
    directory = write_scene_directory(count=1)
    scores = []
    for gain in (1, 2):
        scope = {"__name__": "__main__", "nn": nn}
        exec(f"class Gain(nn.Module):\n    def forward(self, x):\n        return x * {gain}", scope)
        jb.wrap_module(nn.Sequential(scope["Gain"]()), "wrapped", inputs=["upsampled"])
        scores.append(jb.run([directory], ["wrapped"], scales=[4], jobs=1).rmse[0])
    assert scores[1] > 2 * scores[0]
