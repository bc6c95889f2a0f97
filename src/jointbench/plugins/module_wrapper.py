"""Registering an existing `nn.Module` as a method."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..devices import resolve_device
from ..errors import InputError, Skip, make_unknown_name_error
from ..filtering.methods import Method, Training
from ..hashing import compute_hash
from ..problem import Problem
from ..tensors import Batch
from ..typedefs import Params, Task
from . import registry

InputName = Literal["guide", "target", "upsampled"]

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_MAX_MULTIPLE = 1024
_BUDGET = "trained outside jointbench"


def _describe_state(module: nn.Module) -> Iterator[object]:
    """Yield the structure, scalar attributes and tensors of `module`, independently of its device and mode."""
    for layer_name, layer in module.named_modules():
        yield layer_name, type(layer).__qualname__
        for key, value in vars(layer).items():
            items = value if isinstance(value, tuple | list) else [value]
            if key != "training" and all(isinstance(item, int | float | str) for item in items):
                yield key, value
    for tensor_name, tensor in chain(module.named_parameters(), module.named_buffers()):
        yield tensor_name, tuple(tensor.shape), tensor.dtype
        yield tensor.detach().flatten().contiguous().view(torch.uint8).numpy(force=True)


def _pad_to_size(image: Tensor, size: Sequence[int]) -> Tensor:
    """Replicate the last row and column of `image` until it has at least the height and width in `size`."""
    row_count = max(size[0] - image.shape[2], 0)
    column_count = max(size[1] - image.shape[3], 0)
    if row_count == column_count == 0:
        return image.clone()  # `forward` may modify its arguments in place.
    return functional.pad(image, (0, column_count, 0, row_count), mode="replicate")


def _call_in_eval_mode(module: nn.Module, arguments: Sequence[Tensor]) -> Any:
    """Call `module` in evaluation mode on the device of `arguments`, and restore the mode of each layer."""
    training_modes = {layer: layer.training for layer in module.modules()}
    dtypes = (parameter.dtype for parameter in module.parameters() if parameter.is_floating_point())
    dtype = next(dtypes, torch.float32)
    module.to(arguments[0].device).eval()
    try:
        with torch.set_grad_enabled(any(argument.requires_grad for argument in arguments)):
            return module(*(argument.to(dtype) for argument in arguments))
    finally:
        for layer, is_training in training_modes.items():
            layer.training = is_training


@dataclass(frozen=True)
class _WrappedModule:
    """The validated arguments of `wrap_module`. In `modules`, the key None stands for every scale."""

    name: str
    modules: Mapping[int | None, nn.Module]
    inputs: tuple[InputName, ...]
    guide_normalization: str | None
    multiple: int

    def select_module(self, step: Sequence[float]) -> nn.Module:
        """Return the module for `step` guide pixels between samples on each axis, or raise `Skip`."""
        for scale, module in self.modules.items():
            if scale is None or set(step) == {scale}:
                return module
        ratios = " by ".join(dict.fromkeys(f"x{ratio:.4g}" for ratio in step))
        raise Skip(f"{self.name} has scales={list(self.modules)}, which do not include {ratios}")

    def describe_training(self, params: Params, protocol: str, scale: int, sigma: float) -> Training:
        """Return the fingerprint and the parameter count of the current weights for `scale`."""
        try:
            module = self.select_module([scale])
        except Skip as skip:
            return Training(str(skip), "", False)
        fingerprint = compute_hash(self.inputs, self.guide_normalization, self.multiple, *_describe_state(module))
        return Training(fingerprint, _BUDGET, True, sum(parameter.numel() for parameter in module.parameters()))

    def _compute_padded_size(self, batch: Batch) -> list[int]:
        """Return the guide size after padding. With a "target" input, it is also a multiple of an integer step."""
        sizes = []
        for size, step in zip(batch.shape, batch.sampling.step, strict=True):
            multiple = self.multiple
            if "target" in self.inputs and float(step).is_integer():
                multiple = math.lcm(multiple, int(step))
            sizes.append(math.ceil(size / multiple) * multiple)
        return sizes

    def _build_input(self, input_name: InputName, batch: Batch, size: Sequence[int]) -> Tensor:
        if input_name == "upsampled":
            return _pad_to_size(batch.upsampled(), size)
        if input_name == "target":
            target_size = [round(length / step) for length, step in zip(size, batch.sampling.step, strict=True)]
            return _pad_to_size(batch.target, target_size)
        guide = batch.guide.expand(-1, 3, -1, -1)
        if self.guide_normalization == "imagenet":
            mean, std = guide.new_tensor([_IMAGENET_MEAN, _IMAGENET_STD])[..., None, None]
            guide = (guide - mean) / std
        return _pad_to_size(guide, size)

    def predict(self, batch: Batch) -> Tensor:
        """Return the Nx1xHxW output of the module for `batch`."""
        module = self.select_module(batch.sampling.step)
        size = self._compute_padded_size(batch)
        output = _call_in_eval_mode(module, [self._build_input(name, batch, size) for name in self.inputs])
        if isinstance(output, tuple | list) and output:
            output = output[0]
        expected_shape = (len(batch.target), 1, *size)
        if not isinstance(output, Tensor) or output.shape != expected_shape:
            actual = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
            raise InputError(f"{self.name}: forward returned {actual}; expected a tensor of shape {expected_shape}")
        return output[..., : batch.shape[0], : batch.shape[1]].to(batch.target.dtype)


def _index_by_scale(
    module: nn.Module | Mapping[int, nn.Module], scales: Iterable[int] | int | None
) -> dict[int | None, nn.Module]:
    """Validate `module` and `scales`, and return the module of each scale. The key None stands for every scale."""
    modules: dict[Any, Any]
    if isinstance(module, Mapping):
        if scales is not None:
            raise InputError(f"scales={scales!r} cannot be combined with a mapping, whose keys are the scales")
        modules = dict(module)
    else:
        modules = dict.fromkeys(scales if isinstance(scales, Iterable) else [scales], module)
    for value in modules.values():
        if not isinstance(value, nn.Module):
            raise InputError(f"module must be an instance of torch.nn.Module, got {type(value).__name__}")
    if not modules or not all(scale is None or scale in range(1, _MAX_MULTIPLE) for scale in modules):
        raise InputError(f"scales must be None or positive integers, got {list(modules)}")
    return modules


def _validate_inputs(inputs: Sequence[InputName], modules: Iterable[nn.Module]) -> None:
    for input_name in inputs:
        if input_name not in get_args(InputName):
            raise make_unknown_name_error("name in inputs", input_name, get_args(InputName))
    if set(inputs) <= {"guide"}:
        raise InputError(f"inputs={inputs!r} must include 'target' or 'upsampled'")
    for module in modules:
        try:
            inspect.signature(module.forward).bind(*inputs)
        except TypeError as error:
            raise InputError(f"inputs={inputs!r} does not match {type(module).__name__}.forward: {error}") from error
        except ValueError:  # A traced module has no signature.
            continue


def wrap_module(
    module: nn.Module | Mapping[int, nn.Module],
    name: str,
    inputs: Sequence[InputName] = ("guide", "upsampled"),
    guide_normalization: Literal["imagenet"] | None = None,
    multiple: int = 1,
    scales: Iterable[int] | None = None,
    *,
    tasks: Iterable[Task] = ("upsample",),
) -> Method:
    """Register a torch module as a method.

    Each call moves the module to the requested device and runs it in evaluation mode with its current weights, which
    are part of the key of each result row. The module's training mode is restored afterwards.

    Args:
        module: A module whose `forward` returns Nx1xHxW on the scale of its input, or a sequence that starts with
            that tensor. A mapping from scale to module gives each scale its own weights.
        name: The name of the method.
        inputs: The positional arguments of `forward`, from "guide" (Nx3xHxW RGB in [0, 1]), "target" (Nx1xhxw, scaled
            to [0, 1] by its own range, with holes filled) and "upsampled" (its aligned bicubic upsampling, Nx1xHxW).
        guide_normalization: "imagenet" standardizes the guide with ImageNet's channel means and standard deviations.
        multiple: The inputs are padded by replication until H and W are multiples of this, and the output is cropped.
        scales: The upsampling factors that the module supports; others are skipped. None allows every ratio.
        tasks: As for `jointbench.method`.

    Returns:
        The method. `apply`, `run` and `profile` accept it or its name.

    Raises:
        InputError: An argument is invalid, `inputs` does not match `forward`, or a plugin has registered `name`.
    """
    modules = _index_by_scale(module, scales)
    input_names: tuple[Any, ...] = (inputs,) if isinstance(inputs, str) else tuple(inputs)
    _validate_inputs(input_names, modules.values())
    if guide_normalization not in (None, "imagenet"):
        raise InputError(f"guide_normalization must be None or 'imagenet', got {guide_normalization!r}")
    if not isinstance(multiple, int) or not 1 <= multiple <= _MAX_MULTIPLE:
        raise InputError(f"multiple must be an integer in [1, {_MAX_MULTIPLE}], got {multiple!r}")
    wrapped = _WrappedModule(name, modules, input_names, guide_normalization, multiple)

    def run_module(problem: Problem | Batch) -> Any:
        if isinstance(problem, Batch):
            return wrapped.predict(problem)
        return wrapped.predict(Batch.from_problem(problem, resolve_device(problem.device)))[0, 0].numpy(force=True)

    run_module.__doc__ = f"The torch module {type(next(iter(modules.values()))).__name__}."
    registry.method(name, tasks=tasks, differentiable=True, training=wrapped.describe_training)(run_module)
    return registry.get_methods()[name]
