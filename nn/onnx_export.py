"""Export of a network or a filter to one ONNX graph, from raw depth and RGB to depth."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

import jointbench as jb
from jointbench.filtering.methods import Method
from jointbench.image.sampling_modes import POINT_OFFSETS, resolve_sampling
from jointbench.io.atomic import atomic_write
from jointbench.learned.registry import get_network_spec
from jointbench.plugins.resolution import resolve_method
from jointbench.tensors import Batch
from jointbench.typedefs import PathLike

from .holes import HoleValues
from .inputs import convert_holes
from .networks import MAX_SCALE, PretrainedUpsampler
from .steps import prepare_target, restore_unit

OPSET_VERSION = 18
MAX_PIXEL_COUNT = 4096 * 2160

_UNTRACEABLE_NETWORKS = ("dmsg", "pac")
# The graphs of the bilateral filters grow with the radius, and that of jbu with its square.
_MAX_FILTER_RADII = {"guided": 512, "bilateral": 32, "jbu": 4}


class _FilterGraph(nn.Module):
    """A differentiable method with the steps of `jointbench.apply` around it."""

    def __init__(self, method: Method, sampling: jb.Sampling, holes: HoleValues, clip: bool) -> None:
        super().__init__()
        self.method = method
        self.sampling = sampling
        self.holes = holes
        self.clip = clip

    def forward(self, target: Tensor, guide: Tensor) -> Tensor:
        prepared = prepare_target(target, (guide.shape[2], guide.shape[3]), self.sampling, self.holes)
        result = self.method(Batch(prepared.values, guide, self.sampling, prepared.valid_mask))
        output = restore_unit(result, prepared, clip=self.clip)
        if target.shape[2:] == guide.shape[2:]:  # `apply` clips a denoised target only if it has holes
            output = torch.where(prepared.valid_mask.all(), restore_unit(result, prepared, clip=False), output)
        return output


class _GuideScaling(nn.Module):
    """Divides a guide by 255 if it exceeds 2, which is the largest value that `apply` accepts in a float guide."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, depth: Tensor, guide: Tensor) -> Tensor:
        return self.module(depth, torch.where(guide.max() > 2, guide / 255, guide))


def _compute_target_shape(shape: tuple[int, int], scale: int, sampling: str | None) -> tuple[int, int]:
    if not 1 <= scale <= MAX_SCALE:
        raise jb.InputError(f"scale must be between 1 and {MAX_SCALE}, got {scale}")
    if min(shape) < scale or shape[0] * shape[1] > MAX_PIXEL_COUNT:
        raise jb.InputError(
            f"size must be at least scale={scale} per side and at most {MAX_PIXEL_COUNT} pixels, "
            f"got {shape[1]}x{shape[0]}"
        )
    offset = POINT_OFFSETS[sampling](scale) if sampling in POINT_OFFSETS else scale - 1
    return len(range(offset, shape[0], scale)), len(range(offset, shape[1], scale))


def _check_filter(method: Method, scale: int) -> None:
    if method.name not in _MAX_FILTER_RADII:
        raise jb.InputError(f"{method.name} cannot be exported; use a network, {', '.join(_MAX_FILTER_RADII)}")
    if scale == 1 and method.name == "jbu":
        raise jb.InputError("jbu requires a scale above 1; use bilateral for a full-size target")
    if scale == 1 and method.needs_defaults:
        raise jb.InputError(
            f"at scale 1 the defaults of {method.name} depend on the noise; "
            f"give each parameter, as in {method.name}:radius=4,..."
        )
    if method.params.get("radius", 0) > _MAX_FILTER_RADII[method.name]:
        limit = _MAX_FILTER_RADII[method.name]
        raise jb.InputError(f"{method.name} can be exported up to radius={limit}, got {method.params['radius']}")


def _check_network(method: Method, sampling: jb.Sampling) -> None:
    if "upsample" not in method.tasks:
        raise jb.InputError(f"{method.name} does not upsample, and only upsampling networks can be exported")
    if unsupported_names := sorted(method.params.keys() - {"weights", "exact"}):
        raise jb.InputError(f"an exported network takes only the parameter weights, got {', '.join(unsupported_names)}")
    if method.name in _UNTRACEABLE_NETWORKS:
        raise jb.InputError(f"{method.name} cannot be exported: its alignment to the sample grid reads tensor values")
    get_network_spec(method.name).select_checkpoint(method.params.get("weights"), step=sampling.step)


@contextmanager
def _suppress_exporter_messages() -> Iterator[None]:
    """Hide the exporter's warnings, which concern its own internals and optional packages."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)


def _write_graph(module: nn.Module, path: PathLike, target_shape: tuple[int, int], shape: tuple[int, int]) -> None:
    examples = (torch.zeros(1, 1, *target_shape), torch.zeros(1, 3, *shape))
    with atomic_write(Path(path)) as temporary_path, _suppress_exporter_messages():
        temporary_path.touch()  # an unwritable path fails before the slow export
        torch.onnx.export(
            _GuideScaling(module).eval(),
            examples,
            temporary_path,
            input_names=["depth", "guide"],
            output_names=["output"],
            opset_version=OPSET_VERSION,
            external_data=False,
            verbose=False,
        )


def export_onnx(
    method: str,
    path: PathLike,
    *,
    shape: tuple[int, int],
    scale: int,
    sampling: str | None = None,
    holes: str | float | Iterable[float] | None = "auto",
    clip: bool = True,
) -> tuple[int, int]:
    """Write an ONNX graph that computes `jointbench.apply` for one size.

    Its float32 inputs are `depth`, 1x1xhxw in any unit, and `guide`, 1x3xHxW RGB in [0, 1] or [0, 255]. Its output is
    `output`, 1x1xHxW in the unit of `depth`.

    Args:
        method: An upsampling network, `guided`, `bilateral` or `jbu`, with any preset and parameters.
        path: The output file, which is replaced atomically. It contains the weights.
        shape: The height and width of the guide.
        scale: The ratio of the guide's size to the depth's.
        sampling: A sampling mode, as for `jointbench.apply`.
        holes: "auto", None, or the values that mark holes beside NaN and infinity.
        clip: Keep the result within the range of the valid samples nearby.

    Returns:
        The height and width of the input `depth`.

    Raises:
        InputError: An argument is invalid, or the extra `onnx` is not installed.
        Skip: The network's weights are for another scale or task.
    """
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise jb.InputError("exporting requires onnx and onnxscript: pip install 'jointbench[onnx]'")
    resolved_method = resolve_method(method)
    target_shape = _compute_target_shape(shape, scale, sampling)
    resolved_sampling = resolve_sampling(sampling, target_shape, shape)
    module: nn.Module
    if resolved_method.training:
        _check_network(resolved_method, resolved_sampling)
        weights = resolved_method.params.get("weights")
        module = PretrainedUpsampler(
            resolved_method.name, scale, weights=weights, sampling=sampling, holes=holes, clip=clip
        )
    else:
        _check_filter(resolved_method, scale)
        module = _FilterGraph(resolved_method, resolved_sampling, convert_holes(holes), clip)
    _write_graph(module, path, target_shape, shape)
    return target_shape
