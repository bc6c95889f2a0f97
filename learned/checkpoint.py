"""Checkpoints: safetensors files whose metadata describes their training."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

import jointbench as jb
from jointbench.io.atomic import atomic_write

if TYPE_CHECKING:
    from torch import Tensor

FORMAT = 1
# In a training state, the names of the optimizer's tensors start with this.
OPTIMIZER_PREFIX = "/"


@dataclass
class CheckpointMetadata:
    """The network of a checkpoint, and the data and cost of its training, including the runs that it started from.

    The field names are stored in checkpoint files, under the key "card".

    Attributes:
        network, options: The registered network, and the arguments that build it.
        recipe: The recipe of the last run.
        data: The fingerprint of its training frames.
        task, protocols, scales: What the weights were trained for.
        sigmas: The minimum and maximum noise level, in the training suites' unit.
        steps, pixels: The optimization steps and the crop pixels of all runs.
        minutes, core_minutes: Their wall time and their CPU time.
        step, elapsed: The steps and the seconds of the last run alone.
        curve: That run's validations: step, training loss, and the RMSE of each validation case.
    """

    network: str
    options: dict[str, Any]
    recipe: dict[str, Any]
    data: str
    task: str = "upsample"
    protocols: list[str] = field(default_factory=list)
    scales: list[int] = field(default_factory=list)
    sigmas: list[float] = field(default_factory=lambda: [0, 0])
    steps: int = 0
    pixels: int = 0
    device: str = "cpu"
    minutes: float = 0
    core_minutes: float = 0
    step: int = 0
    elapsed: float = 0
    curve: list[dict[str, float]] = field(default_factory=list)

    @property
    def budget(self) -> str:
        """The cost of training, for a leaderboard."""
        duration = f"{self.core_minutes:.0f} core-min" if self.device == "cpu" else f"{self.minutes:.0f} min"
        return f"{self.steps} steps, {self.pixels / 1e6:.0f} Mpx, {duration} ({self.device})"


def save_checkpoint(path: Path, tensors: dict[str, Tensor], metadata: CheckpointMetadata) -> None:
    """Write `tensors` and `metadata` to `path` atomically."""
    from safetensors.torch import save

    header = {"jointbench_format": str(FORMAT), "card": json.dumps(asdict(metadata))}
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, header))


@contextmanager
def _open_checkpoint(path: Path, framework: str) -> Iterator[Any]:
    if not path.is_file():
        raise jb.InputError(f"there is no checkpoint at {path}")
    try:
        with safe_open(path, framework) as file:
            yield file
    except SafetensorError as error:
        raise jb.InputError(f"{path} is truncated, corrupt or not a safetensors file") from error


def read_metadata(path: Path, network_name: str) -> CheckpointMetadata:
    """Return the metadata of the checkpoint `path`, without importing torch.

    Raises:
        InputError: The file is missing, corrupt, of a newer format, or not a checkpoint of `network_name`.
    """
    with _open_checkpoint(path, "numpy") as file:
        header = file.metadata() or {}
    try:
        version = int(header["jointbench_format"])
        metadata = CheckpointMetadata(**json.loads(header["card"])) if version <= FORMAT else None
    except (KeyError, TypeError, ValueError) as error:
        raise jb.InputError(f"{path} was not written by `jointbench train`") from error
    if metadata is None:
        raise jb.InputError(f"{path} has the newer format {version}; upgrade jointbench, which reads up to {FORMAT}")
    if metadata.network != network_name:
        raise jb.InputError(f"{path} holds weights for {metadata.network}, not for {network_name}")
    return metadata


def count_parameters(path: Path) -> int:
    """Return the parameter count of the checkpoint `path`, without batch-norm statistics and optimizer state."""
    excluded_pattern = re.compile(rf"^{OPTIMIZER_PREFIX}|\.(running_|num_batches)\w+$")
    with _open_checkpoint(path, "numpy") as file:
        names = [name for name in list(file.keys()) if not excluded_pattern.search(name)]
        return sum(math.prod(file.get_slice(name).get_shape()) for name in names)


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Return all tensors of the checkpoint `path` by name."""
    with _open_checkpoint(path, "pt") as file:
        return {name: file.get_tensor(name) for name in list(file.keys())}
