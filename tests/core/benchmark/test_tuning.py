import pytest
from support.factories import write_method_file, write_scene_directory

import jointbench as jb


def test_tune_finds_known_optimum_and_prints_specification(run_command):
    file = write_method_file(body="problem.upsampled() + (k - 4) / 3")
    specification = run_command(
        "tune", "-m", file, "-s", write_scene_directory(), "--scale", 4, "--trials", 25
    ).out.strip()
    assert specification.endswith("mine.py:k=4")
    assert set(jb.run("scenes", specification, scales=4)["method"]) == {"mine:k=4"}


def test_tune_keeps_fixed_parameters_and_matches_defaults(run_command):
    specification = run_command(
        "tune", "-m", "guided:radius=3", "-s", write_scene_directory(), "--scale", 4, "--trials", 8
    ).out.strip()
    assert specification.startswith("guided:radius=3,eps=")
    scores = jb.run("scenes", [specification, "guided:radius=3"], scales=4).groupby("method")["rmse"].mean()
    assert scores[specification] <= scores["guided:radius=3"] * 1.001


def test_tune_rejects_or_labels_test_suite(run_command, run_failing_command):
    command = ("tune", "-m", "guided", "-s", "demo", "--scale", 8, "--trials", 2)
    assert "test suite" in run_failing_command(*command)
    assert "tuned_on=demo" in jb.run("demo", run_command(*command, "--insist").out, scales=8)["method"][0]


def test_tune_searches_float_parameter_with_integer_default(run_command):
    file = write_method_file(body="problem.upsampled() + (k - 0.4)", parameters="k: float = 1")
    output = run_command("tune", "-m", file, "-s", write_scene_directory(), "--scale", 4, "--trials", 30).out
    assert float(output.rpartition("k=")[2]) == pytest.approx(0.4, abs=0.1)


@pytest.mark.slow
def test_tune_searches_bm3d(run_command):
    assert run_command("tune", "-m", "bm3d", "-s", "demo-denoise", "--sigma", 25, "--trials", 2, "--insist").status == 0
