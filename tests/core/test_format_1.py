"""Every later release must open the files that version 0.1.0 wrote."""

import shutil
from pathlib import Path

import pytest

import jointbench as jb
from jointbench.benchmark.store import ResultStore


@pytest.fixture(autouse=True)
def copy_fixtures(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format_1", tmp_path, dirs_exist_ok=True)


def test_results_and_profile_open(run_command):
    rows = jb.results()
    assert len(rows) == 6
    assert rows.query("method == 'jbu'")["rmse"].mean() == pytest.approx(2.256, abs=1e-3)
    assert (ResultStore().read_profiles()["seconds"] > 0).all()
    report = run_command("report")
    assert report.status == 0
    assert all(method in report.out for method in rows["method"])


def test_new_rows_join_a_store_of_format_1():
    jb.run("frames", "nearest", scales=4)
    assert len(jb.results()) == 6 + 2


def test_checkpoint_opens():
    rows = jb.run("frames", "jointnet:weights=run/jointnet.safetensors,exact=true", scales=4)
    assert rows["rmse"].mean() == pytest.approx(257.5, rel=0.01)


def test_training_state_resumes(run_command):
    checkpoint = Path("run/jointnet.safetensors")
    initial_content = checkpoint.read_bytes()
    result = run_command("train", "tiny.toml", "-o", "run", "--resume", "--steps", 8)
    assert result.status == 0, result.err
    assert checkpoint.read_bytes() != initial_content
