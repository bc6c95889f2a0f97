"""The `jointbench` command. Each subcommand defers its imports until it runs, so that `--help` is fast."""

import io
import os
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from ..errors import InputError, format_error
from ..plugins import registry
from .outputs import record_outputs

_EXIT_FAILURE = 1
_EXIT_USAGE = 2
_EXIT_INTERRUPTED = 130


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"jointbench {version('jointbench')}")
        raise typer.Exit


def _handle_global_options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Benchmark and apply joint (guided) image filters."""


def _configure_standard_output() -> None:
    """Write redirected output as UTF-8, like `--output`, and let a terminal replace what it cannot encode."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        if sys.stdout.isatty():
            sys.stdout.reconfigure(errors="replace")
        else:
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def _list_commands() -> list[Callable[..., None]]:
    # Plugins import `cli.options` in every process, which should not pay for the imports of the commands.
    from . import apply, data, external, listing, run, tune

    return [
        run.run,
        apply.apply,
        listing.list_,
        data.data,
        external.export,
        external.score,
        tune.tune,
        *registry.get_commands().values(),
    ]


def _build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_handle_global_options,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in _list_commands():
        app.command(command.__name__.rstrip("_").replace("_", "-"))(command)
    return app


def main(arguments: list[str] | None = None) -> int:
    """Run the command line `arguments` and return its exit status. An error is one line on standard error."""
    arguments = sys.argv[1:] if arguments is None else arguments
    _configure_standard_output()
    try:
        with record_outputs():
            return _build_app()(arguments or ["--help"], "jointbench", standalone_mode=False) or 0
    except (KeyboardInterrupt, typer.Abort):  # fmt: skip
        return _EXIT_INTERRUPTED
    except typer.TyperException as error:
        message = " ".join(error.format_message().split())
        status = _EXIT_USAGE
    except InputError as error:
        message = format_error(error)
        status = _EXIT_USAGE
    except Exception as error:  # a full disk, exhausted memory, or an exception in a user's method
        if os.environ.get("JOINTBENCH_DEBUG"):
            raise
        message = format_error(error)
        status = _EXIT_FAILURE
    print(f"jointbench: {message}", file=sys.stderr)
    return status
