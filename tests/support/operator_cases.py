"""Seeded arguments of the filters' operators, and their comparison with the plain torch versions in float64."""

import pytest
import torch

from jointbench.baselines.operators import bilateral, guided, jbu

GPU_MARKS = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")]
DEVICES = ["cpu", pytest.param("cuda", marks=GPU_MARKS)]
OPERATOR_NAMES = ["guided_filter", "bilateral_filter", "bilateral_upsample"]
PLAIN_FUNCTIONS = {
    "guided_filter": guided.plain.guided_filter,
    "bilateral_filter": bilateral.plain.bilateral_filter,
    "bilateral_upsample": jbu.plain.bilateral_upsample,
}
DEFAULT_CASE = {"batch_size": 2, "channel_count": 2, "guide_count": 3, "shape": (7, 9), "radius": 2}


def make_arguments(name, *, device="cpu", dtype=torch.float32, seed=0, **overrides):
    """Return the arguments of the operator `name`. The differentiable ones require gradients."""
    case = DEFAULT_CASE | overrides
    generator = torch.Generator().manual_seed(seed)
    shape = case["shape"]

    def draw(channel_count, size):
        return torch.rand((case["batch_size"], channel_count, *size), generator=generator)

    guide = draw(case["guide_count"], shape)
    sigmas = [torch.tensor(1.3), torch.tensor(0.3)]
    constants = []
    if name == "guided_filter":
        variables = [draw(case["channel_count"], shape), guide, torch.tensor(0.01)]
    elif name == "bilateral_filter":
        variables = [draw(case["channel_count"], shape), guide, *sigmas]
    else:
        sample_shape = [(size + 1) // 2 for size in shape]
        samples = [draw(count, sample_shape) for count in (case["channel_count"], case["guide_count"], 1)]
        variables = [samples[0], guide, samples[1], (samples[2] + 0.01).log(), *sigmas]
        constants = [torch.arange(size) * 0.53 - 0.7 for size in shape]
    variables = [tensor.to(device, dtype).requires_grad_() for tensor in variables]
    return (*variables, *(tensor.to(device, dtype) for tensor in constants), case["radius"])


def call_operator(name, *arguments):
    result = getattr(torch.ops.jointbench, name)(*arguments)
    return result[0] if isinstance(result, tuple) else result


def _compute_results(output, arguments):
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output)
    variables = [tensor for tensor in arguments[:-1] if tensor.requires_grad]
    return [result.detach().cpu().double() for result in (output, *torch.autograd.grad(output, variables, weights))]


def assert_matches_plain_version(name, **options):
    """Compare the operator's output and every gradient with autograd through the plain version on the CPU."""
    arguments = make_arguments(name, **options)
    exact_arguments = make_arguments(name, **options | {"device": "cpu", "dtype": torch.float64})
    actual_results = _compute_results(call_operator(name, *arguments), arguments)
    expected_results = _compute_results(PLAIN_FUNCTIONS[name](*exact_arguments), exact_arguments)
    tolerance = 1e-9 if options.get("dtype") == torch.float64 else 2e-4
    for index, (actual, expected) in enumerate(zip(actual_results, expected_results, strict=True)):
        # A parameter's gradient is a sum over all values, whose signs are random.
        magnitude = 1 + expected.abs().max() + (actual_results[0].numel() ** 0.5 if expected.ndim == 0 else 0)
        assert (actual - expected).abs().max() <= tolerance * magnitude, f"{name}, result {index}, {options}"
