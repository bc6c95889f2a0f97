import runpy
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.factories import make_scene

import jointbench as jb
from jointbench.benchmark import reference
from jointbench.benchmark.experiments import plan_experiments
from jointbench.plugins.resolution import resolve_suite
from jointbench.reports import selection

builder = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "tools" / "build_leaderboards.py")))

PLAN = """
introduction = "# Leaderboards"
groups = { both = ["bicubic", "counting"] }
runs = [
    { suites = ["synthetic", "nyu"], scales = [4], methods = ["@both"] },
    { suites = ["synthetic"], scales = [4], methods = ["nearest"], every = 2 },
]
pages = [{ file = "depth.md", title = "Depth", summary = "All.", tables = [{ type = "wide", suites = ["synthetic"] }] }]

[[figures]]
file = "gallery.png"
type = "gallery"
suites = ["synthetic"]
protocols = ["nearest-last"]
scales = [4]
methods = ["@both"]
"""
ARGUMENTS = ["--plan", "plan.toml", "--output-directory", "docs/leaderboards", "--jobs", "1"]


@pytest.fixture
def register_method(monkeypatch, tmp_path):
    """Set up a small plan. Return a function that registers its method `counting`, which logs each call in a file."""
    monkeypatch.setattr(reference, "REFERENCE_PATH", tmp_path / "reference.parquet")
    monkeypatch.setattr(selection, "REFERENCE_PROFILE_PATH", tmp_path / "profile.csv")
    Path("plan.toml").write_text(PLAN)
    jb.suite("synthetic")(lambda _: [jb.Sample(str(seed), *make_scene(seed=seed)) for seed in range(4)])

    def register(offset, delay_seconds=0):
        @jb.method("counting")
        def upsample(problem):
            print("counting called")
            for _ in range(delay_seconds * 100):
                time.sleep(0.01)
            return problem.upsampled() + offset

    return register


def read_outputs():
    paths = [reference.REFERENCE_PATH, *Path("docs").rglob("*.*")]
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths}


def test_builder_computes_only_what_changed(register_method, capfd):
    register_method(0.01)
    assert builder.main(ARGUMENTS) == 0
    assert capfd.readouterr().out.count("counting called") == 4 + 1
    outputs = read_outputs()
    assert builder.main(ARGUMENTS) == 0
    assert "counting called" not in capfd.readouterr().out
    assert read_outputs() == outputs

    register_method(0.1)
    assert builder.main(ARGUMENTS) == 0
    output = capfd.readouterr().out
    assert "run 1 of 2: 4 rows" in output
    assert "run 2 of 2: 0 rows" in output
    page = Path("docs/leaderboards/depth.md").read_text(encoding="utf-8")
    assert f"| counting | <ins>{jb.run('synthetic', 'counting', scales=4).rmse.mean():.2f}</ins> |" in page
    assert f"| nearest | ({jb.run('synthetic', 'nearest', scales=4, every=2).rmse.mean():.2f} on 2 of 4) |" in page


def test_builder_stops_at_time_limit(register_method):
    register_method(0.01, delay_seconds=600)
    assert builder.main(["compute", *ARGUMENTS, "--minutes", "0.01"]) == 3
    assert "nearest" not in set(reference.read_reference_rows()["method"])


def test_builder_keeps_rows_outside_plan_and_reports_unknown_method(register_method, capfd):
    reference.write_reference_rows(jb.run("synthetic", "bilinear", scales=4).assign(method="authors", edition="other"))
    assert builder.main(["compute", *ARGUMENTS]) == 1
    assert "unknown method 'counting'" in capfd.readouterr().err
    assert set(reference.read_reference_rows()["method"]) == {"authors", "bicubic", "nearest"}


def test_plan_has_valid_experiments():
    for run in builder.load_plan()["runs"]:
        suites = [resolve_suite(name) for name in run["suites"]]
        assert plan_experiments(suites, run.get("protocols"), run.get("scales"), run.get("sigmas"))


def test_pages_equal_reference_rows():
    rows = builder.load_page_rows()
    if "bicubic" not in set(rows["method"]):
        pytest.skip("tools/build_leaderboards.py has not written the reference rows")
    for file_name, expected in builder.render_pages(builder.load_plan(), rows).items():
        assert (builder.PAGE_DIRECTORY / file_name).read_text(encoding="utf-8") == expected, file_name


def test_interrupt_after_works_where_sigint_is_ignored():
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        with pytest.raises(KeyboardInterrupt), builder.interrupt_after(0.01):
            for _ in range(500):
                time.sleep(0.01)
        assert signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGINT, previous_handler)
