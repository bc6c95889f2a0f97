"""The process group of a run under `torchrun`. Without it, a single process."""

import os

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from jointbench.devices import resolve_device


class DistributedContext:
    """Each process takes its own batch at every step and applies the mean gradient. Only the main process writes."""

    def __init__(self, device: str) -> None:
        self.world_size = int(os.environ.get("WORLD_SIZE", 1))
        self.rank = int(os.environ.get("RANK", 0))
        self.is_main_process = self.rank == 0
        self.device = resolve_device(device)
        if self.world_size == 1:
            return
        if self.device.type == "cuda":
            self.device = resolve_device(f"cuda:{os.environ['LOCAL_RANK']}")
            torch.cuda.set_device(self.device)
        if not distributed.is_initialized():
            distributed.init_process_group("nccl" if self.device.type == "cuda" else "gloo")

    def wrap_module(self, module: nn.Module) -> nn.Module:
        """Return `module` such that its backward pass averages the gradients over the processes."""
        return DistributedDataParallel(module, find_unused_parameters=True) if self.world_size > 1 else module

    def all_reduce_mean(self, values: Tensor) -> Tensor:
        """Return the mean of `values` over the processes. It blocks until all have called it."""
        if self.world_size > 1:
            values = values.to(self.device) / self.world_size
            distributed.all_reduce(values)
        return values

    def barrier(self) -> None:
        """Block until all processes have called it."""
        if self.world_size > 1:
            distributed.barrier()

    def close(self) -> None:
        """Destroy the process group, after the last run."""
        if self.world_size > 1:
            distributed.destroy_process_group()
