"""The terms that one thread keeps in its registers."""

from functools import cache
from typing import NamedTuple

from pathlearn.runtime.gpu.source import WARP_SIZE
from pathlearn.runtime.graph import Expression, Graph
from pathlearn.signatures.horner import advance_term
from pathlearn.signatures.words import count_terms

_MAX_SUBTREE_TERMS = 80  # More gain nothing, and take long to compile.
_REGISTER_BUDGET = 180  # Of 255; the rest hold addresses and temporaries.


class Tile(NamedTuple):
    """A thread owns the terms of one prefix word, and the subtrees of ``root_count`` children.

    Its terms are ordered by level. Its increments are those of the prefix's letters, of the roots'
    letters unless those are all the channels, and of all the channels if it needs them.
    """

    channels: int
    prefix_length: int
    height: int  # The levels in a subtree; 0 for chosen words, whose letters come from a table.
    root_count: int

    @property
    def level_sizes(self) -> list[int]:
        return [self.root_count * self.channels**level for level in range(self.height)]

    @property
    def term_count(self) -> int:
        return self.prefix_length + sum(self.level_sizes)

    @property
    def leaf_count(self) -> int:
        return self.level_sizes[-1] if self.height else 1

    @property
    def increment_counts(self) -> tuple[int, int, int]:
        """Of the prefix, the roots and all channels."""
        has_all_roots = self.root_count == self.channels
        shared_count = self.channels if self.height > 1 or has_all_roots else 0
        return self.prefix_length, 0 if has_all_roots else self.root_count, shared_count

    @property
    def root_block_count(self) -> int:
        return -(-self.channels // self.root_count) if self.height else 1

    @property
    def group_size(self) -> int:
        """The lanes of a warp that share a path."""
        if not self.height:
            return WARP_SIZE
        return min(WARP_SIZE, 1 << int(self.channels**self.prefix_length - 1).bit_length())


@cache
def choose_tile(channels: int, depth: int, itemsize: int, is_backward: bool) -> Tile:
    """The tile with the fewest operations in all, among those that fit in the registers."""

    def estimate_cost(tile: Tile) -> float:
        increment_count = sum(tile.increment_counts)
        carry_count = sum(depth - level for level in range(tile.prefix_length))
        value_count = tile.term_count + 3 * increment_count + depth
        if is_backward:
            value_count += 2 * (tile.term_count - tile.leaf_count) + increment_count + carry_count
        if value_count * itemsize // 4 + 4 * tile.prefix_length > _REGISTER_BUDGET:
            return float("inf")
        subtree_cost = sum(size * (tile.height - k) for k, size in enumerate(tile.level_sizes))
        load_cost = 4 + 2 * WARP_SIZE // tile.group_size  # Each path is another cache line.
        thread_cost = subtree_cost + 2 * carry_count + load_cost * increment_count + 20
        thread_count = -(-(channels**tile.prefix_length) // tile.group_size) * tile.group_size
        return float(thread_cost * thread_count * tile.root_block_count)

    tiles = [
        Tile(channels, depth - height, height, root_count)
        for height in range(1, depth + 1)
        for root_count in range(1, min(channels, _MAX_SUBTREE_TERMS) + 1)
        if root_count * (1 + count_terms(channels, height - 1)) <= _MAX_SUBTREE_TERMS
    ]
    return min(tiles, key=estimate_cost)


def trace_step(tile: Tile) -> Graph:
    """From a tile's terms and increments to its terms after the step."""
    prefix_length, own_root_count, shared_count = tile.increment_counts

    def advance_tile(inputs: list[Expression]) -> list[Expression]:
        terms, increments = inputs[: tile.term_count], inputs[tile.term_count :]
        shared = increments[prefix_length + own_root_count :]
        roots = increments[prefix_length:][: tile.root_count]
        level_increments = [[z] for z in increments[:prefix_length]]
        level_increments += [roots, *[shared] * (tile.height - 1)][: tile.height]
        sizes = [1] * prefix_length + tile.level_sizes
        updated = terms.copy()

        def visit_children(
            level: int, parent: int, carries: list[Expression] | list[float]
        ) -> None:
            for letter, z in enumerate(level_increments[level] if carries else []):
                index = parent * len(level_increments[level]) + letter
                term = sum(sizes[:level]) + index
                updated[term], *child_carries = advance_term(terms[term], z, carries)
                order.append(updated[term])
                visit_children(level + 1, index, child_carries)

        visit_children(0, 0, [1 / k for k in range(1, len(sizes) + 1)])
        return updated

    order: list[Expression] = []  # Depth first, so that few carries are live.
    graph = Graph.trace(
        advance_tile, tile.term_count + prefix_length + own_root_count + shared_count
    )
    return graph._replace(schedule=order)
