import importlib
from pathlib import Path

import pytest
from numba.core import caching
from support.factories import write_method_file, write_scene_directory

import jointbench as jb

HELPER = "import numba\n\n@numba.njit\ndef get_factor():\n    return {}\n"
KERNEL = "import numba\nfrom helper import get_factor\n\n@numba.njit(cache=True)\ndef run():\n    return get_factor()\n"


def test_numba_cache_of_a_method_file_follows_an_edit_to_a_helper():
    Path("kernel.py").write_text(KERNEL)
    file = write_method_file(body="problem.upsampled() * kernel.run()", header="import kernel")
    write_scene_directory(count=1)
    scores = []
    for factor in (1.0, 0.5):
        Path("helper.py").write_text(HELPER.format(factor))
        scores.append(jb.run("scenes", file, scales=4)["rmse"].item())
    assert list(Path("__pycache__").glob("kernel*.nbi"))
    assert scores[1] > 2 * scores[0]


def test_kernel_compiles_without_a_writable_cache_directory(tmp_path, monkeypatch):
    def deny_write(locator):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", deny_write)
    monkeypatch.syspath_prepend(tmp_path)
    function = "@{}\ndef double(value):\n    return 2 * value\n"
    Path("plain_kernel.py").write_text("import numba\n" + function.format("numba.njit(cache=True)"))
    Path("our_kernel.py").write_text("from jointbench.jit import jit_serial\n" + function.format("jit_serial"))
    with pytest.raises(RuntimeError, match="no locator available"):
        importlib.import_module("plain_kernel")
    assert importlib.import_module("our_kernel").double(3) == 6
