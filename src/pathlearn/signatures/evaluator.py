"""From flat paths to validated rows of terms, and back from the rows' gradient."""

from collections.abc import Callable

import numpy as np

from pathlearn.data.layout import locate_point
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array, compute_offsets
from pathlearn.runtime.lane_functions import are_all_finite
from pathlearn.runtime.lanes import get_registers
from pathlearn.runtime.memory import require_memory
from pathlearn.signatures.gradient import backpropagate_prefixes, backpropagate_signatures
from pathlearn.signatures.pieces import SignaturePlan
from pathlearn.signatures.program import Transform
from pathlearn.signatures.tables import get_program
from pathlearn.signatures.traversal import get_word_tree
from pathlearn.signatures.words import count_terms

MAX_TERMS_WITHOUT_MEMORY_CHECK = 2**17
_PRECHECK_MIN_TERMS = 200  # Above this, checking the input is negligible beside the kernel.
_PROGRAM_BYTES_PER_TERM = 64  # For each level, while a logarithm's instructions are built.


class SignatureEvaluator:
    """One call on the paths of ``lengths[i]`` points from ``values[starts[i]]``.

    ``letters`` is the result of `encode_words`, for a call that computes only those words.
    """

    def __init__(
        self,
        values: Array,
        starts: Array,
        lengths: Array,
        depth: int,
        stream: bool,
        transform: Transform | None,
        letters: list[int] | None,
        thread_count: int,
    ) -> None:
        self._stream, self._transform, self._input_shape = stream, transform, values.shape
        tree = None if letters is None else get_word_tree(tuple(letters))
        steps = lengths - 1
        self.term_count = len(tree.nodes) if tree else count_terms(values.shape[1], depth)
        row_count = int(steps.sum()) if stream else len(steps)
        check_output_memory(values, lengths, depth, row_count, thread_count, self.term_count)
        if tree is not None:
            values, depth = values[:, tree.channels], tree.depth
        self.plan = SignaturePlan(values, starts, steps, depth, thread_count, tree)

    def compute_rows(self, check_input: Callable[[], None]) -> Array:
        """Shape (paths, terms), or with ``stream`` (steps, terms).

        ``check_input`` must raise an error if the input is not finite. It is called only if needed.
        """
        plan = self.plan
        if self._transform and self.term_count > MAX_TERMS_WITHOUT_MEMORY_CHECK:
            byte_count = _PROGRAM_BYTES_PER_TERM * self.term_count * plan.depth
            description = f"The logarithm of {self.term_count:,} terms"
            require_memory(byte_count, description, "Lower depth.")
        is_expensive = self.term_count > _PRECHECK_MIN_TERMS and plan.work > 10**6
        # Otherwise a non-finite input propagates to the result.
        if is_expensive or plan.reads_only_endpoints or plan.tree or not plan.steps.all():
            check_input()
        rows = self._compute_terms(self._transform)
        if plan.tree is not None:
            rows = rows.take(plan.tree.outputs, axis=1)
        if not are_all_finite(self._select_checked_terms(rows)):
            check_input()
            row = np.isfinite(rows).all(axis=1).argmin()
            sample = locate_point(compute_offsets(plan.steps), row)[0] if self._stream else row
            raise InputError(
                f"The signature of sample {sample} of X overflows {rows.dtype} at "
                f"depth={plan.depth}. Scale X down, or lower depth."
            )
        return rows

    def backpropagate(self, rows: Array, gradient: Array) -> Array:
        """The gradient (points, channels), from that of ``rows = compute_rows()``."""
        plan = self.plan
        if self._transform or plan.tree:
            rows = self._compute_terms(None)
        if self._transform:
            program = get_program(plan.channels, plan.depth, False, self._transform)
            gradient = program(rows, plan.thread_count, gradient)
        if plan.tree is not None:
            word_gradient, gradient = gradient, np.zeros_like(rows)
            np.add.at(gradient.T, list(plan.tree.outputs), word_gradient.T)
        if self._stream:
            result = backpropagate_prefixes(plan, rows, gradient, plan.compute_point_rows())
        else:
            result = backpropagate_signatures(plan, rows, gradient)
        if plan.tree is None:
            return result
        all_channels = np.zeros(self._input_shape, result.dtype)
        all_channels[:, plan.tree.channels] = result
        return all_channels

    def _compute_terms(self, transform: Transform | None) -> Array:
        if self._stream:
            return self.plan.compute_prefix_signatures(transform)
        return self.plan.compute_signatures(transform)

    def _select_checked_terms(self, rows: Array) -> Array:
        """A whole signature is finite if its top-level words that repeat one letter are."""
        plan = self.plan
        if self._transform or plan.tree:
            return rows
        first_term = count_terms(plan.channels, plan.depth - 1)
        return rows[:, first_term :: first_term + 1].copy()


def check_output_memory(
    values: Array,
    lengths: Array,
    depth: int,
    row_count: int,
    thread_count: int,
    term_count: int | None = None,
) -> None:
    """Raise an error if ``row_count`` signatures of paths of ``lengths`` cannot fit in memory."""
    channel_count = values.shape[1]
    term_count = min(term_count or count_terms(channel_count, depth), 10**30)
    if term_count * (row_count + 64) <= 2**22:
        return
    bytes_per_term = row_count * values.itemsize + thread_count * get_registers().n_bytes
    remedy = "Lower depth, or pass fewer paths or channels at a time."
    if channel_count > lengths.max():
        remedy = f"Axes are (time, channels): if time is the last axis, transpose X. {remedy}"
    description = (
        f"depth={depth} on {channel_count:,} channels ({row_count:,} x {term_count:,} terms)"
    )
    require_memory(term_count * bytes_per_term, description, remedy)
