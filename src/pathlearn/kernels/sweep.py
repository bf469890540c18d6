"""The signature kernel's inner loops: `cell` and its adjoint along one row, in SIMD lanes.

States have the layout [row or column, key, lane], products [column, lane], and the tape [row,
column, input of the cell, lane]. ``width``, ``order`` and ``by_level`` are compile-time constants.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils

from pathlearn.kernels.cell import list_state_keys, trace_cell
from pathlearn.runtime.lane_emitter import LaneEmitter
from pathlearn.runtime.lanes import define_intrinsic, emit_rolled_loop


@define_intrinsic
def sweep_row(
    _: Any,
    row_states: Any,
    row: Any,
    column_states: Any,
    products: Any,
    column_count: Any,
    tape: Any,
    width: Any,
    order: Any,
    by_level: Any,
) -> Any:
    """Advance ``row_states[row]`` and ``column_states[:column_count]`` across one row of cells.

    A non-empty ``tape`` receives the cells' inputs.
    """
    if not all(isinstance(constant, types.Literal) for constant in (width, order, by_level)):
        return None

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        sweep = _RowEmitter(context, builder, signature, args)

        def emit_cell(column: Any, states: list[Any], is_taped: bool) -> list[Any]:
            inputs = [*states, builder.load(sweep.emit_product_pointer(column))]
            if is_taped:
                for value, pointer in zip(inputs, sweep.emit_tape_pointers(column), strict=True):
                    builder.store(value, pointer)
            return sweep.graph.emit(sweep.lanes, inputs)

        tape_size = context.make_array(tape)(context, builder, args[5]).nitems
        with builder.if_else(cgutils.is_not_null(builder, tape_size)) as (taped, untaped):
            with taped:
                sweep.emit_loop(lambda column, states: emit_cell(column, states, True), False)
            with untaped:
                sweep.emit_loop(lambda column, states: emit_cell(column, states, False), False)

    arrays = row_states, types.intp, column_states, products, types.intp, tape
    return types.void(*arrays, width, order, by_level), emit_code


@define_intrinsic
def backpropagate_row(
    _: Any,
    row_adjoints: Any,
    row: Any,
    column_adjoints: Any,
    product_gradients: Any,
    column_count: Any,
    tape: Any,
    width: Any,
    order: Any,
    by_level: Any,
) -> Any:
    """The reverse of `sweep_row`, on the states' gradients. It writes those of the products."""
    if not all(isinstance(constant, types.Literal) for constant in (width, order, by_level)):
        return None

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        sweep = _RowEmitter(context, builder, signature, args)
        adjoint = sweep.graph.derive_adjoint()

        def emit_cell(column: Any, adjoints: list[Any]) -> list[Any]:
            inputs = list(map(builder.load, sweep.emit_tape_pointers(column)))
            *state_gradients, product_gradient = adjoint.emit(sweep.lanes, inputs + adjoints)
            builder.store(product_gradient, sweep.emit_product_pointer(column))
            return state_gradients

        sweep.emit_loop(emit_cell, True)

    arrays = row_adjoints, types.intp, column_adjoints, product_gradients, types.intp, tape
    return types.void(*arrays, width, order, by_level), emit_code


class _RowEmitter:
    """The addresses and the loop that both directions share."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        width, order, by_level = (constant.literal_value for constant in signature.args[6:])
        self.graph = trace_cell(order, bool(by_level))
        self.lanes = LaneEmitter(context, builder, signature.args[0], width)
        self._builder = builder
        self._keys = list_state_keys(order, bool(by_level))
        self._rows, self._row, self._columns, self._products, self._count, self._tape = args[:6]

    def emit_product_pointer(self, column: Any) -> Any:
        return self.lanes.emit_address(self._products, column)

    def emit_tape_pointers(self, column: Any) -> list[Any]:
        cell = self._builder.add(self._builder.mul(self._row, self._count), column)
        size = len(self.graph.inputs)
        return [self.lanes.emit_address(self._tape, cell, size, index) for index in range(size)]

    def emit_loop(
        self, emit_cell: Callable[[Any, list[Any]], list[Any]], is_reversed: bool
    ) -> None:
        """At each column, replace its state and the row's by ``emit_cell(column, both states)``."""
        builder, size = self._builder, len(self._keys)
        row_pointers = [
            self.lanes.emit_address(self._rows, self._row, size, index)
            for index, (power, _) in enumerate(self._keys)
            if power
        ]
        row_variables = [cgutils.alloca_once_value(builder, builder.load(p)) for p in row_pointers]
        last_column = builder.sub(self._count, self._count.type(1))
        with emit_rolled_loop(builder, self._count) as iteration:
            column = builder.sub(last_column, iteration) if is_reversed else iteration
            pointers = [
                self.lanes.emit_address(self._columns, column, size, index) for index in range(size)
            ]
            pointers += row_variables
            results = emit_cell(column, list(map(builder.load, pointers)))
            for result, pointer in zip(results, pointers, strict=True):
                builder.store(result, pointer)
        for variable, pointer in zip(row_variables, row_pointers, strict=True):
            builder.store(builder.load(variable), pointer)
