"""Reductions over square windows and blocks, for HxW or HxWxC arrays and tensors."""

from __future__ import annotations

from collections.abc import Callable

from .namespace import ArrayOrTensor, get_namespace

type Reduction = Callable[[ArrayOrTensor, ArrayOrTensor], ArrayOrTensor]


def reduce_windows(image: ArrayOrTensor, radius: int, reduce: Reduction) -> ArrayOrTensor:
    """Reduce the square window around each pixel in O(log `radius`) passes, replicating the border.

    Args:
        image: An array or a tensor whose first two axes are spatial.
        radius: The window has 2 `radius` + 1 pixels a side.
        reduce: An elementwise minimum or maximum. A sum is exact only for the radii 1, 4 and 13.
    """
    xp = get_namespace(image)
    for axis in (0, 1):
        lines = image.swapaxes(0, axis)
        parts = [lines[:1]] * radius + [lines] + [lines[-1:]] * radius
        # Concatenating along the original axis keeps the memory order.
        lines = xp.concatenate([part.swapaxes(0, axis) for part in parts], axis).swapaxes(0, axis)
        covered_radius = 0
        while covered_radius < radius:
            stride = min(2 * covered_radius + 1, radius - covered_radius)
            lines = reduce(reduce(lines[: -2 * stride], lines[stride:-stride]), lines[2 * stride :])
            covered_radius += stride
        image = lines.swapaxes(0, axis)
    return image


def reduce_blocks(image: ArrayOrTensor, reduce: Reduction) -> ArrayOrTensor:
    """Reduce each 2x2 block of `image` to one pixel. An odd size is padded by replication."""
    xp = get_namespace(image)
    if image.shape[0] % 2:
        image = xp.concatenate([image, image[-1:]], 0)
    image = reduce(image[::2], image[1::2])
    if image.shape[1] % 2:
        image = xp.concatenate([image, image[:, -1:]], 1)
    return reduce(image[:, ::2], image[:, 1::2])


def compute_window_extrema(image: ArrayOrTensor, radius: int) -> tuple[ArrayOrTensor, ArrayOrTensor]:
    """Return the minimum and the maximum within `radius` pixels of each pixel of `image`."""
    xp = get_namespace(image)
    return reduce_windows(image, radius, xp.minimum), reduce_windows(image, radius, xp.maximum)
