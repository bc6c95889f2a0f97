"""Building a network from a checkpoint, for inference."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

import jointbench as jb
from jointbench.devices import resolve_device

from ..checkpoint import OPTIMIZER_PREFIX, CheckpointMetadata, read_metadata, read_tensors


class TrainedNetwork(NamedTuple):
    """A module with its weights, and the metadata of their training."""

    module: nn.Module
    metadata: CheckpointMetadata


def is_informed(module: nn.Module) -> bool:
    """Return whether `module` takes the holes and the noise level as inputs. It then denoises by upsampling by 1."""
    return bool(getattr(module, "informed", False))


def load_weights(module: nn.Module, tensors: dict[str, Tensor], path: Path) -> None:
    """Load `tensors`, which were read from `path`, into `module`. Optimizer state among them is ignored.

    Raises:
        InputError: Their names or shapes differ from the module's.
    """
    try:
        module.load_state_dict({key: value for key, value in tensors.items() if not key.startswith(OPTIMIZER_PREFIX)})
    except RuntimeError as error:
        raise jb.InputError(f"the tensors in {path} do not match the layers of {type(module).__name__}") from error


def _fuse_batch_norms(module: nn.Module) -> None:
    """Fuse each batch norm that follows a convolution into that convolution."""
    for layers in [layers for layers in module.modules() if type(layers) is nn.Sequential]:
        for index, (conv, norm) in enumerate(pairwise(list(layers))):
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d and norm.track_running_stats:
                layers[index] = fuse_conv_bn_eval(conv, norm)
                layers[index + 1] = nn.Identity()


@lru_cache(maxsize=16)
@torch.inference_mode(False)
def _load_cached(
    name: str, build: Callable[..., nn.Module], path: Path, device: str, file_version: object
) -> TrainedNetwork:
    metadata = read_metadata(path, name)
    with torch.random.fork_rng(devices=[]):
        module = build(**metadata.options)
    load_weights(module, read_tensors(path), path)
    _fuse_batch_norms(module.eval())
    module.requires_grad_(False)
    module.to(resolve_device(device), memory_format=torch.channels_last)  # type: ignore[call-overload]
    return TrainedNetwork(module.eval(), metadata)


def load_network(name: str, build: Callable[..., nn.Module], path: Path, device: str) -> TrainedNetwork:
    """Return a network in evaluation mode, with fused batch norms. It is cached until the checkpoint changes.

    Args:
        name: The registered name of the network.
        build: Builds the module from the checkpoint's options.
        path: The checkpoint.
        device: A torch device or "auto".

    Raises:
        InputError: `path` is not a checkpoint of this network, or `device` does not exist.
    """
    status = path.stat() if path.exists() else None
    file_version = status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _load_cached(name, build, path, device, file_version)
