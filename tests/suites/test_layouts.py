"""Each loader on a small directory in its publisher's layout."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from support.factories import make_scene

import jointbench as jb
from jointbench.plugins import registry
from jointbench.suites import demo

DEPTH, GUIDE = make_scene()
FLOW = np.dstack([DEPTH, -DEPTH]) / 100


def load_samples(suite):
    return [sample.load() for sample in registry.get_suites()[suite].list_samples()]


def write_jpeg(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(GUIDE).save(name)


def test_sun_decodes_rotated_millimeters():
    millimeters = DEPTH.astype(np.uint16) * 5
    frame = "data/sun/SUNRGBD/kv2/align_kv2/2014-12-18_11-18-45"
    jb.write(f"{frame}/depth_bfx/0000063.png", millimeters << 3 | millimeters >> 13)
    jb.write("data/sun/SUNRGBD/kv1/NYUdata/NYU0001/depth_bfx/NYU0001.png", millimeters)
    write_jpeg(f"{frame}/image/0000063.jpg")
    (sample,) = load_samples("sun")
    assert_allclose(sample.truth, millimeters / 10, rtol=1e-6)


@pytest.mark.parametrize(
    ("suite", "masks", "images"), [("msra10k", "Imgs", "Imgs"), ("ecssd", "ground_truth_mask", "images")]
)
def test_saliency_binarizes_masks_and_reports_partial_set(run_command, suite, masks, images):
    jb.write(f"data/{suite}/{masks}/101.png", np.where(DEPTH < 1500, 250, 3).astype(np.uint8))
    write_jpeg(f"data/{suite}/{images}/101.jpg")
    assert_array_equal(load_samples(suite)[0].truth, (DEPTH < 1500) * 255)
    size = registry.get_suites()[suite].size
    assert f"partial, 1 of {size}" in run_command("data").out
    assert f"partial: 1 of {size}" in run_command("run", "-s", suite, "-m", "jbu").out
    for report_format in ("markdown", "headline", "latex", "html"):
        assert f"partial: 1 of {size}" in run_command("report", "--format", report_format).out


def test_sintel_uses_pac_split_only_when_complete():
    frames = {"ambush_6": 19, "market_6": 39, "bamboo_2": 49, "cave_4": 49, "temple_2": 49, "others": 836}
    for name, count in frames.items():
        (directory := Path("data/sintel/training/flow", name)).mkdir(parents=True)
        for index in range(1, count + 1):
            (directory / f"frame_{index:04}.flo").touch()
    test, train = ({s.name for s in registry.get_suites()[name].list_samples()} for name in ("sintel", "sintel-train"))
    assert (len(test), len(train), test & train) == (133, 908, set())
    assert {"cave_4-0025", "ambush_6-0001"} <= test
    (directory / "frame_0001.flo").unlink()
    assert len(registry.get_suites()["sintel"].list_samples()) == 1040
    with pytest.raises(jb.InputError):
        registry.get_suites()["sintel-train"].list_samples()


def test_middlebury_flow_lists_scenes_with_ground_truth():
    flow = FLOW.copy()
    flow[0, 0] = np.nan
    jb.write("data/middlebury-flow/other-gt-flow/Venus/flow10.flo", flow)
    for name in ("Venus", "Beanbags"):
        jb.write(f"data/middlebury-flow/other-data/{name}/frame10.png", GUIDE)
    (sample,) = load_samples("middlebury-flow")
    assert_array_equal(sample.truth, flow)


@pytest.mark.parametrize("scribble_name", ["cats_marked", "cats_m"])
def test_levin_uses_scribbles_as_guide(scribble_name):
    for name, image in (("cats", GUIDE[..., 0]), (scribble_name, GUIDE // 2), ("cats_res", GUIDE)):
        jb.write(f"data/levin/{name}.bmp", image)
    (sample,) = load_samples("levin")
    assert_array_equal(sample.truth, GUIDE)
    assert_array_equal(sample.guide, GUIDE // 2)


def test_demo_equals_scikit_image_motorcycle():
    from skimage.data import stereo_motorcycle

    left, _, disparity = stereo_motorcycle()
    assert_array_equal(load_samples("demo")[0].guide, left)
    assert_array_equal(load_samples("demo")[0].truth, np.where(np.isfinite(disparity), disparity, np.nan))


def test_demo_uses_only_the_public_loader_of_scikit_image(monkeypatch):
    monkeypatch.setattr("skimage.data.stereo_motorcycle", lambda: (GUIDE, GUIDE, DEPTH))
    monkeypatch.setattr(demo, "_load_motorcycle", demo._load_motorcycle.__wrapped__)
    assert_array_equal(load_samples("demo")[0].truth, DEPTH)
    assert_array_equal(load_samples("demo")[0].guide, GUIDE)


def test_bsd400_converts_training_and_test_photographs_to_gray():
    for name in ("train/1", "test/2", "val/3"):
        write_jpeg(f"data/bsd400/BSDS500/data/images/{name}.jpg")
    samples = load_samples("bsd400")
    assert sorted(sample.name for sample in samples) == ["1", "2"]
    expected = Image.open("data/bsd400/BSDS500/data/images/test/2.jpg").convert("L")
    assert_allclose(samples[0].truth, np.asarray(expected), atol=1)


def test_builtin_suites_declare_holes():
    assert [suite.name for suite in registry.get_suites().values() if suite.holes is not None] == []


def test_builtin_suite_keeps_a_value_that_resembles_a_sentinel():
    depth = (DEPTH * 20).astype(np.uint16)
    depth[:4] = 0
    jb.write("data/lu/RGBD_01_output_depth.png", depth)
    jb.write("data/lu/RGBD_01_ouput_color.png", GUIDE)
    assert_array_equal(load_samples("lu")[0].truth, depth)
