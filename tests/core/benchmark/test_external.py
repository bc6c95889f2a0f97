import json
from pathlib import Path

import numpy as np
import pytest
from support.factories import write_scene_directory

import jointbench as jb

EXPERIMENT = ("-s", "scenes", "--scale", 4, "--protocol", "bicubic-aa")


def write_predictions(file_format="npy"):
    for name, sample in json.loads(Path("out/experiment.json").read_text())["samples"].items():
        sampling = jb.Sampling(sample["step"], sample["offset"], sample["kind"])
        target, guide = jb.read(f"out/target/{name}.{file_format}"), jb.read(f"out/guide/{name}.png")
        jb.write(f"mine/{name}.{file_format}", jb.apply(target, guide, "jbu", sampling=sampling, clip=False))


@pytest.mark.parametrize("file_format", ["npy", "pfm", "mat"])
def test_score_of_exported_inputs_equals_run(run_command, file_format):
    write_scene_directory(size=(50, 67))
    assert run_command("export", *EXPERIMENT, "-o", "out", "--format", file_format).status == 0
    assert sorted(path.name for path in Path("out").iterdir()) == ["experiment.json", "guide", "target"]
    write_predictions(file_format)
    assert run_command("score", "mine", *EXPERIMENT, "--name", "outside").status == 0
    run_command("run", *EXPERIMENT, "-m", "jbu")
    scores = jb.results().pivot(index="sample", columns="method", values="rmse")
    assert list(scores["outside"]) == list(scores["jbu"])


def test_score_names_missing_files_and_wrong_shapes(run_command, run_failing_command):
    write_scene_directory()
    run_command("export", *EXPERIMENT, "-o", "out")
    assert "not empty" in run_failing_command("export", *EXPERIMENT, "-o", "out")
    assert "--scale" in run_failing_command("export", "-s", "scenes", "-o", "other")
    assert "no file in out" in run_failing_command("score", "out", *EXPERIMENT, "--name", "x")
    write_predictions()
    assert "registered method" in run_failing_command("score", "mine", *EXPERIMENT, "--name", "jbu")
    Path("mine/s0.npy").unlink()
    jb.write("mine/s1.npy", jb.read("mine/s1.npy").T)
    result = run_command("score", "mine", *EXPERIMENT, "--name", "outside")
    assert result.status == 1
    assert "no file named s0" in result.err
    assert "s1.npy returned shape (64, 48), not (48, 64)" in result.err


def test_score_rejects_predictions_of_another_experiment(run_command, run_failing_command):
    write_scene_directory()
    run_command("export", *EXPERIMENT, "-o", "out")
    write_predictions()
    Path("mine").rename("out/predictions")
    arguments = ("score", "out/predictions", "-s", "scenes", "--protocol", "bicubic-aa", "--name", "mine", "--scale")
    assert "pass --scale 4" in run_failing_command(*arguments, 16)
    assert run_command(*arguments, 4).status == 0


def test_export_writes_the_truth_of_training_suites_only(run_command, run_failing_command):
    write_scene_directory()
    assert run_command("export", *EXPERIMENT, "-o", "out", "--truth").status == 0
    np.testing.assert_array_equal(jb.read("out/truth/s1.npy"), jb.read("scenes/truth/s1.npy"))
    assert "test suite" in run_failing_command("export", "-s", "demo", "--scale", 4, "-o", "demo", "--truth")
    assert "suite itself" in run_failing_command("export", *EXPERIMENT, "-o", "scenes", "--truth", "--force")
