"""Turns the benchmark groups into a table of ratios. No test here asserts a time."""

from collections import defaultdict
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import cv2
import numba
import pytest
import torch
from support.timing import PROJECT_NAME

PEER_DISTRIBUTIONS = ["opencv-contrib-python-headless", "numpy", "scipy", "numba", "torch", "pyamg", "bm3d", "kornia"]
GPU_ROWS = pytest.StashKey[list[str]]()


def pytest_addoption(parser):
    parser.addoption("--ratios", type=Path, help="Write the table of ratios to this markdown file.")


@pytest.fixture(autouse=True)
def equalize_thread_counts():
    cv2.setNumThreads(numba.get_num_threads())
    torch.set_num_threads(numba.get_num_threads())


@pytest.fixture
def time_call(benchmark):
    """Return a function that times one implementation of a job and returns its result."""

    def run_benchmark(job_name, implementation, function, rounds=11):
        benchmark.group = job_name
        benchmark.extra_info["implementation"] = implementation
        return benchmark.pedantic(function, rounds=rounds, warmup_rounds=1 if rounds > 1 else 0)

    return run_benchmark


@pytest.fixture
def gpu_rows(request):
    """The markdown rows of the GPU table."""
    return request.config.stash.setdefault(GPU_ROWS, [])


def render_cpu_table(benchmarks):
    from cpuinfo import get_cpu_info

    jobs = defaultdict(dict)
    for result in benchmarks:
        if result.stats.data:
            jobs[result.group][result.extra_info["implementation"]] = result.stats.median * 1e3
    lines = [
        f"{get_cpu_info()['brand_raw']}, {numba.get_num_threads()} threads; {describe_versions(PEER_DISTRIBUTIONS)}.",
        "",
        "| job | jointbench, ms | peer | peer, ms | peer / jointbench |",
        "| --- | ---: | --- | ---: | ---: |",
    ]
    for job_name, times in jobs.items():
        project_ms = times.pop(PROJECT_NAME, float("nan"))
        lines += [
            f"| {job_name} | {project_ms:.1f} | {peer} | {ms:.1f} | {ms / project_ms:.2f} |"
            for peer, ms in times.items()
        ]
    return "\n".join(lines)


def render_gpu_table(rows):
    header = [
        f"{torch.cuda.get_device_name()}; {describe_versions(['torch', 'triton', 'kornia'])}.",
        "",
        "| job | jointbench, ms | MB | peer | peer, ms | peer, MB | time ratio | memory ratio |",
        "| --- | ---: | ---: | --- | ---: | ---: | ---: | ---: |",
    ]
    return "\n".join(header + rows)


def describe_versions(distribution_names):
    descriptions = []
    for name in distribution_names:
        with suppress(PackageNotFoundError):
            descriptions.append(f"{name} {version(name)}")
    return ", ".join(descriptions)


def pytest_terminal_summary(terminalreporter, config):
    tables = []
    # The GPU table does not need pytest-benchmark.
    if config.pluginmanager.has_plugin("benchmark") and config._benchmarksession.benchmarks:
        tables.append(render_cpu_table(config._benchmarksession.benchmarks))
    if gpu_rows := config.stash.get(GPU_ROWS, []):
        tables.append(render_gpu_table(gpu_rows))
    page = "\n\n".join(["## Speed against peers", *tables]) + "\n"
    terminalreporter.write(page)
    if path := config.getoption("--ratios"):
        path.write_text(page, encoding="utf-8")
