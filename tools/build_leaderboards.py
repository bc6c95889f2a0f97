"""Build docs/leaderboards/ from the reference rows, following tools/leaderboards.toml.

compute  Run what the reference rows lack, or what changed, in the order of the plan, and store it in them.
profile  Measure the time and memory of each method that changed. This needs an idle machine.
render   Write every page and figure from the reference rows and the profile.
"""

from __future__ import annotations

import _thread
import argparse
import signal
import sys
import tempfile
import threading
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

import jointbench as jb
from jointbench.benchmark.reference import read_reference_rows, write_reference_rows
from jointbench.benchmark.schema import REPORTED_SIZE
from jointbench.benchmark.store import ResultStore
from jointbench.errors import MissingDataError, format_error
from jointbench.hashing import compute_hash
from jointbench.plugins import registry
from jointbench.plugins.resolution import resolve_method, resolve_suite
from jointbench.reports import leaderboard, selection
from jointbench.reports.commands.gallery import create_gallery
from jointbench.reports.commands.outputs import write_text
from jointbench.reports.commands.profile import parse_size
from jointbench.reports.formats import render_report
from jointbench.reports.formats.markdown import render_markdown
from jointbench.reports.plots.pareto import draw_pareto_front
from jointbench.reports.plots.profile import draw_profile
from jointbench.reports.plots.robustness import draw_robustness
from jointbench.reports.plots.style import save_figure
from jointbench.reports.tables import papers
from jointbench.reports.tables.model import Table, TableOptions
from jointbench.reports.tables.profile import build_profile_table, select_valid_measurements
from jointbench.reports.tables.protocols import build_protocol_table
from jointbench.reports.tables.robustness import build_robustness_table

type Spec = dict[str, Any]

PLAN_PATH = Path(__file__).with_name("leaderboards.toml")
PAGE_DIRECTORY = Path(__file__).parents[1] / "docs" / "leaderboards"

_STEPS = ("compute", "profile", "render")
_SELECTOR_COLUMNS = {
    "suites": "suite",
    "protocols": "protocol",
    "scales": "scale",
    "sigmas": "sigma",
    "methods": "method",
}
_NO_ROWS = "These scores have not been computed.\n"


def load_plan(path: Path = PLAN_PATH) -> Spec:
    """Read a plan, and replace each "@name" in a list by the items of the group `name`."""
    plan = tomllib.loads(path.read_text(encoding="utf-8"))

    def expand_groups(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: expand_groups(item) for key, item in value.items()}
        if not isinstance(value, list):
            return value
        items = []
        for item in value:
            if isinstance(item, str) and item.startswith("@"):
                items += expand_groups(plan["groups"][item[1:]])
            else:
                items.append(expand_groups(item))
        return items

    return {"runs": [], "profiles": [], "pages": [], "figures": []} | expand_groups(plan)


@contextmanager
def interrupt_after(seconds: float | None) -> Iterator[None]:
    """Raise `KeyboardInterrupt` in the block after `seconds`, or never if that is None."""
    # A shell starts a background job with SIGINT ignored, and `interrupt_main` then has no effect.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(threading.TIMEOUT_MAX if seconds is None else seconds, _thread.interrupt_main)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous_handler)


def list_available_methods(specs: list[str], problems: list[str]) -> list[str]:
    """Return the method `specs` that resolve, and append a message for each other one to `problems`."""
    available_specs = []
    for spec in specs:
        try:
            resolve_method(spec)
        except jb.InputError as error:
            problems.append(f"{spec}: {format_error(error)}")
        else:
            available_specs.append(spec)
    return available_specs


def list_available_suites(suite_names: list[str], reference_rows: pd.DataFrame) -> list[str]:
    """Return the suites whose data is present and has no caveat that their `reference_rows` lack. Print the others."""
    available_names = []
    for name in suite_names:
        suite = resolve_suite(name)
        try:
            suite.list_samples()
        except MissingDataError as error:
            print(f"keeping the stored rows of {name}: {error}", flush=True)
            continue
        caveat = suite.caveat(suite.get_directory()) if suite.caveat else ""
        stored_caveats = set(reference_rows.loc[reference_rows["suite"] == name, "caveat"])
        if caveat and stored_caveats and caveat not in stored_caveats:
            print(f"keeping the stored rows of {name}, which are from other data: {caveat}", flush=True)
        else:
            available_names.append(name)
    return available_names


def compute_rows(plan: Spec, *, jobs: int = 1, is_full: bool = False) -> list[str]:
    """Compute the plan's runs in order, and update the reference rows after each, also when interrupted.

    Args:
        plan: From `load_plan`.
        jobs: The number of processes.
        is_full: Whether to include the `optional` runs, and to ignore each run's `every`.

    Returns:
        A message for each method that failed or does not exist. Missing data is only printed.
    """
    runs = [run for run in plan["runs"] if is_full or not run.get("optional")]
    reference_rows = read_reference_rows()
    # Rows of methods that run elsewhere, such as authors' weights, cannot be computed here and are kept unchanged.
    is_external = ~reference_rows["method"].str.replace(":.*", "", regex=True).isin(list(registry.get_methods()))
    problems: list[str] = []
    with tempfile.TemporaryDirectory() as store_directory:
        ResultStore(store_directory).write_rows(reference_rows[~is_external].assign(reference=False))
        for index, run in enumerate(runs, 1):
            start_time = time.monotonic()
            start_timestamp = time.time_ns()
            suite_names = list_available_suites(run["suites"], reference_rows)
            methods = list_available_methods(run["methods"], problems)
            if not (suite_names and methods):
                continue
            options = {"protocol": run.get("protocols"), "scales": run.get("scales"), "sigmas": run.get("sigmas")}
            every = 1 if is_full else run.get("every", 1)
            try:
                jb.run(suite_names, methods, **options, every=every, results=store_directory, device="cpu", jobs=jobs)
            finally:
                rows = jb.results(store_directory)
                new_rows = rows[rows["created"] >= start_timestamp]
                if len(new_rows):
                    write_reference_rows(pd.concat([rows, reference_rows[is_external]]))
                elapsed_seconds = time.monotonic() - start_time
                print(f"run {index} of {len(runs)}: {len(new_rows)} rows in {elapsed_seconds:.0f} s", flush=True)
            failures = new_rows[new_rows["status"] == "failed"]
            problems += [f"{row.method} failed on {row.suite}: {row.reason}" for row in failures.itertuples()]
    return problems


def measure_profiles(plan: Spec) -> list[str]:
    """Profile each method whose code has no uncontended measurement, and return messages as `compute_rows` does."""
    method_codes = read_reference_rows().groupby("method")["method_code"].last()
    problems: list[str] = []
    for spec in plan["profiles"]:
        sizes = [parse_size(size) for size in spec["sizes"]]
        for method in list_available_methods(spec["methods"], problems):
            profile = selection.read_reference_profile()
            if len(profile):
                stored = profile[(profile["method"] == method) & (profile["method_code"] == method_codes.get(method))]
                stored = stored[(stored["status"] != "failed") & ~stored["contended"]]
                if set(sizes) <= set(zip(stored["height"], stored["width"], strict=True)):
                    continue
                profile = profile[profile["method"] != method]
            measured = jb.profile(method, sizes=sizes, device="cpu").drop(columns="created")
            problems += [f"{method}: {reason}" for reason in measured.loc[measured["status"] == "failed", "reason"]]
            text = pd.concat([profile, measured]).to_csv(index=False, float_format="%.6g", lineterminator="\n")
            write_text(selection.REFERENCE_PROFILE_PATH, text)
    return problems


def load_page_rows() -> pd.DataFrame:
    """Return the reference rows with the profile of the same code. On these pages they need no mark."""
    rows = read_reference_rows().assign(reference=False)
    profile = selection.read_reference_profile()
    if profile.empty:
        return rows
    profile = select_valid_measurements(profile[(profile[["height", "width"]] == list(REPORTED_SIZE)).all(axis=1)])
    profile = profile[["method", "method_code", "seconds", "peak_bytes", "parameters", "flops"]]
    return rows.merge(profile.rename(columns={"seconds": "profile_seconds"}), how="left")


def select_rows(rows: pd.DataFrame, spec: Spec) -> pd.DataFrame:
    """Return the rows, or profile rows, that the selectors of a table's or figure's `spec` match."""
    for key, column in _SELECTOR_COLUMNS.items():
        if key in spec and len(rows):
            rows = rows[rows[column].isin(spec[key])]
    if "sizes" in spec and len(rows):
        rows = rows[rows.set_index(["height", "width"]).index.isin([parse_size(size) for size in spec["sizes"]])]
    return selection.select_common_samples(rows) if spec.get("common") and len(rows) else rows


def build_stress_table(rows: pd.DataFrame, spec: Spec) -> Table:
    """Return the robustness table of `rows` on the samples that have every stress."""
    stressed_samples = rows.loc[rows["protocol"] != spec["protocols"][0], "sample"]
    return build_robustness_table(rows[rows["sample"].isin(stressed_samples)], spec["protocols"][0])


def select_table_rows(rows: pd.DataFrame, spec: Spec) -> pd.DataFrame:
    """Return the input of the table or figure `spec`: profile rows or result rows. It may be empty."""
    rows = select_rows(selection.read_reference_profile() if spec["type"] == "profile" else rows, spec)
    if spec["type"] == "robustness" and rows["protocol"].nunique() < 2:
        return rows.iloc[:0]
    if spec["type"] == "pareto" and ("profile_seconds" not in rows or rows["profile_seconds"].nunique() < 2):
        return rows.iloc[:0]
    return rows


def render_table(rows: pd.DataFrame, spec: Spec) -> str:
    """Return the markdown of one entry in a page's `tables`."""
    rows = select_table_rows(rows, spec)
    if rows.empty:
        return _NO_ROWS
    match spec["type"]:
        case "profile":
            return render_markdown([build_profile_table(rows)])
        case "protocols":
            return render_markdown([build_protocol_table(rows, spec["title"])])
        case "robustness":
            return render_markdown([build_stress_table(rows, spec)])
        case "papers":
            provide_rows = partial(papers.select_rows, rows)
            specs = papers.load_paper_table_specs().values()
            return render_markdown(table for item in specs for table in papers.build_paper_tables(item, provide_rows))
    layout = "suite" if spec["type"] == "suite" else "wide"
    options = TableOptions(spec.get("metrics"), layout, spec.get("published"), with_sizes=spec.get("with_sizes", False))
    return render_report(rows, "headline" if spec["type"] == "headline" else "markdown", options)


def render_pages(plan: Spec, rows: pd.DataFrame) -> dict[str, str]:
    """Return the markdown of each page by its file name. A page without a `title` is a fragment."""
    pages = {}
    index_lines = ["| page | content |", "| --- | --- |"]
    for page in plan["pages"]:
        parts = [render_table(rows, spec) for spec in page.get("tables", ())]
        if "title" in page:
            index_lines.append(f"| [{page['title']}]({page['file']}) | {page['summary']} |")
            images = [figure for figure in plan["figures"] if figure.get("page") == page["file"]]
            parts += [f"![{spec['title']}]({spec['file']})\n" for spec in images if len(select_table_rows(rows, spec))]
            parts.insert(0, f"# {page['title']}\n\n{page['summary']}\n")
        if "tables" in page:
            pages[page["file"]] = "\n".join(parts)
    pages["README.md"] = "\n".join([plan["introduction"], *index_lines, ""])
    return pages


def render_figure(rows: pd.DataFrame, spec: Spec, path: Path) -> None:
    """Draw the figure `spec`, unless the PNG file `path` was drawn from the same `spec` and rows."""
    rows = select_table_rows(rows, spec)
    plot_sources = sorted(Path(selection.__file__).with_name("plots").glob("*.py"))
    fingerprint = compute_hash(
        repr(spec), rows.to_csv(index=False), [source.read_text("utf-8") for source in plot_sources]
    )
    if path.exists():
        with Image.open(path) as image:
            if image.info.get("Description") == fingerprint:
                return
    if rows.empty:
        return
    match spec["type"]:
        case "profile":
            figure = draw_profile(rows)
        case "robustness":
            figure = draw_robustness(build_stress_table(rows, spec))
        case "pareto":
            figure = draw_pareto_front(leaderboard(rows, intervals=False))
        case _:
            figure = create_gallery(
                spec["suites"][0],
                [method for method in spec["methods"] if method in set(rows["method"])],
                protocol=spec["protocols"][0],
                scale=spec["scales"][0],
                crop=spec.get("crop"),
                device="cpu",
            )
    if figure is not None:
        save_figure(figure, path, description=fingerprint)


def write_pages(plan: Spec, directory: Path) -> None:
    """Write the pages and figures that changed into `directory`, and the new headline table into the README."""
    rows = load_page_rows()
    for file_name, text in render_pages(plan, rows).items():
        path = directory / file_name
        previous_text = path.read_text(encoding="utf-8") if path.exists() else ""
        if text == previous_text:
            continue
        write_text(path, text)
        readme_path = directory.parents[1] / "README.md"
        if file_name == "headline.md" and previous_text and readme_path.exists():
            write_text(readme_path, readme_path.read_text(encoding="utf-8").replace(previous_text, text))
    for spec in plan["figures"]:
        render_figure(rows, spec, directory / spec["file"])


def main(arguments: list[str] | None = None) -> int:
    """Run the steps in `arguments`. Return 1 if a method failed, 3 if `--minutes` or Ctrl-C ended a step, else 0."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("steps", nargs="*", choices=_STEPS, help="default: compute render")
    parser.add_argument(
        "--minutes", type=float, help="stop compute and profile after this wall time, and keep their rows"
    )
    parser.add_argument("--jobs", type=int, default=-1, help="processes; default: one per core")
    parser.add_argument("--full", action="store_true", help="also compute the optional runs, and all samples of each")
    parser.add_argument("--plan", type=Path, default=PLAN_PATH)
    parser.add_argument("--output-directory", type=Path, default=PAGE_DIRECTORY)
    options = parser.parse_args(arguments)
    if options.minutes is not None and not 0 < options.minutes < 1e6:
        parser.error(f"--minutes must be positive, got {options.minutes}")
    steps = options.steps or ["compute", "render"]
    plan = load_plan(options.plan)
    problems = []
    status = 0
    try:
        with interrupt_after(options.minutes and options.minutes * 60):
            if "compute" in steps:
                problems += compute_rows(plan, jobs=options.jobs, is_full=options.full)
            if "profile" in steps:
                problems += measure_profiles(plan)
    except KeyboardInterrupt:
        print("stopped before the end of the plan; run again to resume", file=sys.stderr)
        status = 3
    if "render" in steps:
        write_pages(plan, options.output_directory.absolute())
    for problem in dict.fromkeys(problems):
        print(problem, file=sys.stderr)
    return 1 if problems else status


if __name__ == "__main__":
    sys.exit(main())
