"""`apply`: one method on one target, without a ground truth."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from .filtering.array_pipeline import apply_to_arrays
from .filtering.labels import apply_to_labels
from .filtering.methods import Method
from .filtering.options import ApplyOptions
from .forking import limit_inherited_torch_threads
from .image.namespace import is_tensor
from .image.sampling import Sampling
from .image.validation import Holes
from .plugins.resolution import MethodLike, resolve_method


def apply(
    target: ArrayLike,
    guide: ArrayLike | None = None,
    method: MethodLike = "guided",
    *,
    sampling: Sampling | str | None = None,
    holes: Holes = "auto",
    confidence: ArrayLike | None = None,
    sigma: float | None = None,
    clip: bool = True,
    max_hole: float | None = None,
    sharp: bool = False,
    labels: bool = False,
    scale_vectors: bool = False,
    device: str = "auto",
    **params: Any,
) -> Any:
    """Filter a target with a guide: upsample it if it is smaller, and otherwise complete or denoise it.

    Args:
        target: HxW or HxWxC with up to 2048 channels, of any real dtype and unit; or an NxCxHxW tensor.
        guide: Up to 16 channels, as integers of 8 to 16 bits or floats in [0, 1]. Defaults to the target.
        method: A name, `name:preset`, `name:key=value`, a Python file or a decorated function.
        sampling: A `Sampling`, "nearest-first", "nearest-center", "nearest-last", "bicubic-aa", "bilinear-aa" or
            "area". By default, samples are averages with aligned pixel centers.
        holes: What marks a hole besides NaN and infinity: "auto" detects sentinels such as 0 or 65535; or None, one
            or several values, or a boolean mask that is true in the holes.
        confidence: A non-negative weight for each sample of the target. 0 is a hole.
        sigma: The noise standard deviation in the target's unit. Methods that need it estimate it by default.
        clip: Keep the result within the range of the valid samples nearby. Denoising without holes is limited to
            the whole target's range, and not at all for a classical filter with explicit parameters.
        max_hole: Return NaN at pixels farther than this many guide pixels from the blocks of all valid samples.
        sharp: Move each pixel that lies between two surfaces onto one of them.
        labels: Treat the values as labels, and return the label with the most votes in the target's dtype.
        scale_vectors: Multiply disparity, or flow's (x, y) channels, by the upsampling factor.
        device: Where networks run. If it names a GPU, the filters that have a torch kernel also run there.
        **params: The method's parameters.

    Returns:
        float32 in the target's unit, with the guide's height and width and the target's channels. Tensors give a
        tensor on their device (float64 for a float64 target), with gradients if the method is differentiable.

    Raises:
        InputError: An argument is invalid, or the method does not support the task.
    """
    resolved = resolve_method(method).with_parameters(None, params if sigma is None else params | {"sigma": sigma})
    options = ApplyOptions(sampling, holes, confidence, clip, max_hole, sharp, labels, scale_vectors, device)
    return _run_pipeline(target, guide, resolved, options)


def _run_pipeline(target: ArrayLike, guide: ArrayLike | None, method: Method, options: ApplyOptions) -> Any:
    limit_inherited_torch_threads()
    if is_tensor(target) or is_tensor(guide):
        from .filtering.tensor_pipeline import apply_to_tensors

        return apply_to_tensors(target, guide, method, options)
    return (apply_to_labels if options.labels else apply_to_arrays)(target, guide, method, options)
