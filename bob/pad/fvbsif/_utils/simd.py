"""Explicit SIMD vectors for Numba kernels.

Numba vectorises simple loops, but does not keep a block of accumulators in registers. With these
types a kernel does, and reaches the speed of BLAS without its threads or its passes over memory.
LLVM lowers the operations to the instruction set of the processor.

Arrays must be C-contiguous, and float32 unless a function states otherwise. They are addressed by
flat offset, without bounds checks. Lane-wise operations have NumPy's names.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate, batched
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from .kernel_cache import CachedKernel, get_cpu_features


def _detect_register_bits() -> int:
    """Return the width of x86's integer vector registers, or 0 without AVX2."""
    features = get_cpu_features()
    return 512 if "+avx512bw" in features else 256 if "+avx2" in features else 0


_REGISTER_BITS = _detect_register_bits()

#: The number of float32 lanes in a vector.
LANES = 16 if _REGISTER_BITS == 512 else 8
#: The number of lanes in an int16 vector, which fills two registers.
INT16_LANES = 4 * LANES
#: The number of float32 lanes in a wide vector, which fills several registers.
WIDE_LANES = 64
#: The number of lanes in a tile vector, which has this width on every processor.
TILE_LANES = 16
#: A multiple of ``LANES`` on every machine. Padding to it keeps stored arrays portable.
PAD = 16

# Every kernel's machine code also depends on the register width and on this file.
_KERNEL_DEPENDENCIES = b"%d " % _REGISTER_BITS + Path(__file__).read_bytes()

_INT32 = ir.IntType(32)
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT32_VECTOR = ir.VectorType(_INT32, LANES)
_INT16_VECTOR = ir.VectorType(ir.IntType(16), INT16_LANES)
_INT16_TILE_VECTOR = ir.VectorType(ir.IntType(16), TILE_LANES)


class _VectorType(types.Type):
    def __init__(self, llvm_type: ir.VectorType) -> None:
        self.llvm_type = llvm_type
        super().__init__(name=f"{llvm_type.element}x{llvm_type.count}")


_vector = _VectorType(_FLOAT_VECTOR)
_int16_vector = _VectorType(_INT16_VECTOR)
_wide_vector = _VectorType(ir.VectorType(ir.FloatType(), WIDE_LANES))
_tile_vector = _VectorType(ir.VectorType(ir.FloatType(), TILE_LANES))


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _VectorType) -> None:
        super().__init__(manager, numba_type, numba_type.llvm_type)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile ``function`` to run without the GIL, and cache it on disk."""
    return CachedKernel(function, _KERNEL_DEPENDENCIES)


def pad_length(length: int) -> int:
    """Round ``length`` up to a multiple of ``PAD``."""
    return -(-length // PAD) * PAD


def pad_rows(x: np.ndarray) -> np.ndarray:
    """Return ``x`` as a contiguous float32 matrix with rows zero-padded to ``pad_length``."""
    if padding := -x.shape[1] % PAD:
        x = np.pad(x, ((0, 0), (0, padding)))
    return np.require(x, np.float32, ["C", "W"])


def allocate_aligned(*shape: int, dtype: type = np.float32, zeroed: bool = True) -> np.ndarray:
    """Return an array that starts on a cache line, so that no vector spans two lines."""
    size = math.prod(shape)
    buffer: np.ndarray = (np.zeros if zeroed else np.empty)(size + 64, dtype)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


# Untyped, because a kernel calls an intrinsic without its first parameter, the typing context.
_intrinsic: Any = extending.intrinsic


def _emit_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]])


def _emit_load(builder: Any, pointer: Any, llvm_type: ir.VectorType) -> Any:
    return builder.load(builder.bitcast(pointer, llvm_type.as_pointer()), align=1)


def _emit_indirect_loads(
    context: Any, builder: Any, signature: Any, args: Any, count: int
) -> list[Any]:
    """Load ``count`` int16 tile vectors, for the arguments ``array, base, offsets, first``."""
    origin = _emit_pointer(context, builder, signature, args)
    table = context.make_array(signature.args[2])(context, builder, args[2]).data
    table = builder.gep(table, [args[3]])
    offsets = (builder.load(builder.gep(table, [_INT32(index)])) for index in range(count))
    pointers = (builder.gep(origin, [offset]) for offset in offsets)
    return [_emit_load(builder, pointer, _INT16_TILE_VECTOR) for pointer in pointers]


def _emit_call(builder: Any, name: str, return_type: Any, *args: Any) -> Any:
    function_type = ir.FunctionType(return_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _emit_call(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, c)


def _emit_shuffle(builder: Any, a: Any, b: Any, lanes: Iterable[int]) -> Any:
    indices = list(lanes)
    return builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(indices))(indices))


def _emit_splat(builder: Any, value: Any, lane_count: int = LANES) -> Any:
    undefined = ir.VectorType(value.type, lane_count)(ir.Undefined)
    first_lane = builder.insert_element(undefined, value, _INT32(0))
    return _emit_shuffle(builder, first_lane, first_lane, [0] * lane_count)


def _emit_reduction(builder: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for shift in (LANES >> level for level in range(1, LANES.bit_length())):
        swapped = _emit_shuffle(builder, value, value, (lane ^ shift for lane in range(LANES)))
        value = combine(value, swapped)
    return builder.extract_element(value, _INT32(0))


def _emit_select(builder: Any, a: Any, operator: str, b: Any) -> Any:
    """Select ``a`` where ``a <operator> b``, else ``b``. A NaN in ``a`` is thus ignored."""
    return builder.select(builder.fcmp_ordered(operator, a, b), a, b)


@_intrinsic
def empty(_: Any, shape: Any, dtype: Any) -> Any:
    """Like ``np.empty``, which Numba would compile as one more function for each signature."""
    is_tuple = isinstance(shape, types.BaseTuple)
    array_type = types.Array(dtype.dtype, len(shape) if is_tuple else 1, "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lengths = cgutils.unpack_tuple(builder, args[0]) if is_tuple else [args[0]]
        item_size = cgutils.intp_t(array_type.dtype.bitwidth // 8)
        *strides, byte_count = accumulate(lengths[::-1], builder.mul, initial=item_size)
        meminfo = context.nrt.meminfo_alloc_aligned(builder, byte_count, 64)
        cgutils.guard_memory_error(context, builder, meminfo)
        array = context.make_array(array_type)(context, builder)
        data = builder.bitcast(context.nrt.meminfo_data(builder, meminfo), array.data.type)
        layout = {"shape": lengths, "strides": strides[::-1], "itemsize": item_size}
        context.populate_array(array, data=data, meminfo=meminfo, **layout)
        return array._getvalue()

    shape_type = types.UniTuple(types.intp, len(shape)) if is_tuple else types.intp
    return array_type(shape_type, dtype), emit


@_intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Load ``array.flat[offset : offset + LANES]``. Unsigned integers are converted to float32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _emit_pointer(context, builder, signature, args)
        llvm_type = ir.VectorType(context.get_data_type(array.dtype), LANES)
        values = _emit_load(builder, pointer, llvm_type)
        if array.dtype == types.float32:
            return values
        return builder.sitofp(builder.zext(values, _INT32_VECTOR), _FLOAT_VECTOR)

    return _vector(array, types.intp), emit


def _make_load(vector_type: _VectorType) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _emit_pointer(context, builder, signature, args)
        return _emit_load(builder, pointer, vector_type.llvm_type)

    return _intrinsic(lambda _, array, offset: (vector_type(array, types.intp), emit))


#: Load ``INT16_LANES`` values of an int16 array.
load_int16 = _make_load(_int16_vector)
#: Load ``WIDE_LANES`` values of a float32 array.
load_wide = _make_load(_wide_vector)
#: Load ``TILE_LANES`` values of a float32 array.
load_tile = _make_load(_tile_vector)


@_intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Store a vector of any type, starting at ``array.flat[offset]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _emit_pointer(context, builder, signature, args)
        builder.store(args[2], builder.bitcast(pointer, value.llvm_type.as_pointer()), align=1)

    return types.void(array, types.intp, value), emit


def _make_broadcast(vector_type: _VectorType) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_emit_pointer(context, builder, signature, args))
        return _emit_splat(builder, value, vector_type.llvm_type.count)

    return _intrinsic(lambda _, array, offset: (vector_type(array, types.intp), emit))


#: Load ``array.flat[offset]`` into every lane of a vector, or of a tile vector.
broadcast, broadcast_tile = _make_broadcast(_vector), _make_broadcast(_tile_vector)


@_intrinsic
def subtract_boxes(_: Any, integral: Any, base: Any, offsets: Any, first: Any, weight: Any) -> Any:
    """Return ``weight * second_box - first_box`` of an int16 integral image, as a tile vector.

    The corners start at ``base + offsets.flat[first : first + 8]``. The sums may wrap around, but
    the result must fit into 16 bits.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        corners = _emit_indirect_loads(context, builder, signature, args, 8)
        first_box, second_box = (
            builder.add(builder.sub(a, b), builder.sub(d, c)) for a, b, c, d in batched(corners, 4)
        )
        product = builder.mul(second_box, _emit_splat(builder, args[4], TILE_LANES))
        return builder.sitofp(builder.sub(product, first_box), _tile_vector.llvm_type)

    return _tile_vector(integral, types.intp, offsets, types.intp, types.int16), emit


@_intrinsic
def transpose(
    _: Any, array: Any, base: Any, row_offsets: Any, first_row: Any, out: Any, out_offset: Any
) -> Any:
    """Store the transpose of a square of int16 tile vectors, starting at ``out.flat[out_offset]``.

    The vectors start at ``base + row_offsets.flat[first_row : first_row + TILE_LANES]``.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows = _emit_indirect_loads(context, builder, signature, args, TILE_LANES)
        # Each step is one x86 instruction per row. Three interleave rows within their halves, which
        # transposes the 8x8 quadrants; the last exchanges two quadrants.
        interleaved = [lane // 2 % 4 + lane // 8 * 8 + lane % 2 * 16 for lane in range(16)]
        for _ in range(3):
            rows = [
                _emit_shuffle(builder, rows[row], rows[row + 4], (n + shift for n in interleaved))
                for row in (0, 1, 2, 3, 8, 9, 10, 11)
                for shift in (0, 4)
            ]
        rows = [
            _emit_shuffle(
                builder, rows[row], rows[row + 8], (n + n // 8 * 8 + shift for n in range(16))
            )
            for shift in (0, 8)
            for row in range(8)
        ]
        data = context.make_array(out)(context, builder, args[4]).data
        target = builder.bitcast(builder.gep(data, [args[5]]), _INT16_TILE_VECTOR.as_pointer())
        for index, row in enumerate(rows):
            builder.store(row, builder.gep(target, [_INT32(index)]), align=1)

    return types.void(array, types.intp, row_offsets, types.intp, out, types.intp), emit


@_intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Prefetch the cache line of ``array.flat[offset]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _emit_pointer(context, builder, signature, args)
        pointer = builder.bitcast(pointer, cgutils.voidptr_t)
        _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *map(_INT32, (0, 3, 1)))

    return types.void(array, types.intp), emit


@_intrinsic
def add_byte_products(_: Any, array: Any, offset: Any, weights: Any, total: Any) -> Any:
    """Add to each int16 lane of ``total`` the dot product of two byte pairs (``pmaddubsw``).

    The signed pair is that lane of ``weights``. The unsigned pair is ``array.flat[offset]``, from
    :func:`pack_byte_pairs`. The dot product must fit into 16 bits; ``total`` may wrap around.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = builder.load(_emit_pointer(context, builder, signature, args))
        pairs = builder.bitcast(_emit_splat(builder, word, INT16_LANES // 2), _INT16_VECTOR)
        return builder.add(args[3], _emit_byte_products(builder, pairs, args[2]))

    return _int16_vector(array, types.intp, _int16_vector, _int16_vector), emit


def _emit_byte_products(builder: Any, pairs: Any, weights: Any) -> Any:
    if not _REGISTER_BITS:
        shift = _INT16_VECTOR([8] * INT16_LANES)
        low = builder.lshr(builder.shl(pairs, shift), shift)
        low = builder.mul(low, builder.ashr(builder.shl(weights, shift), shift))
        high = builder.mul(builder.lshr(pairs, shift), builder.ashr(weights, shift))
        return builder.add(low, high)
    is_avx512 = _REGISTER_BITS == 512
    name = "llvm.x86.avx512.pmaddubs.w.512" if is_avx512 else "llvm.x86.avx2.pmadd.ub.sw"
    half = INT16_LANES // 2
    byte_type = ir.VectorType(ir.IntType(8), INT16_LANES)
    product_type = ir.VectorType(_INT16_VECTOR.element, half)
    products = []
    for lanes in range(half), range(half, INT16_LANES):
        halves = (_emit_shuffle(builder, value, value, lanes) for value in (pairs, weights))
        operands = (builder.bitcast(value, byte_type) for value in halves)
        products.append(_emit_call(builder, name, product_type, *operands))
    return _emit_shuffle(builder, products[0], products[1], range(INT16_LANES))


def _emit_byte_pairs(builder: Any, low: Any, high: Any) -> Any:
    low, high = builder.fptosi(low, _INT32_VECTOR), builder.fptosi(high, _INT32_VECTOR)
    pairs = builder.or_(low, builder.shl(high, _INT32_VECTOR([8] * LANES)))
    # Each pair is stored twice: a plain load broadcasts 32 bits, while 16 bits need a shuffle.
    pairs = builder.or_(pairs, builder.shl(pairs, _INT32_VECTOR([16] * LANES)))
    return builder.bitcast(pairs, _FLOAT_VECTOR)


def _emit_exp2(builder: Any, power: Any) -> Any:
    power = _emit_select(builder, power, ">", _FLOAT_VECTOR([-120.0] * LANES))
    integer = builder.fptosi(builder.fsub(power, _FLOAT_VECTOR([0.5] * LANES)), _INT32_VECTOR)
    fraction = builder.fsub(power, builder.sitofp(integer, _FLOAT_VECTOR))
    series = _FLOAT_VECTOR(None)
    for order in range(6, -1, -1):
        coefficient = math.log(2) ** order / math.factorial(order)
        series = _emit_fma(builder, series, fraction, _FLOAT_VECTOR([coefficient] * LANES))
    biased_exponent = builder.add(integer, _INT32_VECTOR([127] * LANES))
    scale = builder.shl(biased_exponent, _INT32_VECTOR([23] * LANES))
    return builder.fmul(series, builder.bitcast(scale, _FLOAT_VECTOR))


def _make_operation(signature: Any, emit: Callable[..., Any]) -> Any:
    """Return an intrinsic of one to three operands, which ``emit(builder, *operands)`` lowers.

    If the first operand is a tile vector, so is every vector of ``signature``. That needs an
    ``emit`` without constants of ``LANES`` values.
    """

    def specialize(first: Any) -> Any:
        result, *operands = (
            _tile_vector if (item, first) == (_vector, _tile_vector) else item
            for item in (signature.return_type, *signature.args)
        )
        return result(*operands), lambda _context, builder, _signature, args: emit(builder, *args)

    typers = (
        lambda _, a: specialize(a),
        lambda _, a, b: specialize(a),
        lambda _, a, b, c: specialize(a),
    )
    return _intrinsic(typers[len(signature.args) - 1])


def _make_comparison(operator: str) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered(operator, a, b), ir.IntType(a.type.count))
        return builder.zext(mask, ir.IntType(64))

    return _make_operation(types.int64(_vector, _vector), emit)


_UNARY = _vector(_vector)
_BINARY = _vector(_vector, _vector)
_REDUCTION = types.float32(_vector)

#: Copy a scalar into every lane.
splat = _make_operation(_vector(types.float32), _emit_splat)
splat_tile = _make_operation(
    _tile_vector(types.float32), partial(_emit_splat, lane_count=TILE_LANES)
)
add = _make_operation(_BINARY, lambda builder, a, b: builder.fadd(a, b))
subtract = _make_operation(_BINARY, lambda builder, a, b: builder.fsub(a, b))
multiply = _make_operation(_BINARY, lambda builder, a, b: builder.fmul(a, b))
maximum = _make_operation(_BINARY, lambda builder, a, b: _emit_select(builder, a, ">", b))
minimum = _make_operation(_BINARY, lambda builder, a, b: _emit_select(builder, a, "<", b))

#: ``a * b + c``.
fma = _make_operation(_vector(_vector, _vector, _vector), _emit_fma)

#: ``a * b + c`` for a scalar ``a`` and two wide vectors.
fma_wide = _make_operation(
    _wide_vector(types.float32, _wide_vector, _wide_vector),
    lambda builder, a, b, c: _emit_fma(builder, _emit_splat(builder, a, WIDE_LANES), b, c),
)

#: ``2**a`` for ``a <= 0``, with a relative error of 3e-7.
exp2 = _make_operation(_UNARY, _emit_exp2)

#: Round towards zero.
truncate = _make_operation(
    _UNARY, lambda builder, a: builder.sitofp(builder.fptosi(a, _INT32_VECTOR), _FLOAT_VECTOR)
)

#: Truncate two vectors of values from 0 to 255, and pack them for ``add_byte_products``.
pack_byte_pairs = _make_operation(_BINARY, _emit_byte_pairs)

#: 1 in the lanes where ``a < b``, else 0.
less = _make_operation(
    _BINARY, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), a.type)
)

#: The sum and the minimum of a vector's lanes.
reduce_sum = _make_operation(
    _REDUCTION, lambda builder, a: _emit_reduction(builder, a, builder.fadd)
)
reduce_min = _make_operation(
    _REDUCTION,
    lambda builder, a: _emit_reduction(builder, a, lambda x, y: _emit_select(builder, x, "<", y)),
)

#: An int64 mask whose bit ``i`` is the result of the comparison in lane ``i``.
greater_equal = _make_comparison(">=")
not_equal = _make_comparison("!=")

#: The index of the lowest set bit, or 64 for zero.
count_trailing_zeros = _make_operation(
    types.int64(types.int64), lambda builder, mask: builder.cttz(mask, ir.IntType(1)(0))
)
count_bits = _make_operation(types.int64(types.int64), lambda builder, mask: builder.ctpop(mask))
