"""`jointbench export-model`, checked in ONNX Runtime in a process without torch."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.depth_cases import SCALE, make_depth_cases

import jointbench as jb

pytest.importorskip("onnxscript")
pytest.importorskip("onnxruntime")

INFERENCE_SCRIPT = """
import sys
sys.modules["torch"] = None
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
inputs = np.load("inputs.npz")
guides = [inputs["guide"].transpose(2, 0, 1)[None] / np.float32(divisor) for divisor in (1, 255)]
feeds = [{"depth": depth[None, None], "guide": guides[index % 2]} for index, depth in enumerate(inputs["depths"])]
np.save("outputs.npy", [session.run(["output"], feed)[0][0, 0] for feed in feeds])
"""
SLOW_METHODS = ["guided", "jbu", "bilateral", "jcnp", "fwm", "djf", "djfr", "fdkn"]


def run_onnx_model(depths, guide):
    np.savez("inputs.npz", depths=depths, guide=guide)
    subprocess.run([sys.executable, "-c", INFERENCE_SCRIPT], check=True)
    return np.load("outputs.npy")


@pytest.mark.parametrize("method", ["jointnet", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_METHODS)])
def test_exported_model_matches_apply(run_command, method):
    cases, guide = make_depth_cases()
    result = run_command("export-model", method, "--size", "128x96", "--scale", SCALE, "-o", "model.onnx")
    assert (result.status, result.err) == (0, "")
    assert [path.name for path in Path().glob("*.onnx*")] == ["model.onnx"]
    options = {} if method in ("guided", "jbu", "bilateral") else {"exact": True, "device": "cpu"}
    for (name, target), actual in zip(cases.items(), run_onnx_model(list(cases.values()), guide), strict=True):
        expected = jb.apply(target, guide, method, **options)
        assert_allclose(actual, expected, atol=1e-3 * np.ptp(expected), err_msg=name)


@pytest.mark.slow
def test_exported_filter_denoises_at_scale_1_in_float64(run_command):
    cases, guide = make_depth_cases()
    targets, guide = [cases["noisy"], cases["zero holes"]], guide[::SCALE, ::SCALE]
    method = "guided:radius=2,eps=1e-7"
    assert run_command("export-model", method, "--size", "32x24", "--scale", 1, "-o", "model.onnx").status == 0
    assert_allclose(run_onnx_model(targets, guide), [jb.apply(target, guide, method) for target in targets], atol=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mrf"], "cannot be exported"),
        (["dncnn"], "does not upsample"),
        (["dmsg"], "cannot be exported"),
        (["jointnet:tile=256"], "tile"),
        (["jointnet", "--scale", "0"], "scale must be"),
        (["jointnet", "--size", "99999x99999"], "size must be"),
        (["jointnet", "--size", "large"], "--size"),
        (["jbu:radius=9"], "radius=4"),
        (["guided", "--scale", "1"], "give each parameter"),
        (["guided", "-o", "model.png"], ".onnx"),
    ],
)
def test_export_model_rejects_invalid_arguments(run_failing_command, arguments, message):
    assert message in run_failing_command("export-model", "-o", "model.onnx", *arguments)
    assert not list(Path().glob("*.onnx"))


def test_export_model_keeps_existing_file(run_failing_command):
    Path("model.onnx").write_text("existing")
    assert "--force" in run_failing_command("export-model", "guided", "-o", "model.onnx")
    assert Path("model.onnx").read_text() == "existing"
