from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from support.result_rows import make_rows

from jointbench.reports import leaderboard
from jointbench.reports.plots.pareto import compute_pareto_front
from jointbench.reports.ranking import order_methods


def test_leaderboard_does_not_rank_mean_over_fewer_samples():
    rows = make_rows({"a": [3, 5], "failing": [1, None], "short": [1], "b": [2, 4], "none": [None, None]})
    assert leaderboard(rows).set_index("method")["rank"].dropna().to_dict() == {"b": 1, "a": 2}


def test_leaderboard_needs_only_main_columns():
    rows = make_rows({"a": [3, 5], "b": [2, 4]})[["suite", "protocol", "scale", "sigma", "method", "sample", "rmse"]]
    assert leaderboard(rows)[["method", "score"]].values.tolist() == [["b", 3], ["a", 4]]


def test_leaderboard_ranks_higher_psnr_first():
    assert list(leaderboard(make_rows({"a": [30, 31], "b": [32, 33]}, "psnr"))["method"]) == ["b", "a"]


def test_leaderboard_p_value_matches_textbook_example():
    # Student's sleep data, for which R's t.test(paired=TRUE) prints p = 0.002833.
    first = np.array([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0])
    second = np.array([1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4])
    frame = leaderboard(make_rows({"a": first, "b": second, "equal": first, "offset": first + 0.1}))
    expected = {"a": 1, "b": 0.002833, "equal": 1, "offset": 0}
    assert frame.set_index("method")["p"].to_dict() == pytest.approx(expected, abs=1e-6)


def test_leaderboard_interval_matches_normal_approximation():
    scores = np.random.default_rng(0).normal(5, 1, 400)
    expected = scores.mean() + np.array([-1.96, 1.96]) * scores.std() / 20
    assert leaderboard(make_rows({"a": scores}))[["low", "high"]].iloc[0].tolist() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("sample_count", "expected"), [(6, [9.22]), (5, [])])
def test_leaderboard_has_published_figure_only_for_whole_suite(sample_count, expected):
    rows = make_rows({"bicubic:published": [9] * sample_count})
    assert leaderboard(rows)["published"].dropna().tolist() == expected
    assert leaderboard(rows.drop(columns="suite_size"))["published"].dropna().tolist() == expected


def test_order_methods_compares_shared_cells():
    # By mean rank, "worse" (3, 1, 1) would precede "better" (2), although it loses their only shared cell.
    rows = [make_rows({"best": [1], "better": [2], "worse": [3]}, scale=4)]
    rows += [make_rows({"worse": [9]}, scale=scale) for scale in (8, 16)]
    assert order_methods(leaderboard(pd.concat(rows))) == ["best", "better", "worse"]


@pytest.mark.parametrize("seed", range(5))
def test_order_methods_never_contradicts_a_column(seed):
    rng = np.random.default_rng(seed)
    columns = {scale: rng.permutation(8)[: rng.integers(1, 6)] for scale in (2, 4, 8, 16)}
    rows = [make_rows({str(i): [(i + 1) * scale] for i in indices}, scale=scale) for scale, indices in columns.items()]
    order = order_methods(leaderboard(pd.concat(rows)))
    for indices in columns.values():
        for better, worse in combinations(sorted(indices), 2):
            assert order.index(str(better)) < order.index(str(worse))


def test_pareto_front_omits_method_that_faster_one_beats():
    frame = leaderboard(make_rows({"fast": [5], "beaten": [6], "slow": [3], "slower": [4]}))
    assert list(compute_pareto_front(frame)["method"]) == ["fast", "slow"]
