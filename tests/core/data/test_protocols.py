import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage.transform import resize
from support.factories import make_scene

import jointbench as jb
from jointbench.data.protocols import PROTOCOLS, resolve_protocol
from jointbench.data.samples import LoadedSample


def resize_pillow(image, shape, kernel=Image.Resampling.BICUBIC):
    return np.asarray(Image.fromarray(image).resize(shape[::-1], kernel))


def degrade_scene(protocol, scale, truth=None, **options):
    depth, guide = make_scene(53, 70)
    return PROTOCOLS[protocol].degrade_sample(
        LoadedSample("a", depth if truth is None else truth, guide), scale, **options
    )


@pytest.mark.parametrize("scale", [2, 3, 4, 8])
def test_protocol_targets_match_the_papers(scale):
    depth, _ = make_scene(53, 70)
    cropped = depth[: 53 // scale * scale, : 70 // scale * scale]
    middle = (scale - 1) // 2
    assert_array_equal(
        degrade_scene("nearest-last", scale).target, depth[:48, :64][scale - 1 :: scale, scale - 1 :: scale]
    )
    assert_array_equal(degrade_scene("nearest-center", scale).target, cropped[middle::scale, middle::scale])
    assert_allclose(
        degrade_scene("bicubic-aa", scale).target, resize_pillow(cropped, (53 // scale, 70 // scale)), rtol=2e-6
    )


def test_bilinear_aa_resizes_up_to_a_multiple_and_back():
    degraded = degrade_scene("bilinear-aa", 8)
    options = {"order": 1, "mode": "reflect", "anti_aliasing": True}
    assert_allclose(
        degraded.target, resize(resize(make_scene(53, 70)[0], (56, 72), **options), (7, 9), **options), rtol=1e-6
    )
    assert degraded.shape == (56, 72)
    assert degraded.resize_to_ground_truth(np.zeros((56, 72), np.float32)).shape == (53, 70)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kernel", ["bilinear", "bicubic"])
def test_centered_interpolation_matches_pillow_at_any_ratio(seed, kernel):
    rng = np.random.default_rng(seed)
    target = rng.random(rng.integers(1, 20, 2), np.float32)
    shape = tuple((np.array(target.shape) * rng.uniform(1, 9)).round().astype(int).tolist())
    expected = resize_pillow(target, shape, Image.Resampling[kernel.upper()])
    assert_allclose(jb.apply(target, np.zeros(shape), kernel, clip=False), expected, atol=2e-6)


@pytest.mark.parametrize("protocol", ["nearest-last", "nearest-center", "bicubic-aa", "bilinear-aa", "area"])
def test_protocol_sampling_locates_the_samples(protocol):
    ramp = np.indices((128, 128)).sum(0, dtype=np.float32)
    degraded = PROTOCOLS[protocol].degrade_sample(LoadedSample("a", ramp, np.zeros((128, 128, 1), np.uint8)), 8)
    for sampling in (degraded.sampling, protocol):
        prediction = jb.apply(degraded.target, degraded.guide, "bicubic", sampling=sampling)
        assert_allclose(prediction[40:-40, 40:-40], ramp[40:-40, 40:-40], atol=1e-3)


@pytest.mark.parametrize("protocol", ["bicubic-aa", "bilinear-aa", "area", "opencv-cubic"])
def test_downsampling_keeps_large_holes_out_of_valid_samples(protocol):
    truth = np.full((53, 70), 7, np.float32)
    truth[3, 5] = truth[20:40, 20:44] = np.nan
    target = degrade_scene(protocol, 4, truth).target
    assert np.isnan(target[7, 7])
    assert 20 <= np.isnan(target).sum() <= 42
    assert_allclose(target[np.isfinite(target)], 7, rtol=1e-6)


def test_noise_is_unclipped_and_seeded_by_sample_name():
    black = np.zeros((100, 100), np.float32)
    first, repeated, other = (
        PROTOCOLS["gaussian-noise"].degrade_sample(LoadedSample(name, black), 1, 25).target for name in "aab"
    )
    assert_array_equal(first, repeated)
    assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.05
    assert first.std() == pytest.approx(25, rel=0.03)


@pytest.mark.parametrize("scale", [2, 3, 8])
def test_area_and_opencv_cubic_targets_match_their_definitions(scale):
    height, width = 53 // scale, 70 // scale
    cropped = make_scene(53, 70)[0][: height * scale, : width * scale]
    block_means = cropped.reshape(height, scale, width, scale).mean(axis=(1, 3), dtype=float)
    assert_allclose(degrade_scene("area", scale).target, block_means, rtol=2e-6)
    expected = cv2.resize(cropped, (width, height), interpolation=cv2.INTER_CUBIC)
    assert_array_equal(degrade_scene("opencv-cubic", scale).target, expected)


@pytest.mark.parametrize(("name", "border"), [("bicubic-aa", 6), ("bicubic-aa+border=0", 0), ("area+border=9", 9)])
def test_border_modifier_sets_the_scored_region(name, border):
    protocol = resolve_protocol(name)
    degraded = protocol.degrade_sample(LoadedSample("a", *make_scene()), 4)
    error = np.random.default_rng(0).random(degraded.truth.shape, np.float32) * 100
    expected = error[border : 48 - border, border : 64 - border].mean()
    assert protocol.create_scorer(degraded).score(degraded.truth + error, ["mae"])["mae"] == pytest.approx(
        expected, 1e-5
    )


def test_protocol_exposes_the_parts_of_its_name():
    protocol = resolve_protocol("random-points=500+shift=2+border=3")
    assert protocol.name == "random-points=500+shift=2+border=3"
    assert (protocol.base_name, protocol.family) == ("random-points=500", "random-points")
    assert protocol.stresses == (("shift", 2),)
    assert protocol.unstressed_name == "random-points=500+border=3"


@pytest.mark.parametrize(
    "name",
    ["random-points", "random-points=0", "scan-lines=007", "area=2", "area+border=-1", "area+border=1+border=2", 4],
)
def test_resolve_protocol_rejects_invalid_name(name):
    with pytest.raises(jb.InputError, match=r"integer|protocol"):
        resolve_protocol(name)


def test_protocol_skips_sample_smaller_than_its_border():
    with pytest.raises(jb.Skip, match="border of 24"):
        resolve_protocol("area+border=24").degrade_sample(LoadedSample("a", *make_scene()), 4)
