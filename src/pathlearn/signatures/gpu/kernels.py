"""The signature's Triton kernels. Each thread advances one `Tile` of one path along time.

The forward pass exchanges nothing between threads. The backward pass undoes each step with the
negated increment, applies the step's adjoint, and adds the points' gradients atomically.
"""

from functools import cache

import torch

from pathlearn.runtime.gpu.source import WARP_SIZE, Kernel, SourceWriter
from pathlearn.runtime.graph import Graph
from pathlearn.signatures.gpu.tile import Tile, trace_step
from pathlearn.signatures.words import count_terms


@cache
def build_forward_kernel(tile: Tile, dtype: torch.dtype, has_prefixes: bool) -> Kernel:
    """It writes ``rows[path]``, or with ``has_prefixes`` each ``rows[point_rows[point]]``."""
    writer = _TileWriter(tile, dtype)
    graph = trace_step(tile)
    terms = writer.define_zeros(tile.term_count)
    start, points = writer.load_points("0"), writer.load_points("1")
    increments = [writer.define(f"{b} - {a}") for a, b in zip(start, points, strict=True)]
    with writer.open_loop("0", "{} < max_steps", "1") as step:
        next_points = writer.load_points(f"{step} + 2")  # A step ahead, which hides the latency.
        writer.assign(terms, graph.emit(writer, terms + increments))
        if has_prefixes:
            writer.store_terms(writer.load_row(step), terms)
        differences = [f"{b} - {a}" for a, b in zip(points, next_points, strict=True)]
        writer.assign(increments + points, differences + next_points)
    if not has_prefixes:
        writer.store_terms("path", terms)
    return writer.build_kernel("compute_signatures", writer.list_parameters())


@cache
def build_backward_kernel(tile: Tile, dtype: torch.dtype, has_prefixes: bool) -> Kernel:
    """From the forward's ``rows`` and their ``gradients``, it adds those of points to ``out``."""
    writer = _TileWriter(tile, dtype)
    graph = trace_step(tile)
    inner_count = tile.term_count - tile.leaf_count  # No gradient depends on a leaf's value.
    inner_outputs = graph.outputs[:inner_count]
    undo = Graph(graph.inputs, inner_outputs, [n for n in graph.schedule if n in inner_outputs])
    terms, adjoints = writer.define_zeros(tile.term_count), writer.define_zeros(tile.term_count)
    if not has_prefixes:
        writer.load_terms("path", terms[:inner_count], adjoints)
    end, points = writer.load_points("max_steps"), writer.load_points("max_steps - 1")
    increments = [writer.define(f"{b} - {a}") for a, b in zip(points, end, strict=True)]
    # Those of the following step. A point's gradient is that of its step minus the next one's.
    later = writer.reduce_gradients(writer.define_zeros(len(increments)))
    later_values = [value for value, _, _ in later]
    with writer.open_loop("max_steps - 1", "{} >= 0", "-1") as step:
        next_points = writer.load_points(f"{step} - 1")
        if has_prefixes:
            writer.load_terms(writer.load_row(step), terms[:inner_count], adjoints)
        negated = [writer.define(f"-{z}") for z in increments]
        writer.assign(terms[:inner_count], undo.emit(writer, terms + negated))
        gradients = graph.derive_adjoint().emit(writer, terms + increments + adjoints)
        sums = writer.reduce_gradients(gradients[tile.term_count :])
        writer.assign(adjoints, gradients[: tile.term_count])
        is_active = writer.define(f"{step} < step_count")
        for (value, channel, mask), later_value in zip(sums, later_values, strict=True):
            change = f"{value} - {later_value}"
            writer.add_gradient(f"{step} + 1", channel, change, f"{mask} & {is_active}")
        writer.assign(later_values, [f"tl.where({is_active}, {value}, 0)" for value, _, _ in sums])
        differences = [f"{b} - {a}" for a, b in zip(next_points, points, strict=True)]
        writer.assign(increments + points, differences + next_points)
    for value, channel, mask in later:
        writer.add_gradient("0", channel, f"-{value}", mask)
    outputs = dict.fromkeys(["gradients", "out"], writer.float_pointer)
    return writer.build_kernel("backpropagate_signatures", writer.list_parameters() | outputs)


class _TileWriter(SourceWriter):
    """The indices, loads and stores that both kernels share."""

    def __init__(self, tile: Tile, dtype: torch.dtype) -> None:
        super().__init__(dtype)
        self._tile = tile
        group_size, block_count = tile.group_size, tile.root_block_count
        self.write(
            "program = tl.program_id(0).to(tl.int64)",
            f"first_root = program % {block_count} * {tile.root_count} + zeros",
            f"warp_count = tl.cdiv(word_count, {group_size})",
            f"word = program // {block_count} % warp_count * {group_size} + tid % {group_size}",
            f"path = program // {block_count} // warp_count * {WARP_SIZE // group_size}",
            f"path = path + tid // {group_size}",
            "is_path = path < path_count",
            "is_thread = is_path & (word < word_count)",
            "path = tl.minimum(path, path_count - 1)",
            "word = tl.minimum(word, word_count - 1)",
            "start = tl.load(starts + path)",
            "step_count = tl.load(lengths + path) - 1",
            "max_steps = tl.max(step_count, 0)",
        )
        self._letters: list[str] = []
        self._terms: list[tuple[str, str, str]] = []  # Index, and masks of readers and the owner.
        if tile.height:
            self._index_tile()
        else:
            self._index_chosen_word()

    def list_parameters(self) -> dict[str, str]:
        return {
            **dict.fromkeys(["values", "rows"], self.float_pointer),
            **dict.fromkeys(["starts", "lengths", "point_rows", "word_table"], "*i64"),
            **dict.fromkeys(["path_count", "word_count", "term_count", "channel_count"], "i64"),
        }

    def load_points(self, position: str) -> list[str]:
        """For each of the tile's increments. The position is clipped to the path."""
        tile = self._tile
        point = f"start + tl.maximum(tl.minimum({position}, step_count), 0)"
        pointer = self.define(f"values + ({point}) * channel_count")
        _, root_count, shared_count = tile.increment_counts
        roots = [f"tl.minimum(first_root + {k}, {tile.channels - 1})" for k in range(root_count)]
        channels = [*self._letters, *roots, *range(shared_count)]
        return [self.define(f"tl.load({pointer} + {channel})") for channel in channels]

    def load_row(self, step: str) -> str:
        """The row of the prefix that ends with ``step``, or -1."""
        return self.define(f"tl.load(point_rows + start + {step} + 1, {step} < step_count, -1)")

    def store_terms(self, row: str, terms: list[str]) -> None:
        pointer = self.define(f"rows + {row} * term_count")
        for value, (index, _, is_owner) in zip(terms, self._terms, strict=True):
            self.write(f"tl.store({pointer} + {index}, {value}, {is_owner} & ({row} >= 0))")

    def load_terms(self, row: str, terms: list[str], adjoints: list[str]) -> None:
        """Where ``row`` is not -1, replace ``terms``, and add to the owners' ``adjoints``."""
        offset, has_row = self.define(f"{row} * term_count"), self.define(f"{row} >= 0")
        term_pointer, pointer = (
            self.define(f"rows + {offset}"),
            self.define(f"gradients + {offset}"),
        )
        for term, (index, is_reader, _) in zip(terms, self._terms, strict=False):
            self.write(
                f"{term} = tl.load({term_pointer} + {index}, {is_reader} & {has_row}, {term})"
            )
        for adjoint, (index, _, is_owner) in zip(adjoints, self._terms, strict=True):
            self.write(f"{adjoint} += tl.load({pointer} + {index}, {is_owner} & {has_row}, 0)")

    def reduce_gradients(self, gradients: list[str]) -> list[tuple[str, str, str]]:
        """From the increments' gradients, the (value, channel, mask) that each thread must add."""
        tile = self._tile
        prefix_length, root_count, shared_count = tile.increment_counts
        prefix = list(zip(gradients[:prefix_length], self._letters, strict=True))
        roots, shared = (
            gradients[prefix_length:][:root_count],
            gradients[prefix_length + root_count :],
        )
        sums = []
        if shared_count:  # Each letter of the prefix is one of these channels.
            for value, letter in prefix:
                shared = [
                    self.define(f"tl.where({letter} == {channel}, {total} + {value}, {total})")
                    for channel, total in enumerate(shared)
                ]
            sums += self.emit_lane_sums(shared, tile.group_size)
        else:
            sums += [(self.define(value), letter, "is_thread") for value, letter in prefix]
        for value, index, mask in self.emit_lane_sums(roots, tile.group_size) if roots else []:
            channel = f"(first_root + {index})"
            sums.append((value, channel, f"{mask} & ({channel} < {tile.channels})"))
        return sums

    def add_gradient(self, position: str, channel: str, value: str, mask: str) -> None:
        pointer = f"out + (start + {position}) * channel_count + {channel}"
        self.write(f"tl.atomic_add({pointer}, {value}, {mask} & is_path, sem='relaxed')")

    def _index_tile(self) -> None:
        """``word`` is the code of the prefix. The first thread that has a term owns it."""
        channels, prefix_length, _, root_count = self._tile
        for level in range(prefix_length):
            divisor = channels ** (prefix_length - level - 1)
            self._letters.append(self.define(f"(word // {divisor} % {channels}).to(tl.int32)"))
            is_owner = self.define(f"is_thread & (word % {divisor} == 0) & (first_root == 0)")
            index = f"({count_terms(channels, level)} + word // {divisor})"
            self._terms.append((index, "is_thread", is_owner))
        masks = ["is_thread"] * root_count
        if channels % root_count:
            masks = [
                self.define(f"is_thread & (first_root + {k} < {channels})")
                for k in range(root_count)
            ]
        for level, size in enumerate(self._tile.level_sizes):
            level_start = count_terms(channels, prefix_length + level)
            first = self.define(
                f"{level_start} + (word * {channels} + first_root) * {channels**level}"
            )
            for offset in range(size):
                mask = masks[offset // channels**level]
                self._terms.append((f"{first} + {offset}", mask, mask))

    def _index_chosen_word(self) -> None:
        """``word_table`` (levels, 3, words) holds the letter, the term or -1, and ownership."""
        for level in range(self._tile.prefix_length):
            letter, term, is_owned = (
                self.define(
                    f"tl.load(word_table + {3 * level + field} * word_count + word).to(tl.int32)"
                )
                for field in range(3)
            )
            self._letters.append(letter)
            self._terms.append(
                (term, f"is_thread & ({term} >= 0)", f"is_thread & ({is_owned} != 0)")
            )
