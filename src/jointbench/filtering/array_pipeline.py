"""The wrapper around a method for NumPy arrays: unit range, holes, channels and the check of its output."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..image.color import reduce_guide_channels
from ..image.namespace import split_row_bands
from ..image.sampling import Sampling
from ..image.validation import convert_guide, convert_target
from ..problem import Problem
from ..typedefs import Shape, Task
from . import steps
from .methods import Method, check_task
from .options import ApplyOptions


def _call_method(method: Method, problem: Problem) -> object:
    if not (method.differentiable and problem.uses_torch_device):
        return method(problem)
    from ..devices import resolve_device
    from ..tensors import Batch, as_array

    result = as_array(method(Batch.from_problem(problem, resolve_device(problem.device)))[0])
    return result if method.multichannel else result[..., 0]


def _convert_output(result: object, producer_name: str) -> np.ndarray:
    array = np.asarray(result)
    if array.dtype.kind not in "buif":
        raise InputError(f"{producer_name} returned {type(result).__name__}, not an array of real numbers")
    with np.errstate(over="ignore"):
        return array.astype(np.float32, copy=False)


def validate_output(result: object, shape: Shape, producer_name: str) -> np.ndarray:
    """Return the output of a method or of an external program as float32.

    Raises:
        InputError: `result` is not a finite real array of `shape`. The message names `producer_name`.
    """
    array = _convert_output(result, producer_name)
    steps.check_output(array, shape, producer_name)
    return array


def _expand_to_row(channel_values: np.ndarray, width: int) -> np.ndarray:
    """Repeat one value per channel along a row. Broadcasting over a few channels gives NumPy a short inner loop."""
    return channel_values.reshape(()) if channel_values.size == 1 else np.tile(channel_values, (width, 1))


def _restore_unit(result: np.ndarray, low: np.ndarray, span: np.float32, output: np.ndarray, method_name: str) -> None:
    """Write `result * span + low` to `output`, and raise `InputError` unless it is finite and has the right shape."""
    if result.shape != output.shape:
        steps.check_output(result, output.shape, method_name)
    offsets = _expand_to_row(low, output.shape[1])
    is_finite = True
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in split_row_bands(output):
            band = np.multiply(result[rows], span, out=output[rows])
            band += offsets
            is_finite &= bool(np.isfinite(band).all())
    if not is_finite:
        steps.check_output(output, output.shape, method_name)


class ArrayPipeline:
    """A target and its guide, prepared once for any number of methods.

    Args:
        target: float32, hxw or hxwxC, not finite in its holes; or a `PreparedTarget`, which gives HxWxC results.
        guide: As `convert_guide` returns it, or None if the target guides itself.
        sampling: The positions of the target's samples on the guide's grid.
        task: What the methods have to do.
        sigma: The noise standard deviation in the target's unit, if known.
        device: The torch device for methods that can use one, or "auto".
        white_level: The peak intensity of the target's original dtype, if it has one.

    Raises:
        InputError: The target has no valid sample.
    """

    def __init__(
        self,
        target: np.ndarray | steps.PreparedTarget,
        guide: np.ndarray | None,
        sampling: Sampling,
        task: Task,
        sigma: float | None = None,
        device: str = "auto",
        white_level: float | None = None,
    ) -> None:
        self._is_2d = isinstance(target, np.ndarray) and target.ndim == 2
        if isinstance(target, np.ndarray):
            target = steps.prepare_target(np.atleast_3d(target))
        self._target = target
        self._unscaled = Problem(
            target=target.values,
            raw_guide=steps.make_self_guide(target, white_level) if guide is None else guide,
            sampling=sampling,
            valid=target.valid_mask,
            sigma=sigma,
            task=task,
            self_guided=guide is None,
            device=device,
            sample_weights=target.sample_weights,
        )
        self._problems: dict[int | Literal["all"], tuple[Problem, np.ndarray, np.float32]] = {}

    def get_problem(self, channel: int | Literal["all"]) -> tuple[Problem, np.ndarray, np.float32]:
        """Return the problem for one channel or all, and the offset and the span that undo its scaling."""
        if channel not in self._problems:
            index = slice(None) if channel == "all" else channel
            low = np.asarray(self._target.low[index])
            span = np.float32((self._target.high[index] - low).max())
            # A constant target has span 0, which also makes any result that constant.
            divisor = span or np.float32(1)
            target = self._unscaled.target[..., index] - _expand_to_row(low, self._unscaled.target.shape[1])
            target /= divisor
            sigma = None if self._unscaled.sigma is None else self._unscaled.sigma / float(divisor)
            self._problems[channel] = replace(self._unscaled, target=target, sigma=sigma), low, span
        return self._problems[channel]

    def run(self, method: Method) -> np.ndarray:
        """Return the result of `method`: float32, on the guide's grid, in the target's unit.

        Raises:
            Skip: The method does not support the task.
            InputError: The method returned an invalid output.
        """
        task = check_task(method, self._unscaled.task)
        guide = reduce_guide_channels(self._unscaled.raw_guide, method.max_guide_channels)
        channel_count = self._unscaled.target.shape[2]
        output = np.empty((*self._unscaled.shape, channel_count), np.float32)
        for channel in range(1 if method.multichannel else channel_count):
            problem, low, span = self.get_problem("all" if method.multichannel else channel)
            if task != problem.task or guide is not self._unscaled.raw_guide:
                problem = replace(problem, task=task, raw_guide=guide)
            if method.sigma is not None:
                problem = replace(problem, sigma=method.sigma / float(span or 1))
            destination = output if method.multichannel else output[..., channel]
            result = _convert_output(_call_method(method, problem), method.name)
            _restore_unit(result, low, span, destination, method.name)
        return output[..., 0] if self._is_2d else output


def apply_to_arrays(target: ArrayLike, guide: ArrayLike | None, method: Method, options: ApplyOptions) -> np.ndarray:
    """Implement `jointbench.apply` for arrays."""
    values = convert_target(target, "the target", guide is not None, options.holes)
    guide_array = None if guide is None else convert_guide(guide)
    guide_shape = None if guide_array is None else guide_array.shape[:2]
    sampling = steps.resolve_geometry(np.atleast_3d(values).shape, guide_shape or values.shape, options)
    prepared = steps.prepare_target(np.atleast_3d(values), options.confidence)
    task = steps.infer_task(method, prepared, guide_shape)
    white_level = 255 if getattr(target, "dtype", None) == np.uint8 else None
    pipeline = ArrayPipeline(prepared, guide_array, sampling, task, device=options.device, white_level=white_level)
    result = steps.postprocess_result(pipeline.run(method), prepared, sampling, options, method=method, task=task)
    return result[..., 0] if values.ndim == 2 else result
