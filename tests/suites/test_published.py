"""Published figures and their citations."""

from dataclasses import replace
from pathlib import Path

import pytest

import jointbench as jb
from jointbench.data.metrics import METRICS
from jointbench.data.protocols import resolve_protocol
from jointbench.data.published import load_published_figures
from jointbench.plugins import registry


def load_figures(suite_name):
    figures = load_published_figures(registry.get_suites()[suite_name])
    return {(figure.protocol, figure.method, figure.scale): figure for figure in figures}


def load_csv(text):
    Path("figures.csv").write_text(text, encoding="utf-8")
    return load_published_figures(replace(registry.get_suites()["lu"], published=Path("figures.csv")))


def test_builtin_figures_are_unique_and_citable():
    figures = [figure for suite in registry.get_suites().values() for figure in load_published_figures(suite)]
    keys = {(item.suite, item.protocol, item.scale, item.sigma, item.metric, item.method) for item in figures}
    assert len(keys) == len(figures) > 0
    for figure in figures:
        assert figure.metric in METRICS
        assert resolve_protocol(figure.protocol).name == figure.protocol
        assert f"{{{figure.citation_key},\n  author = {{" in figure.bibtex
        assert figure.bibtex.count("{") == figure.bibtex.count("}")


def test_figure_has_citation_and_marks():
    dkn = load_figures("nyu")["bicubic-aa", "dkn", 8]
    assert (dkn.value, dkn.is_quoted) == (3.26, True)
    sgnet = load_figures("nyu")["bicubic-aa", "sgnet", 8]
    assert (sgnet.value, sgnet.source, sgnet.is_quoted) == (2.44, "Wang, Yan and Yang 2024", False)
    assert "author = {Kim, Beomjun and Ponce, Jean and Ham, Bumsub}," in dkn.bibtex
    assert load_figures("nyu")["bicubic-aa", "c2pd", 8].source.startswith("† Kang et al. 2025")
    real_figures = load_figures("rgbdd-real")
    assert real_figures["sensor+border=6", "dctnet", 3].is_trained_on_sensor
    assert not real_figures["sensor+border=6", "dctnet:nyu", 3].is_trained_on_sensor


def test_plugin_csv_may_give_source_as_plain_text():
    (figure,) = load_csv("protocol,metric,method,x4,sigma2.5,source\ngaussian-noise,psnr,mine,,30,Doe 2020\n")
    assert (figure.scale, figure.sigma, figure.value, figure.source, figure.bibtex) == (1, 2.5, 30, "Doe 2020", "")


@pytest.mark.parametrize("text", ["x4,source\n1,a\n", "protocol,metric,method,x4,source\na,b,c,high,d\n"])
def test_load_published_figures_rejects_invalid_csv(text):
    with pytest.raises(jb.InputError, match=r"figures\.csv"):
        load_csv(text)
