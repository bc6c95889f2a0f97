"""The HTML report in a real browser with no network."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from support.factories import write_method_file, write_scene_directory
from support.result_rows import make_rows, render

import jointbench as jb

NAME = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(run_command):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        pytest.skip("there is no Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    jb.run(write_scene_directory(count=4), ["nearest", "jbu", write_method_file(NAME, path="mine.py")], scales=4)
    assert run_command("report", "-o", "report.html").status == 0
    with sync_playwright() as playwright:
        browser_page = playwright.chromium.launch(executable_path=browser).new_context(offline=True).new_page()
        unexpected_events = []
        browser_page.on(
            "request", lambda request: request.url.startswith("file:") or unexpected_events.append(request.url)
        )
        for event in ("pageerror", "dialog", "console"):
            browser_page.on(event, lambda payload: unexpected_events.append(payload))
        browser_page.goto(Path("report.html").resolve().as_uri())
        yield browser_page
        assert not unexpected_events


def test_html_sorts_and_zooms(page):
    names = page.locator("tbody td:first-child")
    ranked = names.all_inner_texts()
    assert sorted(ranked) == [NAME, "jbu", "nearest"]
    for expected in (ranked, ranked[::-1]):
        page.get_by_role("button", name="x4 RMSE").click()
        assert names.all_inner_texts() == expected

    assert [text.split()[0] for text in page.locator("summary").all_inner_texts()] == ["typical", "worst"]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    images = page.locator("details[open] .pane img")
    assert images.count() == 3 + 2 * 3
    images.first.click(position={"x": 20, "y": 20})
    views = images.evaluate_all(
        "all => all.map(i => getComputedStyle(i).transform + getComputedStyle(i).transformOrigin)"
    )
    assert len(set(views)) == 1
    assert views[0].startswith("matrix(4,")

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_html_draws_neither_changed_method_nor_file_of_foreign_store(run_command):
    jb.run(write_scene_directory(), ["bicubic", write_method_file()], scales=4)
    write_method_file(body="problem.upsampled() * 2")
    assert "mine cannot be drawn: its code or data has changed" in run_command("report", "--format", "html").out
    Path("mine.py").write_text("open('ran', 'w')")
    shutil.rmtree("cache")
    assert "cannot be drawn" in run_command("report", "--format", "html").out
    assert not Path("ran").exists()


def test_html_shows_score_on_phone_and_every_column_on_desktop(page):
    budget = "specialist for bicubic-aa on nyu-train; 25688 steps, 3911 Mpx, 224 core-min (cpu)"
    scores = {"a-method-with-a-long-name:radius=4,eps=0.001": range(100, 106), "bicubic": range(111, 105, -1)}
    rows = pd.concat(
        make_rows(scores, protocol="bicubic-aa", scale=scale, budget=f"x{scale} {budget}", unit="8-bit levels")
        for scale in (2, 4, 8, 16)
    )
    page.set_content(render(rows.assign(profile_seconds=1.5, peak_bytes=3e8), "html", with_sizes=True))
    for viewport_width, selector in ((390, "tbody td:nth-child(2)"), (1440, "tbody td:last-child")):
        page.set_viewport_size({"width": viewport_width, "height": 800})
        box = page.locator(selector).first.bounding_box()
        container_box = page.locator(".scroll").bounding_box()
        assert box["x"] + box["width"] <= container_box["x"] + container_box["width"] + 1
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport_width
