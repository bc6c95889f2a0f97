import os
import socket
from pathlib import Path

import pytest
from support.factories import write_scene_directory

import jointbench as jb

distributed = pytest.importorskip("distributed")

CRASHING_METHOD = """
import os
import jointbench as jb
from beside_fragile import upsample

@jb.method("fragile")
def fragile(problem):
    if os.getppid() != {parent}:
        with open({calls!r}, "a") as calls:
            calls.write("x")
        if os.path.getsize({calls!r}) >= 3 and not os.path.exists({calls!r} + ".killed"):
            open({calls!r} + ".killed", "w").close()
            os.kill(os.getppid(), 9)
            os._exit(1)
    return upsample(problem)
"""


@pytest.mark.slow
def test_cluster_matches_serial_scores_after_worker_kill(tmp_path):
    Path("code").mkdir()
    Path("code/beside_fragile.py").write_text("def upsample(problem):\n    return problem.upsampled('bilinear')\n")
    Path("code/fragile.py").write_text(CRASHING_METHOD.format(parent=os.getpid(), calls=str(tmp_path / "calls")))
    arguments = write_scene_directory(count=8), ["code/fragile.py", "guided"], None, 4
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        rows = jb.run(*arguments, scheduler=cluster.scheduler_address)
    assert Path("calls.killed").exists()
    assert list(rows["rmse"]) == pytest.approx(list(jb.run(*arguments, results="serial")["rmse"]), rel=1e-5)


def test_run_rejects_unreachable_scheduler(run_failing_command):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        assert "no Dask scheduler answers" in run_failing_command(
            "run", "--scheduler", f"127.0.0.1:{bound_socket.getsockname()[1]}"
        )
