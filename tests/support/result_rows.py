"""Result rows with chosen scores, for the tests of reports."""

from jointbench.benchmark.schema import ResultRow, to_frame
from jointbench.reports.formats import render_report
from jointbench.reports.tables.model import TableOptions


def make_rows(scores_by_method, metric="rmse", **columns):
    """Return rows of suite `lu`, with one sample per score. None is a failed row, and later methods are slower."""
    defaults = {"suite": "lu", "protocol": "nearest-last", "scale": 8, "sigma": 0, "unit": "levels", "suite_size": 6}
    defaults |= {"metric": metric, "version": "1", "data": "d", "edition": "e"}
    rows = []
    for method_index, (method, scores) in enumerate(scores_by_method.items()):
        for sample_index, score in enumerate(scores):
            outcome = {"status": "failed", "reason": "it raised"} if score is None else {"status": "ok"}
            fields = defaults | outcome | {"seconds": 0.01 * (method_index + 1)} | columns
            rows.append(ResultRow(method=method, sample=f"s{sample_index}", scores={metric: score}, **fields))
    return to_frame(row.to_record() for row in rows)


def render(rows, format_name="markdown", **options):
    return render_report(rows, format_name, TableOptions(**options))
