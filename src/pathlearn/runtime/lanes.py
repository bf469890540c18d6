"""SIMD values for Numba kernels, with one path in each lane.

A recurrence along time does not vectorize, but a batch of them does. A ``Lanes`` value is an LLVM
vector, which LLVM splits into one or more machine registers.
"""

import operator
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from math import factorial, isqrt, log
from typing import Any, NamedTuple

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_inline_allocating

FMA_FLAGS = ("contract",)  # Enables fused multiply-add, and no other fastmath optimization.
_CACHE_LINE_BYTES = 64


def define_intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's ``intrinsic``, with constant arguments typed as literals so that loops can unroll."""
    compiled: Callable[..., Any] = extending.intrinsic(prefer_literal=True)(definition)
    return compiled


class Registers(NamedTuple):
    """The size of one vector register, and the number of registers."""

    n_bytes: int
    available: int


@cache
def get_registers() -> Registers:
    """The vector registers of the processor that Numba compiles for."""
    features = config.CPU_FEATURES
    if features is None:
        features = llvmlite.binding.get_host_cpu_features().flatten()
    feature_list = features.split(",")
    if "+avx512f" in feature_list:
        return Registers(64, 32)
    if "+avx" in feature_list:
        return Registers(32, 16)
    return Registers(16, 32 if platform.machine().lower() in ("arm64", "aarch64") else 16)


def get_lane_count(array: Array) -> int:
    """The number of elements of ``array`` that fit in one vector register."""
    return get_registers().n_bytes // array.itemsize


class Lanes(types.Type):  # type: ignore[misc]
    """The Numba type of a SIMD vector of ``count`` floats."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def emit_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, start: Any, pointee_type: Any
) -> Any:
    """Emit a pointer to a ``pointee_type`` at ``array.flat[start]``."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), pointee_type.as_pointer())


def emit_shuffle(builder: Any, first: Any, second: Any, indices: Any) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), list(indices))
    return builder.shuffle_vector(first, second, mask)


def emit_broadcast(builder: Any, scalar: Any, vector_type: Any) -> Any:
    """Emit a vector of ``vector_type`` with ``scalar`` in every lane."""
    first_lane = builder.insert_element(vector_type(None), scalar, ir.IntType(32)(0))
    return emit_shuffle(builder, first_lane, first_lane, [0] * vector_type.count)


@contextmanager
def emit_rolled_loop(builder: Any, count: Any) -> Iterator[Any]:
    """Emit a loop that LLVM does not unroll, for a long body that may run only once."""
    with cgutils.for_range(builder, count) as loop:
        yield loop.index
        last_block = builder.block
    module = builder.module
    # LLVM requires the first operand of loop metadata to be the node itself.
    metadata = ir.MDValue(module, [], str(len(module.metadata)))
    metadata.operands = metadata, module.add_metadata(["llvm.loop.unroll.disable"])
    last_block.terminator.set_metadata("llvm.loop", metadata)


def _emit_split(builder: Any, vector: Any, width: int) -> list[Any]:
    starts = range(0, vector.type.count, width)
    return [emit_shuffle(builder, vector, vector, range(start, start + width)) for start in starts]


def _emit_concatenation(builder: Any, parts: list[Any]) -> Any:
    """Concatenate vectors of equal size; ``len(parts)`` must be a power of two."""
    while len(parts) > 1:
        indices = range(2 * parts[0].type.count)
        parts = [
            emit_shuffle(builder, a, b, indices)
            for a, b in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


@define_intrinsic
def load_vector(_: Any, array: Any, start: Any, count: Any) -> Any:
    """``array.flat[start : start + count]``, unchecked; ``count`` is a compile-time constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    lanes = Lanes(array.dtype, count.literal_value)

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector_type = context.get_value_type(lanes)
        source = emit_pointer(context, builder, array, args[0], args[1], vector_type)
        return builder.load(source, align=1)

    return lanes(array, types.intp, count), emit_code


@define_intrinsic
def store_vector(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Write ``lanes`` to ``array.flat[start:]``, unchecked."""

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        target = emit_pointer(context, builder, array, args[0], args[1], args[2].type)
        builder.store(args[2], target, align=1)

    return types.void(array, types.intp, lanes), emit_code


@define_intrinsic
def load_rows(_: Any, array: Any, starts: Any, offset: Any, width: Any) -> Any:
    """A square tile, whose row ``i`` is the ``width`` elements from ``starts[i] + offset``."""
    if not isinstance(width, types.IntegerLiteral):
        return None

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = _emit_row_pointers(context, builder, signature, args, width.literal_value)
        return _emit_concatenation(builder, [builder.load(pointer, align=1) for _, pointer in rows])

    return Lanes(array.dtype, width.literal_value**2)(array, starts, types.intp, width), emit_code


@define_intrinsic
def store_rows(_: Any, array: Any, starts: Any, offset: Any, tile: Any) -> Any:
    """The inverse of `load_rows`. Rows whose start is negative are skipped."""
    width = isqrt(tile.count)

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows = _emit_row_pointers(context, builder, signature, args, width)
        for (start, pointer), row in zip(rows, _emit_split(builder, args[3], width), strict=True):
            with builder.if_then(builder.icmp_signed(">=", start, start.type(0)), likely=True):
                builder.store(row, pointer, align=1)

    return types.void(array, starts, types.intp, tile), emit_code


@define_intrinsic
def prefetch_rows(_: Any, array: Any, starts: Any, offset: Any, width: Any) -> Any:
    """Prefetch the elements that `load_rows` would read. Out-of-bounds addresses are safe."""
    if not isinstance(width, types.IntegerLiteral):
        return None

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        int32 = ir.IntType(32)
        byte_pointer = ir.IntType(8).as_pointer()
        function_type = ir.FunctionType(ir.VoidType(), [byte_pointer, int32, int32, int32])
        prefetch = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        rows = _emit_row_pointers(context, builder, signature, args, width.literal_value)
        for _, pointer in rows:
            address = builder.bitcast(pointer, byte_pointer)
            # The flags select a read, the highest temporal locality and the data cache.
            builder.call(prefetch, [address, int32(0), int32(3), int32(1)])

    return types.void(array, starts, types.intp, width), emit_code


def _emit_row_pointers(
    context: Any, builder: Any, signature: Any, args: Any, width: int
) -> list[Any]:
    """``(starts[i], pointer to array.flat[starts[i] + offset])`` for each row ``i`` of a tile."""
    array, starts = signature.args[:2]
    vector_type = ir.VectorType(context.get_value_type(array.dtype), width)
    rows = []
    for lane in range(width):
        start_pointer = emit_pointer(
            context, builder, starts, args[1], args[2].type(lane), args[2].type
        )
        start = builder.load(start_pointer)
        index = builder.add(start, args[2])
        rows.append((start, emit_pointer(context, builder, array, args[0], index, vector_type)))
    return rows


@define_intrinsic
def load_square(_: Any, array: Any, start: Any, width: Any) -> Any:
    """``width`` registers from ``array.flat[start:]``, transposed into a tile of rows."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    tile = Lanes(array.dtype, width.literal_value**2)

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        source = emit_pointer(
            context, builder, array, args[0], args[1], context.get_value_type(tile)
        )
        return _emit_transpose(builder, builder.load(source, align=1))

    return tile(array, types.intp, width), emit_code


@define_intrinsic
def store_square(_: Any, array: Any, start: Any, tile: Any) -> Any:
    """The inverse of `load_square`."""

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> None:
        target = emit_pointer(context, builder, array, args[0], args[1], args[2].type)
        builder.store(_emit_transpose(builder, args[2]), target, align=1)

    return types.void(array, types.intp, tile), emit_code


def _emit_transpose(builder: Any, tile: Any) -> Any:
    """Interleave within 128-bit blocks, which is cheap on all targets, then swap whole blocks."""
    width = isqrt(tile.type.count)
    rows = _emit_split(builder, tile, width)
    block_size = 2 if isinstance(tile.type.element, ir.DoubleType) else 4
    for size, span, stride in ((1, block_size, 1), (block_size, width, block_size)):
        count = span // size
        low_mask = [
            base + index * size + operand_offset + element
            for base in range(0, width, span)
            for index in range(count // 2)
            for operand_offset in (0, width)
            for element in range(size)
        ]
        masks = low_mask, [index + span // 2 for index in low_mask]
        for _round in range(count.bit_length() - 1):  # log2(count) perfect shuffles transpose.
            for first in (row for row in range(width) if row // stride % count == 0):
                group = slice(first, first + count * stride, stride)
                pairs = zip(rows[group][: count // 2], rows[group][count // 2 :], strict=True)
                rows[group] = [
                    emit_shuffle(builder, a, b, mask) for a, b in pairs for mask in masks
                ]
    return _emit_concatenation(builder, rows)


@define_intrinsic
def zeros_like(_: Any, lanes: Any) -> Any:
    return lanes(lanes), lambda context, *_: context.get_value_type(lanes)(None)


@define_intrinsic
def compute_hinge(_: Any, scalar: Any, knots: Any) -> Any:
    """``max(scalar - knots, 0)`` in each lane, propagating NaN."""

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        zeros = args[1].type(None)
        difference = builder.fsub(emit_broadcast(builder, args[0], zeros.type), args[1])
        return builder.select(builder.fcmp_ordered(">", zeros, difference), zeros, difference)

    return knots(knots.dtype, knots), emit_code


@define_intrinsic
def compute_exp2(_: Any, lanes: Any) -> Any:
    """``2^x`` for ``x <= 0``. It is 0 so far below rounding that products would be subnormal."""
    bit_count = lanes.dtype.bitwidth
    mantissa_bits, bias, min_exponent, degree = (
        (52, 1023, -1000, 12) if bit_count == 64 else (23, 127, -24, 6)
    )

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def make_constant(value: float) -> Any:
            return args[0].type([value] * lanes.count)

        integer_type = ir.VectorType(ir.IntType(bit_count), lanes.count)
        is_significant = builder.fcmp_ordered(">", args[0], make_constant(min_exponent))
        x = args[0]
        # Adding this rounds x to an integer n, leaving the biased exponent of 2^n in the low bits.
        rounding_constant = make_constant(1.5 * 2**mantissa_bits + bias)
        shifted = builder.fadd(x, rounding_constant)
        fraction = builder.fsub(x, builder.fsub(shifted, rounding_constant))
        # Horner's rule on the Taylor series of 2^fraction.
        polynomial, *coefficients = (
            make_constant(log(2) ** k / factorial(k)) for k in range(degree, -1, -1)
        )
        for coefficient in coefficients:
            product = builder.fmul(polynomial, fraction, flags=FMA_FLAGS)
            polynomial = builder.fadd(product, coefficient, flags=FMA_FLAGS)
        power = builder.shl(
            builder.bitcast(shifted, integer_type), integer_type([mantissa_bits] * lanes.count)
        )
        result = builder.fmul(polynomial, builder.bitcast(power, x.type))
        return builder.select(is_significant, result, make_constant(0))

    return lanes(lanes), emit_code


def _define_operator(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Overload ``operation`` for ``Lanes``. A scalar right operand is broadcast."""

    @define_intrinsic
    def apply_operator(_: Any, left: Any, right: Any) -> Any:
        def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
            other = args[1] if right == left else emit_broadcast(builder, args[1], args[0].type)
            return getattr(builder, instruction)(args[0], other, flags=FMA_FLAGS)

        return left(left, left if right == left else left.dtype), emit_code

    # No annotations: Numba requires this signature to equal the lambda's.
    @overload(operation)
    def select_implementation(left, right):  # type: ignore[no-untyped-def]
        if not isinstance(left, Lanes):
            return None
        return lambda left, right: apply_operator(left, right)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@compile_inline_allocating
def allocate_aligned(size: int, prototype: Array) -> Array:
    """An uninitialized array aligned to a cache line, so that no vector access spans two lines."""
    buffer = np.empty(size + _CACHE_LINE_BYTES, prototype.dtype)
    padding = (-np.int64(buffer.ctypes.data) % _CACHE_LINE_BYTES) // prototype.itemsize
    return buffer[padding : padding + size]
