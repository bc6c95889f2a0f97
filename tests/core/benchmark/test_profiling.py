import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support.factories import make_scene, write_method_file, write_scene_directory

import jointbench as jb
from jointbench.benchmark.execution import contention, measurement
from jointbench.benchmark.store import join_profile_columns
from jointbench.data.samples import LoadedSample
from jointbench.learned.models.jcnp.model import JCNP
from jointbench.plugins.resolution import resolve_method
from jointbench.reports import leaderboard
from jointbench.reports.tables.profile import build_profile_table

# Each call holds 100 MB from malloc, which Python cannot see, and logs its own duration.
KNOWN_COST_METHOD = """
import ctypes, os, time
import jointbench as jb

@jb.method("known")
def known(problem):
    start, libc = time.perf_counter(), ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    block = libc.malloc(100_000_000)
    ctypes.memset(block, 1, 100_000_000)
    time.sleep(0.2 if os.path.exists("durations") else 0.9)
    libc.free(ctypes.c_void_p(block))
    print(time.perf_counter() - start, file=open("durations", "a"))
    return problem.upsampled()

jb.method("dies")(lambda problem: os._exit(1))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="memory is measured on Linux")
def test_profile_matches_known_duration_and_allocation():
    Path("known.py").write_text(KNOWN_COST_METHOD)
    frame = jb.profile(["known.py", "bicubic"], [(48, 64)]).set_index("method")
    first, *warm = map(float, Path("durations").read_text().split())
    assert min(warm) <= frame["seconds"]["known"] <= 1.2 * max(warm) < first <= frame["first_call_seconds"]["known"]
    assert frame["peak_bytes"]["known"] == pytest.approx(100e6, rel=0.03)
    assert frame["peak_bytes"]["bicubic"] < 3e6
    assert list(frame["status"]) == ["ok", "failed", "ok"]


def test_profile_counts_parameters_and_flops():
    row = jb.profile("jcnp", [(64, 64)], device="cpu").squeeze()
    assert row["parameters"] == sum(parameter.numel() for parameter in JCNP(has_gate=True).parameters())
    # By hand: 168 k multiply-adds a pixel at full size, and 263 k at each smaller level.
    assert row["flops"] == pytest.approx(2 * 64 * 64 * (168e3 + 263e3 / 4 + 263e3 / 16), rel=0.03)


@pytest.mark.slow
def test_profile_supports_denoising_network():
    row = jb.profile("svlrm", [(32, 48)]).iloc[0]
    assert (row["status"], row["parameters"]) == ("ok", 371_650)


def test_report_joins_uncontended_profile_of_same_code(run_command):
    rows = jb.run(write_scene_directory(), ["bicubic", "nearest"], scales=4)
    assert run_command("profile", "-m", "bicubic", "--size", "640x480", "-o", "p.csv", "--plot", "p.png").status == 0
    assert Path("p.png").exists()
    (stored,) = Path("results/_profiles").iterdir()
    frame = pd.read_parquet(stored)
    for change, joined in (({}, ["bicubic"]), ({"contended": True}, []), ({"method_code": "older"}, [])):
        frame.assign(**{"contended": False} | change).to_parquet(stored)
        assert (
            list(leaderboard(join_profile_columns(rows, "results")).dropna(subset="profile_seconds")["method"])
            == joined
        )
        assert ("MB at 640x480" in run_command("report").out) == bool(joined)
    assert build_profile_table(frame.assign(contended=True)).rows[0][1].text == "-"


def test_contention_monitor_detects_other_process(monkeypatch):
    monkeypatch.setattr(contention.psutil, "cpu_count", lambda: 2)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        monitor = contention.CpuContentionMonitor()
        with pytest.raises(subprocess.TimeoutExpired):
            other.wait(0.6)
        other.kill()
    assert monitor.is_contended()


def test_run_marks_first_call_as_cold():
    assert list(jb.run(write_scene_directory(), write_method_file("fresh"), scales=4)["cold"]) == [True, False, False]


def test_leaderboard_omits_times_of_parallel_jobs():
    assert leaderboard(jb.run(write_scene_directory(), "bicubic", scales=4, jobs=2))["seconds"].isna().all()


def test_resident_measurement_passes_single_frames_and_batches_as_tensors(monkeypatch):
    output_shapes = set()

    def apply_and_record(*arguments, **options):
        output_shapes.add(tuple(jb.apply(*arguments, **options).size()))

    monkeypatch.setattr(measurement, "apply", apply_and_record)
    monkeypatch.setattr(measurement, "_MAX_CALL_COUNT", 3)
    workload = measurement.Workload(LoadedSample("scene", *make_scene()), 32, 48, 4, "cpu", batch_size=3)
    columns = measurement.measure_resident_tensors(resolve_method("bicubic"), workload)
    assert output_shapes == {(1, 1, 32, 48), (3, 1, 32, 48)}
    assert columns.keys() == {"resident_seconds", "batch_seconds", "batch_size"}
