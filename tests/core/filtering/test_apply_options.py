"""The results of `apply` on depth as cameras write it, and under each option."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import maximum_filter, minimum_filter

import jointbench as jb

# A disc at 1.0 to 1.2 m in front of a wall at 3.0 to 3.5 m.
Y, X = np.mgrid[:96, :128]
DISC_MASK = np.hypot(X - 60, Y - 44) < 28
DEPTH = np.where(DISC_MASK, 1 + Y * 0.002 + X * 1e-4, 3 + X * 0.004 + Y * 1e-4).astype(np.float32)
COLORS = np.where(DISC_MASK[..., None], [200, 70, 40], [50, 120, 190])
GUIDE = (COLORS + np.random.default_rng(0).normal(0, 3, COLORS.shape)).astype(np.uint8)
SMOOTH_IMAGE = (120 + 60 * np.sin(X / 9) * np.cos(Y / 13)).astype(np.float32)
NOISY_IMAGE = SMOOTH_IMAGE + np.random.default_rng(0).normal(0, 15, SMOOTH_IMAGE.shape)

# dtype, the factor from meters, and the sentinels that such files use.
ENCODINGS = [
    (np.float32, 1, [0, -1, -9999, 1e10, np.finfo(np.float32).max]),
    (np.float64, 1000, [0, -1, -9999, 1e10]),
    (np.float16, 1, [0, 65504]),
    (np.int32, 1000, [0, -1, 2**31 - 1]),
    (np.uint16, 1000, [0, 65535]),
    (np.int16, 200, [0, -16, -32768]),
    (np.uint8, 40, [0]),
]


def compute_rmse(actual, expected):
    return float(np.sqrt(np.mean((np.float64(actual) - expected) ** 2)))


def compute_block_means(image):
    return image.reshape(24, 4, 32, 4).mean((1, 3))


@pytest.mark.parametrize(("dtype", "factor", "sentinels"), ENCODINGS)
def test_sentinels_give_same_result_as_nan(dtype, factor, sentinels):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        near, far = rng.uniform(0.5, 1.5), rng.uniform(2, 4)
        depth = np.where(DISC_MASK, near + Y * rng.uniform(0.002, 0.01), far + X * rng.uniform(0.006, 0.015))
        target = ((depth + rng.normal(0, 0.003, depth.shape))[::4, ::4] * factor).astype(dtype)
        target_with_nan = target.astype(np.float32)
        for sentinel in rng.choice(sentinels, min(rng.integers(1, 3), len(sentinels)), replace=False):
            hole_mask = rng.random(target.shape) < rng.choice([0.002, 0.1, 0.5])
            target[hole_mask] = sentinel
            target_with_nan[hole_mask] = np.nan
        assert_array_equal(jb.apply(target, GUIDE, "jbu"), jb.apply(target_with_nan, GUIDE, "jbu"), f"{seed=}")


def test_kinect_frame_gives_same_result_in_any_dtype_and_unit(require_real_data):
    directory = require_real_data("formats") / "formats" / "depth16"
    depth = jb.read(directory / "slambook_ch5_1_depth.pgm")[::4, ::4]
    guide = jb.read(directory / "slambook_ch5_1_rgb.png")
    expected = jb.apply(depth, guide)
    assert depth[depth > 0].min() <= expected.min() <= expected.max() <= depth.max()
    for dtype, divisor in ((np.int32, 1), (np.float32, 1), (np.float32, 1000)):
        assert_allclose(jb.apply((depth / divisor).astype(dtype), guide) * divisor, expected, rtol=1e-3)


def test_holes_accepts_none_values_and_mask():
    target = np.full((96, 128), 1000, np.uint16)
    target[10:20, 10:20] = 0
    target[50:60, 10:20] = 7
    for holes in ([0, 7], {0, 7}, target < 10):
        assert_array_equal(jb.apply(target, GUIDE, "nearest", holes=holes), 1000)
    assert_array_equal(jb.apply(np.ma.masked_less(target, 10), GUIDE, "nearest"), 1000)
    assert_array_equal(jb.apply(target, GUIDE, "nearest", holes=7), np.where(target == 7, 1000, target))
    assert_array_equal(jb.apply(target, GUIDE, "nearest", holes=None), target)


def test_black_border_of_unguided_photograph_is_not_a_hole():
    photograph = np.pad(SMOOTH_IMAGE.astype(np.uint8), 8)
    assert_allclose(jb.apply(photograph, method="nearest"), photograph, atol=1e-4)


def test_small_hole_in_plane_is_filled_exactly():
    plane = np.indices((9, 9)).T @ np.float32([2, 5])
    assert_allclose(jb.apply(np.where(plane == 28, np.nan, plane), method="nearest"), plane, atol=1e-4)


@pytest.mark.parametrize("method", ["jointnet", "fwm", "guided", "bicubic"])
def test_clip_limits_result_to_nearest_9x9_samples(method):
    target = compute_block_means(np.where(DISC_MASK, 0.5, 10 + X / 50)).astype(np.float32)
    low, high = (extremum(target, 9).repeat(4, 0).repeat(4, 1) for extremum in (minimum_filter, maximum_filter))
    unclipped = jb.apply(target, GUIDE, method, clip=False)
    assert (unclipped < low).any()
    assert_array_equal(jb.apply(target, GUIDE, method), unclipped.clip(low, high))


@pytest.mark.parametrize("hole_mask", [np.random.default_rng(0).random(X.shape) > 0.02, abs(X - 88) < 12])
def test_clip_lets_hole_take_any_surrounding_surface(hole_mask):
    truth = np.where(DISC_MASK, 1, 3).astype(np.float32)
    jb.method("oracle", tasks={"complete"})(lambda problem: (truth - 1) / 2 * 1.2 - 0.1)
    assert_array_equal(jb.apply(truth, GUIDE, "oracle", holes=hole_mask), truth)


def test_clip_stays_local_in_small_hole():
    jb.method("maximum", tasks={"complete"})(lambda problem: np.ones(problem.shape))
    result = jb.apply(DEPTH, GUIDE, "maximum", holes=np.hypot(X - 60, Y - 44) < 3)
    assert result[44, 60] < 1.2


def test_clip_does_not_change_classical_denoiser_with_explicit_parameters():
    target = np.where(np.roll(DISC_MASK, 2), 1.0, 3.0)
    result = jb.apply(target, GUIDE, radius=4, eps=1e-4)
    assert not 1 <= result.min() <= result.max() <= 3
    assert_array_equal(result, jb.apply(target, GUIDE, radius=4, eps=1e-4, clip=False))


@pytest.mark.parametrize("method", ["jointnet:weights=jointnet", "guided"])
def test_clip_limits_default_denoising_to_target_range(method):
    target = np.where(np.roll(DISC_MASK, 2), 1.0, 3.0)
    unclipped = jb.apply(target, GUIDE, method, clip=False)
    assert not 1 <= unclipped.min() <= unclipped.max() <= 3
    assert_array_equal(jb.apply(target, GUIDE, method), unclipped.clip(1, 3))


@pytest.mark.parametrize("method", ["jointnet", "guided"])
@pytest.mark.parametrize("outlier", [40_000, -9_000])
def test_outlier_does_not_affect_distant_pixels(method, outlier):
    noisy = NOISY_IMAGE.copy()
    noisy[3, 3] = outlier
    actual, expected = (
        compute_rmse(jb.apply(image, method=method, sigma=15)[32:, 32:], SMOOTH_IMAGE[32:, 32:])
        for image in (noisy, NOISY_IMAGE)
    )
    assert actual < 1.2 * expected


@pytest.mark.parametrize("method", ["bm3d", "jointnet"])
def test_denoising_ignores_constant_region(method):
    noisy = np.where(X < 70, 0, NOISY_IMAGE)
    actual, expected = (
        compute_rmse(jb.apply(noisy, method=method, sigma=sigma)[:, 80:], SMOOTH_IMAGE[:, 80:]) for sigma in (None, 15)
    )
    assert actual < 1.2 * expected


@pytest.mark.parametrize("channel_count", [4, 5, 16])
def test_last_guide_channel_is_used(channel_count):
    guide = np.dstack([np.full((96, 128, channel_count - 1), 128, np.uint8), GUIDE[..., 0]])
    assert compute_rmse(jb.apply(DEPTH[::4, ::4], guide, "jbu", sampling="nearest-first"), DEPTH) < 0.05


@pytest.mark.parametrize("scale", [1, 4])
def test_max_hole_leaves_distant_pixels_as_nan(scale):
    target = np.where((X >= 40) & (X < 80), np.nan, DEPTH)[::scale, ::scale]
    expected = np.where((X >= 45) & (X < 75), np.nan, jb.apply(target, GUIDE, "jbu"))
    assert_array_equal(jb.apply(target, GUIDE, "jbu", max_hole=5), expected)


def test_sharp_puts_flying_pixels_on_surfaces():
    blurred, sharp = (jb.apply(compute_block_means(DEPTH), GUIDE, "bicubic", sharp=sharp) for sharp in (False, True))
    blurred_count, sharp_count = (np.count_nonzero((depth > 1.4) & (depth < 2.9)) for depth in (blurred, sharp))
    assert sharp_count < 0.05 * blurred_count
    assert np.mean((sharp < 2) != DISC_MASK) < 0.01


def test_sharp_keeps_steep_plane():
    plane = (X + 0.5 * Y)[:24, :32]
    assert_array_equal(jb.apply(plane, method="nearest", sharp=True), jb.apply(plane, method="nearest"))


def test_scale_vectors_multiplies_each_component_by_its_ratio():
    flow = np.dstack([DEPTH, -DEPTH])[::2, ::4]
    options = {"guide": GUIDE, "method": "bilinear", "sampling": jb.Sampling((2, 4), 0)}
    assert_allclose(jb.apply(flow, scale_vectors=True, **options), jb.apply(flow, **options) * (4, 2))
    assert_allclose(jb.apply(flow[..., 0], scale_vectors=True, **options), jb.apply(flow[..., 0], **options) * 4)


@pytest.mark.parametrize("method", ["jbu", "guided", "mrf"])
@pytest.mark.parametrize("palette", [np.int64([0, 2**40 + 1]), np.uint8([[9, 0, 0], [0, 0, 9]]), np.bool_([0, 1])])
def test_labels_follow_guide_and_keep_dtype(method, palette):
    expected = palette[DISC_MASK.astype(int)]
    actual = jb.apply(expected[::4, ::4], GUIDE, method, sampling="nearest-first", labels=True)
    assert actual.dtype == expected.dtype
    assert np.isin(actual, palette).all()
    assert np.mean(actual != expected) < 0.005


def test_labels_are_independent_of_chunk_size_and_skip_holes(monkeypatch):
    target = np.random.default_rng(0).integers(1, 30, (8, 8)).repeat(3, 0).repeat(4, 1)
    expected = jb.apply(target, GUIDE, "jbu", labels=True, holes=target[0, 0])
    assert set(expected.flat) == set(target.flat) - {target[0, 0]}
    monkeypatch.setattr("jointbench.filtering.labels._MAX_VOTES_PER_CALL", 4 * X.size)
    assert np.mean(jb.apply(target, GUIDE, "jbu", labels=True, holes=target[0, 0]) != expected) < 0.001


@pytest.mark.parametrize("method", ["jbu", "guided"])
def test_2048_channels_match_single_channels(method):
    features = np.random.default_rng(0).random((4, 4, 2048), np.float32)
    actual = jb.apply(features, GUIDE[32:48, 24:40], method)
    for channel in (0, 2047):
        assert_allclose(actual[..., channel], jb.apply(features[..., channel], GUIDE[32:48, 24:40], method), atol=1e-3)


def test_jointnet_denoising_keeps_noise_free_target():
    target = np.where(np.roll(DISC_MASK, 2), 1.0, 3.0)
    assert_allclose(jb.apply(target, GUIDE, "jointnet", clip=False), target, atol=1e-4)
