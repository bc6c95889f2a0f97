"""The `data` command."""

from typing import Annotated

from typer import Argument, Option

from ..data.suites import Suite, get_data_directory
from ..errors import InputError, MissingDataError
from ..plugins import registry
from ..plugins.resolution import resolve_suite
from ..typedefs import PathLike
from .listing import print_columns
from .options import Data


def _get_status(suite: Suite, data_directory: PathLike | None) -> str:
    try:
        sample_count = len(suite.list_samples(data_directory))
    except MissingDataError:
        return "missing"
    except InputError as error:
        return f"damaged: {error}"
    if sample_count < (suite.size or 0):
        return f"partial, {sample_count} of {suite.size}"
    return f"present, {sample_count}"


def _print_source(suite: Suite) -> None:
    if suite.source is None:
        return
    print(f"  by {suite.source.credit}; {suite.source.homepage_url}")
    for url, checksum in suite.source.get_checksums().items():
        verification = f"{checksum.digest}, from {checksum.origin}" if checksum else "no checksum is known"
        print(f"  {url}: {verification}")


def data(
    suites: Annotated[list[str] | None, Argument(help="Suites to download.")] = None,
    mirror: Annotated[str | None, Option(help="The URL of a directory with copies of the official files.")] = None,
    data: Data = None,
) -> None:
    """Show which data sets are present, or download some from their official sources."""
    from ..data.download import download_suite

    if not suites:
        print(f"in {get_data_directory(data)}:")
        print_columns([(suite.name, _get_status(suite, data)) for suite in registry.get_suites().values()])
        print("download one with: jointbench data NAME")
    for suite in [resolve_suite(name) for name in suites or ()]:
        if not _get_status(suite, data).startswith("present"):
            download_suite(suite, data, mirror)
        print(f"{suite.name}: {_get_status(suite, data)}")
        _print_source(suite)
