"""The selection and interpolation of the tuned defaults."""

import numpy as np
import pytest

import jointbench as jb
from jointbench.baselines.common import defaults

TABLES = {
    "point": {"at": [2, 8], "radius": [1, 9], "eps": [0.01, 1.0]},
    "average": {"at": [4], "radius": [20]},
    "guided": {"at": [0.01, 0.04], "radius": [10, 40]},
    "self-guided": {"at": [0.01], "radius": [50]},
    "complete": {"at": [2, 18], "radius": [2, 18]},
}


def make_problem(scale=1, sampling_kind="point", **fields):
    fields = {"valid": np.ones((1, 30), bool)} | fields
    sampling = jb.Sampling(scale, 0, sampling_kind)
    return jb.Problem(np.zeros((1, 30), np.float32), np.zeros((1, 30, 1), np.uint8), sampling, **fields)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"scale": 4}, {"radius": 3, "eps": 0.1}),
        ({"scale": 1}, {"radius": 1, "eps": 0.01}),
        ({"scale": 32}, {"radius": 9, "eps": 1}),
        ({"scale": 8, "sampling_kind": "area"}, {"radius": 20}),
        ({"task": "denoise", "sigma": 0.02}, {"radius": 20}),
        ({"task": "denoise", "sigma": 0.02, "self_guided": True}, {"radius": 50}),
        # The holes' distances are 1 to 7 and, 7 times, 1. Their median is 1.
        (
            {"task": "complete", "valid": np.isin(np.arange(30), [*range(0, 15, 2), *range(15, 23)])[None]},
            {"radius": 2},
        ),
        # The holes' distances are 1 to 9. Their median is 5.
        ({"task": "complete", "valid": np.arange(30)[None] < 21}, {"radius": 10}),
    ],
)
def test_defaults_interpolate_table_of_problem(monkeypatch, fields, expected):
    monkeypatch.setattr(defaults, "_read_tables", lambda: {"example": TABLES})
    assert defaults.load_tuned_defaults("example")(make_problem(**fields)) == expected
