"""The input and output files of `apply`, paired and checked before any frame is processed."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError, format_name_list
from ..io.formats import get_supported_dtypes
from ..io.pairing import index_image_files, match_files
from .outputs import check_output_path


@dataclass(frozen=True)
class Frame:
    """The files of one call to the method."""

    output: Path
    target: Path
    guide: Path | None = None
    confidence: Path | None = None


def _plan_directory(
    inputs: dict[str, Path], output_directory: Path, output_suffix: str | None, time_tolerance: float
) -> tuple[list[Frame], list[str]]:
    if output_directory.is_file():
        raise InputError(f"the output {output_directory} is a file, but the target is a directory")
    if any(output_directory.resolve().is_relative_to(path.resolve()) for path in inputs.values()):
        raise InputError(f"the output {output_directory} is an input directory or lies in one; choose another")
    indexes = [index_image_files(path) for path in inputs.values()]
    for path, index in zip(inputs.values(), indexes, strict=True):
        if not index:
            raise InputError(f"there are no images in {path}")
    matches = match_files(*indexes, time_tolerance=time_tolerance)
    criterion = f"within --time-tolerance {time_tolerance:g} s" if matches.is_by_timestamp else "of the same name"
    if not matches.pairs:
        raise InputError(f"no file has a partner {criterion}: {format_name_list(matches.unpaired)}")
    frames = []
    for name, paths in matches.pairs.items():
        suffix = (output_suffix or paths[0].suffix).lstrip(".")
        frames.append(Frame(output_directory / f"{name}.{suffix}", **dict(zip(inputs, paths, strict=True))))
    return frames, [f"{path} has no partner {criterion}" for path in matches.unpaired]


def plan_frames(
    inputs: dict[str, Path], output: Path, *, output_suffix: str | None, time_tolerance: float
) -> tuple[list[Frame], list[str]]:
    """Return the frames to process, and one error message for each file without a partner.

    Args:
        inputs: The files, or the directories, by their field of `Frame`. The first is "target".
        output: A file, or a directory in which each output gets its target's name.
        output_suffix: The suffix of the outputs in a directory. None keeps the target's.
        time_tolerance: The maximum time in seconds between files that are paired by timestamp.

    Raises:
        InputError: An input is missing or empty, files and directories are mixed, or no file has a partner.
    """
    if not time_tolerance >= 0:
        raise InputError(f"--time-tolerance must be at least 0 seconds, got {time_tolerance}")
    for path in inputs.values():
        if not path.exists():
            raise InputError(f"there is no file {path}")
    if len({path.is_dir() for path in inputs.values()}) > 1:
        raise InputError(f"the {' and the '.join(inputs)} must all be files or all be directories")
    target = inputs["target"]
    if target.is_dir():
        return _plan_directory(inputs, output, output_suffix, time_tolerance)
    if output.is_dir():
        output /= f"{target.stem}.{(output_suffix or target.suffix).lstrip('.')}"
    elif output_suffix is not None and f".{output_suffix.lstrip('.').lower()}" != output.suffix.lower():
        raise InputError(f"--format {output_suffix} conflicts with the output {output}, whose suffix sets the format")
    return [Frame(output, **inputs)], []


def _get_file_identity(path: Path) -> tuple[int, int] | None:
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_dev, status.st_ino


def check_frame_outputs(frames: list[Frame], preview: Path | None, other_inputs: list[Path], *, force: bool) -> None:
    """Check that every output and `preview` may be written.

    Raises:
        InputError: A format is not writable, or a path is an input or, without `force`, another program's file.
    """
    output_paths = [frame.output for frame in frames]
    if preview is not None:
        if preview.suffix.lower() != ".png":
            raise InputError(f"--preview must name a .png file, got {preview}")
        if preview.resolve() in {path.resolve() for path in output_paths}:
            raise InputError(f"--preview {preview} is also an output; choose another name")
        output_paths.append(preview)
    # The lookup by identity finds links between frames in linear time.
    input_paths = [path for frame in frames for path in (frame.target, frame.guide, frame.confidence) if path]
    inputs_by_identity = {_get_file_identity(path): path for path in input_paths if path.is_file()}
    for path in output_paths:
        get_supported_dtypes(path)
        check_output_path(path, inputs=[inputs_by_identity.get(_get_file_identity(path)), *other_inputs], force=force)
