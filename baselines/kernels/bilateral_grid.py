"""The hard bilateral grid of Barron and Poole, and least squares on it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from jointbench.jit import jit_parallel, jit_serial, prange

from .linalg.conjugate_gradient import solve_conjugate_gradient
from .linalg.graph_solver import create_graph_preconditioner
from .linalg.laplacian import Graph, compute_diagonal, matvec
from .primitives import Array

_BISTOCHASTIZATION_ROUNDS = 10
# The blur is the sum of [1 2 1] along each of the five axes.
_BLUR_CENTER_WEIGHT = 10
_TOLERANCE = 1e-9


class BilateralGrid(NamedTuple):
    """The occupied cells of the grid, and the edges between adjacent ones.

    Attributes:
        vertex_index: Each pixel's vertex, flat.
        vertex_count: The number of vertices.
        low: One vertex of each edge.
        high: The other vertex of each edge.
    """

    vertex_index: Array
    vertex_count: int
    low: Array
    high: Array


@jit_parallel
def _compute_color_cells(guide: Array, scale: float, luma: float, chroma: float, chroma_cell_count: int) -> Array:
    """Return each pixel's flat cell index in JPEG's Y, Cb and Cr. `scale` converts `guide` to [0, 255]."""
    cells = np.empty(guide.shape[:2], np.int32)
    green, blue = min(guide.shape[2] - 1, 1), guide.shape[2] - 1
    for y in prange(len(guide)):
        for x in range(guide.shape[1]):
            r, g, b = guide[y, x, 0] * scale, guide[y, x, green] * scale, guide[y, x, blue] * scale
            # The offset of 0.5 keeps gray pixels, whose chroma is exactly 128, off the boundary between two cells.
            luminance = min(max(0.299 * r + 0.587 * g + 0.114 * b + 0.5, 0), 256)
            cb = min(max(128.5 - 0.168736 * r - 0.331264 * g + 0.5 * b, 0), 256)
            cr = min(max(128.5 + 0.5 * r - 0.418688 * g - 0.081312 * b, 0), 256)
            row = int(luminance / luma) * chroma_cell_count + int(cb / chroma)
            cells[y, x] = row * chroma_cell_count + int(cr / chroma)
    return cells


@jit_serial
def _connect_cells(cells: Array, block_size: int, chroma_cell_count: int, luma_cell_count: int) -> BilateralGrid:
    """Build the grid from the color cells, which are overwritten by the vertex indices.

    Spatial blocks are visited in raster order. A table from color cell to its latest vertex finds neighbors without
    sorting or hashing: an entry belongs to the current block if it is at least the block's first vertex.
    """
    height, width = cells.shape
    blocks_per_row = -(-width // block_size)
    latest_vertex = np.full(luma_cell_count * chroma_cell_count * chroma_cell_count, -1, np.int32)
    vertex_cell = np.empty(cells.size, np.int32)
    block_offsets = np.zeros(-(-height // block_size) * blocks_per_row + 1, np.int32)
    low, high = np.empty(5 * cells.size + 1, np.int32), np.empty(5 * cells.size + 1, np.int32)
    vertex_count = edge_count = 0
    for block in range(len(block_offsets) - 1):
        first_vertex = vertex_count
        top, left = block // blocks_per_row * block_size, block % blocks_per_row * block_size
        for y in range(top, min(top + block_size, height)):
            for x in range(left, min(left + block_size, width)):
                cell = cells[y, x]
                if latest_vertex[cell] < first_vertex:
                    latest_vertex[cell] = vertex_count
                    vertex_cell[vertex_count] = cell
                    vertex_count += 1
                cells[y, x] = latest_vertex[cell]
        block_offsets[block + 1] = vertex_count
        # Each candidate edge is written, and kept only if it exists: a conditional store is mispredicted too often.
        for vertex in range(first_vertex, vertex_count):
            for stride in (1, chroma_cell_count, chroma_cell_count * chroma_cell_count):
                low[edge_count], high[edge_count] = vertex, latest_vertex[vertex_cell[vertex] + stride]
                edge_count += 1 if high[edge_count] >= first_vertex else 0
        for neighbor in (block - 1 if left else -1, block - blocks_per_row):
            for vertex in range(block_offsets[max(neighbor, 0)], block_offsets[max(neighbor + 1, 0)]):
                low[edge_count], high[edge_count] = vertex, latest_vertex[vertex_cell[vertex]]
                edge_count += 1 if high[edge_count] >= first_vertex else 0
    return BilateralGrid(cells.ravel(), vertex_count, low[:edge_count], high[:edge_count])


def build_bilateral_grid(guide: Array, block_size: int, luma: float, chroma: float) -> BilateralGrid:
    """Return the grid of a grayscale or RGB guide.

    Args:
        guide: HxWx1 or HxWx3, uint8 or float32 in [0, 1].
        block_size: The cell size along x and y, in pixels.
        luma: The cell size along Y, in levels of 255.
        chroma: The cell size along Cb and Cr, in levels of 255.
    """
    chroma_cell_count = int(256 / chroma) + 2
    cells = _compute_color_cells(guide, 1 if guide.dtype == np.uint8 else 255, luma, chroma, chroma_cell_count)
    return _connect_cells(cells, block_size, chroma_cell_count, int(256 / luma) + 2)


@jit_serial
def _splat_pixels(grid: BilateralGrid, values: Array) -> Array:
    sums = np.zeros(grid.vertex_count)
    for i in range(len(values)):
        sums[np.uint32(grid.vertex_index[i])] += values[i]
    return sums


@jit_serial
def _compute_edge_weights(low: Array, high: Array, pixel_counts: Array, smoothness: float) -> Array:
    """Scale the blur until its row sums are `pixel_counts`, and return its off-diagonal entries times `smoothness`."""
    scales = np.ones(len(pixel_counts))
    for _ in range(_BISTOCHASTIZATION_ROUNDS):
        blurred = _BLUR_CENTER_WEIGHT * scales
        for edge in range(len(low)):
            i, j = np.uint32(low[edge]), np.uint32(high[edge])
            blurred[i] += scales[j]
            blurred[j] += scales[i]
        scales = np.sqrt(scales * pixel_counts / blurred)
    return smoothness * scales[low] * scales[high]


def solve_bilateral_grid(
    grid: BilateralGrid, data_weights: Array, rhs: Array, *, smoothness: float, max_iterations: int, use_multigrid: bool
) -> Array:
    """Solve equation 6 of Barron and Poole, and return each pixel's vertex value as float32 HxWxC.

    Args:
        grid: The guide's grid.
        data_weights: HxW, positive.
        rhs: HxWxC, the target times `data_weights`.
        smoothness: The paper's lambda.
        max_iterations: The iteration limit of conjugate gradients. Reaching it is not an error.
        use_multigrid: Whether to precondition by multigrid instead of the diagonal.
    """
    pixel_counts = _splat_pixels(grid, np.ones(data_weights.size, np.float32))
    edge_weights = _compute_edge_weights(grid.low, grid.high, pixel_counts, smoothness)
    graph = Graph(grid.low, grid.high, edge_weights, _splat_pixels(grid, data_weights.ravel()))
    if use_multigrid:
        precondition = create_graph_preconditioner(graph)
    else:
        precondition = partial(np.multiply, 1 / compute_diagonal(graph))
    result = np.empty(rhs.shape, np.float32)
    for channel in range(rhs.shape[2]):
        vertex_rhs = _splat_pixels(grid, rhs[..., channel].ravel())
        x = vertex_rhs / graph.diagonal_shift
        solve_conjugate_gradient(
            partial(matvec, *graph), precondition, vertex_rhs, x, tolerance=_TOLERANCE, max_iterations=max_iterations
        )
        result[..., channel] = x.astype(np.float32).take(grid.vertex_index).reshape(data_weights.shape)
    return result
