"""Row operations shared by the bilateral filter and joint bilateral upsampling.

A tap is one offset of the window. Its weight is 2 ** -cost, where the cost is a sum of scaled squared distances.
Guides are held as planar rows, padded with zero planes to at least `MIN_GUIDE_PLANES`.
"""

from typing import Any

import numpy as np
from numba import extending, types

from jointbench.jit import jit_no_alloc

from .primitives import Array, approximate_exp2_negative, store_row

MIN_GUIDE_PLANES = 3


def compute_weight(cost: Any) -> Any:
    """Return 2 ** -cost. Compiled code uses a vectorizable approximation for float32."""
    return np.exp2(-cost)


@extending.overload(compute_weight, jit_options={"fastmath": True})
def _overload_compute_weight(cost: Any) -> Any:
    def approximate_weight(cost: Any) -> Any:
        return approximate_exp2_negative(cost)

    return approximate_weight if cost == types.float32 else compute_weight


@jit_no_alloc
def add_squared_differences(out: Array, first: Array, second: Array) -> None:
    """Add `(first - second) ** 2` to `out`."""
    for x in range(len(out)):
        difference = first[x] - second[x]
        out[x] += difference * difference


@jit_no_alloc
def add_products(out: Array, first: Array, second: Array) -> None:
    """Add `first * second` to `out`."""
    for x in range(len(out)):
        out[x] += first[x] * second[x]


@jit_no_alloc
def compute_color_costs(center: Array, center_start: int, other: Array, other_start: int, out: Array) -> None:
    """Write the squared distances between the guide planes `center` and `other`, from the given columns, to `out`."""
    red, green, blue = center[0, center_start:], center[1, center_start:], center[2, center_start:]
    other_red, other_green, other_blue = other[0, other_start:], other[1, other_start:], other[2, other_start:]
    for x in range(len(out)):
        dr, dg, db = other_red[x] - red[x], other_green[x] - green[x], other_blue[x] - blue[x]
        out[x] = dr * dr + dg * dg + db * db
    for plane in range(MIN_GUIDE_PLANES, len(center)):
        add_squared_differences(out, center[plane, center_start:], other[plane, other_start:])


@jit_no_alloc
def store_weighted_means(weighted_sums: Array, weight_sums: Array, start: int, out: Array) -> None:
    """Divide the planar `weighted_sums` by `weight_sums` in place, from column `start`, and copy them to WxC `out`."""
    divisors = weight_sums[start:]
    for channel in range(out.shape[1]):
        means = weighted_sums[channel, start:]
        for x in range(len(out)):
            means[x] /= divisors[x]
        store_row(means, out, channel)
