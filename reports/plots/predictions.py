"""Predictions for figures, computed as `run` computes them."""

from __future__ import annotations

import numpy as np

from jointbench.benchmark.cases import EvaluationCase
from jointbench.benchmark.execution.session import MethodHandle, Session
from jointbench.errors import InputError


def compute_prediction(session: Session, handle: MethodHandle, case: EvaluationCase) -> np.ndarray:
    """Return a method's prediction on the grid of the ground truth. A method file runs in its own process.

    Raises:
        InputError: The method failed, or skipped the sample.
    """
    result = session.predict(handle, case)
    if result.prediction is None:
        raise InputError(f"{handle.info.label} {result.status} on {case.sample.name}: {result.reason}")
    return case.degraded.resize_to_ground_truth(result.prediction)
