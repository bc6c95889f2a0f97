"""The custom operators: numba kernels on the CPU, and Triton kernels where there is a CUDA device."""

from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support import reference_filters
from support.operator_cases import (
    DEVICES,
    OPERATOR_NAMES,
    PLAIN_FUNCTIONS,
    assert_matches_plain_version,
    call_operator,
    make_arguments,
)

import jointbench as jb

parametrize_operators = pytest.mark.parametrize("name", OPERATOR_NAMES)
parametrize_devices = pytest.mark.parametrize("device", DEVICES)


@pytest.mark.parametrize("guide_count", [1, 3, 5])
@pytest.mark.parametrize("radius", [0, 3, 13])
def test_plain_versions_match_float64_equations(guide_count, radius):
    rng = np.random.default_rng(radius)
    target, guide = rng.random((8, 10)), rng.random((8, 10, guide_count))
    targets, guides = torch.tensor(target)[None, None], torch.tensor(guide).permute(2, 0, 1)[None]
    sigmas = torch.tensor([1.5, 0.3], dtype=torch.float64)
    actual = PLAIN_FUNCTIONS["guided_filter"](targets, guides, sigmas[1], radius)
    assert_allclose(actual[0, 0], reference_filters.apply_guided(target, guide, radius, 0.3), atol=1e-12)
    actual = PLAIN_FUNCTIONS["bilateral_filter"](targets, guides, *sigmas, radius)
    assert_allclose(actual[0, 0], reference_filters.apply_bilateral(target, guide, radius, 1.5, 0.3), atol=1e-12)
    samples, sample_guide = targets[..., 1::2, 1::2], guides[..., 1::2, 1::2]
    coordinates = [(torch.arange(size).double() - 1) / 2 for size in target.shape]
    actual = PLAIN_FUNCTIONS["bilateral_upsample"](
        samples, guides, sample_guide, torch.zeros_like(samples), *sigmas, *coordinates, radius
    )
    assert_allclose(
        actual[0, 0], reference_filters.apply_jbu(target[1::2, 1::2], guide, 2, 1, radius, 1.5, 0.3), atol=1e-12
    )


@parametrize_devices
@parametrize_operators
@pytest.mark.parametrize(
    "case",
    [
        {},
        {"shape": (37, 150)},
        {"shape": (1, 1)},
        {"shape": (3, 2), "radius": 5, "guide_count": 1, "channel_count": 1},
        {"channel_count": 35},
    ],
    ids=str,
)
def test_operator_matches_plain_version(name, device, case):
    assert_matches_plain_version(name, device=device, **case)


@parametrize_operators
@pytest.mark.parametrize("seed", range(8))
def test_operator_matches_plain_version_for_random_sizes(name, seed):
    rng = np.random.default_rng(seed)
    assert_matches_plain_version(
        name,
        seed=seed,
        shape=tuple(rng.integers(1, 24, 2).tolist()),
        radius=int(rng.integers(0, 5)),
        channel_count=int(rng.choice([1, 3, 17, 24])),
        guide_count=[1, 2, 3, 4, 7, 16][seed % 6],
    )


# Compiling the numba kernels for float64 is slow. `interpreted_cases.py` checks their source by default.
@pytest.mark.parametrize("device", [pytest.param("cpu", marks=pytest.mark.slow), DEVICES[1]])
@parametrize_operators
def test_operator_passes_gradcheck(name, device):
    arguments = make_arguments(name, device=device, dtype=torch.float64, shape=(4, 5))
    operator = partial(call_operator, name)
    assert torch.autograd.gradcheck(operator, arguments, fast_mode=True, nondet_tol=1e-10)
    assert torch.autograd.gradgradcheck(operator, arguments, fast_mode=True, nondet_tol=1e-10)


@parametrize_devices
@parametrize_operators
def test_operator_passes_opcheck(name, device):
    operator = getattr(torch.ops.jointbench, name).default
    results = torch.library.opcheck(operator, make_arguments(name, device=device), atol=1e-3, rtol=1e-3)
    assert set(results.values()) == {"SUCCESS"}


@parametrize_operators
def test_operator_rejects_guide_of_other_batch_size(name):
    target, guide, *other_arguments = make_arguments(name)
    with pytest.raises(jb.InputError, match="guide must be"):
        call_operator(name, target, guide[:1], *other_arguments)


def test_guided_filter_target_gradient_is_unchanged_without_guide_gradient():
    target, guide, eps, radius = make_arguments("guided_filter")
    actual, expected = (
        torch.autograd.grad(call_operator("guided_filter", target, *others, radius).square().sum(), target)
        for others in ([guide.detach(), eps.detach()], [guide, eps])
    )
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("name", ["guided_filter", "bilateral_filter"])
def test_differentiable_backward_counts_shared_input_once(name):
    _, image, *other_arguments = make_arguments(name)
    loss = call_operator(name, image, image, *other_arguments).square().sum()
    actual = torch.autograd.grad(loss, image, create_graph=True)
    torch.testing.assert_close(actual, torch.autograd.grad(loss, image), atol=1e-3, rtol=0)
