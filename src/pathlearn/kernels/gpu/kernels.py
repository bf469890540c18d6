"""The signature kernel's Triton kernels.

``lane_count`` lanes share a pair. In each *pass* a lane owns a few rows of the grid, runs one
column behind the lane above, and gets the column's state from it by a shuffle. ``boundaries``
carries those states from one pass to the next. The backward kernel keeps all boundaries, and then
repeats each pass, from the last, with a tape. A program loops over many pairs, and reuses its
scratch memory.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import torch

from pathlearn.kernels.cell import advance_cell, list_state_keys
from pathlearn.kernels.static_kernel import INTEGRAL, LINEAR, RBF
from pathlearn.runtime.gpu.source import WARP_SIZE, Kernel, SourceWriter
from pathlearn.runtime.graph import Expression, Graph

_REGISTER_BUDGET = 160  # Of 255; the rest hold indices and temporaries.
_MAX_ROW_COUNTS = {False: 4, True: 2}  # Forward and backward.
_MAX_UNROLLED_CHANNELS = 24


class GridShape(NamedTuple):
    """The constants that a kernel is specialized for."""

    order: int
    by_level: bool
    lift: int
    channels: int  # Without a mass. 0 means any number, read from memory in a loop.
    row_count: int  # Of each lane.
    dtype: torch.dtype

    @property
    def state_sizes(self) -> tuple[int, int]:
        """Of a column and of a row."""
        keys = list_state_keys(self.order, self.by_level)
        return len(keys), sum(power > 0 for power, _ in keys)

    @property
    def tape_size(self) -> int:
        return self.state_sizes[0] + self.row_count * (self.state_sizes[1] + 1)


@cache
def choose_grid_shape(
    order: int, by_level: bool, lift: int, channels: int, dtype: torch.dtype, is_backward: bool
) -> GridShape:
    """The most rows that fit in the registers, with the items of x there too if possible."""
    for unrolled_count in (channels, 0) if channels <= _MAX_UNROLLED_CHANNELS else (0,):
        for row_count in range(_MAX_ROW_COUNTS[is_backward], 0, -1):
            shape = GridShape(order, by_level, lift, unrolled_count, row_count, dtype)
            column_size = shape.state_sizes[0]
            value_count = shape.tape_size + (row_count + 1 + (lift == RBF)) * unrolled_count
            value_count += column_size + order
            if is_backward:
                value_count = 2 * value_count + (row_count - 1) * (column_size + order)
            if value_count * dtype.itemsize // 4 <= _REGISTER_BUDGET:
                return shape
    return shape


@cache
def build_forward_kernel(shape: GridShape, has_diagonal: bool = False) -> Kernel:
    """It writes ``gram`` (outputs, ...). With ``has_diagonal``, and one row for each lane, ``gram``
    instead receives at each item of x the kernel of the two prefixes that end there.
    """
    writer = _GridWriter(shape)
    for _ in writer.iterate_pairs():
        column = writer.define_zeros(shape.state_sizes[0])
        with writer.open_loop("0", "{} < pass_count", "1") as pass_index:
            x = writer.load_rows(pass_index)
            writer.write_sweep(pass_index, x, column, ("0", "0"), None, has_diagonal)
        for level in range(0 if has_diagonal else writer.output_count):
            pointer, mask = f"gram + {level} * gram_size", "is_pair & is_last"
            writer.write(
                f"tl.store({pointer} + entry, {column[level]}, {mask})",
                f"tl.store({pointer} + mirrored_entry, {column[level]}, {mask} & has_mirror)",
            )
    return writer.build_kernel("solve_grids", writer.list_parameters())


@cache
def build_backward_kernel(shape: GridShape) -> Kernel:
    """From the gradient ``gram``, it adds to ``x_gradients`` and ``y_gradients``."""
    writer = _GridWriter(shape)
    for _ in writer.iterate_pairs():
        with writer.open_loop("1 - pass_count", "{} < pass_count", "1") as position:
            index = writer.define(f"pass_count - 1 - tl.abs({position})")
            x, is_taped = writer.load_rows(index), writer.define(f"{position} + zeros >= 0")
            column = writer.define_zeros(shape.state_sizes[0])
            # Boundary 0, which no pass reads, holds the adjoints; a taped pass writes no boundary.
            writer.write_sweep(index, x, column, (index, f"{index} + 1"), is_taped, False)
            with writer.open_block(f"if {position} >= 0"):
                writer.write_reverse_sweep(index, x)
    outputs = dict.fromkeys(["tape", "x_gradients", "y_gradients"], writer.float_pointer)
    return writer.build_kernel("backpropagate_grids", writer.list_parameters() | outputs)


def _trace_rows(shape: GridShape) -> Graph:
    """From a column's state, then each row's state and product, to all the new states."""
    column_size, row_size = shape.state_sizes
    schedule: list[Expression] = []

    def advance_rows(inputs: list[Expression]) -> list[Expression]:
        column = inputs[:column_size]
        rows: list[Expression] = []
        for start in range(column_size, len(inputs), row_size + 1):
            cell_inputs = column + inputs[start : start + row_size + 1]
            states = advance_cell(shape.order, shape.by_level, cell_inputs)
            schedule.extend(states)
            column, rows = states[:column_size], rows + states[column_size:]
        return column + rows

    return Graph.trace(advance_rows, shape.tape_size)._replace(schedule=schedule)


class _GridWriter(SourceWriter):
    """Items are stored by channel: (channels, ``x_stride`` or ``y_stride``)."""

    def __init__(self, shape: GridShape) -> None:
        super().__init__(shape.dtype)
        self._shape = shape
        self._overlap = int(shape.lift == RBF)  # Adjacent RBF steps have one item in common.
        self._item_count = shape.row_count + self._overlap
        self._graph = _trace_rows(shape)
        self.output_count = shape.order if shape.by_level else 1

    def list_parameters(self) -> dict[str, str]:
        sizes = """x_stride y_stride channel_count y_count pair_count partner_count is_diagonal
            is_symmetric gram_size lane_count column_capacity boundary_count"""
        return {
            **dict.fromkeys(["x", "y", "gram", "boundaries"], self.float_pointer),
            **dict.fromkeys(["x_offsets", "y_offsets"], "*i64"),
            **dict.fromkeys(sizes.split(), "i64"),
        }

    def iterate_pairs(self) -> Iterator[None]:
        """Yield once, inside the loop over this program's pairs.

        Path ``i`` of x has ``partner_count`` partners in y, from ``i`` on if ``is_diagonal``.
        """
        self.write(
            "program = tl.program_id(0).to(tl.int64)",
            "lane = tid % lane_count.to(tl.int32)",
            "is_first, is_last = lane == 0, lane == lane_count - 1",
            f"slot_count = {WARP_SIZE} // lane_count",
            "slot = program * slot_count + tid // lane_count",
            f"boundary_size = column_capacity * {self._shape.state_sizes[0]}",
            "scratch = boundaries + slot * boundary_count * boundary_size",
        )
        increment = "tl.num_programs(0) * slot_count"
        with self.open_loop("program * slot_count", "{} < pair_count", increment) as first_pair:
            self.write(
                f"pair = {first_pair} + tid // lane_count",
                "i = tl.minimum(pair, pair_count - 1) // partner_count",
                "distance = tl.minimum(pair, pair_count - 1) % partner_count",
                "j = (i * is_diagonal + distance) % y_count",
                "is_triangle = is_symmetric + zeros != 0",
                "is_repeated = is_triangle & (2 * distance == y_count) & (i >= distance)",
                "is_pair = (pair < pair_count) & ~is_repeated",
                "has_mirror = is_triangle & (i != j)",
                "entry = tl.where(is_diagonal + zeros > is_symmetric, i, i * y_count + j)",
                "mirrored_entry = j * y_count + i",
                "x_start, y_start = tl.load(x_offsets + i), tl.load(y_offsets + j)",
                "x_length = (tl.load(x_offsets + i + 1) - x_start).to(tl.int32)",
                "y_length = (tl.load(y_offsets + j + 1) - y_start).to(tl.int32)",
                f"max_rows = tl.max(x_length, 0) - {self._overlap}",
                f"max_columns = tl.max(y_length, 0) - {self._overlap}",
                f"pass_rows = lane_count * {self._shape.row_count}",
                "pass_count = tl.maximum(tl.cdiv(max_rows, pass_rows), 1)",
            )
            yield

    def load_rows(self, pass_index: str) -> list[list[str]]:
        """The lane's items of x by channel, if the channels are unrolled."""
        self.write(
            f"first_row = ({pass_index} * lane_count + lane).to(tl.int32) * {self._shape.row_count}"
        )
        return [self._load_x(str(channel)) for channel in range(self._shape.channels)]

    def write_sweep(
        self,
        pass_index: str,
        x: list[list[str]],
        column: list[str],
        boundary_indices: tuple[str, str],
        is_taped: str | None,
        has_diagonal: bool,
    ) -> None:
        """One pass. The last column has zero products, and holds the kernel at the paths' ends."""
        shape = self._shape
        column_size, row_size = shape.state_sizes
        rows = self.define_zeros(shape.row_count * row_size)
        differences = self.define_zeros(shape.row_count)
        above = self.define("tl.maximum(tid - 1, 0)")
        with self.open_loop("0", "{} <= max_columns + lane_count", "1") as step:
            index, is_inside = self._define_column(step)
            source, target = (self._locate_boundary(k, index) for k in boundary_indices)
            is_read = self.define(f"is_first & {is_inside} & ({pass_index} + zeros > 0)")
            inputs = []
            for key, state in enumerate(column):
                initial = int(key == 0 and not shape.by_level)
                shuffled = f"tl.where(is_first, {initial}, tl.gather({state}, {above}, 0))"
                inputs.append(self.define(f"tl.load({source} + {key}, {is_read}, {shuffled})"))
            for row, product in enumerate(self._compute_products(x, index, differences)):
                inputs += [*rows[row * row_size :][:row_size], product]
            is_written = f"is_last & {is_inside} & ({pass_index} + zeros + 1 < pass_count)"
            if is_taped:
                is_written += f" & ~{is_taped}"
                tape = self._locate_tape(step)
                for key, value in enumerate(inputs):
                    self.write(f"tl.store({tape} + {key * WARP_SIZE}, {value}, {is_taped})")
            self.assign(column + rows, self._graph.emit(self, inputs))
            is_written = self.define(is_written)
            for key in range(column_size):
                self.write(f"tl.store({target} + {key}, {column[key]}, {is_written})")
            if has_diagonal:
                item = f"first_row + {self._overlap}"
                mask = f"is_pair & ({index} == first_row + 1) & ({item} < x_length)"
                self.write(f"tl.store(gram + x_start + {item}, {column[0]}, {mask})")
        self.write("tl.debug_barrier()")

    def write_reverse_sweep(self, pass_index: str, x: list[list[str]]) -> None:
        shape = self._shape
        column_size, row_size = shape.state_sizes
        column, rows = self.define_zeros(column_size), self.define_zeros(shape.row_count * row_size)
        later_gradients = self.define_zeros(shape.row_count)
        x_gradients = [self.define_zeros(self._item_count) for _ in x]
        below = self.define(f"tl.minimum(tid + 1, {WARP_SIZE - 1})")
        is_seeded = self.define(f"is_pair & is_last & ({pass_index} + zeros + 1 == pass_count)")
        for level in range(self.output_count):
            pointer = f"gram + {level} * gram_size"
            self.write(
                f"{column[level]} = tl.load({pointer} + entry, {is_seeded}, 0) + "
                f"tl.load({pointer} + mirrored_entry, {is_seeded} & has_mirror, 0)"
            )
        with self.open_loop("max_columns + lane_count", "{} >= 0", "-1") as step:
            index, is_inside = self._define_column(step)
            boundary, tape = self._locate_boundary("0", index), self._locate_tape(step)
            is_read = self.define(
                f"is_last & {is_inside} & ({pass_index} + zeros + 1 < pass_count)"
            )
            is_end = self.define(
                f"{step} + zeros == max_columns + lane_count"
            )  # The seeds are in place.
            seeds = []
            for key, state in enumerate(column):
                shuffled = f"tl.where(is_last, 0, tl.gather({state}, {below}, 0))"
                incoming = f"tl.where({is_end}, {state}, {shuffled})"
                seeds.append(self.define(f"tl.load({boundary} + {key}, {is_read}, {incoming})"))
            inputs = [
                self.define(f"tl.load({tape} + {k * WARP_SIZE})") for k in range(shape.tape_size)
            ]
            gradients = self._graph.derive_adjoint().emit(self, inputs + seeds + rows)
            product_gradients = gradients[column_size + row_size :: row_size + 1]
            weights = [
                self.define(f"tl.where({self._mask_cell(row, index)}, {gradient}, 0)")
                for row, gradient in enumerate(product_gradients)
            ]
            del gradients[column_size + row_size :: row_size + 1]
            self.assign(column + rows, gradients)
            for key, state in enumerate(column):
                self.write(f"tl.store({boundary} + {key}, {state}, is_first & {is_inside})")
            if shape.lift == RBF:
                weights = self._backpropagate_rbf(x, index, weights, later_gradients)
            self._backpropagate_items(x, index, weights, x_gradients)
        for channel, gradients in enumerate(x_gradients):
            self._add_x_gradients(str(channel), gradients)
        self.write("tl.debug_barrier()")

    def _define_column(self, step: str) -> tuple[str, str]:
        """From -1, where the RBF lift reads the first point, and whether the column exists."""
        index = self.define(f"{step}.to(tl.int32) - 1 - lane")
        return index, self.define(f"({index} >= 0) & ({index} <= max_columns)")

    def _locate_boundary(self, boundary: str, column: str) -> str:
        size = self._shape.state_sizes[0]
        return self.define(f"scratch + ({boundary}) * boundary_size + {column} * {size}")

    def _locate_tape(self, step: str) -> str:
        size = self._shape.tape_size * WARP_SIZE
        return self.define(f"tape + (program * column_capacity + {step}) * {size} + tid")

    def _mask_cell(self, row: int, column: str) -> str:
        is_row = f"(first_row + {row + self._overlap} < x_length)"
        return f"{is_row} & ({column} >= 0) & ({column} + {self._overlap} < y_length)"

    def _locate_x(self, channel: str) -> list[tuple[str, str]]:
        """The offset and the mask of each of the lane's items."""
        return [
            (
                f"{channel} * x_stride + x_start + first_row + {item}",
                f"(first_row + {item} < x_length)",
            )
            for item in range(self._item_count)
        ]

    def _locate_y(self, channel: str, column: str) -> tuple[str, str]:
        item = f"({column} + {self._overlap})"
        return f"{channel} * y_stride + y_start + {item}", f"({item} >= 0) & ({item} < y_length)"

    def _load_x(self, channel: str) -> list[str]:
        return [
            self.define("tl.load(x + {}, {}, 0)".format(*item)) for item in self._locate_x(channel)
        ]

    def _load_y(self, channel: str, column: str) -> str:
        return self.define("tl.load(y + {}, {}, 0)".format(*self._locate_y(channel, column)))

    def _iterate_channels(
        self, x: list[list[str]], column: str
    ) -> Iterator[tuple[str, list[str], str]]:
        """Yield each channel with the items of x and y; or once, in a loop over channels."""
        for index, items in enumerate(x):
            yield str(index), items, self._load_y(str(index), column)
        if not x:
            with self.open_loop("0", "{} < channel_count", "1") as channel:
                yield channel, self._load_x(channel), self._load_y(channel, column)

    def _compute_static_kernel(self, x: list[list[str]], column: str) -> list[str]:
        sums = self.define_zeros(self._item_count)
        for _, x_values, y_value in self._iterate_channels(x, column):
            for total, x_value in zip(sums, x_values, strict=True):
                left, right = x_value, y_value
                if self._shape.lift != LINEAR:
                    left = right = self.define(f"{x_value} - {y_value}")
                self.write(f"{total} = tl.fma({left}, {right}, {total})")
        if self._shape.lift == LINEAR:
            return sums
        return [self.define(f"tl.exp2(-{total})") for total in sums]

    def _compute_products(
        self, x: list[list[str]], column: str, differences: list[str]
    ) -> list[str]:
        """Zero outside the grid. For RBF, ``differences`` are those of the previous column."""
        values = self._compute_static_kernel(x, column)
        if self._shape.lift == INTEGRAL:
            y_mass, x_masses = self._load_y("channel_count", column), self._load_x("channel_count")
            return [
                self.define(f"{v} * {m} * {y_mass}") for v, m in zip(values, x_masses, strict=True)
            ]
        if self._shape.lift == LINEAR:
            return values
        products = []
        for row, previous in enumerate(differences):
            difference = self.define(f"{values[row + 1]} - {values[row]}")
            mask = self._mask_cell(row, column)
            products.append(self.define(f"tl.where({mask}, {difference} - {previous}, 0)"))
            self.write(f"{previous} = {difference}")
        return products

    def _backpropagate_rbf(
        self, x: list[list[str]], column: str, gradients: list[str], later_gradients: list[str]
    ) -> list[str]:
        """From the products' gradients in this column and the next, each item's factor of y - x."""
        changes = [
            self.define(f"{a} - {b}") for a, b in zip(gradients, later_gradients, strict=True)
        ]
        self.assign(later_gradients, gradients)
        slope, values = self.emit_constant(2 * math.log(2)), self._compute_static_kernel(x, column)
        return [
            self.define(f"({upper} - {lower}) * {value} * {slope}")
            for upper, lower, value in zip(["0", *changes], [*changes, "0"], values, strict=True)
        ]

    def _backpropagate_items(
        self, x: list[list[str]], column: str, weights: list[str], x_gradients: list[list[str]]
    ) -> None:
        for channel, x_values, y_value in self._iterate_channels(x, column):
            totals = x_gradients[int(channel)] if x else self.define_zeros(self._item_count)
            y_total = self.emit_constant(0)
            for total, weight, x_value in zip(totals, weights, x_values, strict=True):
                x_factor, y_factor = y_value, x_value
                if self._shape.lift == RBF:
                    x_factor = self.define(f"{y_value} - {x_value}")
                    y_factor = f"-{x_factor}"
                self.write(f"{total} = tl.fma({weight}, {x_factor}, {total})")
                y_total = self.emit_fma(weight, y_factor, y_total)
            offset, mask = self._locate_y(channel, column)
            self.write(f"tl.atomic_add(y_gradients + {offset}, {y_total}, {mask}, sem='relaxed')")
            if not x:
                self._add_x_gradients(channel, totals)

    def _add_x_gradients(self, channel: str, gradients: list[str]) -> None:
        for gradient, (offset, mask) in zip(gradients, self._locate_x(channel), strict=True):
            self.write(f"tl.atomic_add(x_gradients + {offset}, {gradient}, {mask}, sem='relaxed')")
