"""One optimization step, and its capture as a CUDA graph."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..crops.batches import TrainingBatch
from ..ops.precision import use_fast_convolutions
from ..recipe import Recipe
from .distributed import DistributedContext
from .losses import compute_loss
from .optimizers import MuonWithAdamW

# The eager steps before a graph is captured. They compile the module and allocate the optimizer's state.
WARM_UP_STEP_COUNT = 3
_MAX_GRADIENT_NORM = 1.0


class _CapturedStep(NamedTuple):
    """A CUDA graph, with the static tensors that it reads and writes."""

    graph: torch.cuda.CUDAGraph
    batch: TrainingBatch
    loss: Tensor


class TrainingStep:
    """Runs optimization steps. On CUDA they use their own stream, so that the next batches are generated meanwhile."""

    def __init__(
        self, module: nn.Module, optimizer: MuonWithAdamW, recipe: Recipe, context: DistributedContext
    ) -> None:
        self._module = module
        self._optimizer = optimizer
        self._loss_name = recipe.loss
        self._context = context
        is_cuda = context.device.type == "cuda"
        mode = recipe.gpu_execution_mode if is_cuda else "eager"
        self._stream = torch.cuda.Stream(context.device) if is_cuda else None
        self._forward: Callable[..., Tensor] = context.wrap_module(module)
        if mode == "compile":
            self._forward = torch.compile(self._forward)
        self._uses_graph = mode != "eager" and context.world_size == 1
        self._call_count = 0
        self._captured: _CapturedStep | None = None

    def set_batch_norm_frozen(self, is_frozen: bool) -> None:
        """Set whether batch norms use their running statistics. A change discards the captured graph."""
        for layer in self._module.modules():
            if isinstance(layer, nn.BatchNorm2d) and layer.training == is_frozen:
                layer.train(not is_frozen)
                self.discard_graph()

    def discard_graph(self) -> None:
        """Discard the captured graph. A new one is captured after `WARM_UP_STEP_COUNT` steps."""
        self._call_count = 0
        self._captured = None

    def _run_eagerly(self, batch: TrainingBatch) -> Tensor:
        with use_fast_convolutions(self._context.device):
            prediction = self._forward(batch.inputs)
        loss = compute_loss(prediction.float(), batch, self._loss_name)
        loss.backward()
        gradient_norm = nn.utils.clip_grad_norm_(self._module.parameters(), _MAX_GRADIENT_NORM)
        self._optimizer.step()
        return self._context.all_reduce_mean(loss.detach()).where(gradient_norm.isfinite(), torch.nan)

    def _replay_graph(self, batch: TrainingBatch) -> Tensor:
        if self._captured is None:
            graph = torch.cuda.CUDAGraph()
            static_batch = TrainingBatch.from_tensors([tensor.clone() for tensor in batch.to_tensors()])
            with torch.cuda.graph(graph, stream=self._stream):
                self._captured = _CapturedStep(graph, static_batch, self._run_eagerly(static_batch))
        for static_tensor, tensor in zip(self._captured.batch.to_tensors(), batch.to_tensors(), strict=True):
            static_tensor.copy_(tensor)
        self._captured.graph.replay()
        return self._captured.loss.clone()

    def __call__(self, batch: TrainingBatch, learning_rate: float) -> Tensor:
        """Run a step and return its loss, NaN if the gradient is not finite. Call `synchronize` before reading it."""
        self._call_count += 1
        # `torch.cuda.stream(None)` queries the current accelerator, which raises on Apple silicon.
        with nullcontext() if self._stream is None else torch.cuda.stream(self._stream):
            self._optimizer.set_learning_rate(learning_rate)
            if self._uses_graph and self._call_count > WARM_UP_STEP_COUNT:
                return self._replay_graph(batch)
            return self._run_eagerly(batch)

    def synchronize(self) -> None:
        """Block until the device has finished both the steps and the next batches."""
        if self._stream is not None:
            torch.cuda.synchronize(self._context.device)
