"""Primal-dual steps for anisotropic second-order total generalized variation.

A step accesses 19 planes. To keep large images in the cache, several steps are fused into a wavefront that moves
down the rows, each step one row behind the previous one. Each thread processes a band that narrows with every
step, and the wedges between the bands are processed afterwards (trapezoidal time tiling).
"""

import numpy as np

from jointbench.jit import jit_no_alloc, jit_parallel, prange

from .primitives import Array, allocate_aligned, count_row_bands

# The planes of a row. Primal variables and their extrapolations:
_U, _VX, _VY, _UE, _VXE, _VYE = range(6)
# Dual variables, and r = T p:
_PX, _PY, _QXX, _QXY, _QYX, _QYY, _RX, _RY = range(6, 14)
# The tensor T, and the proximal step of the data term, u -> gain * u + offset:
_TXX, _TXY, _TYY, _DATA_GAIN, _DATA_OFFSET = range(14, 19)
_MARGIN = 16
_FUSED_STEPS = 20


@jit_no_alloc
def _update_dual(
    row: Array, below: Array, down_mask: float, right_mask: Array, sigma: float, first: float, second: float
) -> None:
    """Update p, q and r in one row. The masks are 0 where a difference would leave the image, and 1 elsewhere."""
    one = np.float32(1)
    u, u_right, u_below = row[_UE, _MARGIN:], row[_UE, _MARGIN + 1 :], below[_UE, _MARGIN:]
    vx, vx_right, vx_below = row[_VXE, _MARGIN:], row[_VXE, _MARGIN + 1 :], below[_VXE, _MARGIN:]
    vy, vy_right, vy_below = row[_VYE, _MARGIN:], row[_VYE, _MARGIN + 1 :], below[_VYE, _MARGIN:]
    txx, txy, tyy = row[_TXX, _MARGIN:], row[_TXY, _MARGIN:], row[_TYY, _MARGIN:]
    px, py, rx, ry = row[_PX, _MARGIN:], row[_PY, _MARGIN:], row[_RX, _MARGIN:], row[_RY, _MARGIN:]
    for x in range(len(right_mask)):
        dx, dy = (u_right[x] - u[x] - vx[x]) * right_mask[x], (u_below[x] - u[x] - vy[x]) * down_mask
        gx, gy = px[x] + sigma * (txx[x] * dx + txy[x] * dy), py[x] + sigma * (txy[x] * dx + tyy[x] * dy)
        projection = min(one, first / np.sqrt(gx * gx + gy * gy + np.float32(1e-30)))
        px[x], py[x] = gx * projection, gy * projection
    for x in range(len(right_mask)):
        rx[x], ry[x] = (txx[x] * px[x] + txy[x] * py[x]) * right_mask[x], (txy[x] * px[x] + tyy[x] * py[x]) * down_mask
    qxx, qxy, qyx, qyy = row[_QXX, _MARGIN:], row[_QXY, _MARGIN:], row[_QYX, _MARGIN:], row[_QYY, _MARGIN:]
    for x in range(len(right_mask)):
        xx, xy = qxx[x] + sigma * (vx_right[x] - vx[x]) * right_mask[x], qxy[x] + sigma * (vx_below[x] - vx[x])
        yx, yy = qyx[x] + sigma * (vy_right[x] - vy[x]) * right_mask[x], qyy[x] + sigma * (vy_below[x] - vy[x])
        projection = min(one, second / np.sqrt(xx * xx + xy * xy + yx * yx + yy * yy + np.float32(1e-30)))
        qxx[x], qxy[x], qyx[x], qyy[x] = xx * projection, xy * projection, yx * projection, yy * projection


@jit_no_alloc
def _update_primal(row: Array, above: Array, width: int, tau: float) -> None:
    """Update u, v and their extrapolations in one row. For row 0, `above` is the last row, whose y duals are 0."""
    u, extrapolated, gain, offset = (
        row[_U, _MARGIN:],
        row[_UE, _MARGIN:],
        row[_DATA_GAIN, _MARGIN:],
        row[_DATA_OFFSET, _MARGIN:],
    )
    current, left, vertical, vertical_above = (
        row[_RX, _MARGIN:],
        row[_RX, _MARGIN - 1 :],
        row[_RY, _MARGIN:],
        above[_RY, _MARGIN:],
    )
    for x in range(width):
        updated = (u[x] + tau * (current[x] - left[x] + vertical[x] - vertical_above[x])) * gain[x] + offset[x]
        u[x], extrapolated[x] = updated, updated + updated - u[x]
    for axis in range(2):
        v, extrapolated, r = row[_VX + axis, _MARGIN:], row[_VXE + axis, _MARGIN:], row[_RX + axis, _MARGIN:]
        current, left = row[_QXX + 2 * axis, _MARGIN:], row[_QXX + 2 * axis, _MARGIN - 1 :]
        vertical, vertical_above = row[_QXY + 2 * axis, _MARGIN:], above[_QXY + 2 * axis, _MARGIN:]
        for x in range(width):
            change = tau * (r[x] + current[x] - left[x] + vertical[x] - vertical_above[x])
            v[x], extrapolated[x] = v[x] + change, v[x] + change + change


@jit_no_alloc
def _run_wavefront(
    state: Array, right_mask: Array, constants: Array, step_count: int, top: int, bottom: int, is_wedge: bool
) -> None:
    """Run `step_count` steps on the band from `top` to `bottom`, or on the wedge around the boundary at `top`."""
    tau, sigma, first, second = constants[0], constants[1], constants[2], constants[3]
    last = len(state) - 1
    for front in range(top - step_count, bottom + 2 * step_count):
        for k in range(step_count):
            y = front - k
            if is_wedge:
                updates_dual = top - 1 - k <= y < top + k
                updates_primal = top - 1 - k <= y <= top + k
            else:
                inside = 0 <= y < (bottom if bottom > last else bottom - 1 - k)
                updates_dual = inside and (not top or y >= top + k)
                updates_primal = inside and (not top or y > top + k)
            if updates_dual:
                _update_dual(state[y], state[min(y + 1, last)], np.float32(y < last), right_mask, sigma, first, second)
            if updates_primal:
                _update_primal(state[y], state[y - 1], len(right_mask), tau)


@jit_parallel
def _run_steps(state: Array, right_mask: Array, constants: Array, step_count: int, boundaries: Array) -> None:
    for first_step in range(0, step_count, _FUSED_STEPS):
        fused_count = min(_FUSED_STEPS, step_count - first_step)
        for band in prange(len(boundaries) - 1):
            _run_wavefront(state, right_mask, constants, fused_count, boundaries[band], boundaries[band + 1], False)
        for band in prange(len(boundaries) - 2):
            _run_wavefront(state, right_mask, constants, fused_count, boundaries[band + 1], boundaries[band + 1], True)


def minimize_tgv(
    initial: Array,
    data_weights: Array,
    rhs: Array,
    tensor: Array,
    *,
    first: float,
    second: float,
    tau: float,
    sigma: float,
    step_count: int,
) -> Array:
    """Iterate toward the minimizer u of first |T(grad u - v)| + second |grad v| + sum(data_weights u^2 / 2 - rhs u).

    Args:
        initial: The first iterate of u, float32 HxW.
        data_weights: HxW.
        rhs: HxW.
        tensor: The xx, xy and yy of T, 3xHxW.
        first: The weight of the first-order term.
        second: The weight of the second-order term.
        tau: The primal step size.
        sigma: The dual step size.
        step_count: The number of iterations.

    Returns:
        The last iterate of u, float32 HxW.
    """
    height, width = initial.shape
    # Called as plain Python, because NumPy requests huge pages and numba does not.
    state = allocate_aligned.py_func(height, _DATA_OFFSET + 1, width + _MARGIN + 1, initial)
    planes = state[..., _MARGIN : _MARGIN + width].swapaxes(0, 1)
    planes[_U] = planes[_UE] = initial
    planes[_TXX : _TYY + 1] = tensor
    planes[_DATA_GAIN] = 1 / (1 + np.float32(tau) * data_weights)
    planes[_DATA_OFFSET] = planes[_DATA_GAIN] * np.float32(tau) * rhs
    right_mask = (np.arange(width) < width - 1).astype(np.float32)
    boundaries = np.linspace(0, height, count_row_bands(height, 2 * _FUSED_STEPS + 4) + 1).astype(np.int64)
    _run_steps(state, right_mask, np.array([tau, sigma, first, second], np.float32), step_count, boundaries)
    return planes[_U].copy()
