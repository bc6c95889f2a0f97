"""The non-local recurrent network (Liu, Wen, Fan, Loy and Huang 2018)."""

from itertools import pairwise, product

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...inputs import Inputs
from ...layers.blocks import init_zeros, make_conv
from ...layers.features import concat_channels_last

_WIDTH = 128
_STEP_COUNT = 12
_WINDOW_SIZE = 43


def _split_windows(size: int, step: int) -> list[slice]:
    """Return the windows along one axis. They shift with `step`, so that no window boundary persists."""
    first_boundary = step * 18 % _WINDOW_SIZE or _WINDOW_SIZE
    boundaries = range(first_boundary, size, _WINDOW_SIZE) if size > _WINDOW_SIZE else []
    return [slice(*ends) for ends in pairwise([0, *boundaries, size])]


def apply_window_attention(queries: Tensor, keys: Tensor, values: Tensor, step: int) -> Tensor:
    """Return softmax attention on NxCxHxW tensors, within the windows of the recurrent step `step`."""
    tensors = [tensor.permute(0, 2, 3, 1) for tensor in (queries, keys, values)]
    result = torch.empty_like(tensors[2])
    for rows, columns in product(*(_split_windows(size, step) for size in values.shape[2:])):
        query, key, value = (tensor[:, None, rows, columns].flatten(2, 3) for tensor in tensors)
        attended = functional.scaled_dot_product_attention(query, key, value)
        result[:, rows, columns] = attended.reshape(result[:, rows, columns].shape)
    return result.permute(0, 3, 1, 2)


class NLRN(nn.Module):
    """Twelve steps of a non-local block and two convolutions, each added to the initial features."""

    def __init__(self) -> None:
        super().__init__()
        self.first = make_conv(1, _WIDTH)
        self.query = nn.Conv2d(_WIDTH, _WIDTH // 2, 1)
        self.key = nn.Conv2d(_WIDTH, _WIDTH // 2, 1)
        self.value = init_zeros(nn.Conv2d(_WIDTH, _WIDTH, 1))
        self.layers = nn.ModuleList(nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1) for _ in range(2))
        self.norms = nn.ModuleList(nn.BatchNorm2d(_WIDTH) for _ in range(3 * _STEP_COUNT + 1))
        self.last = init_zeros(make_conv(_WIDTH, 1))

    def forward(self, inputs: Inputs) -> Tensor:
        norms = iter(self.norms)
        state = initial_state = self.first(concat_channels_last(inputs.target[:, :1]))
        for step in range(_STEP_COUNT):
            state = functional.relu_(next(norms)(state))
            state = state + apply_window_attention(self.query(state), self.key(state), self.value(state), step)
            for layer in self.layers:
                state = layer(functional.relu_(next(norms)(state)))
            state = state + initial_state
        return inputs.base + inputs.spread * self.last(functional.relu_(next(norms)(state)))
