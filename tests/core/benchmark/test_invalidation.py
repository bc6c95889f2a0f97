"""A stored row is reused only if all that it depended on is unchanged, and a table never mixes versions."""

import functools
import shlex
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from support.factories import make_scene, write_method_file, write_scene_directory

import jointbench as jb
from jointbench.benchmark.outdated import list_outdated_cells
from jointbench.benchmark.suite_names import get_stored_suite_name


@pytest.fixture(autouse=True)
def write_suite(isolated_environment):
    write_scene_directory()


def run_scores(method, **options):
    rows = jb.run("scenes", method, **{"scales": 4} | options)
    assert set(rows["status"]) == {"ok"}, rows["reason"].tolist()
    return rows["rmse"].tolist()


def compute_expected_scores(factor):
    @jb.method("expected")
    def scale_bicubic(problem):
        return problem.upsampled() * factor

    return pytest.approx(run_scores(scale_bicubic, results="expected"), rel=1e-5)


def test_method_files_import_their_own_helper_modules():
    for name, factor in (("first", 1.0), ("second", 0.5)):
        write_method_file(name, "problem.upsampled() * FACTOR", f"{name}/method.py", header="from utils import FACTOR")
        Path(f"{name}/utils.py").write_text(f"FACTOR = {factor}\n")
    scores = run_scores(["first/method.py", "second/method.py"])
    assert scores[::2] == compute_expected_scores(1.0)
    assert scores[1::2] == compute_expected_scores(0.5)
    depth, guide = make_scene()
    first, second = (jb.apply(depth[::4, ::4], guide, f"{name}/method.py", clip=False) for name in ("first", "second"))
    assert np.ptp(second) == pytest.approx(np.ptp(first) / 2)


@pytest.mark.parametrize(
    ("header", "dependency"),
    [
        ("import models.ops; get_factor = lambda: models.FACTOR", "code/models/__init__.py"),
        ("import sys; sys.path.insert(0, 'src'); import core; get_factor = lambda: core.FACTOR", "src/core.py"),
        ("import sys; sys.path.insert(0, 'src'); get_factor = lambda: __import__('core').FACTOR", "src/core.py"),
        ("get_factor = lambda: float(open('factor.txt').read().split()[-1])", "factor.txt"),
    ],
)
def test_edited_dependency_invalidates_rows(header, dependency):
    file = write_method_file(body="problem.upsampled() * get_factor()", path="code/method.py", header=header)
    for directory in ("code/models", "src"):
        Path(directory).mkdir()
    Path("code/models/ops.py").touch()
    for factor in (1.0, 0.5):
        Path(dependency).write_text(f"FACTOR = {factor}\n")
        assert run_scores(file) == compute_expected_scores(factor)


def test_overwritten_weights_parameter_invalidates_rows():
    write_method_file(body="problem.upsampled() * np.load(weights)", header="import numpy as np", parameters="weights")
    np.save("best.npy", 0.5)
    run_scores("mine.py:weights=best.npy", limit=2)
    np.save("best.npy", 1.0)
    assert run_scores("mine.py:weights=best.npy") == compute_expected_scores(1.0)


def test_file_read_in_native_code_invalidates_rows_of_other_experiments():
    from safetensors.numpy import load_file, save_file

    @jb.method("native")
    def scale_bicubic(problem):
        return problem.upsampled() * load_file(f"x{problem.scale:g}.safetensors")["factor"]

    for scale in (4, 8):
        save_file({"factor": np.ones(1)}, f"x{scale}.safetensors")
    run_scores(scale_bicubic, scales=[4, 8])
    save_file({"factor": np.full(1, 0.5)}, "x4.safetensors")
    run_scores(scale_bicubic, scales=8, limit=1)
    assert set(jb.results()["scale"]) == {8}
    assert run_scores(scale_bicubic) == compute_expected_scores(0.5)


def test_new_file_in_listed_directory_invalidates_rows():
    @jb.method("latest")
    def scale_bicubic(problem):
        return problem.upsampled() * np.load(max(Path("checkpoints").glob("*.npy")))

    Path("checkpoints").mkdir()
    for epoch, factor in enumerate((1.0, 0.5)):
        np.save(f"checkpoints/{epoch}.npy", factor)
        assert run_scores(scale_bicubic) == compute_expected_scores(factor)


def test_environment_variable_invalidates_rows(monkeypatch):
    file = write_method_file(body="problem.upsampled() * float(os.environ['FACTOR'])", header="import os")
    for factor in (1.0, 0.5):
        monkeypatch.setenv("FACTOR", str(factor))
        assert run_scores(file) == compute_expected_scores(factor)


def test_changed_module_weights_invalidate_rows():
    import torch

    model = torch.nn.Conv2d(1, 1, 1, bias=False).requires_grad_(False)

    @jb.method("notebook")
    def run_model(problem):
        return model(torch.tensor(problem.upsampled())[None])[0].numpy()

    for factor in (1.0, 0.5):
        model.weight.fill_(factor)
        assert run_scores(run_model) == compute_expected_scores(factor)


def test_changed_container_invalidates_rows_and_own_state_does_not():
    settings = {"factors": [np.ones(1)]}
    calls = []

    @jb.method("notebook")
    def scale_bicubic(problem):
        calls.append(problem.shape)
        return problem.upsampled() * settings["factors"][0]

    assert run_scores(scale_bicubic) == run_scores(scale_bicubic)
    assert len(calls) == 3
    run_scores(scale_bicubic, force=True)
    assert len(calls) == 6
    settings["factors"][0][0] = 0.5
    assert run_scores(scale_bicubic) == compute_expected_scores(0.5)


def test_cached_loader_does_not_store_old_weights_as_new():
    @functools.cache
    def load_factor():
        return np.load("factor.npy")

    @jb.method("notebook")
    def scale_bicubic(problem):
        return problem.upsampled() * load_factor()

    np.save("factor.npy", 1.0)
    run_scores(scale_bicubic, scales=8)
    np.save("factor.npy", 0.5)
    run_scores(scale_bicubic)
    load_factor.cache_clear()
    assert run_scores(scale_bicubic) == compute_expected_scores(0.5)


def test_unhashable_object_disables_reuse():
    state = threading.local()

    @jb.method("opaque")
    def scale_bicubic(problem):
        return problem.upsampled() * state.factor

    for state.factor in (1.0, 0.5):
        with pytest.warns(UserWarning, match="cannot be hashed"):
            actual = run_scores(scale_bicubic)
        assert actual == compute_expected_scores(state.factor)


def test_results_hold_one_code_version_and_list_the_outdated_cells(run_command):
    run_scores(write_method_file(body="problem.upsampled() * 1"), scales=[4, 8])
    run_scores(write_method_file(body="problem.upsampled() * 0"))
    assert set(jb.results()["scale"]) == {4}
    (cell,) = list_outdated_cells().itertuples()
    assert run_command(*shlex.split(cell.command)[1:]).status == 0
    assert set(jb.results()["scale"]) == {4, 8}
    assert jb.results()["method_code"].nunique() == 1
    assert list_outdated_cells().empty


def test_directories_with_equal_names_are_different_suites():
    for directory in ("kinect/test", "realsense/test"):
        write_scene_directory(directory)
    for index in range(3):
        jb.write(f"realsense/test/truth/s{index}.npy", make_scene(seed=index)[0] / 1000)
    jb.run("kinect/test", "bicubic", scales=4)
    jb.run("realsense/test", "bicubic", scales=4, limit=2)
    assert jb.results().groupby("suite").size().to_dict() == {"test": 3, "realsense/test": 2}
    assert get_stored_suite_name(Path("realsense/test"), jb.results()) == "realsense/test"
    rows = jb.run(["kinect/test", "realsense/test"], "bicubic", scales=4, results="together")
    assert list(rows["suite"].unique()) == ["test", "realsense/test"]


def test_moved_directory_keeps_its_name_and_rows():
    expected = jb.run("scenes", "bicubic", scales=4)["seconds"].tolist()
    shutil.move("scenes", "archive/scenes")
    assert jb.run("archive/scenes", "bicubic", scales=4)["seconds"].tolist() == expected
    assert list(jb.results()["suite"]) == ["scenes"] * 3


def test_partial_run_drops_rows_of_changed_samples():
    run_scores("bicubic")
    jb.write("scenes/truth/s2.npy", make_scene(seed=9)[0])
    run_scores("bicubic", limit=1)
    assert sorted(jb.results()["sample"]) == ["s0", "s1"]
