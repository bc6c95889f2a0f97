"""Assembling the input features of a network."""

import torch
from torch import Tensor
from torch.nn import functional

from jointbench.tensors import compute_luma

from ..inputs import Inputs


def compute_luma_detail(inputs: Inputs) -> Tensor:
    """Return the luma of the guide's high frequencies, Nx1xHxW."""
    return compute_luma(inputs.guide[:, 3:6])


def concat_channels_last(*tensors: Tensor, multiple: int = 1) -> Tensor:
    """Concatenate NxCxHxW `tensors` in channels-last layout and the autocast dtype, and pad H and W to `multiple`."""
    device_type = tensors[0].device.type
    dtype = torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else tensors[0].dtype
    features = torch.cat([tensor.to(dtype).permute(0, 2, 3, 1) for tensor in tensors], 3).permute(0, 3, 1, 2)
    row_padding = -features.shape[2] % multiple
    column_padding = -features.shape[3] % multiple
    if row_padding or column_padding:
        features = functional.pad(features, (0, column_padding, 0, row_padding), mode="replicate")
    return features.contiguous(memory_format=torch.channels_last)
