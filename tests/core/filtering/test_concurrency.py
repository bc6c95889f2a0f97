"""`apply` from several threads and after a fork, under each threading layer of numba."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("concurrent_apply.py")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
@pytest.mark.parametrize(
    ("layer", "arguments"), [("workqueue", ["jbu"]), ("tbb", ["jbu"]), ("omp", ["jbu", "torch", "djf:exact=true"])]
)
def test_apply_matches_parent_in_threads_and_forks(layer, arguments):
    pytest.importorskip(f"numba.np.ufunc.{layer}{'' if layer == 'workqueue' else 'pool'}", exc_type=ImportError)
    environment = os.environ | {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}
    command = [sys.executable, PROGRAM, *arguments]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=500)
    assert process.returncode == 0, process.stderr
