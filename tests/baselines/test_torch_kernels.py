"""The torch kernels of the global methods, against the CPU kernels and without float64, which MPS lacks."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support import reference_filters
from support.factories import make_scene
from torch.overrides import TorchFunctionMode

import jointbench as jb
from jointbench.baselines.torch_kernels.grid_solver import solve_grid


class RejectFloat64(TorchFunctionMode):
    """Raises like MPS when an operation returns a float64 tensor."""

    call_count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.call_count += 1
        if isinstance(result, torch.Tensor) and result.dtype == torch.float64:
            raise TypeError(f"{function} returned float64")
        return result


@pytest.mark.parametrize("method", ["mrf", "tgv:steps=20"])
def test_torch_kernel_matches_cpu_kernel_without_float64(method):
    depth, guide = make_scene()
    with RejectFloat64() as mode:
        actual = jb.apply(depth[::4, ::4], guide, method, device="cpu:0")
    assert mode.call_count > 100
    assert_allclose(actual, jb.apply(depth[::4, ::4], guide, method), atol=1e-3 * np.ptp(depth))


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (40, 30)])
def test_solve_grid_matches_direct_solver_on_ill_conditioned_weights(shape):
    rng = np.random.default_rng(0)
    edge_weights = (10 ** rng.uniform(-6, 0, (2, *shape))).astype(np.float32)
    data_weights = (rng.random(shape) < 0.02).astype(np.float32)
    data_weights[0, 0] = 1
    rhs = data_weights[..., None] * rng.random((*shape, 2)) * (1, 0)
    actual = solve_grid(data_weights, edge_weights, rhs, np.ones_like(rhs), "cpu")
    assert_allclose(actual, reference_filters.solve_grid(data_weights, edge_weights, rhs), atol=1e-3)
