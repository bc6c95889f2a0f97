"""The real-sensor suites, on synthetic directories in their publishers' layouts, against the papers' scoring rules."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from support.factories import make_scene

import jointbench as jb
from jointbench.plugins import registry
from jointbench.plugins.resolution import resolve_suite

DEPTH, GUIDE = make_scene(48, 64)
TRUTH = DEPTH.astype(np.uint16)
TRUTH[10, 10:15] = 0, 99, 100, 5000, 5001
TARGET = cv2.resize(DEPTH, (24, 18), interpolation=cv2.INTER_AREA).astype(np.uint16)


def write_images(images):
    for path, image in images.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)


def write_rgbdd(directory, name):
    stem = f"data/rgbdd/{directory}/{name}"
    write_images({f"{stem}_HR_gt.png": TRUTH, f"{stem}_RGB.jpg": GUIDE, f"{stem}_LR_fill_depth.png": TARGET})


def write_tofdsr(split, name):
    directory = f"data/tofdsr/TOFDC_split/{split}"
    write_images({f"{directory}/GT/{name}_tgv_gt_crop.png": TRUTH, f"{directory}/RGB/{name}_rgb_crop.png": GUIDE})
    write_images({f"{directory}/LR_Filled/{name}_depth_crop_fill.png": TARGET})


def write_arkitscenes(sky_direction="Up", guide_directory="wide"):
    """Write one frame of each fold at the real ratio of 7.5, and return its truth, guide and target."""
    depth, guide = make_scene(120, 240)
    truth = depth.astype(np.uint16)
    truth[:20, :20] = 0
    truth[:20, 20:40] = 10
    target = cv2.resize(depth, (32, 16), interpolation=cv2.INTER_AREA).astype(np.uint16)
    for fold, video_id in (("Validation", 41), ("Training", 42)):
        images = {"highres_depth": truth, guide_directory: guide, "lowres_depth": target}
        directory = f"data/arkitscenes/upsampling/{fold}/{video_id}"
        write_images({f"{directory}/{role}/{video_id}_305.244.png": image for role, image in images.items()})
    Path("data/arkitscenes/upsampling/metadata.csv").write_text(
        f"video_id,visit_id,sky_direction,fold\n41,1,{sky_direction},Validation\n42,NA,Up,Training\n"
    )
    return truth, guide, target


def list_names(suite_name):
    return [sample.name for sample in resolve_suite(suite_name).list_samples()]


def resize_pillow(image, width, height):
    return np.asarray(Image.fromarray(image.astype(np.float32)).resize((width, height), Image.Resampling.BICUBIC))


def compute_rmse_centimeters(target, mask=True):
    error = (resize_pillow(target, 64, 48) - TRUTH) / 10
    return np.sqrt(np.mean(error[6:-6, 6:-6] ** 2, where=np.broadcast_to(mask, error.shape)[6:-6, 6:-6]))


def test_rgbdd_splits_by_directory_and_omits_lights():
    write_rgbdd("models/models_test/1", "1")
    write_rgbdd("plants/plants_train/2", "2")
    write_rgbdd("lights/lights_test/3", "3")
    write_rgbdd("models/unused/4", "4")
    assert [list_names(name) for name in ("rgbdd", "rgbdd-real", "rgbdd-real-train")] == [["1"], ["1"], ["2"]]


def test_rgbdd_reads_flat_copy_as_test_set_only():
    write_rgbdd("", "1")
    assert list_names("rgbdd-real") == ["1"]
    with pytest.raises(jb.InputError, match="extract it there"):
        list_names("rgbdd-real-train")


def test_rgbdd_names_file_without_partner():
    write_rgbdd("", "1")
    Path("data/rgbdd/1_LR_fill_depth.png").unlink()
    assert list_names("rgbdd") == ["1"]
    with pytest.raises(jb.InputError, match="1_HR_gt"):
        list_names("rgbdd-real")


def test_rgbdd_scores_zeros_inside_the_border():
    write_rgbdd("models/models_test/1", "1")
    rows = jb.run(["rgbdd", "rgbdd-real"], "bicubic").set_index(["suite", "scale"])["rmse"]
    assert rows["rgbdd", 4] == pytest.approx(compute_rmse_centimeters(resize_pillow(TRUTH, 16, 12)), rel=1e-4)
    assert rows["rgbdd-real", 3] == pytest.approx(compute_rmse_centimeters(TARGET), rel=1e-4)


def test_tofdsr_scores_truth_from_100_to_5000_millimeters():
    write_tofdsr("Test", "2020_06_01_rgb")
    write_tofdsr("Train", "20200602_094404")
    (row,) = jb.run("tofdsr", "bicubic").itertuples()
    assert row.sample == "2020_06_01_rgb"
    assert row.rmse == pytest.approx(compute_rmse_centimeters(TARGET, (TRUTH >= 100) & (TRUTH <= 5000)), rel=1e-4)
    assert list_names("tofdsr-train") == ["20200602_094404"]


def test_sensor_suite_report_shows_published_figures(run_command):
    write_tofdsr("Test", "1")
    registry.get_suites()["tofdsr"] = replace(resolve_suite("tofdsr"), size=1)
    assert run_command("run", "-s", "tofdsr", "-m", "bicubic").status == 0
    output = run_command("report", "--layout", "wide", "--format", "markdown").out
    assert "4.21" in output
    assert "* trained on data of this suite's sensor" in output.replace("\\", "")
    assert "Wang et al. 2025" in output


@pytest.mark.parametrize(
    ("sky_direction", "rotation", "scale"),
    [
        ("Up", None, 2),
        ("Left", cv2.ROTATE_90_CLOCKWISE, 2),
        ("Right", cv2.ROTATE_90_COUNTERCLOCKWISE, 4),
        ("Down", cv2.ROTATE_180, 4),
        ("Left", cv2.ROTATE_90_CLOCKWISE, 8),
    ],
)
def test_arkitscenes_resizes_then_rotates(sky_direction, rotation, scale):
    truth, guide, target = write_arkitscenes(sky_direction)
    target_size = np.array((30, 15) if scale == 8 else (32, 16))

    def transform(image, size, interpolation):
        resized = cv2.resize(image, size, interpolation=interpolation)
        return resized if rotation is None else cv2.rotate(resized, rotation)

    (item,) = jb.load_suite("arkitscenes", scale=scale)
    expected_truth = transform(truth, target_size * scale, cv2.INTER_NEAREST) / 1000
    assert item.name == "41_305.244"
    assert_allclose(item.truth, np.where(expected_truth > 0.01, expected_truth, np.nan), rtol=1e-6)
    assert_allclose(item.target, transform(target, target_size, cv2.INTER_NEAREST) / 1000, rtol=1e-6)
    assert_array_equal(item.guide, transform(guide, target_size * scale, cv2.INTER_LINEAR))


def test_arkitscenes_runs_three_scales_and_reports_partial_copy():
    write_arkitscenes("Left", guide_directory="color")
    rows = jb.run("arkitscenes", "bicubic")
    assert list(zip(rows["scale"], rows["status"], strict=True)) == [(2, "ok"), (4, "ok"), (8, "ok")]
    assert "Only 1 of the 287" in rows["caveat"].iloc[0]
    assert list_names("arkitscenes-train") == ["42_305.244"]


@pytest.mark.parametrize("text", ["video_id,sky_direction\n41,Sideways\n", "video_id,sky_direction\n", "a\n1\n", None])
def test_arkitscenes_rejects_invalid_metadata(run_failing_command, text):
    write_arkitscenes()
    path = Path("data/arkitscenes/upsampling/metadata.csv")
    path.unlink()
    if text is not None:
        path.write_text(text)
    assert "metadata.csv" in run_failing_command("run", "-s", "arkitscenes", "-m", "bicubic")


@pytest.mark.parametrize("suite_name", ["rgbdd", "tofdsr", "arkitscenes"])
def test_data_command_gives_homepage_of_restricted_set(run_failing_command, suite_name):
    assert resolve_suite(suite_name).source.homepage_url in run_failing_command("data", suite_name)
