"""Prefix signatures at selected points of many paths, in blocks of bounded size."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.runtime.arrays import Array, split_by_cost
from pathlearn.runtime.devices import to_device
from pathlearn.signatures.pieces import Pieces, SignaturePlan, split_paths
from pathlearn.signatures.words import count_terms
lazy from pathlearn.signatures.operators import PREFIX_SIGNATURE

_MAX_BLOCK_ROW_COUNT = 4096
_BLOCK_BYTES = 2**26
_DEVICE_BLOCK_BYTES = 2**29
_PIECES_PER_BLOCK = 16  # Enough to fill the lanes.


class SignatureBlocks:
    """Row ``i`` is the signature from the start of a path to the flat index ``points[i]``.

    ``points`` must increase. A caller that expands the terms into longer rows passes their length
    as ``row_size``, and the blocks are sized for that.
    """

    def __init__(self, paths: Paths, points: Array, depth: int, row_size: int = 0) -> None:
        self.paths = paths
        self.points = points
        self.depth = depth
        self.term_count = count_terms(paths.n_channels, depth)
        row_bytes = 8 * max(self.term_count, row_size)
        self._block_rows = max(1, min(_MAX_BLOCK_ROW_COUNT, _BLOCK_BYTES // row_bytes))
        self._device_block_rows = max(1, _DEVICE_BLOCK_BYTES // row_bytes)
        self._first_rows = np.searchsorted(points, paths.offsets)
        self._row_counts = np.diff(self._first_rows)

    def partition_samples(self, threads: int) -> list[slice]:
        """Slices of the paths, of about equal cost, for threads to process independently."""
        costs = self.paths.lengths + self._row_counts
        return split_by_cost(costs, max(costs.sum() / threads, _MAX_BLOCK_ROW_COUNT))

    def iterate_blocks(
        self, partition: slice = slice(None), threads: int = 1
    ) -> Iterator[tuple[slice, Array]]:
        """Yield row slices and their signatures (rows, terms), for the paths in ``partition``."""
        samples = np.arange(len(self.paths))[partition]
        samples = samples[self._row_counts[samples] > 0]
        for block in split_by_cost(self._row_counts[samples], self._block_rows):
            block_samples = samples[block]
            rows = slice(
                self._first_rows[block_samples[0]], self._first_rows[block_samples[-1] + 1]
            )
            starts = self.paths.offsets[block_samples]
            steps = self.points[self._first_rows[block_samples + 1] - 1] - starts
            if rows.stop - rows.start == len(block_samples):
                plan = SignaturePlan(self.paths.values, starts, steps, self.depth, threads)
                yield rows, plan.compute_signatures()
            else:
                max_steps = max(_PIECES_PER_BLOCK, self._block_rows // _PIECES_PER_BLOCK)
                yield from self._iterate_prefixes(split_paths(starts, steps, max_steps), threads)

    def iterate_device_blocks(self) -> Iterator[tuple[slice, Any]]:
        """`iterate_blocks`, as float64 tensors of the current device."""
        offsets, samples = self.paths.offsets, np.flatnonzero(self._row_counts)
        for block in split_by_cost(self._row_counts[samples], self._device_block_rows):
            first, stop = samples[block][0], samples[block][-1] + 1
            values = to_device(self.paths.values[offsets[first] : offsets[stop]])
            lengths = to_device(np.diff(offsets[first : stop + 1]))
            # A path with more rows than a block is computed again from its start for each.
            for row in range(
                self._first_rows[first], self._first_rows[stop], 2 * self._device_block_rows
            ):
                rows = slice(row, min(row + 2 * self._device_block_rows, self._first_rows[stop]))
                points = to_device(self.points[rows] - offsets[first])
                yield rows, PREFIX_SIGNATURE(values, lengths, points, self.depth, None)[0]

    def _iterate_prefixes(self, pieces: Pieces, threads: int) -> Iterator[tuple[slice, Array]]:
        starts, steps, is_continuation = pieces
        initial_signatures = np.empty((0, self.term_count))
        if is_continuation.any():
            plan = SignaturePlan(self.paths.values, starts, steps, self.depth, threads)
            initial_signatures = plan.compute_initial_signatures(is_continuation)
        stops = starts + steps + 1
        # The first point of a continuation is the last point of the previous piece.
        first_points = np.where(is_continuation, starts + 1, starts)
        start_rows, stop_rows = np.searchsorted(self.points, [first_points, stops])
        for block in split_by_cost(stop_rows - start_rows, 2 * self._block_rows):
            rows = slice(start_rows[block.start], stop_rows[block.stop - 1])
            row_count = rows.stop - rows.start
            offset = starts[block.start]
            values = self.paths.values[offset : stops[block.stop - 1]]
            point_rows = np.full(len(values), -1)
            point_rows[self.points[rows] - offset] = np.arange(row_count)
            plan = SignaturePlan(values, starts[block] - offset, steps[block], self.depth, threads)
            terms = plan.extend_prefixes(point_rows, row_count, initial_signatures[block])
            # The kernel writes no row for a path's first point.
            unwritten_rows = point_rows[plan.starts[~is_continuation[block]]]
            terms[unwritten_rows[unwritten_rows >= 0]] = 0
            yield rows, terms
