"""The arithmetic of one step of a signature, for every back end.

A step with increment ``z`` turns level ``m`` into, by Chen's identity and Horner's rule,

    S^m + (S^(m-1) + ... (S^1 + z / m) z / (m - 1) ...) z / 1.

So a word passes its children one *carry*, the partial Horner sum, for every level above its own.
The carries of the empty word are ``1 / k``.
"""

from collections.abc import Sequence
from functools import cache

from pathlearn.runtime.graph import Expression, Graph


def advance_term(
    previous: Expression, z: Expression, carries: Sequence[Expression | float]
) -> list[Expression]:
    """A term's new value, then its carries; ``z`` is the increment of its word's last letter."""
    sums = [previous + z * carry for carry in carries]
    return [total * (1 / max(k, 1)) for k, total in enumerate(sums)]


@cache
def trace_term(carry_count: int) -> Graph:
    """`advance_term`, with the inputs (previous, z, *carries)."""
    return Graph.trace(
        lambda inputs: advance_term(inputs[0], inputs[1], inputs[2:]), carry_count + 2
    )
