"""The layers beside kornia on a CUDA device: time by events, and the allocator's peak above the inputs."""

import statistics
from functools import partial

import pytest
import torch
from support import timing
from support.operator_cases import GPU_MARKS
from torch.nn import functional

from jointbench import nn

pytestmark = GPU_MARKS

ROUND_COUNT = 11


def measure_call(function):
    """Return the median milliseconds and the peak megabytes of a warm call, and its result."""
    function()
    durations = []
    for _ in range(ROUND_COUNT):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda.synchronize()
        start.record()
        function()
        end.record()
        end.synchronize()
        durations.append(start.elapsed_time(end))
    torch.cuda.reset_peak_memory_stats()
    initial_bytes = torch.cuda.memory_allocated()
    result = function()
    return statistics.median(durations), (torch.cuda.max_memory_allocated() - initial_bytes) / 1e6, result


def compare_calls(gpu_rows, job_name, project_function, peer_name, peer_function):
    project_ms, project_mb, project_result = measure_call(project_function)
    peer_ms, peer_mb, peer_result = measure_call(peer_function)
    gpu_rows.append(
        f"| {job_name} | {project_ms:.2f} | {project_mb:.0f} | {peer_name} | {peer_ms:.2f} | {peer_mb:.0f} "
        f"| {peer_ms / project_ms:.1f} | {peer_mb / project_mb:.1f} |"
    )
    return project_result, peer_result


@pytest.fixture(autouse=True)
def disable_tf32(monkeypatch):
    """kornia's box filter is a convolution, whose variances TF32 would corrupt."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.mark.parametrize("name", ["guided", "bilateral"])
def test_layer_forward_matches_kornia(gpu_rows, name):
    inputs = timing.load_tensors("1920x1080", "cuda")
    layer, peer = (partial(function, *inputs) for function in timing.make_layer_and_kornia_filter(name))
    actual, expected = compare_calls(gpu_rows, f"{name}, forward, radius 5, 1920x1080", layer, "kornia", peer)
    timing.assert_interiors_close([actual], [expected])


@pytest.mark.parametrize("name", ["guided", "bilateral"])
def test_layer_gradients_match_kornia(gpu_rows, name):
    inputs = timing.load_tensors("1920x1080", "cuda")
    functions = timing.make_layer_and_kornia_filter(name)
    layer, peer = (partial(timing.run_forward_and_backward, function, *inputs) for function in functions)
    job_name = f"{name}, forward and backward, radius 5, 1920x1080"
    timing.assert_interiors_close(*compare_calls(gpu_rows, job_name, layer, "kornia", peer))


def test_feature_upsampling_matches_cpu(gpu_rows):
    features, guide = timing.make_feature_inputs("cuda")
    layer = nn.JointBilateralUpsample(2, 0.5, 0.1)
    peer = partial(functional.interpolate, features, guide.shape[2:], mode="bilinear")
    job_name = "jbu, 384 channels, radius 2, 32x32 to 448x448"
    actual, _ = compare_calls(gpu_rows, job_name, partial(layer, features, guide), "bilinear interpolate", peer)
    expected = torch.func.vmap(layer)(features[None, :, -2:].cpu(), guide[None].cpu())[0]  # the plain torch version
    torch.testing.assert_close(actual[:, -2:].cpu(), expected, atol=1e-3, rtol=0)
