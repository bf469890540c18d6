"""The signature kernel's recurrence: one cell of the grid formed by two paths' steps.

Let ``c`` be the inner product of the steps ``u`` of x and ``v`` of y. The row state is
``A_n = <S(x) u^n, S(y)>``, and each column's state is ``B_n = <S(x), S(y) v^n>``, where ``B_0`` is
the kernel of the two prefixes. Multiplying ``S(y)`` by ``exp(v)`` gives

    A_n <- sum_(k < n) A_(n-k) c^k / k! + (B_0 + sum_j B_j n! / (n + j)!) c^n / n!

and likewise for ``B``. Truncating at ``n + j = order`` gives exactly the inner product of the
"signatures" whose exponentials are truncated at that order. With a separate state for each level of
``S``, the same recursion gives each level of the truncated kernel exactly.
"""

from functools import cache, partial
from math import factorial
from typing import Any

from pathlearn.runtime.graph import Expression, Graph

type StateKey = tuple[int, int]
"""The power ``n``, and the level of the signature that it multiplies (0 if levels are summed)."""
type State = dict[StateKey, Expression]


def list_state_keys(order: int, by_level: bool) -> list[StateKey]:
    """The keys of a column's state, those of power 0 first. A row's state omits power 0."""
    if not by_level:
        return [(power, 0) for power in range(order + 1)]
    return [(n, level) for n in range(order + 1) for level in range(order - n + 1) if n or level]


def estimate_cell_cost(order: int, by_level: bool) -> int:
    """The number of vector operations for one cell."""
    # A state's update has a term for each unit of its power and of its level, or ``order`` terms.
    term_count = order * (order + 1) * (order + 2) // 3 if by_level else order * (order + 1)
    return 2 * term_count + 8


def advance_cell(order: int, by_level: bool, inputs: list[Expression]) -> list[Expression]:
    """From the column's state, the row's state and ``c``, to the two new states."""
    column_keys = list_state_keys(order, by_level)
    row_keys = [key for key in column_keys if key[0]]
    column = dict(zip(column_keys, inputs, strict=False))
    row = dict(zip(row_keys, inputs[len(column_keys) : -1], strict=True))
    c_powers = {1: inputs[-1]}  # c^k / k!
    for k in range(2, order + 1):
        c_powers[k] = c_powers[k - 1] * (inputs[-1] * (1 / k))

    def update_state(state: State, other_state: State, power: int, level: int) -> Any:
        corner = column.get((0, level), 1.0)
        for j in range(1, 1 + (level if by_level else order - power)):
            ratio = factorial(power) / factorial(power + j)
            corner = corner + other_state[j, level - j if by_level else 0] * ratio
        if not power:
            return corner
        total = state[power, level]
        for k in range(1, power):
            total = total + state[power - k, level] * c_powers[k]
        return total + c_powers[power] * corner

    return [
        *(update_state(column, row, *key) for key in column_keys),
        *(update_state(row, column, *key) for key in row_keys),
    ]


@cache
def trace_cell(order: int, by_level: bool) -> Graph:
    keys = list_state_keys(order, by_level)
    input_count = len(keys) + sum(power > 0 for power, _ in keys) + 1
    return Graph.trace(partial(advance_cell, order, by_level), input_count)
