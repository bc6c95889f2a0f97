"""Symmetric padding and box means in plain torch operations, which run on any device and export to ONNX."""

import torch
from torch import Tensor


def pad_symmetric(image: Tensor, margin: int, dims: tuple[int, ...] = (-2, -1)) -> Tensor:
    """Pad `dims` of `image` by `margin` on each side: c b a | a b c | c b a. The margin may exceed the size."""
    for dim in dims:
        size = image.shape[dim]
        index = torch.arange(-margin, size + margin, device=image.device) % (2 * size)
        image = image.index_select(dim, torch.minimum(index, 2 * size - 1 - index))
    return image


def compute_box_mean(image: Tensor, radius: int) -> Tensor:
    """Return the mean over square windows in the last two dimensions, with symmetric padding.

    A window is assembled from partial sums of 1, 2, 4, ... values, so the cost is logarithmic in `radius`.
    """
    window_size = 2 * radius + 1
    for dim in (-1, -2):
        size = image.shape[dim]
        partial_sums = pad_symmetric(image, radius, (dim,))
        image = partial_sums.narrow(dim, 0, size)
        start = 1
        for bit in range(1, window_size.bit_length()):
            half_length = 1 << (bit - 1)
            count = partial_sums.shape[dim] - half_length
            partial_sums = partial_sums.narrow(dim, 0, count) + partial_sums.narrow(dim, half_length, count)
            if window_size & (1 << bit):
                image = image + partial_sums.narrow(dim, start, size)
                start += 1 << bit
    return image / window_size**2
