"""Validation and resolution of device names. torch is imported only if it is needed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .errors import InputError

if TYPE_CHECKING:
    import torch


def resolve_device(name: str) -> torch.device:
    """Return the torch device `name`. "auto" resolves to CUDA if it is available, and otherwise to the CPU.

    Raises:
        InputError: The device does not exist.
    """
    import torch

    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"device={name!r}: there is no device of that name on this machine; use cpu or auto"
        ) from error


def check_device(name: str) -> None:
    """Raise `InputError` if the device `name` does not exist."""
    if name not in ("auto", "cpu"):
        resolve_device(name)
