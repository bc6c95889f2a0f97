"""Protection of existing files from a command's output.

The user's cache records the content hash of each file that a command wrote, so that it may be replaced later.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from ..errors import InputError
from ..hashing import compute_hash, hash_file
from ..typedefs import PathLike

# The outputs of the running command, each with its modification time before the command.
_checked_outputs: dict[Path, int | None] = {}


def _get_record_path(path: Path) -> Path:
    return user_cache_path("jointbench") / ".outputs" / compute_hash(str(path))


def _get_modification_time(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.is_file() else None


def _is_unmodified_output(path: Path) -> bool:
    try:
        return _get_record_path(path).read_text(encoding="ascii") == hash_file(path)
    except (OSError, ValueError):  # fmt: skip
        return False


def check_output_path(path: Path | None, *, inputs: Iterable[PathLike | None] = (), force: bool = False) -> None:
    """Check that a command may write the file `path`, and record it as an output once the command has written it.

    Args:
        path: The output file. None is accepted, for an optional output.
        inputs: The files and directories that the command reads. None entries are ignored.
        force: Allow replacing a file that jointbench did not write, or that was modified since.

    Raises:
        InputError: `path` is a directory, an input, an existing file under an input directory that jointbench did
            not write, or any other such file without `force`.
    """
    if path is None:
        return
    resolved_path = path.expanduser().resolve()
    if resolved_path.is_dir():
        raise InputError(f"the output {path} is a directory; name a file")
    if resolved_path.is_file():
        is_previous_output = _is_unmodified_output(resolved_path)
        for input_path in (Path(entry).expanduser().resolve() for entry in inputs if entry is not None):
            is_same_file = input_path.is_file() and input_path.samefile(resolved_path)
            if is_same_file or (resolved_path.is_relative_to(input_path) and not is_previous_output):
                raise InputError(f"the output {path} is an input, and is never overwritten; choose another output")
        if not (force or is_previous_output):
            raise InputError(f"the output {path} exists; choose another output, or add --force")
    _checked_outputs[resolved_path] = _get_modification_time(resolved_path)


@contextmanager
def record_outputs() -> Iterator[None]:
    """On exit, record the hash of each file that passed `check_output_path` in the block and was then written."""
    _checked_outputs.clear()
    try:
        yield
    finally:
        for path, previous_time in _checked_outputs.items():
            # Without a writable cache, the next command needs --force.
            with suppress(OSError):
                if _get_modification_time(path) not in (None, previous_time):
                    _get_record_path(path).parent.mkdir(parents=True, exist_ok=True)
                    _get_record_path(path).write_text(hash_file(path), encoding="ascii")
