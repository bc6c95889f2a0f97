"""Triton's interpreter accepts code that its compiler rejects, so compile each launch for a GPU, without one."""

import pytest
import torch
from support.operator_cases import OPERATOR_NAMES, call_operator, make_arguments

from jointbench.baselines.operators import dispatch

triton = pytest.importorskip("triton")

POINTER_TYPES = {torch.float32: "*fp32", torch.float64: "*fp64"}


@pytest.mark.slow
@pytest.mark.parametrize("name", OPERATOR_NAMES)
@pytest.mark.parametrize(
    "case",
    [
        {"channel_count": 1, "radius": 5},
        {"channel_count": 35, "guide_count": 1, "shape": (1, 1), "dtype": torch.float64},
        {"channel_count": 3, "guide_count": 2, "radius": 0},
    ],
    ids=str,
)
def test_triton_kernels_compile_for_sm_90(monkeypatch, name, case):
    binaries = []

    def compile_launch(kernel, *arguments, grid, warmup, **keywords):
        values = dict(zip(kernel.arg_names, arguments, strict=False)) | keywords
        constants = {param.name: values[param.name] for param in kernel.params if param.is_constexpr}
        signature = {
            key: "constexpr" if key in constants else POINTER_TYPES.get(getattr(values[key], "dtype", None), "i32")
            for key in kernel.arg_names
        }
        target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
        binaries.append(triton.compile(triton.compiler.ASTSource(kernel, signature, constants), target).asm["cubin"])

    monkeypatch.setattr(dispatch, "uses_triton", lambda tensor: True)
    monkeypatch.setattr(triton.runtime.JITFunction, "run", compile_launch)
    output = call_operator(name, *make_arguments(name, **case))
    forward_count = len(binaries)
    output.sum().backward()
    assert 0 < forward_count < len(binaries)
    assert all(binary.startswith(b"\x7fELF") for binary in binaries)
