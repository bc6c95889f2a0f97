"""Tests that `test_interpreted.py` runs in a process with Triton's interpreter, and with numba's compiler disabled."""

from functools import partial
from importlib.util import find_spec

import pytest
import torch
from support.operator_cases import OPERATOR_NAMES, assert_matches_plain_version, call_operator, make_arguments

from jointbench.baselines.operators import dispatch

parametrize_operators = pytest.mark.parametrize("name", OPERATOR_NAMES)


@pytest.fixture
def triton_on_cpu(monkeypatch):
    if not find_spec("triton"):
        pytest.skip("Triton is not installed")
    monkeypatch.setattr(dispatch, "uses_triton", lambda tensor: True)


@parametrize_operators
def test_numba_source_passes_gradcheck(name):
    arguments = make_arguments(name, dtype=torch.float64, batch_size=1, shape=(3, 4), radius=1)
    assert torch.autograd.gradcheck(partial(call_operator, name), arguments, fast_mode=True)
    assert torch.autograd.gradgradcheck(partial(call_operator, name), arguments, fast_mode=True)


@parametrize_operators
@pytest.mark.usefixtures("triton_on_cpu")
def test_triton_kernels_match_plain_version(name):
    assert_matches_plain_version(name, batch_size=1, channel_count=1, shape=(5, 30), radius=1)


@pytest.mark.slow
@parametrize_operators
@pytest.mark.usefixtures("triton_on_cpu")
@pytest.mark.parametrize(
    "case",
    [
        {"channel_count": 3, "shape": (3, 4), "radius": 1},
        {"batch_size": 1, "channel_count": 1, "guide_count": 2, "shape": (18, 130), "radius": 1},
        {"batch_size": 1, "channel_count": 1, "guide_count": 1, "shape": (1, 2), "radius": 3, "dtype": torch.float64},
        {"batch_size": 1, "channel_count": 33, "guide_count": 1, "shape": (1, 3), "radius": 0},
    ],
    ids=str,
)
def test_triton_kernels_match_plain_version_at_block_boundaries(name, case):
    assert_matches_plain_version(name, **case)
