"""The packaged weights: which file serves which problem."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from jointbench.typedefs import Task

WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")


def get_pretrained_path(name: str) -> Path:
    """Return the path of the packaged weights `name`, such as "fwm" or "fwm:denoise". The file may not exist."""
    return WEIGHTS_DIRECTORY / f"{name.replace(':', '.')}.safetensors"


@dataclass(frozen=True)
class Pretrained:
    """One row of a network's table of packaged weights. The first row that matches a problem serves it.

    Attributes:
        name: The name of the weights, which is that of their first recipe.
        tasks: The tasks that they serve.
        scale: The only scale that they serve, or None for all.
        guided: Whether they serve only problems with a guide (True), without one (False), or both (None).
        preset: For a specialist, the preset that selects it. It then matches no problem by default.
    """

    name: str
    tasks: tuple[Task, ...] = ("upsample",)
    scale: int | None = None
    guided: bool | None = None
    preset: str | None = None

    @property
    def path(self) -> Path:
        """The checkpoint file."""
        return get_pretrained_path(self.name)

    def matches_problem(self, task: Task, scale: float, guided: bool) -> bool:
        """Return whether these weights are a default for `task` at `scale`, with or without a guide."""
        return not self.preset and task in self.tasks and self.scale in (None, scale) and self.guided in (None, guided)
