"""3x3 and 5x5 convolutions by Winograd's minimal filtering (Lavin and Gray 2016), in float32 on a CPU.

A tile of 4x4 outputs takes 36 multiplications instead of 144, or 64 instead of 400. torch's CPU convolutions do not
use this algorithm. Arrays are NxHxWxC with C a multiple of `LANES`, and the padding is zero.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from jointbench.jit import intrinsic, jit_parallel, jit_serial, prange

LANES = 16
TILE_SIZE = 4

_BLOCK_ROWS = 4  # A block of _BLOCK_ROWS x LANES accumulators fits the vector registers.
_CHUNK_TILES = 32  # The spectra of this many tiles stay in the cache between the three passes.


def build_vandermonde_matrix(point_count: int, term_count: int) -> np.ndarray:
    """Return the matrix that evaluates a polynomial of `term_count` terms at `point_count` points, the last at ∞."""
    points = np.array([0, 1, -1, 2, -2, 0.5, -0.5])[: point_count - 1]
    return np.vstack([np.vander(points, term_count, increasing=True), np.eye(term_count)[-1]])


_INPUT, _OUTPUT, _GRADIENT = range(3)
_TRANSFORMS = [
    matrix
    for patch_size in (6, 8)
    for matrix in (
        np.linalg.inv(build_vandermonde_matrix(patch_size, patch_size)).T,
        build_vandermonde_matrix(patch_size, TILE_SIZE).T,
        build_vandermonde_matrix(patch_size, TILE_SIZE),
    )
]


class _VectorBuilder:
    """Emits LLVM IR on float32 vectors. A location is a byte address followed by (index, stride in floats) pairs."""

    def __init__(self, builder: ir.IRBuilder, lane_count: int) -> None:
        self.builder = builder
        self.lane_count = lane_count
        self.type = ir.VectorType(ir.FloatType(), lane_count)

    def _get_pointer(self, address: Any, *offsets: tuple[Any, Any]) -> Any:
        pointer = self.builder.inttoptr(address, ir.FloatType().as_pointer())
        for index, stride in offsets:
            index = stride.type(index) if isinstance(index, int) else index
            pointer = self.builder.gep(pointer, [self.builder.mul(index, stride)])
        return pointer

    def load(self, *location: Any) -> Any:
        return self.builder.load(self.builder.bitcast(self._get_pointer(*location), self.type.as_pointer()), align=4)

    def store(self, value: Any, *location: Any) -> None:
        self.builder.store(value, self.builder.bitcast(self._get_pointer(*location), self.type.as_pointer()), align=4)

    def load_broadcast(self, *location: Any) -> Any:
        scalar = self.builder.load(self._get_pointer(*location))
        vector = self.builder.insert_element(self.make_constant(0), scalar, ir.IntType(32)(0))
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), self.lane_count)(None))

    def make_constant(self, value: float) -> Any:
        return ir.Constant(self.type, [float(np.float32(value))] * self.lane_count)

    def accumulate_products(self, left_factors: list[Any], right_factors: list[Any], total: Any) -> Any:
        for left, right in zip(left_factors, right_factors, strict=True):
            total = self.builder.fadd(total, self.builder.fmul(left, right, flags=["fast"]), flags=["fast"])
        return total

    def multiply_matrix(self, matrix: np.ndarray, vectors: list[Any]) -> list[Any]:
        rows = [[self.make_constant(value) for value in row] for row in matrix.round(12)]
        return [self.accumulate_products(row, vectors, self.make_constant(0)) for row in rows]


@intrinsic
def _transform_patch(
    _: Any, selector: Any, source: Any, y_stride: Any, x_stride: Any, out: Any, out_y_stride: Any, out_x_stride: Any
) -> Any:
    """out = M source M' on 8 channels, for M = _TRANSFORMS[selector]. Addresses are in bytes, strides in floats."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        selector, source, y_stride, x_stride, out, out_y_stride, out_x_stride = arguments
        vectors = _VectorBuilder(builder, 8)
        for index, matrix in enumerate(_TRANSFORMS):
            with builder.if_then(builder.icmp_signed("==", selector, selector.type(index))):
                indices = range(matrix.shape[1])
                rows = [
                    vectors.multiply_matrix(
                        matrix, [vectors.load(source, (y, y_stride), (x, x_stride)) for x in indices]
                    )
                    for y in indices
                ]
                for x, column in enumerate(zip(*rows, strict=True)):
                    for y, value in enumerate(vectors.multiply_matrix(matrix, list(column))):
                        vectors.store(value, out, (y, out_y_stride), (x, out_x_stride))

    return numba.void(*[numba.intp] * 7), emit_ir


@intrinsic
def _multiply_block(
    _: Any, a: Any, a_stride: Any, a_step: Any, b: Any, b_stride: Any, depth: Any, c: Any, c_stride: Any, add: Any
) -> Any:
    """Compute a _BLOCK_ROWS x LANES block of c = a b, or of c += a b if `add`. `a_step` is a's column stride."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, a_stride, a_step, b, b_stride, depth, c, c_stride, add = arguments
        vectors = _VectorBuilder(builder, LANES)
        sums = [cgutils.alloca_once_value(builder, vectors.make_constant(0)) for _ in range(_BLOCK_ROWS)]
        with builder.if_then(builder.icmp_signed("!=", add, add.type(0))):
            for row, total in enumerate(sums):
                builder.store(vectors.load(c, (row, c_stride)), total)
        with cgutils.for_range(builder, depth) as loop:
            b_row = vectors.load(b, (loop.index, b_stride))
            for row, total in enumerate(sums):
                factor = vectors.load_broadcast(a, (row, a_stride), (loop.index, a_step))
                builder.store(vectors.accumulate_products([factor], [b_row], builder.load(total)), total)
        for row, total in enumerate(sums):
            vectors.store(builder.load(total), c, (row, c_stride))

    return numba.void(*[numba.intp] * 9), emit_ir


@jit_serial
def _get_address(array: np.ndarray) -> Any:
    return numba.intp(array.ctypes.data)


@jit_serial
def _allocate_workspace(
    patch_size: int, in_channels: int, out_channels: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return buffers for the input and output spectra of one chunk, and for one patch at the image border."""
    # The extra LANES keep consecutive rows out of the same cache sets.
    in_spectra = np.zeros((_CHUNK_TILES, patch_size**2 * in_channels + LANES), np.float32)
    out_spectra = np.zeros((_CHUNK_TILES, patch_size**2 * out_channels + LANES), np.float32)
    return in_spectra, out_spectra, np.empty(64 * max(in_channels, out_channels), np.float32)


@jit_serial
def _get_tile_range(image: np.ndarray, thread: int, thread_count: int) -> tuple[int, int]:
    tile_count = len(image) * -(-image.shape[1] // TILE_SIZE) * -(-image.shape[2] // TILE_SIZE)
    return tile_count * thread // thread_count, tile_count * (thread + 1) // thread_count


@jit_serial
def _transform_tiles(
    role: int, patch_size: int, image: np.ndarray, start: int, stop: int, spectra: np.ndarray, buffer: np.ndarray
) -> None:
    """Transform tiles of `image` to `spectra`, or back for _OUTPUT. `buffer` holds a patch that crosses the border."""
    _, height, width, channels = image.shape
    row_count = -(-height // TILE_SIZE)
    column_count = -(-width // TILE_SIZE)
    size = patch_size if role == _INPUT else TILE_SIZE
    selector = role + 3 if patch_size == 8 else role
    pixels = image.reshape(-1)
    for tile in range(start, stop):
        top = tile // column_count % row_count * TILE_SIZE - (size - TILE_SIZE) // 2
        left = tile % column_count * TILE_SIZE - (size - TILE_SIZE) // 2
        corner = ((tile // (row_count * column_count) * height + top) * width + left) * channels
        is_inside = 0 <= top <= height - size and 0 <= left <= width - size
        x_start = max(-left, 0) * channels
        x_stop = min(width - left, size) * channels
        if not is_inside and role != _OUTPUT:
            buffer[: size * size * channels] = 0
            for y in range(max(-top, 0), min(height - top, size)):
                for x in range(x_start, x_stop):
                    buffer[np.uintp(y * size * channels + x)] = pixels[np.uintp(corner + y * width * channels + x)]
        patch = _get_address(pixels) + 4 * corner if is_inside else _get_address(buffer)
        patch_stride = (width if is_inside else size) * channels
        spectrum = _get_address(spectra) + (tile - start) * spectra.strides[0]
        spectrum_stride = patch_size * channels
        for offset in range(0, 4 * channels, 32):
            if role == _OUTPUT:
                _transform_patch(
                    selector, spectrum + offset, spectrum_stride, channels, patch + offset, patch_stride, channels
                )
            else:
                _transform_patch(
                    selector, patch + offset, patch_stride, channels, spectrum + offset, spectrum_stride, channels
                )
        if not is_inside and role == _OUTPUT:
            for y in range(min(height - top, size)):
                for x in range(x_stop):
                    pixels[np.uintp(corner + y * width * channels + x)] = buffer[np.uintp(y * size * channels + x)]


@jit_parallel
def convolve_tiles(
    image: np.ndarray, kernels: np.ndarray, bias: np.ndarray, result: np.ndarray, thread_count: int
) -> None:
    """Fill `result`. `kernels` holds spectra: patch size x patch size x out_channels/LANES x in_channels x LANES."""
    patch_size = len(kernels)
    in_channels = image.shape[3]
    out_channels = result.shape[3]
    for thread in prange(thread_count):
        in_spectra, out_spectra, buffer = _allocate_workspace(patch_size, in_channels, out_channels)
        first_tile, end_tile = _get_tile_range(image, np.intp(thread), thread_count)
        for start in range(first_tile, end_tile, _CHUNK_TILES):
            stop = min(start + _CHUNK_TILES, end_tile)
            _transform_tiles(_INPUT, patch_size, image, start, stop, in_spectra, buffer)
            for point in range(patch_size * patch_size):
                for out in range(0, out_channels, LANES):
                    b = _get_address(kernels) + 4 * (point * out_channels + out) * in_channels
                    for row in range(0, stop - start, _BLOCK_ROWS):
                        a = _get_address(in_spectra) + row * in_spectra.strides[0] + 4 * point * in_channels
                        c = _get_address(out_spectra) + row * out_spectra.strides[0] + 4 * (point * out_channels + out)
                        _multiply_block(a, in_spectra.shape[1], 1, b, LANES, in_channels, c, out_spectra.shape[1], 0)
            # The output transform gives the point (1, 1) weight 1 in every output, so the bias is added there.
            for row in range(stop - start):
                for out in range(out_channels):
                    out_spectra[row, np.uintp((patch_size + 1) * out_channels + out)] += bias[out]
            _transform_tiles(_OUTPUT, patch_size, result, start, stop, out_spectra, buffer)


@jit_parallel
def correlate_tiles(image: np.ndarray, gradient: np.ndarray, kernels: np.ndarray) -> None:
    """Add the gradient of the kernels of `convolve_tiles` to `kernels`, which has a leading axis of threads."""
    thread_count, patch_size = kernels.shape[:2]
    in_channels = image.shape[3]
    out_channels = gradient.shape[3]
    for thread in prange(thread_count):
        in_spectra, out_spectra, buffer = _allocate_workspace(patch_size, in_channels, out_channels)
        first_tile, end_tile = _get_tile_range(image, np.intp(thread), thread_count)
        for start in range(first_tile, end_tile, _CHUNK_TILES):
            stop = min(start + _CHUNK_TILES, end_tile)
            _transform_tiles(_INPUT, patch_size, image, start, stop, in_spectra, buffer)
            _transform_tiles(_GRADIENT, patch_size, gradient, start, stop, out_spectra, buffer)
            for point in range(patch_size * patch_size):
                for out in range(0, out_channels, LANES):
                    b = _get_address(out_spectra) + 4 * (point * out_channels + out)
                    for row in range(0, in_channels, _BLOCK_ROWS):
                        a = _get_address(in_spectra) + 4 * (point * in_channels + row)
                        c = _get_address(kernels[thread]) + 4 * (
                            (point * out_channels + out) * in_channels + row * LANES
                        )
                        _multiply_block(a, 1, in_spectra.shape[1], b, out_spectra.shape[1], stop - start, c, LANES, 1)
