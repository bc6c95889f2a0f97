import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from support.factories import make_scene, write_method_file, write_scene_directory
from support.result_rows import make_rows

import jointbench as jb
from jointbench.benchmark import reference
from jointbench.benchmark.cases import EvaluationCase
from jointbench.benchmark.experiments import resolve_single_experiment
from jointbench.benchmark.store import ResultStore
from jointbench.reports.commands.gallery import create_gallery
from jointbench.reports.plots.colorize import Colorizer
from jointbench.reports.plots.gallery import find_crop


def test_report_selects_rows_and_format_by_suffix(run_command, run_failing_command):
    assert "no results" in run_failing_command("report")
    jb.run(write_scene_directory(), ["bicubic", "nearest"], scales=[4, 8])
    for suffix, expected in (("md", "| --- |"), ("csv", "suite,protocol"), ("tex", r"\toprule")):
        assert run_command("report", "-o", f"r.{suffix}", "--scale", 8, "-m", "nearest", "--metric", "mae").status == 0
        text = Path(f"r.{suffix}").read_text()
        assert expected in text
        assert "mae" in text.lower()
        assert "bicubic" not in text
    assert "did you mean 'markdown'" in run_failing_command("report", "--format", "markdwn")
    assert "did you mean 'nearest'" in run_failing_command("report", "-m", "nearst")
    assert "has epe" in run_failing_command("report", "--metric", "epe")
    assert "published figures 'sgnet'" in run_failing_command("report", "--published", "sgnet")


def test_report_replaces_only_its_own_output(run_command, run_failing_command):
    jb.run(write_scene_directory(), "bicubic", scales=4)
    Path("notes.md").write_text("notes")
    assert "--force" in run_failing_command("report", "-o", "notes.md")
    assert "input" in run_failing_command("report", "--format", "csv", "-o", "scenes/guide/s0.png", "--force")
    assert run_command("report", "-o", "notes.md", "--force").status == 0
    assert run_command("report", "-o", "notes.md").status == 0


def test_report_adds_marked_reference_rows(run_command, monkeypatch, tmp_path):
    monkeypatch.setattr(reference, "REFERENCE_PATH", tmp_path / "reference.parquet")
    reference_rows = jb.run("demo", "nearest", scales=8, results="other")
    reference.write_reference_rows(reference_rows)
    jb.run("demo", "bicubic", scales=8)
    assert "nearest‡" not in run_command("report").out
    assert re.search(rf"nearest‡ +{reference_rows.rmse.mean():.2f}", run_command("report", "--reference").out)


@pytest.mark.parametrize("suite", ["demo-denoise", "demo-flow", "sensor"])
def test_gallery_works_with_defaults(run_command, suite):
    write_scene_directory("sensor", count=1)
    jb.write("sensor/lr/s0.npy", jb.read("sensor/truth/s0.npy")[::4, ::4])
    assert run_command("gallery", "-s", suite, "-o", "figure.png", "--width", 3).status == 0
    assert jb.read("figure.png").shape[1] == 3 * 300


def test_gallery_shows_requested_crop_errors_and_color_bars():
    figure = create_gallery(str(write_scene_directory()), ["bicubic"], crop="10,20,16,12", with_errors=True)
    image_axes = [axes for axes in figure.axes if axes.images]
    assert [axes.get_title().split("\n")[0] for axes in image_axes if axes.get_title()] == [
        *("guide", "input", "bicubic", "ground truth")
    ]
    assert [axes.get_xlim() + axes.get_ylim() for axes in image_axes].count((10, 26, 32, 20)) == 4 + 1
    assert len(figure.axes) - len(image_axes) == 2


@pytest.mark.parametrize(
    ("option", "value"), [("--crop", "1,2"), ("--crop", "60,0,9,9"), ("--width", "nan"), ("-o", "figure.gif")]
)
def test_gallery_rejects_invalid_option(run_failing_command, option, value):
    message = run_failing_command("gallery", "-s", write_scene_directory(), "-o", "figure.pdf", option, value)
    assert value in message


def test_find_crop_contains_largest_difference():
    truth = np.zeros((100, 200))
    truth[10:30, 10:30] = np.nan
    prediction = np.zeros_like(truth)
    prediction[10:30, 10:30] = 9
    prediction[70:74, 150:154] = 1
    crop = find_crop([np.zeros_like(truth), prediction], truth)
    assert crop.x <= 150 < 154 <= crop.x + crop.width <= 200
    assert crop.y <= 70 < 74 <= crop.y + crop.height <= 100


def test_colorizer_does_not_draw_holes_of_truth_over_prediction():
    depth, _ = make_scene()
    write_scene_directory(count=1)
    jb.write("scenes/truth/s0.npy", np.where(depth < 1000, np.nan, depth))
    experiment = resolve_single_experiment("scenes", scale=4)
    case = EvaluationCase(experiment, experiment.suite.list_samples()[0].load())
    colorizer = Colorizer(case)
    assert (colorizer.colorize(case.degraded.truth) == 128).all(axis=2).any()
    assert not (colorizer.colorize(depth) == 128).all(axis=2).any()


def test_report_shows_stale_cell_with_command_that_fills_it(run_command):
    suite = write_scene_directory("my scenes")
    jb.run(suite, [write_method_file(), "nearest"], scales=[4, 8])
    jb.run(suite, write_method_file(body="problem.upsampled() + 1"), scales=4)
    for options in ([], ["--layout", "wide", "--common", "--metric", "mae"]):
        output = run_command("report", "-s", suite, *options).out
        assert re.search(r"mine +[\d.]+\S* +stale", output)
    assert "stale" in run_command("report", "--format", "html", "--scale", 8, "-m", "mine").out
    (command,) = re.findall(r"fill it with: jointbench (.*)", output)
    assert run_command(*shlex.split(command)).status == 0
    assert "stale" not in run_command("report").out


def test_report_cites_sources_of_published_figures(run_command):
    ResultStore().write_rows(make_rows({"mine": [2] * 6}, protocol="bicubic-aa").assign(key=list("abcdef")))
    assert run_command("report", "--layout", "wide", "--bibtex", "-o", "table.tex").status == 0
    cited_keys = set(re.findall(r"\\cite\{(.*?)\}", Path("table.tex").read_text()))
    assert len(cited_keys) >= 3
    assert not re.search(r"\{\[\}\d", Path("table.tex").read_text())
    assert cited_keys == set(re.findall(r"^@\w+\{(.*),", Path("table.bib").read_text(), re.MULTILINE))
