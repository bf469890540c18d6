"""Emit LLVM IR for arithmetic on lanes, and for arrays in lane layout."""

from typing import Any

from llvmlite import ir

from pathlearn.runtime.lanes import FMA_FLAGS, emit_pointer


class LaneEmitter:
    """An `Emitter` for vectors of ``width`` lanes. Arrays are indexed by vector."""

    def __init__(self, context: Any, builder: Any, array_type: Any, width: int) -> None:
        self.context = context
        self.builder = builder
        self.array_type = array_type
        self.width = width
        self.vector_type = ir.VectorType(context.get_value_type(array_type.dtype), width)

    def emit_address(self, array: Any, base: Any, stride: int = 1, offset: int = 0) -> Any:
        """A pointer to vector ``base * stride + offset`` of ``array``."""
        element_index = self.builder.mul(base, base.type(stride * self.width))
        pointer = emit_pointer(
            self.context, self.builder, self.array_type, array, element_index, self.vector_type
        )
        return self.builder.gep(pointer, [base.type(offset)])

    def load_vector(self, array: Any, base: Any, stride: int = 1, offset: int = 0) -> Any:
        """Vector ``base * stride + offset`` of ``array``."""
        return self.builder.load(self.emit_address(array, base, stride, offset))

    def emit_constant(self, value: float) -> Any:
        return self.vector_type([float(value)] * self.width)

    def emit_product(self, left: Any, right: Any) -> Any:
        return self.builder.fmul(left, right, flags=FMA_FLAGS)

    def emit_sum(self, left: Any, right: Any) -> Any:
        return self.builder.fadd(left, right, flags=FMA_FLAGS)

    def emit_fma(self, left: Any, right: Any, addend: Any) -> Any:
        """``left * right + addend``, where an ``addend`` of None is zero."""
        product = self.emit_product(left, right)
        return product if addend is None else self.emit_sum(addend, product)
