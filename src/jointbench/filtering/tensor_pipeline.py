"""The wrapper around a method for NxCxHxW tensors, in operations that carry gradients."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..image import validation
from ..image.color import reduce_guide_channels
from ..image.holes import compute_valid_mask
from ..image.namespace import convert_like
from ..image.sampling import Sampling
from ..image.sentinels import may_have_sentinels
from ..tensors import Batch, as_array
from ..typedefs import Task
from . import steps
from .array_pipeline import apply_to_arrays
from .labels import apply_to_labels
from .methods import Method, check_task
from .options import ApplyOptions


def _check_tensors(target: Any, guide: Any) -> None:
    tensors = {"the target": target} if guide is None else {"the target": target, "the guide": guide}
    for description, tensor in tensors.items():
        if not isinstance(tensor, Tensor) or tensor.ndim != 4 or not tensor.numel() or tensor.is_complex():
            received = f"{tensor.dtype} {tuple(tensor.shape)}" if isinstance(tensor, Tensor) else type(tensor).__name__
            raise InputError(f"with tensors, {description} must be a real, non-empty NxCxHxW tensor, got {received}")
        validation.check_shape((*tensor.shape[2:], tensor.shape[1]), f"an item of {description}")
    if guide is not None and (len(guide), guide.device) != (len(target), target.device):
        raise InputError(
            f"the target and the guide must have one batch size and one device, got {len(target)} on {target.device} "
            f"and {len(guide)} on {guide.device}"
        )


def _select_item_options(options: ApplyOptions, index: int, item_count: int) -> ApplyOptions:
    """Return `options` with the `holes` mask and the `confidence` of one item. A single hxw map serves all items."""
    maps = {}
    for name in ("holes", "confidence"):
        array = getattr(options, name)
        if isinstance(array, np.ndarray) and array.ndim > 2:
            if len(array) != item_count:
                raise InputError(f"{name} has shape {array.shape}, but must be hxw or {item_count}x1xhxw")
            maps[name] = np.moveaxis(array[index], 0, -1) if array.ndim == 4 else array[index]
    return replace(options, **maps) if maps else options


def _may_have_holes(target: Tensor, options: ApplyOptions) -> bool:
    """Return False if the batch certainly has no hole, judging from its extrema so that it stays on its device."""
    if not target.is_floating_point() or options.confidence is not None:
        return True
    low, high = target.detach().amin((1, 2, 3)), target.detach().amax((1, 2, 3))
    if not (low.isfinite() & high.isfinite()).all():
        return True
    if isinstance(options.holes, str):
        return any(may_have_sentinels(a.item(), b.item(), target.shape[1]) for a, b in zip(low, high, strict=True))
    return np.size(options.holes) > 0  # type: ignore[arg-type]


def _mark_holes(item: Tensor, guided: bool, options: ApplyOptions) -> Tensor:
    """Return a 1xCxhxw target as floats with NaN in its holes."""
    valid_mask = compute_valid_mask(validation.convert_target(as_array(item[0]), "the target", guided, options.holes))
    return torch.where(convert_like(valid_mask, item), item.to(_get_result_dtype(item)), torch.nan)


def _get_result_dtype(target: Tensor) -> torch.dtype:
    return torch.float64 if target.dtype == torch.float64 else torch.float32


def _convert_guide(guide: Tensor, method: Method, dtype: torch.dtype) -> Tensor:
    """Return the guide in [0, 1] with the channels that `method` accepts, as `convert_guide` does for an array."""
    is_valid = guide.dtype == torch.uint8 or (guide.is_floating_point() and -1 <= guide.min() <= guide.max() <= 2)
    if not is_valid or guide.shape[1] > validation.MAX_GUIDE_CHANNELS:
        guide = torch.tensor(validation.convert_guide(as_array(guide[0])), device=guide.device).permute(2, 0, 1)[None]
    if validation.has_constant_alpha(guide[0].permute(1, 2, 0)):  # type: ignore[arg-type]
        guide = guide[:, :-1]
    guide = guide.to(dtype) / 255 if guide.dtype == torch.uint8 else guide.to(dtype)
    return reduce_guide_channels(guide.permute(0, 2, 3, 1), method.max_guide_channels).permute(0, 3, 1, 2)


def _fold_batch(batch: Tensor) -> Tensor:
    """Return NxCxHxW as HxWx(N C)."""
    return batch.flatten(0, 1).permute(1, 2, 0)


def _unfold_batch(image: Tensor, item_count: int) -> Tensor:
    """Return HxWx(N C) as NxCxHxW."""
    return image.permute(2, 0, 1).unflatten(0, (item_count, -1))


def _run_method(
    method: Method, target: steps.PreparedTarget, guide: Tensor, sampling: Sampling, task: Task, self_guided: bool
) -> Tensor:
    """Scale the target to the unit range, call `method`, and return its NxCxHxW result in the target's unit."""
    item_count = len(guide)
    values = _unfold_batch(target.values, item_count)
    low, high = (bound.view(item_count, -1, 1, 1) for bound in (target.low, target.high))
    span = (high - low).amax(1, keepdim=True) if method.multichannel else high - low
    divisor = torch.where(span > 0, span, 1)
    valid = convert_like(target.valid_mask, values).expand(item_count, 1, -1, -1)
    weights = None if target.sample_weights is None else convert_like(target.sample_weights[None, None], values)
    results = []
    for channel, scaled in enumerate(((values - low) / divisor).chunk(divisor.shape[1], 1)):
        sigma = None if method.sigma is None else method.sigma / divisor[0, channel].item()
        result = method(Batch(scaled, guide, sampling, valid, sigma, task, self_guided, weights))
        if not isinstance(result, Tensor):
            raise InputError(f"{method.name} returned {type(result).__name__} for a Batch, not a tensor")
        steps.check_output(result, (*scaled.shape[:2], *guide.shape[2:]), method.name)
        results.append(result.to(values.dtype))
    return torch.addcmul(low, torch.cat(results, 1) if len(results) > 1 else results[0], span)


def _filter_batch(
    target: Tensor, guide: Tensor | None, method: Method, options: ApplyOptions, white_level: float | None
) -> Tensor:
    """Filter a float batch in one call. Only a batch of one item may have holes or lack a guide."""
    guide_shape = None if guide is None else tuple(guide.shape[2:])
    target_shape = (*target.shape[2:], target.shape[1])
    sampling = steps.resolve_geometry(target_shape, guide_shape or target_shape, options)
    prepared = steps.prepare_target(_fold_batch(target), options.confidence)
    task = check_task(method, steps.infer_task(method, prepared, guide_shape))
    if guide is None:
        guide = _unfold_batch(steps.make_self_guide(prepared, white_level), 1)
    else:
        guide = _convert_guide(guide, method, target.dtype)
    result = _fold_batch(_run_method(method, prepared, guide, sampling, task, guide_shape is None))
    result = steps.postprocess_result(
        result, prepared, sampling, options, method=method, task=task, item_count=len(target)
    )
    return _unfold_batch(result, len(target))


def _can_filter_jointly(target: Tensor, guide: Tensor | None, method: Method, options: ApplyOptions) -> bool:
    """Return whether no step depends on the content of a single item, holes aside."""
    if guide is None or method.sigma:
        return False
    may_denoise = target.shape[2:] == guide.shape[2:] and "denoise" in method.tasks
    if may_denoise and (method.needs_defaults or method.training):
        return False  # defaults and networks follow each item's noise level
    if guide.shape[1] in (2, 4) or guide.shape[1] > validation.MAX_GUIDE_CHANNELS:
        return False  # each item has its own alpha channel
    return guide.dtype == torch.uint8 or (guide.is_floating_point() and bool(-1 <= guide.min() <= guide.max() <= 2))


def _apply_with_torch(target: Tensor, guide: Tensor | None, method: Method, options: ApplyOptions) -> Tensor:
    item_count = len(target)
    item_options = [_select_item_options(options, index, item_count) for index in range(item_count)]
    white_level = 255 if target.dtype == torch.uint8 else None
    is_dense = not _may_have_holes(target, options)
    if not is_dense:
        items = zip(target.split(1), item_options, strict=True)
        target = torch.cat([_mark_holes(item, guide is not None, selected) for item, selected in items])
        is_dense = options.confidence is None and bool(target.isfinite().all())
    target = target.to(_get_result_dtype(target))
    if is_dense and _can_filter_jointly(target, guide, method, options):
        return _filter_batch(target, guide, method, options, white_level)
    guides = [None] * item_count if guide is None else guide.split(1)
    arguments = zip(target.split(1), guides, item_options, strict=True)
    return torch.cat([_filter_batch(item, image, method, selected, white_level) for item, image, selected in arguments])


def _apply_with_numpy(target: Tensor, guide: Tensor | None, method: Method, options: ApplyOptions) -> Tensor:
    apply_to_item = apply_to_labels if options.labels else apply_to_arrays
    results = []
    for index, item in enumerate(target):
        guide_array = None if guide is None else as_array(guide[index])
        selected = _select_item_options(options, index, len(target))
        results.append(apply_to_item(as_array(item), guide_array, method, selected))
    batch = torch.from_numpy(np.stack(results) if len(results) > 1 else results[0][None]).permute(0, 3, 1, 2)
    return batch.to(target.device, target.dtype if options.labels else _get_result_dtype(target))


def apply_to_tensors(target: Any, guide: Any, method: Method, options: ApplyOptions) -> Tensor:
    """Implement `jointbench.apply` for NxCxHxW tensors.

    Items go through the array pipeline if the method has no torch kernel, or if its faster CPU kernel suffices.

    Returns:
        A tensor on the target's device: float64 for a float64 target, and otherwise float32.

    Raises:
        InputError: The tensors are invalid, or they require gradients that the method does not provide.
    """
    _check_tensors(target, guide)
    needs_gradients = torch.is_grad_enabled() and (target.requires_grad or (guide is not None and guide.requires_grad))
    has_torch_kernel = method.differentiable and not options.labels
    if needs_gradients and not has_torch_kernel:
        raise InputError(f"{'labels=True' if options.labels else method.name} is not differentiable; detach its inputs")
    if has_torch_kernel and (needs_gradients or not target.is_cpu or options.device not in ("auto", "cpu")):
        return _apply_with_torch(target, guide, method, options)
    return _apply_with_numpy(target, guide, method, options)
