import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from jointbench.cli import main
from jointbench.errors import MissingDataError
from jointbench.learned import registry as network_registry
from jointbench.plugins import registry

DATA_DIRECTORY = os.environ.get("JOINTBENCH_DATA") and str(Path(os.environ["JOINTBENCH_DATA"]).absolute())


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """Give each test its own working directory, cache, empty data directory and copy of the registries."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("JOINTBENCH_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(registry, "_methods", dict(registry.get_methods()))
    monkeypatch.setattr(registry, "_suites", dict(registry.get_suites()))
    monkeypatch.setattr(network_registry, "_network_specs", dict(network_registry._network_specs))


@pytest.fixture
def require_real_data():
    """Return a function that returns the real data directory, or skips the test if a suite or directory is absent."""

    def get_data_directory(*names):
        for name in names:
            try:
                is_present = DATA_DIRECTORY and (
                    Path(DATA_DIRECTORY, name).is_dir() or registry.get_suites()[name].list_samples(DATA_DIRECTORY)
                )
            except (MissingDataError, KeyError):  # fmt: skip
                is_present = False
            if not is_present:
                pytest.skip(f"{name} is not under $JOINTBENCH_DATA")
        return Path(DATA_DIRECTORY)

    return get_data_directory


@pytest.fixture
def run_command(capfd):
    def run(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def run_failing_command(run_command):
    """Run a command that must fail with one line, and return that line."""

    def run(*arguments):
        result = run_command(*arguments)
        assert result.status != 0
        assert len(result.err.splitlines()) == 1, result.err
        return result.err

    return run
