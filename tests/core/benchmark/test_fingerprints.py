import os
import shutil
import subprocess
import sys
from pathlib import Path

import jointbench as jb
from jointbench import source_graph
from jointbench.benchmark.execution.fingerprints import compute_object_fingerprint, hash_syntax
from jointbench.plugins import registry

SCRIPT = """
import jointbench
from jointbench.benchmark.execution.fingerprints import compute_object_fingerprint
from jointbench.plugins.registry import get_methods

print(jointbench.__file__)
for name in {}:
    print(compute_object_fingerprint(get_methods()[name])[0])
"""
METHOD_NAMES = ["guided", "tgv", "bicubic", "jointnet"]


def compute_fingerprints_in(site_directory):
    environment = os.environ | {"PYTHONPATH": str(site_directory)}
    command = [sys.executable, "-c", SCRIPT.format(METHOD_NAMES)]
    package_file, *fingerprints = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert Path(package_file).is_relative_to(site_directory)
    return fingerprints


def test_hash_syntax_ignores_only_comments_docstrings_and_formatting():
    expected = hash_syntax(b"def f(x):\n    return x + 1\n")
    assert hash_syntax(b'"""Module."""\ndef f( x ):\n    """Add."""\n    return (x + 1)  # one\n') == expected
    for edit in (b"x + 2", b"x - 1", b"x + 1.0", b"x + True", b"1 + x", b"x + '1'"):
        assert hash_syntax(b"def f(x):\n    return %s\n" % edit) != expected


def test_fingerprints_are_equal_in_a_wheel_layout_and_follow_only_the_used_code(tmp_path):
    package = tmp_path / "site-packages/jointbench"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(jb.__file__).parent, package, ignore=ignore)
    for name in ("baselines", "learned", "reports", "suites"):
        directory = source_graph.find_package_module(f"jointbench.{name}").parent
        shutil.copytree(directory, package / name, ignore=ignore, dirs_exist_ok=True)
    expected = [compute_object_fingerprint(registry.get_methods()[name])[0] for name in METHOD_NAMES]
    assert compute_fingerprints_in(package.parent) == expected

    for path, line in (("baselines/kernels/tgv.py", "EDITED = 1"), ("baselines/guided.py", "# A comment.")):
        with (package / path).open("a") as file:
            print(line, file=file)
    actual = compute_fingerprints_in(package.parent)
    assert [name for name, old, new in zip(METHOD_NAMES, expected, actual, strict=True) if old != new] == ["tgv"]


def test_every_shipped_method_has_a_stable_fingerprint():
    for method in registry.get_methods().values():
        fingerprint, hasher = compute_object_fingerprint(method)
        assert not hasher.has_user_code, method.name
        assert compute_object_fingerprint(method)[0] == fingerprint, method.name
