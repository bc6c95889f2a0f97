"""Box sums and means: running sums along the columns, then window sums along the rows."""

import numpy as np

from jointbench.jit import jit_no_alloc, jit_parallel, jit_serial, prange

from .primitives import Array, allocate_aligned, load_row


@jit_no_alloc
def _sum_taps(source: Array, stride: int, tap_count: int, out: Array, accumulate: bool) -> None:
    """Write the sum of `source[x + k * stride]` for k < `tap_count` to `out[x]`.

    `tap_count` is 1 to 4. With `accumulate`, which requires `tap_count` < 4, the sum is added to `out[x]`.
    """
    a, b, c, d = source, source[stride:], source[2 * stride :], source[3 * stride :]
    if tap_count == 4:
        for x in range(len(out)):
            out[x] = (a[x] + b[x]) + (c[x] + d[x])
    elif tap_count == 3:
        for x in range(len(out)):
            out[x] = a[x] + b[x] + (c[x] + out[x] if accumulate else c[x])
    elif tap_count == 2:
        for x in range(len(out)):
            out[x] = a[x] + (b[x] + out[x] if accumulate else b[x])
    else:
        for x in range(len(out)):
            out[x] = a[x] + out[x] if accumulate else a[x]


@jit_no_alloc
def compute_window_sums(row: Array, window_size: int, out: Array, scratch: Array) -> None:
    """Write `sum(row[x : x + window_size])` to `out[x]` for each complete window. `scratch` is 2 x `len(row)`.

    A running sum has a loop-carried dependency. Partial sums of 4, 16, 64, ... values vectorize, and the base-4
    digits of `window_size` give the number of partial sums of each length in a window.
    """
    out = out[: len(row) - window_size + 1]
    stride = 1
    start = 0
    scratch_index = 0
    while True:
        digit = window_size // stride % 4
        if digit:
            _sum_taps(row[start:], stride, digit, out, start > 0)
            start += digit * stride
        if start == window_size:
            return
        partial_sums = scratch[scratch_index, : len(row) - 3 * stride]
        _sum_taps(row, stride, 4, partial_sums, False)
        row = partial_sums
        stride *= 4
        scratch_index = 1 - scratch_index


@jit_no_alloc
def update_column_sums(sums: Array, entering: Array, leaving: Array) -> None:
    """Advance the running column `sums` by one row: add the row `entering` and subtract the row `leaving`."""
    for x in range(len(sums)):
        sums[x] += entering[x] - leaving[x]


@jit_no_alloc
def update_column_product_sums(sums: Array, entering: Array, leaving: Array, i: int, j: int) -> None:
    """Apply `update_column_sums` to the product of planes `i` and `j`."""
    a, b, c, d = entering[i], entering[j], leaving[i], leaving[j]
    for x in range(len(sums)):
        sums[x] += a[x] * b[x] - c[x] * d[x]


@jit_serial
def _compute_plane_means(image: Array, radius: int, out: Array) -> None:
    window_size = 2 * radius + 1
    padded_width = out.shape[1] + 2 * radius
    ring_buffer = allocate_aligned(window_size + 1, 1, padded_width, out)
    scratch = allocate_aligned(1, 3, padded_width, out)[0]
    for step in range(len(out) + 2 * radius):
        entering = ring_buffer[step % (window_size + 1)]
        leaving = ring_buffer[(step + 1) % (window_size + 1)]
        load_row(image, step - radius, out.dtype.type(1 / window_size**2), np.float32(0), radius, entering)
        update_column_sums(scratch[0], entering[0], leaving[0])
        if step >= 2 * radius:
            compute_window_sums(scratch[0, :padded_width], window_size, out[step - 2 * radius], scratch[1:])


@jit_parallel
def compute_box_means(planes: Array, radius: int, out: Array) -> None:
    """Write the box mean of each HxW plane of `planes` to `out`, with symmetric padding."""
    for index in prange(len(planes)):
        _compute_plane_means(planes[index].reshape(planes.shape[1], planes.shape[2], 1), radius, out[index])
