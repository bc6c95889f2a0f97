import math
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from support.factories import make_scene

import jointbench as jb
from jointbench.plugins import registry
from jointbench.reports.tables import papers


def register_synthetic_suite(name, count, size):
    """Replace the samples of the registered suite `name` by `count` synthetic ones."""
    samples = [jb.Sample(str(seed), *make_scene(32, 48, seed)) for seed in range(count)]
    registry.get_suites()[name] = replace(
        registry.get_suites()[name], sample_finder=lambda _: samples, source=None, size=size
    )


def test_reproduce_lists_tables(run_command, run_failing_command):
    assert [line.split()[0] for line in run_command("reproduce").out.splitlines()] == list(
        papers.load_paper_table_specs()
    )
    assert "did you mean" in run_failing_command("reproduce", "fwm3")
    assert ".md" in run_failing_command("reproduce", "fwm-3", "-o", "table.pdf")


def test_reproduce_without_data_shows_published_figures(run_command):
    result = run_command("reproduce", "all", "-o", "tables.md")
    assert result.status == 0
    text = Path("tables.md").read_text(encoding="utf-8")
    assert text.count("data absent)") == 4 * 6 * 4 + 2 * 4 * 2 + 11 * 3 + 4 * 3 + 6 * 7 + 4 * 6 * 3
    assert "(-, data absent)" not in text
    assert "| DMSG | dmsg | - (3.78, data absent) |" in text
    assert "| Ours | fwm | - (2.16, data absent) |" in text
    assert "Not measured: run: jointbench data nyu." in text


@pytest.mark.parametrize("size", [2, 6])
def test_reproduce_compares_only_whole_suite(run_command, size):
    register_synthetic_suite("levin", 2, size)
    score = jb.run("levin", "bicubic:published", scales=4)["rmse"].mean()
    comparison = f"20.54, {round(score, 2) - 20.54:+.2f}" if size == 2 else "on 2 of 6"
    assert f"{score:.2f} ({comparison})" in run_command("reproduce", "jcnp-3").out


def test_reproduce_stored_computes_nothing(run_command, run_failing_command):
    register_synthetic_suite("levin", 2, 2)
    complete_score = jb.run("levin", "bicubic:published", scales=4)["rmse"].mean()
    partial_score = jb.run("levin", "guided:published", scales=4, limit=1)["rmse"].mean()
    jb.run("levin", "guided:published", scales=2, sigmas=5)
    text = run_command("reproduce", "jcnp-3", "--stored").out
    assert f"{complete_score:.2f} (20.54, {round(complete_score, 2) - 20.54:+.2f})" in text
    assert f"{partial_score:.2f} (on 1 of 2)" in text
    assert (text.count("not run)"), text.count("data absent)"), len(jb.results())) == (6, 8, 5)
    assert run_command("reproduce", "jcnp-3", "--stored", "--results", "empty").out.count("not run)") == 8
    assert "--every" in run_failing_command("reproduce", "jcnp-3", "--stored", "--every", 2)


def test_reproduce_shows_stored_ablation_results(run_command):
    stored = pd.read_csv(papers.ABLATIONS_PATH).set_index("label")
    lines = run_command("reproduce", "jcnp-1", "fwm-5").out.splitlines()
    assert f"{stored['x16']['2 levels']:.2f} (6.28, " in next(line for line in lines if "2 levels" in line)
    assert f"{stored['x8']['whole']:.2f} (" in next(line for line in lines if "whole" in line)
    assert list(stored["field"].dropna()[-3:]) == [2 * layers + 1 for layers in (13, 28, 58)]


def test_comparison_cell_subtracts_rounded_figures():
    assert papers.make_comparison_cell(1.744, 1.79, "rmse").text == "1.74 (1.79, -0.05)"
    assert papers.make_comparison_cell(1.744, math.nan, "rmse").text == "1.74 (-)"
