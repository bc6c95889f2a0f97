"""What commands write: standard output, and files that must not replace others."""

import io
import sys
from pathlib import Path

import pytest
from support.factories import write_scene_directory

import jointbench as jb
from jointbench.cli import main


@pytest.fixture(autouse=True)
def write_results(isolated_environment):
    jb.run(write_scene_directory(), "bicubic", scales=4)


def test_redirected_output_is_utf_8_under_cp1252(monkeypatch):
    jb.method("≈bicubic")(lambda problem: problem.upsampled())
    for arguments in (["run", "-s", "scenes", "--scale", "4", "-m", "bicubic", "-m", "≈bicubic"], ["report"]):
        stream = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
        monkeypatch.setattr(sys, "stdout", stream)
        assert main(arguments) == 0
        assert "≈" in stream.buffer.getvalue().decode()


@pytest.mark.parametrize("command", ["gallery -s scenes -m bicubic --scale 4", "report --format csv"])
def test_output_does_not_replace_an_input(run_command, command):
    path = Path("scenes/guide/s0.png")
    expected = path.read_bytes()
    assert run_command(*command.split(), "-o", path).status == 2
    assert path.read_bytes() == expected


def test_report_replaces_only_its_own_unmodified_output(run_command, run_failing_command):
    for _ in range(2):
        assert run_command("report", "-o", "table.md").status == 0
    Path("table.md").write_text("notes")
    assert "--force" in run_failing_command("report", "-o", "table.md")
    assert Path("table.md").read_text() == "notes"
    assert run_command("report", "-o", "table.md", "--force").status == 0
    assert "bicubic" in Path("table.md").read_text(encoding="utf-8")
