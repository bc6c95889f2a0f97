"""What every registered method must do, in each task that it declares."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.factories import make_scene

import jointbench as jb
from jointbench.plugins import registry

CASES = [(name, task) for name, method in registry.get_methods().items() for task in sorted(method.tasks)]
UPSAMPLING_METHODS = [name for name, task in CASES if task == "upsample"]
FIXED_SCALE_METHODS = ["dmsg", "pac"]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def make_inputs(task, height=36, width=44):
    depth, guide = make_scene(height, width)
    rng = np.random.default_rng(0)
    if task == "upsample":
        return depth[::4, ::4].copy(), guide
    if task == "denoise":
        return depth + rng.normal(0, 30, depth.shape).astype(np.float32), guide
    hole_mask = rng.random(depth.shape) < 0.7
    hole_mask[0, 0] = False
    return np.where(hole_mask, np.float32(np.nan), depth), guide


def apply_unclipped(*arguments, **options):
    """Return the method's own result: clipping would hide a wrong one."""
    return jb.apply(*arguments, clip=False, **options)


def compute_constant_error(method, task):
    """Return the largest error of `method` on a constant target.

    `apply` multiplies the output by the range of a constant target, which is 0, so this calls the method directly.
    """
    errors = []

    def call_on_constant(problem):
        constant_problem = replace(problem, target=np.full_like(problem.target, 0.5))
        errors.append(abs(method(constant_problem) - 0.5).max())
        return problem.upsampled()

    jb.method("probe", tasks={task}, multichannel=method.multichannel)(call_on_constant)
    jb.apply(*make_inputs(task), "probe", sigma=30 if task == "denoise" else None)
    return max(errors)


@pytest.mark.parametrize(("method", "task"), CASES)
class TestEveryMethod:
    def test_result_is_independent_of_dtypes(self, method, task):
        target, guide = make_inputs(task)
        hole_mask = np.isnan(target)
        target = np.nan_to_num(target / 12).round()
        expected = jb.apply(target, guide, method, holes=hole_mask)
        assert expected.dtype == np.float32
        for dtype in (np.uint8, np.uint16, np.float64):
            assert_array_equal(jb.apply(target.astype(dtype), guide, method, holes=hole_mask), expected)
        for converted in (guide.astype(np.uint16) * 257, guide / 255, (guide / 255).astype(np.float32)):
            assert abs(jb.apply(target, converted, method, holes=hole_mask) - expected).mean() < 0.1

    @pytest.mark.parametrize(("channel_count", "guide_channel_count"), [(1, 1), (1, 3), (1, 5), (2, 1), (2, 3), (3, 3)])
    def test_result_is_accurate_in_each_channel(self, method, task, channel_count, guide_channel_count):
        target, guide = make_inputs(task)
        factors = np.array([1, -1, 0.5])[:channel_count]
        guide = np.dstack([guide, guide])[..., :guide_channel_count]
        result = apply_unclipped(target[..., None] * factors, guide, method)
        assert result.shape == (36, 44, channel_count)
        assert np.median(abs(result - make_scene(36, 44)[0][..., None] * factors)) < 60

    @pytest.mark.parametrize("shape", [(1, 1), (2, 9), (8, 8), (37, 5), (33, 47)])
    def test_result_is_bounded_at_odd_and_tiny_sizes(self, method, task, shape):
        target, guide = make_inputs(task, *shape)
        sampling = jb.Sampling(4, 0) if method in FIXED_SCALE_METHODS else None
        result = apply_unclipped(target, guide, method, sampling=sampling)
        low, high = np.nanmin(target), np.nanmax(target)
        assert result.shape == shape
        assert low - (high - low) <= result.min() <= result.max() <= high + (high - low)

    def test_result_is_independent_of_memory_layout_and_inputs_are_unchanged(self, method, task):
        target, guide = make_inputs(task)
        expected = jb.apply(target, guide, method)
        strided_inputs = np.asfortranarray(target[::-1])[::-1], np.dstack([guide, guide])[..., 3:]
        assert_array_equal(jb.apply(*strided_inputs, method), expected)
        for inputs in ((target, guide), strided_inputs):
            for array, original in zip(inputs, make_inputs(task), strict=True):
                assert array.flags.writeable
                assert_array_equal(array, original)

    def test_constant_target_is_preserved(self, method, task):
        resolved = registry.get_methods()[method]
        assert compute_constant_error(resolved, task) < (0.02 if resolved.training else 0.002)

    def test_holes_are_filled(self, method, task):
        target, guide = make_inputs(task)
        target[1, 1] = np.nan
        target[-2:, -3:] = np.inf
        result = apply_unclipped(target, guide, method)
        assert abs(result - make_scene(36, 44)[0])[[4, 1, -1], [4, 1, -1]].max() < 250


def test_constant_check_detects_random_output():
    jb.method("random")(lambda problem: np.random.default_rng(0).random(problem.shape))
    assert compute_constant_error(registry.get_methods()["random"], "upsample") > 0.4


@pytest.mark.parametrize("method", UPSAMPLING_METHODS)
def test_upsampling_is_independent_of_unit(method):
    target, guide = make_inputs("upsample")
    # bfloat16 would turn a change in the last bit of a network's input into one of 0.4 % of its correction.
    method = f"{method}:exact=true" if registry.get_methods()[method].training else method
    assert_allclose(jb.apply(target / 1000, guide, method), jb.apply(target, guide, method) / 1000, atol=2e-4)


@pytest.mark.parametrize("method", UPSAMPLING_METHODS)
def test_upsampling_accepts_fractional_ratio(method):
    depth, guide = make_scene(50, 70)
    target = jb.Sampling.centered((19, 27), depth.shape).downsample(depth, (19, 27))
    if method in FIXED_SCALE_METHODS:
        with pytest.raises(jb.Skip, match=r"x4, x8, x16.*x2\.632 by x2\.593"):
            jb.apply(target, guide, method)
    else:
        assert np.median(abs(apply_unclipped(target, guide, method) - depth)) < 10


@pytest.mark.parametrize("method", UPSAMPLING_METHODS)
@pytest.mark.parametrize("scale", [4, 8])
def test_upsampling_fills_holes_of_kinect_frame(require_real_data, method, scale):
    directory = require_real_data("formats") / "formats" / "depth16"
    depth, guide = jb.read(directory / "slambook_ch5_1_depth.pgm"), jb.read(directory / "slambook_ch5_1_rgb.png")
    removed_mask = np.random.default_rng(0).random(depth[::scale, ::scale].shape) < 0.1
    target = np.where(removed_mask, 0, depth[::scale, ::scale])
    result = apply_unclipped(target, guide, method, sampling="nearest-first")
    error = abs(result - depth)
    hole_mask = jb.apply(removed_mask, guide, "nearest", sampling="nearest-first") > 0.5
    assert np.median(error[hole_mask & (depth > 0)]) <= 3 * np.median(error[~hole_mask & (depth > 0)])
    # Averaging zeros in would lower the boundary of every hole. Ringing at a true edge affects fewer pixels.
    assert np.percentile(result, 0.1) > 0.8 * depth[depth > 0].min()
