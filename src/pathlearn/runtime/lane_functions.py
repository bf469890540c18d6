"""Functions of `Lanes` values. Comparisons give floats, so that they multiply and add."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_cached
from pathlearn.runtime.lanes import define_intrinsic, emit_shuffle, load_vector


def _emit_maximum(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@define_intrinsic
def indicate_greater(_: Any, first: Any, second: Any) -> Any:
    """1 in each lane where ``first > second``, and 0 elsewhere."""

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector_type = args[0].type
        is_greater = builder.fcmp_ordered(">", *args)
        return builder.select(is_greater, vector_type([1.0] * first.count), vector_type(None))

    return first(first, first), emit_code


@define_intrinsic
def compute_maximum(_: Any, first: Any, second: Any) -> Any:
    """The larger value in each lane."""
    return first(first, first), lambda context, builder, _, args: _emit_maximum(builder, *args)


@define_intrinsic
def broadcast_maximum(_: Any, lanes: Any) -> Any:
    """The largest of all lanes, in every lane. Their count must be a power of two."""

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        result = args[0]
        for bit in range(lanes.count.bit_length() - 1):
            partners = [lane ^ (1 << bit) for lane in range(lanes.count)]
            result = _emit_maximum(builder, result, emit_shuffle(builder, result, result, partners))
        return result

    return lanes(lanes), emit_code


@define_intrinsic
def is_any_greater(_: Any, first: Any, second: Any) -> Any:
    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(first.count))
        return cgutils.is_not_null(builder, mask)

    return types.boolean(first, first), emit_code


@define_intrinsic
def is_any_nan(_: Any, lanes: Any) -> Any:
    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        is_nan = builder.fcmp_unordered("uno", args[0], args[0])
        return cgutils.is_not_null(builder, builder.bitcast(is_nan, ir.IntType(lanes.count)))

    return types.boolean(lanes), emit_code


def _define_unary_function(llvm_name: str) -> Callable[..., Any]:
    def apply_function(_: Any, lanes: Any) -> Any:
        def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
            function_type = ir.FunctionType(args[0].type, [args[0].type])
            name = f"llvm.{llvm_name}.v{lanes.count}f{lanes.dtype.bitwidth}"
            function = cgutils.get_or_insert_function(builder.module, function_type, name)
            return builder.call(function, args)

        return lanes(lanes), emit_code

    return define_intrinsic(apply_function)


compute_sqrt = _define_unary_function("sqrt")
compute_abs = _define_unary_function("fabs")


@compile_cached
def are_all_finite(values: Array) -> bool:
    """For a contiguous array; it is several times as fast as ``np.isfinite(values).all()``."""
    vector_size = values.size // 32 * 32
    for index in range(vector_size, values.size):
        if not np.isfinite(values.flat[index]):
            return False
    if not vector_size:
        return True
    total = load_vector(values, 0, 32) * 0.0
    for index in range(32, vector_size, 32):
        total = total + load_vector(values, index, 32) * 0.0
    return not is_any_nan(total)
