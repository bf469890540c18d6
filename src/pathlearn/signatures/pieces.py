"""Distribute paths over lanes and threads, splitting long paths into pieces."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from pathlearn.runtime.arrays import Array, as_read_only, concatenate_ranges
from pathlearn.runtime.lanes import get_lane_count
from pathlearn.runtime.schedule import (
    WORK_PER_THREAD,
    run_lanes,
    sort_longest_first,
    specialize_kernel,
)
from pathlearn.signatures.chen import accumulate_products
from pathlearn.signatures.completion import estimate_break_even_steps
from pathlearn.signatures.forward_kernel import build_forward_kernel, choose_chunk_size
from pathlearn.signatures.program import Transform
from pathlearn.signatures.subtree import KernelShape, choose_kernel_shape
from pathlearn.signatures.tables import KernelTables, get_program, get_tables, get_word_tables
from pathlearn.signatures.traversal import WordTree
from pathlearn.signatures.words import count_terms

type RowFunction = Callable[[Array], tuple[Array, bool]]
"""From contiguous values (points, channels) to rows of terms, and whether those are finite."""

_MIN_PIECE_STEPS = 64  # Below this, multiplying the pieces costs more than the extra lanes save.
_INCREMENT_LOAD_COST = 6  # In vector operations, for each channel.
NO_POINT_ROWS = np.empty(0, np.int64)


class Pieces(NamedTuple):
    """Consecutive subpaths of flat paths, in order."""

    starts: Array  # The flat index of the first point.
    steps: Array
    is_continuation: Array  # Whether the previous piece belongs to the same path.

    @property
    def is_last(self) -> Array:
        """Whether each piece is the last of its path."""
        return np.append(~self.is_continuation[1:], True)


def split_paths(starts: Array, steps: Array, max_steps: int) -> Pieces:
    """Split each path into near-equal pieces of at most ``max_steps`` steps."""
    counts = np.maximum(1, -(-steps // max_steps))
    indices = concatenate_ranges(0, counts)
    steps, starts, counts = (array.repeat(counts) for array in (steps, starts, counts))
    first_steps = indices * steps // counts
    stop_steps = (indices + 1) * steps // counts
    return Pieces(starts + first_steps, stop_steps - first_steps, indices > 0)


class SignaturePlan:
    """The kernel schedule for paths that take ``steps[i]`` steps from ``values[starts[i]]``.

    With a ``tree``, the terms are its nodes, and ``values`` has only its channels.
    """

    def __init__(
        self,
        values: Array,
        starts: Array,
        steps: Array,
        depth: int,
        thread_count: int,
        tree: WordTree | None = None,
    ) -> None:
        self.tree = tree
        self.values = as_read_only(values)
        self.starts = starts
        self.steps = steps
        self.depth = depth
        self.thread_count = thread_count
        self.width = get_lane_count(values)
        self.channels = values.shape[1]
        self.kernel_shape, step_cost, self._break_even_steps, chunk_size = _estimate_costs(
            self.width, self.channels, depth, values.itemsize, tree and len(tree.nodes)
        )
        self.order, self._total_steps, self._max_steps = sort_longest_first(steps)
        self.chunk_size = max(1, min(chunk_size, self._max_steps))
        self.work = max(self._total_steps // self.width, self._max_steps) * step_cost

    @property
    def leading_only(self) -> bool:
        """Whether the paths are long enough to update only the leading words (see `completion`)."""
        return self._total_steps > self._break_even_steps * len(self.steps)

    @property
    def reads_only_endpoints(self) -> bool:
        """At depth 1, or with one channel, a signature depends only on the total increment."""
        return self.tree is None and (self.depth == 1 or self.channels == 1)

    def compute_signatures(self, transform: Transform | None = None) -> Array:
        """The signature of each path, shape (paths, terms), or its ``transform``."""
        if self.depth == 1 and self.tree is None:
            increments: Array = self.values[self.starts + self.steps] - self.values[self.starts]
            return increments
        pieces = None if self.reads_only_endpoints else self.split_long_paths()
        if pieces is None:
            return self.compute_unsplit_signatures(transform)
        products = self.replace_ranges(pieces.starts, pieces.steps).compute_unsplit_signatures()
        accumulate_products(products, pieces.is_continuation, self.channels, self.depth)
        signatures = products.compress(pieces.is_last, axis=0)
        if transform is None:
            return signatures
        return get_program(self.channels, self.depth, False, transform)(signatures)

    def compute_unsplit_signatures(self, transform: Transform | None = None) -> Array:
        """As `compute_signatures`, with one lane for each path however long it is."""
        return self.build_signature_function(transform)(self.values)[0]

    def compute_prefix_signatures(self, transform: Transform | None = None) -> Array:
        """The signature up to each point but a path's first, shape (steps.sum(), terms)."""
        return self.compute_selected_prefixes(
            self.compute_point_rows(), self._total_steps, transform
        )

    def compute_point_rows(self) -> Array:
        """For each point, its row index in `compute_prefix_signatures`."""
        point_rows = np.empty(len(self.values), np.int64)
        point_rows[concatenate_ranges(self.starts + 1, self.steps)] = np.arange(self._total_steps)
        return point_rows

    def index_points(self, points: Array) -> Array:
        """For each point, its index in the distinct flat indices ``points``, or -1."""
        point_rows = np.full(len(self.values), -1)
        point_rows[points] = np.arange(len(points))
        return point_rows

    def compute_point_prefixes(self, points: Array) -> Array:
        """The signature up to each of ``points``, from the start of its path."""
        point_rows = self.index_points(points)
        result = self.compute_selected_prefixes(point_rows, len(points))
        unwritten_rows = point_rows[self.starts]  # The kernel writes no row for a first point.
        result[unwritten_rows[unwritten_rows >= 0]] = 0
        return result

    def compute_selected_prefixes(
        self, point_rows: Array, row_count: int, transform: Transform | None = None
    ) -> Array:
        """Row ``point_rows[point]``, if not negative, is the signature up to ``point``."""
        pieces = self.split_long_paths()
        if pieces is None:
            return self.extend_prefixes(point_rows, row_count, None, transform)
        plan = self.replace_ranges(pieces.starts, pieces.steps)
        initial_signatures = plan.compute_initial_signatures(pieces.is_continuation)
        return plan.extend_prefixes(point_rows, row_count, initial_signatures, transform)

    def extend_prefixes(
        self,
        point_rows: Array,
        row_count: int,
        initial_signatures: Array | None,
        transform: Transform | None = None,
    ) -> Array:
        """As `compute_selected_prefixes`, unsplit, from ``initial_signatures`` if not None."""
        compute_rows = self._build_row_function(
            row_count, False, transform, point_rows, initial_signatures
        )
        return compute_rows(self.values)[0]

    def compute_initial_signatures(self, is_continuation: Array) -> Array:
        """For a plan of pieces, the signature from each piece's path start to its first point."""
        previous_steps = np.where(is_continuation, np.roll(self.steps, 1), 0)
        previous_plan = self.replace_ranges(self.starts - previous_steps, previous_steps)
        signatures = previous_plan.compute_unsplit_signatures()
        accumulate_products(signatures, is_continuation, self.channels, self.depth)
        return signatures

    def replace_ranges(self, starts: Array, steps: Array) -> SignaturePlan:
        """A new plan for other ranges of the same ``values``."""
        return SignaturePlan(self.values, starts, steps, self.depth, self.thread_count, self.tree)

    def split_long_paths(self) -> Pieces | None:
        """Split paths that far exceed the mean number of steps per lane; None if there are none."""
        if self._max_steps <= 2 * _MIN_PIECE_STEPS or self.work < WORK_PER_THREAD:
            return None
        if self.tree is not None:  # Joining pieces would need the words' suffixes.
            return None
        thread_count = self.thread_count if self.work > 10 * WORK_PER_THREAD else 1
        piece_steps = max(_MIN_PIECE_STEPS, -(-self._total_steps // (self.width * thread_count)))
        if self._max_steps <= 1.5 * piece_steps:
            return None
        return split_paths(self.starts, self.steps, piece_steps)

    def get_tables(self, leading_only: bool, transform: Transform | None) -> KernelTables:
        if self.tree is not None:
            return get_word_tables(self.tree)
        height = self.kernel_shape.height
        return get_tables(self.channels, self.depth, height, leading_only, transform)

    def bind_kernel(
        self, kernel: Callable[..., None], work: int, args: tuple[Any, ...], examples: Any = None
    ) -> Callable[..., bool]:
        """Bind the schedule and ``args`` to ``kernel``; the result takes the remaining arguments.

        If there are ``examples`` of those, it takes only contiguous arrays of the same types.
        """
        args = self.starts, self.steps, self.order, *args
        if examples is not None:
            kernel = specialize_kernel(kernel, *args, *examples)
        schedule = len(self.starts), self.width, work, self.thread_count
        return partial(run_lanes, kernel, *schedule, *args)

    def build_signature_function(
        self, transform: Transform | None, is_reused: bool = False
    ) -> RowFunction:
        """`compute_unsplit_signatures` for any ``values`` of the same shape and dtype.

        They must be read-only, unless ``is_reused``, which is slower to build and faster to call.
        """
        path_count = len(self.starts)
        if self.reads_only_endpoints and self._max_steps > 1:
            endpoints = np.ravel([self.starts, self.starts + self.steps], "F")
            endpoint_plan = self.replace_ranges(
                np.arange(0, 2 * path_count, 2), np.ones(path_count, np.int64)
            )
            compute_rows = endpoint_plan.build_signature_function(transform, is_reused)
            return lambda values: compute_rows(as_read_only(values.take(endpoints, axis=0)))
        return self._build_row_function(
            path_count, self.leading_only, transform, NO_POINT_ROWS, None, is_reused
        )

    def _build_row_function(
        self,
        row_count: int,
        leading_only: bool,
        transform: Transform | None,
        point_rows: Array,
        initial_signatures: Array | None,
        is_reused: bool = False,
    ) -> RowFunction:
        packed_tables, program = self.get_tables(leading_only, transform)
        output_shape = row_count, program.output_count
        dtype = self.values.dtype
        empty_rows = np.empty((0, 0), dtype)
        if initial_signatures is None:
            initial_signatures = empty_rows
        step_work = self.work // 2 if leading_only else self.work
        run_kernel = self.bind_kernel(
            build_forward_kernel(self.kernel_shape),
            step_work + row_count * program.cost // self.width,
            (packed_tables, self.chunk_size, initial_signatures, point_rows),
            (self.values, empty_rows) if is_reused else None,
        )

        def compute_rows(values: Array) -> tuple[Array, bool]:
            out = np.empty(output_shape, dtype)
            return out, run_kernel(values, out)

        return compute_rows


@lru_cache(maxsize=256)
def _estimate_costs(
    width: int, channels: int, depth: int, itemsize: int, word_count: int | None
) -> tuple[KernelShape, int, float, int]:
    """The kernel shape, the operations per step, completion's break-even steps, the chunk size."""
    shape = choose_kernel_shape(width, channels, depth)
    if word_count is None:
        update_cost = sum(count_terms(channels, level) for level in range(1, depth + 1))
    else:
        update_cost = word_count * (depth + 4)
    can_skip_words = word_count is None and 1 < shape.height < depth
    break_even = estimate_break_even_steps(channels, depth, itemsize) if can_skip_words else np.inf
    step_cost = update_cost + _INCREMENT_LOAD_COST * channels
    return shape, step_cost, break_even, choose_chunk_size(channels)
