"""Triton and numba read their interpreter settings on import, so `interpreted_cases.py` runs in its own process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("marks", ["not slow", pytest.param("slow", marks=pytest.mark.slow)])
def test_interpreted_cases_pass(marks):
    command = [sys.executable, "-m", "pytest", "-q", "-m", marks, Path(__file__).with_name("interpreted_cases.py")]
    environment = os.environ | {"TRITON_INTERPRET": "1", "NUMBA_DISABLE_JIT": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
