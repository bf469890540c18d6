"""Expression graphs: trace a scalar formula once, derive its adjoint, and emit either as code.

A formula is a Python function that applies ``+`` and ``*`` to its arguments and to floats.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, Self

type Formula = Callable[[list[Expression]], Sequence[Expression]]


class Emitter[Value](Protocol):
    """A back end's arithmetic."""

    def emit_constant(self, value: float) -> Value: ...

    def emit_product(self, left: Value, right: Value) -> Value: ...

    def emit_sum(self, left: Value, right: Value) -> Value: ...

    def emit_fma(self, left: Value, right: Value, addend: Value) -> Value: ...


class Expression:
    """A node: an "input", a "constant" ``value``, or the "sum" or "product" of two ``operands``."""

    def __init__(self, kind: str, operands: tuple[Expression, ...] = (), value: float = 0) -> None:
        self.kind = kind
        self.operands = operands
        self.value = value

    def __add__(self, other: Expression | float) -> Expression:
        return self if other == 0 else Expression("sum", (self, _as_expression(other)))

    def __mul__(self, other: Expression | float) -> Expression:
        return self if other == 1 else Expression("product", (self, _as_expression(other)))

    __radd__ = __add__
    __rmul__ = __mul__


class Graph(NamedTuple):
    """``schedule`` lists nodes in an order of evaluation that keeps few values live."""

    inputs: list[Expression]
    outputs: list[Expression]
    schedule: list[Expression]

    @classmethod
    def trace(cls, formula: Formula, input_count: int) -> Self:
        inputs = [Expression("input") for _ in range(input_count)]
        outputs = list(formula(inputs))
        return cls(inputs, outputs, outputs)

    def derive_adjoint(self) -> Graph:
        """The graph from the inputs and the outputs' gradients to the inputs' gradients."""
        seeds = [Expression("input") for _ in self.outputs]
        gradients: dict[Expression, Expression] = {}
        schedule = []

        def accumulate(node: Expression, term: Expression) -> None:
            if node.kind != "constant":
                gradients[node] = gradients[node] + term if node in gradients else term
                schedule.append(gradients[node])

        for output, seed in zip(self.outputs, seeds, strict=True):
            accumulate(output, seed)
        for node in reversed(_sort_nodes(self.schedule)):
            for operand, other in zip(node.operands, node.operands[::-1], strict=True):
                gradient = gradients[node]
                accumulate(operand, gradient * other if node.kind == "product" else gradient)
        outputs = [gradients.get(node, Expression("constant")) for node in self.inputs]
        return Graph(self.inputs + seeds, outputs, schedule + outputs)

    def emit[Value](self, emitter: Emitter[Value], inputs: Sequence[Value]) -> list[Value]:
        """The outputs. A sum whose second operand is a product becomes a fused multiply-add."""
        values = dict(zip(self.inputs, inputs, strict=True))

        def emit_node(node: Expression) -> Value:
            if node in values:
                return values[node]
            if node.kind == "constant":
                return emitter.emit_constant(node.value)
            left, right = node.operands
            if node.kind == "product":
                values[node] = emitter.emit_product(emit_node(left), emit_node(right))
            elif right.kind == "product" and right not in values:
                first, second = map(emit_node, right.operands)
                values[node] = emitter.emit_fma(first, second, emit_node(left))
            else:
                values[node] = emitter.emit_sum(emit_node(left), emit_node(right))
            return values[node]

        for node in self.schedule:
            emit_node(node)
        return list(map(emit_node, self.outputs))


def _as_expression(value: Expression | float) -> Expression:
    return value if isinstance(value, Expression) else Expression("constant", value=value)


def _sort_nodes(roots: Sequence[Expression]) -> list[Expression]:
    """The nodes that ``roots`` depend on, each after its operands."""
    visited: dict[Expression, None] = {}

    def visit(node: Expression) -> None:
        if node not in visited:
            for operand in node.operands:
                visit(operand)
            visited[node] = None

    for root in roots:
        visit(root)
    return list(visited)
