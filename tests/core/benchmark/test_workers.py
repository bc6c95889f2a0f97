"""A method file runs in a worker process, whose failure affects one row."""

import os
from pathlib import Path

import pytest
from support.factories import make_scene, write_method_file, write_scene_directory

import jointbench as jb
from jointbench.benchmark.execution import hosted
from jointbench.benchmark.execution.worker import Worker
from jointbench.source_graph import collect_local_sources

CACHED_LOADER = """
import functools, os

@functools.cache
def load_factor():
    print(os.getpid(), file=open("loads", "a"))
    return 1.0
"""


@pytest.mark.parametrize(
    ("fault", "options", "reason"),
    [
        ("ctypes.string_at(0)", [], "signal 11"),
        ("os.kill(os.getpid(), 9)", [], "lack of memory"),
        ("time.sleep(600)", ["--timeout", 3], "timeout of 3 s"),
    ],
)
def test_crash_or_timeout_fails_one_row(run_command, fault, options, reason):
    write_scene_directory()
    depth, guide = make_scene(32, 64)
    jb.write("scenes/truth/s1.npy", depth)
    jb.write("scenes/guide/s1.png", guide)
    body = f"{fault} if problem.shape[0] == 32 else problem.upsampled()"
    file = write_method_file(body=body, header="import ctypes, os, time")
    result = run_command("run", "-s", "scenes", "--scale", 4, "-m", "bicubic", "-m", file, *options)
    assert result.status == 1
    assert "mine failed on scenes (s1)" in result.err
    assert reason in result.err
    assert jb.results()["status"].value_counts().to_dict() == {"ok": 5, "failed": 1}


def test_file_loads_once_in_a_process_that_ends_with_the_run():
    import psutil

    file = write_method_file(body="problem.upsampled() * load_factor()", header=CACHED_LOADER)
    rows = jb.run(write_scene_directory(), [file, "mine:k=2"], scales=[4, 8])
    assert rows.groupby(["method", "status"]).size().to_dict() == {("mine", "ok"): 6, ("mine:k=2", "ok"): 6}
    (process_id,) = map(int, Path("loads").read_text().split())
    assert process_id != os.getpid()
    assert not psutil.pid_exists(process_id)


def test_cached_loader_works_with_jobs_and_profile(run_command):
    file = write_method_file(body="problem.upsampled() * load_factor()", header=CACHED_LOADER)
    assert run_command("run", "-s", write_scene_directory(), "--scale", 4, "-m", file, "--jobs", 2).status == 0
    assert run_command("profile", "-m", file, "--size", "64x48").status == 0


def test_crash_while_loading_names_the_file(run_failing_command):
    file = write_method_file(header="import os; os._exit(3)")
    assert "mine.py does not load: the worker process exited with status 3" in run_failing_command("run", "-m", file)


def test_file_that_runs_itself_is_rejected(run_failing_command):
    file = write_method_file(header="jb.run('demo', __file__)")
    assert 'if __name__ == "__main__"' in run_failing_command("run", "-s", "demo", "-m", file)


def test_worker_without_the_file_uses_the_transferred_sources():
    path = write_method_file(path="code/mine.py", header="import helper").resolve()
    helper_path = path.with_name("helper.py")
    helper_path.write_text("GAIN = 1\n")
    file = hosted.MethodFile(path, tuple(collect_local_sources(path).items()))
    descriptions = []
    for _ in range(2):
        worker = Worker()
        descriptions.append(worker.call(hosted.describe_file, file, ""))
        worker.close()
        path.unlink(missing_ok=True)
        helper_path.unlink(missing_ok=True)
    assert descriptions[0] == descriptions[1]
