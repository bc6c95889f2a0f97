"""Index arithmetic and launch settings that the kernels share.

Offsets within a plane are 32-bit, and offsets of planes are 64-bit. Sizes are not specialized, so a new image size
needs no compilation.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK_SIZE = 128
# Target channels that one program holds in registers. They share one computation of the weights.
_MAX_CHANNEL_BLOCK = 32

jit = triton.jit(do_not_specialize=["height", "width", "sample_height", "sample_width", "first_plane"])


def choose_channel_block(channel_count: int) -> int:
    """Return the power of two that is the number of target channels per program."""
    return min(triton.next_power_of_2(channel_count), _MAX_CHANNEL_BLOCK)


def select_device(tensor: Tensor) -> AbstractContextManager[Any]:
    """Return a context in which kernels launch on the device of `tensor`. Triton's interpreter takes CPU tensors."""
    return torch.cuda.device(tensor.device) if tensor.is_cuda else nullcontext()


@triton.jit
def reflect_index(index: tl.tensor, size: tl.tensor, WRAPS: tl.constexpr) -> tl.tensor:
    """Map `index` into [0, size): c b a | a b c | c b a. Without `WRAPS`, indices past one reflection give 0."""
    index = tl.where(index < 0, -1 - index, index)
    if WRAPS:
        index = index % (2 * size)
    return tl.maximum(tl.where(index < size, index, 2 * size - 1 - index), 0)


@triton.jit
def locate_pixels(program: tl.tensor, pixel_count: tl.tensor, BLOCK: tl.constexpr) -> Any:
    """Return the image index of `program`, its 1xBLOCK pixel offsets clamped to the image, and the unclamped mask."""
    block_count = (pixel_count + BLOCK - 1) // BLOCK
    pixel = (program % block_count) * BLOCK + tl.arange(0, BLOCK)[None, :]
    return (program // block_count).to(tl.int64), tl.minimum(pixel, pixel_count - 1), pixel < pixel_count
