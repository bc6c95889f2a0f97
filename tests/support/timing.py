"""The inputs of the timing benchmark, and the layers' peers."""

from functools import cache, partial

import cv2
import numpy as np
import pytest
import torch

from jointbench import nn
from jointbench.image import holes
from jointbench.plugins import registry

PROJECT_NAME = "jointbench"
LAYER_RADIUS = 5


def parametrize_implementations(*peer_names):
    return pytest.mark.parametrize("implementation", [*peer_names, PROJECT_NAME])


@cache
def load_frame(size="640x480"):
    """Return the demo scene's depth in [0, 1] and its uint8 guide, resized to WIDTHxHEIGHT."""
    scene = registry.get_suites()["demo"].list_samples()[0].load()
    dimensions = tuple(map(int, size.split("x")))
    depth = cv2.resize(holes.fill_holes(scene.truth, holes.compute_valid_mask(scene.truth)), dimensions)
    return (depth - depth.min()) / np.ptp(depth), cv2.resize(scene.guide, dimensions)


def load_noisy_frame(size="640x480"):
    """Return `load_frame` with noise on the depth, so that a filter's output is far from its input."""
    depth, guide = load_frame(size)
    return depth + 0.05 * np.random.default_rng(0).standard_normal(depth.shape, np.float32), guide


def load_tensors(size="640x480", device="cpu"):
    """Return `load_noisy_frame` as contiguous float32 batches of one item."""
    depth, guide = load_noisy_frame(size)
    images = (depth[..., None], guide / np.float32(255))
    return [torch.tensor(image).permute(2, 0, 1)[None].contiguous().to(device) for image in images]


def make_layer_and_kornia_filter(name):
    """Return the module and the kornia function that compute the same filter. Both take the target and the guide."""
    filters = pytest.importorskip("kornia.filters")
    window_size = 2 * LAYER_RADIUS + 1
    if name == "guided":
        return nn.GuidedFilter(LAYER_RADIUS, 1e-3), lambda p, guide: filters.guided_blur(guide, p, window_size, 1e-3)
    options = {"kernel_size": window_size, "sigma_color": 0.1, "sigma_space": (3, 3), "color_distance_type": "l2"}
    return nn.JointBilateralFilter(LAYER_RADIUS, 3, 0.1), partial(filters.joint_bilateral_blur, **options)


def run_forward_and_backward(function, target, guide):
    """Return the output, and the gradients of its sum of squares by `target` and `guide`."""
    inputs = [target.detach().requires_grad_(), guide.detach().requires_grad_()]
    output = function(*inputs)
    return output.detach(), *torch.autograd.grad(output, inputs, output.detach())


def assert_interiors_close(actual_images, expected_images):
    """Compare away from the border, where kornia's reflection omits the edge pixel."""
    margin = 4 * LAYER_RADIUS
    for actual, expected in zip(actual_images, expected_images, strict=True):
        difference = (actual - expected)[..., margin:-margin, margin:-margin]
        assert difference.norm() < 0.01 * expected.norm()
        assert difference.abs().max() < 0.02 * expected.abs().max()


def make_feature_inputs(device="cpu"):
    """Return 384 smooth feature maps of 32x32, and a guide of 448x448."""
    guide = load_tensors("448x448", device)[1]
    noise = torch.rand((1, 384, 4, 4), generator=torch.Generator().manual_seed(0))
    return torch.nn.functional.interpolate(noise, (32, 32), mode="bilinear").to(device), guide
