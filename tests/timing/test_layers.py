"""The layers, and filters of many channels, beside their peers on the CPU."""

from functools import partial

import cv2
import numpy as np
import pytest
import torch
from support import timing
from support.timing import PROJECT_NAME, parametrize_implementations
from torch.nn import functional

import jointbench as jb
from jointbench import nn
from jointbench.learned.ops.winograd import WinogradMode

parametrize_filters = pytest.mark.parametrize("name", ["guided", "bilateral"])


@parametrize_implementations("kornia")
@parametrize_filters
def test_layer_forward_matches_kornia(time_call, name, implementation):
    inputs = timing.load_tensors()
    layer, peer = (partial(function, *inputs) for function in timing.make_layer_and_kornia_filter(name))
    function = layer if implementation == PROJECT_NAME else peer
    result = time_call(f"{name} layer, forward, radius 5, 640x480", implementation, function, rounds=5)
    timing.assert_interiors_close([layer()], [peer() if function is layer else result])


@parametrize_implementations("kornia")
@parametrize_filters
def test_layer_gradients_match_kornia(time_call, name, implementation):
    inputs = timing.load_tensors()
    functions = timing.make_layer_and_kornia_filter(name)
    layer, peer = (partial(timing.run_forward_and_backward, function, *inputs) for function in functions)
    function = layer if implementation == PROJECT_NAME else peer
    result = time_call(f"{name} layer, forward and backward, radius 5, 640x480", implementation, function, rounds=5)
    timing.assert_interiors_close(layer(), peer() if function is layer else result)


@parametrize_implementations("bilinear interpolate", "bilinear interpolate, channels-last")
def test_feature_upsampling_approximates_interpolation(time_call, implementation):
    features, guide = timing.make_feature_inputs()
    if implementation.endswith("channels-last"):
        features = features.contiguous(memory_format=torch.channels_last)
    layer = partial(nn.JointBilateralUpsample(2, 0.5, 0.1), features, guide)
    peer = partial(functional.interpolate, features, guide.shape[2:], mode="bilinear")
    function = layer if implementation == PROJECT_NAME else peer
    time_call("jbu layer, 384 channels, radius 2, 32x32 to 448x448", implementation, function, rounds=5)
    # Both average the nearest samples of smooth features, so they differ by much less than the features vary.
    assert (layer() - peer()).std() < 0.15 * features.std()


@parametrize_implementations("OpenCV's createGuidedFilter, reused")
@pytest.mark.parametrize("interface", ["layer", "apply"])
def test_guided_filter_of_64_channels_matches_opencv(time_call, interface, implementation):
    guide = timing.load_frame()[1]
    planes = np.random.default_rng(0).random((64, *guide.shape[:2]), np.float32)
    if interface == "layer":
        tensors = (torch.from_numpy(planes)[None], timing.load_tensors()[1])
        project_function = partial(nn.GuidedFilter(5, 1e-3), *tensors)
        actual = project_function()[0].numpy()
    else:
        project_function = partial(jb.apply, np.ascontiguousarray(planes.transpose(1, 2, 0)), guide, radius=5, eps=1e-3)
        actual = project_function().transpose(2, 0, 1)

    def filter_planes():
        guided_filter = cv2.ximgproc.createGuidedFilter(guide, 5, 1e-3 * 255**2)
        return [guided_filter.filter(plane) for plane in planes]

    function = project_function if implementation == PROJECT_NAME else filter_planes
    time_call(f"guided {interface}, 64 channels, radius 5, 640x480", implementation, function, rounds=5)
    assert abs(actual - filter_planes()).max() < 2e-3


@parametrize_implementations("channels-last conv2d")
@pytest.mark.parametrize(("kernel_size", "channel_count"), [(3, 16), (3, 64), (5, 32)])
@torch.inference_mode()
def test_winograd_convolution_matches_torch(time_call, kernel_size, channel_count, implementation):
    torch.manual_seed(0)
    convolution = torch.nn.Conv2d(channel_count, channel_count, kernel_size, padding=kernel_size // 2)
    convolution.to(memory_format=torch.channels_last)
    peer = partial(convolution, torch.rand(1, channel_count, 240, 320).contiguous(memory_format=torch.channels_last))

    def run_winograd():
        with WinogradMode():
            return peer()

    job_name = f"Winograd convolution, {kernel_size}x{kernel_size}, {channel_count} channels, 320x240"
    time_call(job_name, implementation, run_winograd if implementation == PROJECT_NAME else peer)
    torch.testing.assert_close(run_winograd(), peer(), atol=1e-3, rtol=0)
