"""`profile`: the time and memory of methods."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.metadata import version

import pandas as pd

from ..devices import check_device
from ..errors import InputError, Skip, format_error
from ..hashing import compute_hash
from ..image.validation import check_size
from ..plugins import registry
from ..plugins.resolution import MethodLike, resolve_suite
from ..progress import progress
from ..typedefs import PathLike, Row
from .execution.hosted import HostedMethod
from .execution.measurement import Workload, measure_method
from .execution.session import MethodHandle, Session
from .experiments import MAX_SCALE, convert_to_list
from .schema import FORMAT, PROFILE_COLUMNS, REPORTED_SIZE
from .store import ResultStore

_MAX_CALL_SECONDS = 60
_MAX_BATCH_SIZE = 1024


def _count_parameters(handle: MethodHandle, scale: int, session: Session) -> int:
    is_upsampler = "upsample" in handle.info.tasks
    setting = ("nearest-last", "upsample", scale, 0) if is_upsampler else ("gaussian-noise", "denoise", 1, 0)
    (training,) = session.call(handle, HostedMethod.describe_training, [setting], is_timed=False)
    return training.parameters if training else 0


def _profile_method(handle: MethodHandle, workloads: list[Workload], parameter_count: int) -> Iterator[Row]:
    """Yield the row of each workload, in ascending order of size, each measured in a new process."""
    seconds_per_pixel = 0.0
    for workload in workloads:
        pixel_count = workload.height * workload.width
        row: Row = {"method": handle.info.label, "method_code": handle.info.fingerprint, "parameters": parameter_count}
        row |= {"height": workload.height, "width": workload.width, "scale": workload.scale}
        row |= {"status": "ok", "reason": "", "contended": False}
        try:
            if seconds_per_pixel * pixel_count > _MAX_CALL_SECONDS:
                raise Skip(f"a call would take over {_MAX_CALL_SECONDS} s")
            with Session(isolate_all=True) as session:
                row |= session.call(handle, measure_method, workload)
            seconds_per_pixel = row["seconds"] / pixel_count
            row["code"] = compute_hash(handle.info.fingerprint, row["device"], row["hardware"])
        except InputError as error:
            row |= {"status": "skipped" if isinstance(error, Skip) else "failed", "reason": format_error(error)}
        yield row | {"created": time.time_ns()}


def _validate_request(sizes: list[tuple[int, ...]], scale: int, batch_size: int) -> None:
    if scale not in range(1, MAX_SCALE + 1):
        raise InputError(f"scale must be an integer from 1 to {MAX_SCALE}, got {scale!r}")
    if batch_size not in range(1, _MAX_BATCH_SIZE + 1):
        raise InputError(f"batch_size must be an integer from 1 to {_MAX_BATCH_SIZE}, got {batch_size!r}")
    if not sizes or min(map(min, sizes)) < 1:
        raise InputError(f"sizes must be at least 1x1, got {sizes}")
    check_size(sizes[-1][0], sizes[-1][1], "the largest size")


def profile(
    methods: Iterable[MethodLike] | MethodLike | None = None,
    sizes: Iterable[tuple[int, int]] = (REPORTED_SIZE,),
    scale: int = 8,
    device: str = "auto",
    results: PathLike | None = None,
    *,
    batch_size: int = 8,
) -> pd.DataFrame:
    """Measure the time and memory of `apply` for each method and size, each in a new process.

    Args:
        methods: As for `run`. Defaults to every method.
        sizes: The (height, width) of the output. A size at which a call would take over a minute is skipped.
        scale: The factor by which the demo depth map is upsampled. A method that only denoises gets the demo image.
        device: As for `run`.
        results: The directory of a store, in which the profile is saved for reports.
        batch_size: The number of frames behind `batch_seconds`.

    Returns:
        One row per method and size. `device` and `hardware` name what the method ran on. `seconds` is the median of
        the warm `calls` on NumPy arrays, transfers included, and `first_call_seconds` includes loading and compiling.
        On a GPU, `resident_seconds` is the time for tensors on the device, and `batch_seconds` is that per frame of
        a batch. `peak_bytes` is what a call allocates, its result included. `flops` counts a network's convolutions
        and matrix products, two per multiply-add. `contended` rows were timed under load, and reports omit them.

    Raises:
        InputError: An argument is invalid, or a method file does not load.
    """
    sorted_sizes = sorted(set(map(tuple, sizes)), key=lambda size: size[0] * size[1])
    _validate_request(sorted_sizes, scale, batch_size)
    check_device(device)
    with Session() as session:
        handles = session.resolve_handles(convert_to_list(methods) or registry.get_methods().values())
        parameter_counts = [_count_parameters(handle, scale, session) for handle in handles]
    sample = resolve_suite(registry.get_default("profiling_suite")).list_samples()[0].load()
    workload = Workload(sample, 0, 0, scale, device, batch_size)
    workloads = [replace(workload, height=height, width=width) for height, width in sorted_sizes]
    rows = []
    with progress("profile", len(handles) * len(workloads)) as update_progress:
        for handle, parameter_count in zip(handles, parameter_counts, strict=True):
            for row in _profile_method(handle, workloads, parameter_count):
                rows.append(row)
                update_progress(len(rows))
    frame = pd.DataFrame(rows, columns=PROFILE_COLUMNS).assign(version=version("jointbench"), format=FORMAT)
    if results is not None:
        ResultStore(results).write_profile(frame)
    return frame
