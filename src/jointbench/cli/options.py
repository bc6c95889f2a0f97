"""Options that several commands share, plugins' commands included."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from ..errors import InputError
from ..image.validation import Holes
from .outputs import check_output_path as check_output_path

Suites = Annotated[list[str] | None, Option("--suite", "-s", help="A suite's name or a directory. Repeatable.")]
Methods = Annotated[
    list[str] | None, Option("--method", "-m", help="name, name:preset, name:key=value or file.py. Repeatable.")
]
Protocols = Annotated[list[str] | None, Option("--protocol", help="Repeatable.")]
Scales = Annotated[list[int] | None, Option("--scale", help="Repeatable.")]
Sigmas = Annotated[list[float] | None, Option("--sigma", help="Noise on the target, in the suite's unit. Repeatable.")]

OneSuite = Annotated[str, Option("--suite", "-s", help="A suite's name or a directory.")]
OneMethod = Annotated[str, Option("--method", "-m", help="name, name:preset, name:key=value or file.py.")]
OneProtocol = Annotated[str | None, Option("--protocol", help="By default, the suite's own.")]
OneScale = Annotated[int | None, Option("--scale", help="The ratio of the guide's size to the target's.")]
OneSigma = Annotated[float | None, Option("--sigma", help="Noise on the target, in its unit.")]
SamplingName = Annotated[
    str | None, Option(help="nearest-first, nearest-center or nearest-last. By default, centered averages.")
]

Data = Annotated[
    Path | None, Option(help="The data directory. By default $JOINTBENCH_DATA, or else your cache directory.")
]
Results = Annotated[Path, Option(help="The result store.")]
Device = Annotated[str, Option(help="auto (networks take a GPU if there is one), cpu, or cuda (filters too).")]
Every = Annotated[int, Option(help="Only every Nth sample.")]
Jobs = Annotated[int, Option(help="Worker processes; -1 is one per core.")]
Force = Annotated[bool, Option("--force", "--overwrite", help="Replace files that exist.")]


def parse_holes(text: str) -> Holes:
    """Parse `--holes`: "auto", "none", comma-separated numbers, or a mask file that is nonzero in the holes.

    Raises:
        InputError: `text` is none of these.
    """
    if text.lower() in ("auto", "none"):
        return "auto" if text.lower() == "auto" else None
    try:
        return tuple(float(value) for value in text.split(","))
    except ValueError as error:
        if not Path(text).is_file():
            raise InputError(f"--holes must be auto, none, numbers such as 0,65535 or a file, got {text!r}") from error
    from ..io.containers import Selector
    from ..io.roles import read_map

    return np.asarray(read_map(Path(text), Selector(None, ("holes", "mask"), "the name 'holes'")).values != 0)
