import ast
import shutil
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PLUGINS = ["baselines", "learned", "nn", "reports", "suites"]


def list_source_files():
    return [path for name in ["src/jointbench", *PLUGINS, "tools"] for path in (ROOT / name).rglob("*.py")]


@pytest.fixture
def package_copy(tmp_path):
    """The source as a wheel lays it out. import-linter does not follow an editable install's mapping."""
    package_directory = tmp_path / "jointbench"
    ignore = shutil.ignore_patterns("__pycache__", "weights")
    shutil.copytree(ROOT / "src/jointbench", package_directory, ignore=ignore)
    for plugin in PLUGINS:
        shutil.copytree(ROOT / plugin, package_directory / plugin, ignore=ignore)
    return package_directory


def run_import_linter(package_directory):
    script = "from importlinter.cli import lint_imports_command; lint_imports_command()"
    command = [sys.executable, "-X", "utf8", "-c", script, "--no-cache", ROOT / "pyproject.toml"]
    return subprocess.run(command, cwd=package_directory.parent, capture_output=True, encoding="utf-8")


def test_import_contracts_hold(package_copy):
    result = run_import_linter(package_copy)
    assert result.returncode == 0, result.stdout + result.stderr


def test_import_contracts_reject_import_between_plugins(package_copy):
    (package_copy / "suites/extra.py").write_text("import jointbench.baselines.guided\n")
    result = run_import_linter(package_copy)
    assert result.returncode == 1
    assert "jointbench.suites.extra -> jointbench.baselines.guided" in result.stdout


def test_directories_have_at_most_16_modules():
    module_counts = Counter(path.parent for path in list_source_files() if not path.name.startswith("__"))
    assert {directory: count for directory, count in module_counts.items() if count > 16} == {}


def test_functions_outside_compiled_kernels_have_at_most_50_lines():
    long_functions = [
        f"{path.relative_to(ROOT)}:{node.name}"
        for path in list_source_files()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.FunctionDef)
        and node.end_lineno - node.lineno >= 50
        and not any(ast.unparse(decorator).startswith("jit") for decorator in node.decorator_list)
    ]
    assert long_functions == []


def test_pyproject_lists_every_package(package_copy):
    expected = {".".join(path.parent.relative_to(package_copy.parent).parts) for path in package_copy.rglob("*.py")}
    assert set(tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]) == expected


@pytest.mark.parametrize(
    ("command", "unloaded"),
    [
        (["--help"], ["torch", "numba", "pandas", "scipy", "cv2"]),
        (["run", "-s", "demo", "-m", "bicubic"], ["torch", "numba"]),
    ],
)
def test_heavy_libraries_load_only_when_needed(command, unloaded):
    script = f"import sys, jointbench.cli as c; assert not c.main({command}); print([*sys.modules.keys() & {unloaded}])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("[]\n")


def test_entry_point_adds_method_and_suite(tmp_path):
    (tmp_path / "extra-1.dist-info").mkdir()
    (tmp_path / "extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    (tmp_path / "extra-1.dist-info/entry_points.txt").write_text("[jointbench.plugins]\nextra = extra\n")
    (tmp_path / "extra.py").write_text(
        "import numpy as np, jointbench as jb\n"
        "jb.method('plain')(lambda problem: problem.upsampled())\n"
        "jb.suite('flat')(lambda _: [jb.Sample('one', np.ones((32, 32)), np.zeros((32, 32)))])\n"
    )
    out = subprocess.check_output([sys.executable, "-m", "jointbench", "run", "-s", "flat", "-m", "plain"], text=True)
    assert ["plain", "0.00", "0.00", "0.00"] in [line.split()[:4] for line in out.splitlines()]
