"""No finished row is lost to a kill, a full disk or a concurrent run."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from support.factories import write_method_file, write_scene_directory

import jointbench as jb
from jointbench.benchmark.store import ResultStore
from jointbench.reports import leaderboard

RUN = [sys.executable, "-m", "jointbench", "run", "-s", "scenes", "--scale", "4"]
SCRIPT = """
import os, time
import jointbench as jb

@jb.method("mine")
def mine(problem):
    open("calls", "a").write("x")
    {}
    return problem.upsampled()
"""


def test_killed_run_keeps_finished_rows_and_resumes():
    write_scene_directory(count=6)
    Path("mine.py").write_text(SCRIPT.format('os.path.getsize("calls") == 4 and os.kill(os.getppid(), 9)'))
    assert subprocess.run([*RUN, "-m", "mine.py"]).returncode == -9
    assert list(jb.results()["sample"]) == ["s0", "s1", "s2"]
    assert set(jb.run("scenes", "mine.py", scales=4)["status"]) == {"ok"}
    assert Path("calls").stat().st_size == 4 + 3
    assert len(pd.read_parquet("results")) == 6


def test_truncated_journal_yields_its_complete_rows():
    rows = jb.run(write_scene_directory(), "bicubic", scales=4, results="first").to_dict("records")
    journal = "".join(json.dumps(row) + "\n" for row in rows)
    Path("results").mkdir()
    Path("results/.half-written.parquet").write_bytes(b"PAR1")
    for length in [*range(0, len(journal), 97), len(journal) - 1, len(journal)]:
        Path("results/.rows-dead.jsonl").write_text(journal[:length])
        assert len(jb.results()) == journal[:length].count("\n")


def test_full_disk_ends_run_with_one_line_and_keeps_rows():
    resource = pytest.importorskip("resource")
    write_scene_directory(count=8)
    Path("mine.py").write_text(SCRIPT.format("pass"))
    process = subprocess.run(
        [*RUN, "-m", "mine.py"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)),
    )
    assert (process.returncode, len(process.stderr.splitlines())) == (1, 1)
    assert 2 <= len(jb.results()) == Path("calls").stat().st_size - 1
    assert len(jb.run("scenes", "mine.py", scales=4)) == len(jb.results()) == 8


def test_run_does_not_compact_active_journal():
    write_scene_directory()
    Path("mine.py").write_text(SCRIPT.format('os.path.getsize("calls") == 2 and (print(flush=True), input())'))
    with subprocess.Popen([*RUN, "-m", "mine.py"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        jb.run("scenes", "bicubic", scales=4)
        assert len(jb.results()) == 4
        process.communicate(b"\n")
    assert process.returncode == 0
    assert jb.results().groupby("method").size().to_dict() == {"bicubic": 3, "mine": 3}


def test_store_with_journal_of_format_1_opens():
    shutil.copytree(Path(__file__).parents[2] / "fixtures/format_1/store", "results")
    rows = jb.results()
    assert rows.groupby("method")["status"].agg(list).to_dict() == {
        "bicubic": ["ok", "ok"],
        "bm3d": ["skipped", "skipped"],
        "nearest": ["ok", "ok"],
    }
    scores = leaderboard(rows).dropna(subset="score").set_index("method")["score"].to_dict()
    assert scores == pytest.approx({"bicubic": 164.862, "nearest": 215.836}, abs=1e-3)


def test_newer_or_corrupt_file_is_named_and_unmodified(run_failing_command):
    jb.run(write_scene_directory(), write_method_file(), scales=4)
    (path,) = Path("results").glob("*.parquet")
    pd.read_parquet(path).assign(format=2).to_parquet(path)
    assert "newer format 2" in run_failing_command("report")
    path.write_bytes(path.read_bytes()[:100])
    assert f"{path.name} is damaged" in run_failing_command("run", "-s", "scenes")
    assert path.stat().st_size == 100


def test_flipped_bit_in_a_parquet_page_is_detected():
    expected = jb.run(write_scene_directory(), "bicubic", scales=4)["rmse"]
    (path,) = Path("results").glob("*.parquet")
    content = bytearray(path.read_bytes())
    column = pq.read_metadata(path).row_group(0).column(pq.read_schema(path).get_field_index("rmse"))
    content[content.index(np.float64(expected[1]).tobytes()[4:], column.dictionary_page_offset)] ^= 0x40
    path.write_bytes(content)
    with pytest.raises(jb.InputError, match=f"{path.name} is damaged"):
        jb.results()


def test_corrupt_journal_line_is_named_and_ignored(monkeypatch):
    monkeypatch.setattr(ResultStore, "_compact_journal", lambda self, journal: None)
    jb.run(write_scene_directory(), "bicubic", scales=4)
    (path,) = Path("results").glob("*.jsonl")
    path.write_bytes(path.read_bytes().replace(b'"s1"', b'"s7"'))
    with pytest.warns(UserWarning, match=f"{path.name}: line 2 is damaged"):
        assert list(jb.results()["sample"]) == ["s0", "s2"]
