"""An explicit vector of `LANE_COUNT` float32 values for numba, with +, - and *.

It keeps running sums in registers, which LLVM's loop vectorizer cannot do. LLVM splits it into the CPU's own vectors.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from jointbench.jit import intrinsic, jit_parallel, prange

LANE_COUNT = 16

_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)


class VectorType(types.Type):
    """The numba type of a vector."""


_VECTOR = VectorType("jointbench_vector")


@extending.register_model(VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


def _convert_to_vector(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == _VECTOR:
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    vector = builder.insert_element(_LLVM_VECTOR(None), scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(cgutils.int32_t, LANE_COUNT)(None))


def _get_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _LLVM_VECTOR.as_pointer())


def _is_float32_buffer(array_type: Any) -> bool:
    return isinstance(array_type, types.Array) and array_type.dtype == types.float32 and array_type.layout == "C"


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """Return the vector whose lanes all equal the scalar `value`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _convert_to_vector(context, builder, arguments[0], value)

    return _VECTOR(value), generate_code


@intrinsic
def load_vector(_: Any, array: Any, index: Any) -> Any:
    """Return the vector at the flat `index` of a C-contiguous float32 `array`. Bounds are not checked."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, array, *arguments), align=4)

    return (_VECTOR(array, types.intp), generate_code) if _is_float32_buffer(array) else None


@intrinsic
def store_vector(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` at the flat `index` of a C-contiguous float32 `array`. Bounds are not checked."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _get_pointer(context, builder, array, *arguments[:2]), align=4)
        return context.get_dummy_value()

    return (types.none(array, types.intp, _VECTOR), generate_code) if _is_float32_buffer(array) else None


def _register_operator(function: Any, instruction_name: str) -> None:
    """Define `function` for a vector on the left, and a vector or a float32 on the right."""

    @extending.type_callable(function)
    def make_typer(_: Any) -> Any:
        return lambda left, right: _VECTOR if left == _VECTOR and right in (_VECTOR, types.float32) else None

    @extending.lower_builtin(function, VectorType, VectorType)
    @extending.lower_builtin(function, VectorType, types.Float)
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        right = _convert_to_vector(context, builder, arguments[1], signature.args[1])
        return getattr(builder, instruction_name)(arguments[0], right, flags=("contract",))


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")


def can_vectorize_channels(image: np.ndarray) -> bool:
    """Return whether the pixels of the HxWxC `image` fill at least one vector."""
    return image.dtype == np.float32 and image.shape[2] >= LANE_COUNT


@jit_parallel
def interleave_channels(planes: np.ndarray, out: np.ndarray) -> None:
    """Copy the NxCxP `planes` to the NxPxC `out`, in blocks of pixels that stay in the cache."""
    block_size = 4 * LANE_COUNT
    block_count = (planes.shape[2] + block_size - 1) // block_size
    for block in prange(len(planes) * block_count):
        item = block // block_count
        start = block % block_count * block_size
        pixels = out[item, start : start + block_size]
        for channel in range(planes.shape[1]):
            plane = planes[item, channel, start:]
            for x in range(len(pixels)):
                pixels[x, channel] = plane[x]
