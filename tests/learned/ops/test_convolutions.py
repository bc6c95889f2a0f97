import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from jointbench.learned.ops import winograd_kernels
from jointbench.learned.ops.precision import use_fast_convolutions
from jointbench.learned.ops.winograd import WinogradMode


@pytest.mark.parametrize("seed", range(16))
def test_winograd_matches_float64_values_and_gradients(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    calls = []
    convolve_tiles = winograd_kernels.convolve_tiles
    monkeypatch.setattr(winograd_kernels, "convolve_tiles", lambda *arguments: calls.append(convolve_tiles(*arguments)))
    in_channels, out_channels = rng.choice([12, 16, 32, 49], 2).tolist()
    kernel_size = 5 if seed % 2 else 3
    batch_size, *size = rng.integers(1, (4, 5 if seed % 3 == 0 else 40, 40)).tolist()
    shapes = (batch_size, in_channels, *size), (out_channels, in_channels, kernel_size, kernel_size), (out_channels,)
    arguments = [torch.tensor(rng.standard_normal(shape)) for shape in shapes]
    output_gradient = torch.tensor(rng.standard_normal((batch_size, out_channels, *size)))

    def compute_output_and_gradients(dtype):
        leaves = [tensor.to(dtype).requires_grad_() for tensor in arguments]
        with WinogradMode():
            result = torch.nn.functional.conv2d(*leaves, padding=kernel_size // 2).relu_()
        return result, *torch.autograd.grad(result, leaves, output_gradient.to(dtype).where(result > 0.1, 0))

    for actual, expected in zip(*map(compute_output_and_gradients, (torch.float32, torch.float64)), strict=True):
        assert (actual - expected).norm() < 1e-4 * expected.norm()
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("option", "value"),
    [("stride", 2), ("padding", 0), ("dilation", 2), ("groups", 2), ("kernel_size", 7), ("padding_mode", "reflect")],
)
def test_winograd_mode_passes_unsupported_convolutions_to_torch(option, value):
    layer = torch.nn.Conv2d(32, 32, **{"kernel_size": 3, "padding": 1, option: value})
    image = torch.randn(1, 32, 9, 9)
    with WinogradMode():
        actual = layer(image)
    assert torch.equal(actual, layer(image))


def test_fast_convolutions_count_flops_of_direct_convolution():
    with FlopCounterMode(display=False) as counter, use_fast_convolutions(torch.device("cpu")):
        torch.nn.Conv2d(16, 32, 3, padding=1)(torch.zeros(1, 16, 8, 8))
    assert counter.get_total_flops() == 2 * 16 * 32 * 9 * 64
