import csv
import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from support.result_rows import make_rows, render

MARKUP_NAME = "=1|*a* _b_ <script>alert(1)</script> [c](d) `e` $f$ \\input{g} & 5% #h ~i \x1b[2J\nj"


def test_suite_table_shows_unranked_means_and_failures():
    text = render(make_rows({"a": [3, 5], "failing": [1, None], "b": [2, 4], "none": [None, None]}))
    assert re.findall(r"\*\*(.*?)\*\*", text) == ["3.00"]
    assert "| failing | (1.00 on 1 of 2) |" in text
    assert "| none | failed |" in text


def test_suite_table_marks_ties():
    best = np.random.default_rng(0).normal(5, 1, 40)
    scores = {"best": best, "tied": best + np.resize([0.31, -0.29], 40), "worse": best + np.resize([0.1, 0.2], 40)}
    assert re.findall(r"\| (\w+) \| [\d.]+≈", render(make_rows(scores))) == ["tied"]


def test_suite_table_has_one_protocol_and_marked_published_figures():
    rows = pd.concat(
        [make_rows({"bicubic:published": [9] * 6}), make_rows({"bicubic": [4] * 6}, protocol="bicubic-aa")]
    )
    first_table, second_table = render(rows).split("\n## ")
    assert "| method | x8 RMSE (levels) | published | ms |" in second_table
    assert "| bicubic:published | **9.00** | 9.22 [1] |" in second_table
    assert "| bicubic |" not in second_table
    assert re.search(r"\| sgnet \| - \| 1.61 \[\d+\]", first_table)
    assert "not measured here" in first_table


@pytest.mark.parametrize("layout", ["suite", "wide"])
def test_table_omits_published_figures_of_partial_column(layout):
    rows = pd.concat([make_rows({"bicubic:published": [5] * 6}, scale=4), make_rows({"bicubic:published": [9] * 2})])
    text = render(rows, layout=layout)
    assert "5.08" in text
    assert "9.22" not in text
    assert "x8 (2 of 6)" in text


def test_suite_table_omits_published_figure_of_partial_method():
    assert "9.22" not in render(make_rows({"a": [1] * 6, "bicubic:published": [9] * 2}))


@pytest.mark.parametrize("format_name", ["markdown", "headline", "terminal", "latex"])
def test_table_counts_only_scored_samples(format_name):
    assert "partial: 5 of 6 samples" in render(make_rows({"a": [1] * 5 + [None]}), format_name)


def test_wide_table_marks_best_second_specialist_and_reference():
    rows = [
        make_rows({"mine": [1.7] * 6}, protocol="bicubic-aa"),
        make_rows({"net:nyu": [2] * 6}, protocol="bicubic-aa", budget="specialist for nyu", reference=True),
        make_rows({"mine": [4, 4]}, protocol="bicubic-aa", suite="own", suite_size=2),
    ]
    rows = pd.concat([rows[0].assign(parameters=2.5e6, flops=4e10), *rows[1:]])
    lines = render(rows, layout="wide", published_methods=["sgnet"], with_sizes=True).splitlines()
    assert lines[2] == "| method | lu x8 | own x8 | M parameters | GFLOP |"
    assert lines[4] == "| mine | <ins>1.70</ins> | **4.00** | 2.50 | 40 |"
    assert lines[5] == "| net:nyu§‡ | 2.00 | - | - | - |"
    assert re.fullmatch(r"\| sgnet, published \[1\]†? \| \*\*1.61\*\* \| - \| - \| - \|", lines[6])
    records = list(csv.DictReader(io.StringIO(render(rows, "csv", layout="wide", published_methods=[]))))
    assert [(record["lu x8"], record["own x8"]) for record in records] == [("1.7", "4"), ("2", "")]


@pytest.mark.parametrize("layout", ["suite", "wide"])
def test_formats_escape_names(layout):
    rows = make_rows({MARKUP_NAME: [1, 2], "other": [1, None]}, suite=MARKUP_NAME, reason=MARKUP_NAME)
    single_line_name = re.sub("[\x1b\n]", " ", MARKUP_NAME)
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(render(rows, layout=layout))
    lines = [block.children for block in blocks if block.type == "inline" and "alert" in block.content]
    assert len(lines) >= 3
    assert all({token.type for token in line} == {"text"} and single_line_name in line[0].content for line in lines)
    fields = [field for line in csv.reader(io.StringIO(render(rows, "csv", layout=layout))) for field in line]
    assert "'" + MARKUP_NAME in fields
    assert not any(field.startswith("=") for field in fields)
    assert "\x1b" not in render(rows, "terminal", layout=layout)
    assert "<script>alert" not in render(rows, "html", layout=layout)
    latex = render(rows, "latex", layout=layout)
    assert latex.count(r"\$f\$ \textbackslash{}input\{g\} \& 5\% \#h \textasciitilde{}i") == latex.count("e\\`{} ") >= 3


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="pdflatex is not on the PATH")
def test_latex_tables_fit_two_column_page():
    scores = {MARKUP_NAME: [1] * 6} | {f"method-{index}": [index + 2] * 6 for index in range(70)}
    rows = pd.concat(make_rows(scores, protocol="bicubic-aa", scale=scale) for scale in (2, 4, 8, 16, 32))
    tables = render(rows, "latex", layout="wide") + render(make_rows({"a": [1, 2], "b": [2, 1.1]}), "latex")
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}Text."
    Path("paper.tex").write_text(f"{preamble}\n{tables}\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True)
    assert not re.findall("Overfull.*|Float too large.*", Path("paper.log").read_text(errors="replace"))
