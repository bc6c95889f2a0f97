import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from support.factories import make_scene

import jointbench as jb

DEPTH, GUIDE = make_scene()
TARGET = DEPTH[::4, ::4].astype(np.uint16)
TARGET[:5, :5] = 0
FLOW = np.dstack([DEPTH * 0.0011, DEPTH * -0.00037])[::4, ::4]


@pytest.fixture(autouse=True)
def write_inputs(isolated_environment):
    jb.write("depth.png", TARGET)
    jb.write("guide.png", GUIDE)


@pytest.fixture
def apply_to_file(run_command):
    """Return a function that runs `apply` with guide.png, and reads its output."""

    def run(target, *options, method="jbu", output="out.npy"):
        result = run_command("apply", target, "-g", "guide.png", "-m", method, "-o", output, *options)
        assert (result.status, result.err) == (0, "")
        return jb.read(output)

    return run


@pytest.mark.parametrize(
    ("output", "dtype"), [("o.png", "u2"), ("o.TIF", "u2"), ("o.npy", "u2"), ("o.h5", "u2"), ("o.pfm", "f4")]
)
def test_apply_keeps_unit_and_dtype(apply_to_file, output, dtype):
    actual = apply_to_file("depth.png", output=output)
    assert actual.dtype == dtype
    assert_allclose(actual, jb.apply(TARGET, GUIDE, "jbu"), atol=0.5)


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        (["--no-clip"], {"clip": False}),
        (["--sharp"], {"sharp": True}),
        (["--scale-vectors"], {"scale_vectors": True}),
        (["--max-hole", "3"], {"max_hole": 3}),
        (["--holes", "none"], {"holes": None}),
        (["--holes", f"0,{TARGET[-1, -1]}"], {"holes": (0, TARGET[-1, -1])}),
        (["--holes", "mask.png"], {"holes": TARGET < 1500}),
        (["--confidence", "confidence.png"], {"confidence": np.where(TARGET < 1500, 0, 2)}),
    ],
)
def test_apply_option_matches_api(apply_to_file, options, keywords):
    jb.write("depth.npy", TARGET.astype(np.float32))
    jb.write("mask.png", TARGET < 1500)
    jb.write("confidence.png", np.where(TARGET < 1500, 0, 2))
    actual = apply_to_file("depth.npy", *options, method="bicubic")
    assert_array_equal(actual, jb.apply(TARGET, GUIDE, "bicubic", **keywords))
    assert not np.array_equal(actual, jb.apply(TARGET, GUIDE, "bicubic"))


def test_apply_writes_zero_beyond_max_hole_in_integer_file(apply_to_file):
    actual = apply_to_file("depth.png", "--max-hole", "3", output="out.png")
    assert_array_equal(actual == 0, np.isnan(jb.apply(TARGET, GUIDE, "jbu", max_hole=3)))
    assert actual[0, 0] == 0


def test_apply_does_not_clip_overshoot_onto_hole_value(apply_to_file):
    jb.write("depth.png", np.where(TARGET < 1500, 30, 9000).astype(np.uint16))
    assert apply_to_file("depth.png", "--no-clip", "--holes", "0", method="bicubic").min() == 1


def test_apply_reports_detected_sentinels_in_one_line(run_command):
    jb.write("depth.png", np.where(np.indices(TARGET.shape)[1] == 15, 65535, TARGET).astype(np.uint16))
    jb.write("dense.npy", DEPTH[::4, ::4])
    command = ("apply", "-g", "guide.png", "-m", "jbu", "-o", "out.npy")
    assert run_command(*command, "depth.png").out.startswith("treated 0, 65535 as holes; ")
    assert run_command(*command, "dense.npy").out == "wrote out.npy\n"


def test_apply_detects_holes_in_three_equal_channels(apply_to_file):
    jb.write("rgb_depth.png", np.dstack([TARGET] * 3))
    assert_array_equal(apply_to_file("rgb_depth.png"), apply_to_file("depth.png"))


def test_apply_selects_target_guide_and_confidence_in_one_file(run_command, run_failing_command):
    confidence = np.where(TARGET < 1500, 0, 1).astype(np.float32)
    np.savez("frame.npz", lidar=TARGET, rgb=GUIDE, confidence=confidence)
    command = ("apply", "frame.npz", "-g", "frame.npz", "--confidence", "frame.npz", "-m", "jbu", "-o", "out.pfm")
    assert "--key: lidar, rgb, confidence" in run_failing_command(*command)
    assert run_command(*command, "--key", "lidar").status == 0
    assert_array_equal(jb.read("out.pfm"), jb.apply(TARGET, GUIDE, "jbu", confidence=confidence))


def test_apply_aligns_guide_with_exif_half_turn(apply_to_file):
    y, x = np.indices(DEPTH.shape)
    depth = np.where(x + y < 35, 1, 3).astype(np.float32)
    exif = Image.Exif()
    exif[274] = 3
    guide = np.where(depth[..., None] < 2, [200, 70, 40], [50, 120, 190]).astype(np.uint8)
    Image.fromarray(guide).save("guide.png", exif=exif)
    jb.write("depth.npy", depth[::4, ::4])
    assert_array_equal(apply_to_file("depth.npy"), jb.apply(depth[::4, ::4], guide, "jbu"))


def test_apply_converts_flow_between_formats(apply_to_file):
    jb.write("flow.flo", FLOW)
    jb.write("flow.pfm", np.dstack([FLOW, np.zeros(TARGET.shape)]))
    expected = jb.apply(FLOW, GUIDE, "jbu")
    assert_allclose(apply_to_file("flow.flo", output="out.png"), expected, atol=1 / 128)
    assert_array_equal(apply_to_file("flow.pfm", output="out.flo"), expected)
    assert_array_equal(apply_to_file("flow.flo", output="out.pfm"), np.dstack([expected, np.zeros(DEPTH.shape)]))


def test_apply_keeps_labels_and_their_palette(apply_to_file):
    labels = np.where(DEPTH[::4, ::4] < 1500, 7, 0).astype(np.uint8)
    image = Image.fromarray(labels)
    image.putpalette(list(range(24)))
    image.save("labels.png")
    apply_to_file("labels.png", "--labels", output="out.png")
    with Image.open("out.png") as actual:
        assert actual.getpalette()[:24] == list(range(24))
        assert_array_equal(actual, jb.apply(labels, GUIDE, "jbu", labels=True))


def test_apply_previews_input_result_and_guide(apply_to_file):
    apply_to_file("depth.png", "--preview", "preview.png")
    target_panel, result_panel, guide_panel = np.split(jb.read("preview.png")[-192::4, ::4], 3, axis=1)
    assert_array_equal((target_panel[::4, ::4] == 128).all(axis=2), TARGET == 0)
    assert not (result_panel == 128).all(axis=2).any()
    assert_allclose(guide_panel, GUIDE, atol=1)


def test_apply_replaces_only_its_own_output_without_force(run_command, run_failing_command):
    command = ("apply", "depth.png", "-g", "guide.png", "-m", "jbu")
    for options in (["-o", "foreign.png"], ["-o", "out.png", "--preview", "foreign.png"]):
        Path("foreign.png").write_text("foreign")
        assert "--force" in run_failing_command(*command, *options)
        assert Path("foreign.png").read_text() == "foreign"
        assert run_command(*command, *options, "--force").status == 0
        assert run_command(*command, *options).status == 0


@pytest.mark.parametrize("output", ["depth.png", "./guide.png", "link.png", ".", "mask.png", "confidence.png"])
def test_apply_never_replaces_an_input(run_failing_command, output):
    os.link("depth.png", "link.png")
    jb.write("mask.png", TARGET == 0)
    jb.write("confidence.png", TARGET > 0)
    contents = {path: path.read_bytes() for path in Path().glob("*.png")}
    options = ("--holes", "mask.png", "--confidence", "confidence.png", "--force")
    assert "is an input" in run_failing_command("apply", "depth.png", "-g", "guide.png", "-o", output, *options)
    assert {path: path.read_bytes() for path in Path().glob("*.png")} == contents


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("meters.npy -o out.png", "cannot hold"),
        ("depth.png -o out.jpg", "lossy"),
        ("depth.png -o out.png --holes zero", "--holes"),
        ("depth.png -o out.png --holes guide.png", "mask has shape"),
        ("depth.png -o out.png --confidence guide.png", "confidence has shape"),
        ("depth.png -o out.png --max-hole -1", "max_hole"),
        ("depth.png -o out.png --preview out.png", "also an output"),
        ("depth.png -o out.png --preview out.pdf", ".png"),
        ("depth.png -o out.png --key depth", "omit --key"),
        ("depth.png -o out.png --format npy", "--format"),
        ("depth.png -o out.png --time-tolerance nan", "--time-tolerance"),
    ],
)
def test_apply_rejects_invalid_arguments_and_writes_nothing(run_failing_command, arguments, expected):
    jb.write("meters.npy", TARGET / 1000)
    assert expected in run_failing_command("apply", "-g", "guide.png", "-m", "jbu", *arguments.split())
    assert not list(Path().glob("*out*"))


def test_apply_pairs_directories_by_name(run_command):
    for name, seed in (("a", 1), ("b.2", 2)):
        depth, guide = make_scene(seed=seed)
        jb.write(f"d/{name}_depth.npy", depth[::4, ::4])
        jb.write(f"c/{name.upper()}_rgb.png", guide)
    Path("d/notes.txt").write_text("unrelated")
    assert run_command("apply", "d", "-g", "c", "-m", "jbu", "-o", "out").status == 0
    assert_array_equal(jb.read("out/b.2_depth.npy"), jb.apply(depth[::4, ::4], guide, "jbu"))


def test_apply_names_bad_frames_and_writes_the_rest(run_command):
    for name in ("a", "corrupt", "empty", "z"):
        jb.write(f"rgb/{name}.png", GUIDE)
        jb.write(f"depth/{name}.png", np.zeros_like(TARGET) if name == "empty" else TARGET)
    jb.write("depth/unpaired.png", TARGET)
    Path("depth/corrupt.png").write_bytes(b"corrupt")
    result = run_command("apply", "depth", "-g", "rgb", "-m", "jbu", "-o", "out")
    assert result.status == 1
    error_lines = [line for line in result.err.splitlines() if line.startswith("jointbench: ")]
    for line, name in zip(error_lines, ("unpaired", "corrupt", "empty"), strict=True):
        assert f"{name}.png" in line
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.png", "z.png"]
    assert run_command("apply", "depth", "-g", "rgb", "-o", "out", "--sampling", "unknown").status == 2


def test_apply_pairs_timestamps_within_tolerance(run_command, run_failing_command):
    jb.write("depth/100.030.npy", DEPTH[::4, ::4])
    jb.write("rgb/100.000.png", GUIDE[::-1])
    jb.write("rgb/100.055.png", GUIDE)
    command = ("apply", "depth", "-g", "rgb", "-m", "jbu", "-o", "out")
    assert "--time-tolerance 0.02 s" in run_failing_command(*command)
    assert run_command(*command, "--time-tolerance", "0.04").status == 0
    assert_array_equal(jb.read("out/100.030.npy"), jb.apply(DEPTH[::4, ::4], GUIDE, "jbu"))


def test_apply_gives_one_result_for_kinect_frame_in_any_dtype_and_unit(apply_to_file, require_real_data):
    directory = require_real_data("formats") / "formats/depth16"
    jb.write("guide.png", jb.read(directory / "slambook_ch5_1_rgb.png"))
    millimeters = jb.read(directory / "slambook_ch5_1_depth.pgm")
    expected = apply_to_file(directory / "slambook_ch5_1_depth.pgm", output="out.pfm")
    assert millimeters[millimeters > 0].min() <= expected.min() < expected.max() <= millimeters.max()
    for dtype, unit in (("i4", 1), ("f4", 1), ("f4", 1000)):
        jb.write("depth.npy", (millimeters / unit).astype(dtype))
        assert_allclose(apply_to_file("depth.npy", output="out.pfm") * unit, expected, rtol=1e-3)
