import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.factories import make_scene, write_method_file, write_scene_directory

import jointbench as jb
from jointbench.reports import leaderboard

COUNTING = 'open("calls", "a").write("x") and problem.upsampled()'


def count_calls():
    return len(Path("calls").read_text())


def test_run_returns_one_row_per_method_and_sample():
    rows = jb.run([write_scene_directory()], ["bicubic", "guided:radius=2"], "nearest-last", [4, 8])
    assert len(rows) == 12
    assert list(rows.columns[:8]) == ["suite", "protocol", "scale", "sigma", "method", "sample", "status", "seconds"]
    depth, guide = make_scene(seed=1)
    error = jb.apply(depth[7::8, 7::8], guide, radius=2, sampling="nearest-last", clip=False) - depth
    row = rows.query("method == 'guided:radius=2' and scale == 8 and sample == 's1'").squeeze()
    assert (row["status"], row["rmse"]) == ("ok", pytest.approx(np.sqrt(np.mean(error**2))))
    assert len(pd.read_parquet("results")) == 12


def test_second_run_computes_nothing():
    arguments = write_scene_directory(), [write_method_file(body=COUNTING), "bicubic"], None, 4
    first = jb.run(*arguments)
    files = sorted(Path("results").iterdir())
    pd.testing.assert_frame_equal(jb.run(*arguments), first)
    assert count_calls() == 3
    assert sorted(Path("results").iterdir()) == files


def test_edit_recomputes_one_file_and_undo_restores_its_rows():
    def compute_score(factor):
        edited = write_method_file("edited", f"problem.upsampled() * {factor}")
        jb.run(write_scene_directory(), [write_method_file(body=COUNTING), edited], scales=4)
        return jb.results().query("method == 'edited'")["rmse"].sum()

    first = compute_score(1)
    assert compute_score(2) > first
    assert compute_score(1) == first
    assert count_calls() == 3


def test_edited_helper_or_closure_takes_effect_in_same_process():
    file = write_method_file(body="problem.upsampled() * helper_module.FACTOR")
    file.write_text("import helper_module\n" + file.read_text())
    scores = []
    for factor in (1, 2):
        Path("helper_module.py").write_text(f"FACTOR = {factor}\n")
        jb.method("made")((lambda k: lambda problem: problem.upsampled() * k)(factor))
        scores.append(list(jb.run(write_scene_directory(count=1), [file, "made"], scales=4)["rmse"]))
    assert scores[0][0] == scores[0][1] < scores[1][0] == scores[1][1]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_run_stores_non_utf_8_file_name():
    directory = write_scene_directory(count=1)
    for path in list(directory.glob("*/s0.*")):
        path.rename(path.with_stem(os.fsdecode(b"b\xfcro")))
    jb.run(directory, "bicubic", scales=4)
    assert list(jb.results()["status"]) == ["ok"]


def test_results_omit_superseded_code_and_data():
    directory = write_scene_directory()
    jb.run(directory, ["bicubic", write_method_file()], scales=4)
    jb.run(directory, [write_method_file(body="problem.upsampled() + 0")], scales=4, limit=2)
    assert jb.results().groupby("method").size().to_dict() == {"bicubic": 3, "mine": 2}
    jb.write(directory / "truth/s0.npy", make_scene(seed=9)[0])
    for name in ("truth/s2.npy", "guide/s2.png"):
        (directory / name).unlink()
    jb.run(directory, ["nearest"], scales=4)
    assert jb.results().groupby("method")["sample"].agg(list).to_dict() == {
        "bicubic": ["s1"],
        "mine": ["s1"],
        "nearest": ["s0", "s1"],
    }


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("problem.target", "shape (12, 16), not (48, 64)"),
        ("problem.upsampled() * float('nan')", "NaN"),
        ("None", "NoneType"),
        ("exit(3)", "SystemExit"),
        ("problem.target.fill(0)", "read-only"),
    ],
)
def test_method_exception_fails_only_its_rows(run_command, body, reason):
    result = run_command(
        "run", "-s", write_scene_directory(), "-m", write_method_file(body=body), "-m", "bicubic", "--scale", 4
    )
    assert result.status == 1
    assert reason in result.err
    assert jb.results().groupby("method")["status"].agg(set).to_dict() == {"bicubic": {"ok"}, "mine": {"failed"}}


def test_corrupt_sample_fails_only_its_rows():
    directory = write_scene_directory()
    (directory / "guide/s1.png").write_bytes(b"not an image")
    rows = jb.run(directory, "bicubic", scales=4)
    assert list(rows["status"]) == ["ok", "failed", "ok"]
    assert "s1.png" in rows["reason"][1]


def test_run_skips_method_of_another_task():
    assert jb.run("demo", "bm3d", scales=8)[["status", "reason"]].values.tolist() == [
        ["skipped", "bm3d does not upsample a target"]
    ]


def test_noise_level_is_a_separate_experiment(run_command):
    rows = jb.run(write_scene_directory(), "bicubic", scales=4, sigmas=[0, 200])
    clean, noisy = leaderboard(rows).sort_values("sigma")["score"]
    assert noisy > 1.1 * clean
    report = run_command("report", "--format", "markdown").out
    assert report.count("## scenes") == 2
    assert "x4, sigma 200" in report


def test_jobs_match_serial_scores():
    methods = ["guided", write_method_file()]
    parallel = jb.run(write_scene_directory(), methods, scales=4, jobs=2, results="other")
    assert set(parallel["status"]) == {"ok"}
    assert list(parallel["rmse"]) == pytest.approx(list(jb.run("scenes", methods, scales=4)["rmse"]), rel=1e-5)


def test_run_defaults_to_demo_suites_without_data():
    assert set(jb.run(methods="bicubic", scales=16)["suite"]) == {"demo", "demo-flow", "demo-denoise"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-s", "midlebury"], "did you mean 'middlebury'"),
        (["-s", "lu"], "run: jointbench data lu"),
        (["-s", "levin"], "extract it there from https://"),
        (["-s", "no/folder"], "no directory"),
        (["-m", "bicubc"], "did you mean 'bicubic'"),
        (["-m", "absent.py"], "no method file"),
        (["-m", "jcnp:weights=absent"], "no checkpoint"),
        (["--protocol", "nearest-centre"], "did you mean 'nearest-center'"),
        (["-s", "demo", "--protocol", "gaussian-noise"], "no chosen suite"),
        (["--scale", "0"], "from 1 to 64"),
        (["--scale", "eight"], "valid int"),
        (["--sigma", "-1"], "at least 0"),
        (["--limit", "0"], "at least 1"),
        (["--device", "cuda:99"], "no device"),
        (["--metod", "x"], "--method"),
    ],
)
def test_run_rejects_invalid_arguments_without_output(run_failing_command, arguments, message):
    assert message in run_failing_command("run", *arguments)
    assert not Path("results").exists()


@pytest.mark.parametrize(("text", "message"), [("def f(:", "SyntaxError"), ("x = 1", "registers no method")])
def test_run_rejects_invalid_method_file(run_failing_command, text, message):
    Path("broken.py").write_text(text)
    assert message in run_failing_command("run", "-m", "broken.py")


@pytest.mark.parametrize(("guide", "truth"), [("RGB", "Depth"), ("color", "GT")])
def test_directory_suite_accepts_common_names_and_ignores_other_files(guide, truth):
    directory = write_scene_directory("other", guide=guide, truth=truth)
    for unrelated in ("Thumbs.db", "._s0.png", ".DS_Store", "notes.txt"):
        (directory / guide / unrelated).write_text("unrelated")
    expected = jb.run(write_scene_directory(), "jbu", scales=4)["rmse"]
    assert list(jb.run(directory, "jbu", scales=4)["rmse"]) == list(expected)


def test_sensor_protocol_uses_targets_with_zero_holes():
    depth, guide = make_scene()
    truth, target = depth.astype(np.uint16), depth[::4, ::4].astype(np.uint16)
    truth[:9], target[5, 5] = 0, 0
    for name, image in (("gt/a.png", truth), ("rgb/a.png", guide), ("depth/a.png", target)):
        jb.write(f"camera/{name}", image)
    row = jb.run("camera", "jbu").squeeze()
    assert (row["protocol"], row["scale"]) == ("sensor", 4)
    assert row["mae"] == pytest.approx(abs(jb.apply(target, guide, "jbu", clip=False) - truth)[9:].mean())


def test_directory_suite_errors_name_the_files(run_failing_command):
    directory = write_scene_directory()
    (directory / "truth/s1.npy").rename(directory / "truth/s7.npy")
    assert all(name in run_failing_command("run", "-s", directory) for name in ("s1.png", "s7.npy"))
    shutil.copytree(directory / "guide", directory / "rgb")
    assert "guide and rgb" in run_failing_command("run", "-s", directory)
    shutil.rmtree(directory / "guide")
    shutil.rmtree(directory / "rgb")
    assert "no guide directory" in run_failing_command("run", "-s", directory)


def test_directory_suite_is_neither_registered_nor_training_data(run_failing_command):
    assert set(jb.run(write_scene_directory("lu"), "bicubic", scales=4)["suite"]) == {"lu-folder"}
    assert "test suite" in run_failing_command("tune", "-m", "jbu", "-s", write_scene_directory("data/lu"))


def test_sensor_targets_of_two_ratios_get_two_scales():
    write_scene_directory(count=4)
    for index, step in enumerate((4, 4, 16, 16)):
        jb.write(f"scenes/lr/s{index}.npy", make_scene(seed=index)[0][::step, ::step])
    rows = jb.run("scenes", "bicubic").query("status == 'ok'")
    assert list(rows["scale"]) == [4, 4, 16, 16]


def test_headline_counts_only_scored_samples(run_command):
    write_scene_directory(count=4)
    Path("scenes/truth/s3.npy").write_bytes(b"xx")
    jb.run("scenes", "bicubic", scales=4)
    assert "3 of 4" in run_command("report", "--format", "headline").out


def test_holes_option_overrides_the_reported_sentinels(run_command, run_failing_command):
    depth = make_scene()[0]
    write_scene_directory(count=1)

    def run_with_holes(hole_value, *options):
        depth[:9] = hole_value
        jb.write("scenes/truth/s0.npy", depth)
        result = run_command("run", "-s", "scenes", "-m", "bicubic", "--scale", 4, *options)
        return jb.results()["rmse"].item(), result.err

    expected, _ = run_with_holes(np.nan)
    assert run_with_holes(-1) == (expected, "scenes: treated -1 as holes; use --holes to override\n")
    assert run_with_holes(1500, "--holes", "1500,7") == (expected, "")
    assert run_with_holes(-1, "--holes", "none")[0] != expected
    assert "directory suites" in run_failing_command("run", "-s", "demo", "--holes", "0")
