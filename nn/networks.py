"""Pretrained upsampling networks as modules from raw targets to raw results."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_map

import jointbench as jb
from jointbench.image.sampling import Kind
from jointbench.image.sampling_modes import resolve_sampling
from jointbench.learned.inference.conditioning import select_sampling_kind
from jointbench.learned.inference.loading import is_informed, load_network
from jointbench.learned.inference.tiling import compute_tiles
from jointbench.learned.inputs import DegradationInfo, Inputs, encode_upsampling_inputs
from jointbench.learned.registry import DEFAULT_TILE_SIZE, get_network_spec

from .estimation import detect_point_sampling, estimate_white_noise_sigma
from .holes import HoleValues
from .inputs import convert_holes, convert_inputs, convert_output
from .steps import PreparedTarget, prepare_target, restore_unit

MAX_SCALE = 32


def _list_tiles(shape: tuple[int, int]) -> list[Any]:
    """Return ((rows, row weights), (columns, column weights)) for each tile of `jointbench.apply`."""
    return list(product(*(compute_tiles(size, DEFAULT_TILE_SIZE) for size in shape)))


def _select_items(mask: Tensor, first: Inputs, second: Inputs) -> Inputs:
    """Return the items of `first` where the Nx1x1x1 `mask` is true, and those of `second` elsewhere."""
    return tree_map(lambda a, b: torch.where(mask, a, b), first, second)


# Dynamo cannot trace the SciPy code that builds the resampling matrices. They depend on sizes only, so the tracers
# below Dynamo record them as constants.
@torch.compiler.allow_in_graph
def _encode_tiles(
    target: Tensor, guide: Tensor, sampling_mode: str | None, kind: Kind, informed: bool, holes: HoleValues
) -> tuple[PreparedTarget, list[Inputs]]:
    """Return the prepared target, and the network's inputs for each tile with the channels folded into the batch."""
    channel_count, *target_shape = map(int, target.shape[1:])
    shape = (int(guide.shape[2]), int(guide.shape[3]))
    sampling = replace(resolve_sampling(sampling_mode, tuple(target_shape), shape), kind=kind)
    prepared = prepare_target(target, shape, sampling, holes)
    samples = prepared.values.reshape(-1, 1, *target_shape)
    valid_mask = prepared.valid_mask.expand(-1, channel_count, -1, -1).reshape(samples.shape)
    guide = guide[:, None].expand(-1, channel_count, 3, -1, -1).reshape(-1, 3, *shape)
    degradation = point_mask = None
    if informed:
        degradation = DegradationInfo(valid_mask, estimate_white_noise_sigma(samples.detach(), valid_mask))
        point_mask = detect_point_sampling(samples.detach(), valid_mask) if sampling.assumed else None
    tiles = []
    for (rows, _), (columns, _) in _list_tiles(shape):
        inputs = encode_upsampling_inputs(samples, guide, sampling, rows, columns, degradation)
        if point_mask is not None:
            point_sampling = replace(sampling, kind="point")
            point_inputs = encode_upsampling_inputs(samples, guide, point_sampling, rows, columns, degradation)
            inputs = _select_items(point_mask, point_inputs, inputs)
        tiles.append(inputs)
    return prepared, tiles


@torch.compiler.allow_in_graph
def _blend_tiles(outputs: list[Tensor], like: Tensor) -> Tensor:
    """Return the weighted sum of the tiles' `outputs`, in the NxCxHxW shape of `like`."""
    height, width = map(int, like.shape[2:])
    result = like.new_zeros(())
    for output, (row_tile, column_tile) in zip(outputs, _list_tiles((height, width)), strict=True):
        (rows, row_weights), (columns, column_weights) = row_tile, column_tile
        for weights in (row_weights[:, None], column_weights):
            output = output * weights.to(like, non_blocking=like.is_cuda)
        result = result + functional.pad(output, (columns.start, width - columns.stop, rows.start, height - rows.stop))
    return result.reshape(like.shape)


class PretrainedUpsampler(nn.Module):
    """A registered network with the steps of `jointbench.apply` around it: holes, range, estimates, tiles and clipping.

    Args:
        name: The network's name, such as "fwm".
        scale: The ratio of the guide's size to the target's, above 1 and at most 32.
        weights: A checkpoint, or the name of packaged weights. By default, those that `jointbench.apply` selects.
        sampling: A sampling mode, as for `jointbench.apply`.
        holes: "auto", None, or the values that mark holes beside NaN and infinity.
        clip: Keep the result within the range of the valid samples nearby.
        learnable: Let the weights require gradients. Batch norms are fused into the convolutions either way.

    Raises:
        InputError: An argument is invalid, or the network has no weights to upsample.
        Skip: The weights are for another scale or task.
    """

    def __init__(
        self,
        name: str,
        scale: float,
        *,
        weights: str | None = None,
        sampling: str | None = None,
        holes: str | float | Iterable[float] | None = "auto",
        clip: bool = True,
        learnable: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(scale, Real) or not 1 < scale <= MAX_SCALE:
            raise jb.InputError(f"scale must be above 1 and at most {MAX_SCALE}, got {scale!r}")
        if not isinstance(sampling, str | None):
            raise jb.InputError(f"sampling must be None or the name of a mode, got {sampling!r}")
        spec = get_network_spec(name)
        module, metadata = load_network(name, spec.build, spec.select_checkpoint(weights, step=(scale,)), "cpu")
        self.network: nn.Module = copy.deepcopy(module).requires_grad_(learnable)
        self.scale: float = scale
        self.sampling: str | None = sampling
        self.holes: HoleValues = convert_holes(holes)
        self.clip: bool = clip
        self._is_informed: bool = is_informed(module)
        # The kind of a mode does not depend on the sizes.
        self._sampling_kind: Kind = select_sampling_kind(resolve_sampling(sampling, (2, 2), (4, 4)), metadata)

    def forward(self, target: Tensor, guide: Tensor) -> Tensor:
        """Return the NxCxhxw `target`, in any unit, upsampled to the gray or RGB NxGxHxW `guide`.

        Raises:
            InputError: The tensors are invalid, or their sizes differ from `scale` by a sample or more.
        """
        values, colors = convert_inputs(target, guide)
        if colors.shape[1] not in (1, 3):
            raise jb.InputError(f"guide must have 1 or 3 channels, got {colors.shape[1]}")
        if any(abs(colors.shape[dim] - values.shape[dim] * self.scale) >= self.scale for dim in (2, 3)):
            raise jb.InputError(
                f"guide must be scale={self.scale} times the size of target, "
                f"got guide {tuple(guide.shape)} and target {tuple(target.shape)}"
            )
        with torch.autocast(values.device.type, enabled=False):
            options = (self.sampling, self._sampling_kind, self._is_informed, self.holes)
            prepared, tiles = _encode_tiles(values.float(), colors.float(), *options)
        result = _blend_tiles([self.network(inputs) for inputs in tiles], prepared.lower_bound)
        return convert_output(restore_unit(result, prepared, clip=self.clip), target)


class JointNet(PretrainedUpsampler):
    """The pretrained `jointnet`. It takes the keyword arguments of `PretrainedUpsampler`.

    Args:
        scale: The ratio of the guide's size to the target's. The weights were trained on ratios up to 16.
    """

    def __init__(self, scale: float, **options: Any) -> None:
        super().__init__("jointnet", scale, **options)
