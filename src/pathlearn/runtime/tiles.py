"""Copy between row-major arrays and lane layout, by transposing square tiles.

In lane layout, element ``i`` of lane ``j`` is at ``[i * width + j]``. ``width`` must be a
compile-time constant, and arrays in lane layout need ``width`` elements of padding per lane.
``offsets`` is an integer scratch array of length ``width``.
"""

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_inline
from pathlearn.runtime.lanes import load_rows, load_square, prefetch_rows, store_rows, store_square


@compile_inline
def gather_increments(
    values: Array,
    starts: Array,
    step_counts: Array,
    first_step: int,
    block_length: int,
    prefetch_distance: int,
    offsets: Array,
    out: Array,
    width: int,
) -> None:
    """Write ``block_length`` increments from ``first_step`` to ``out`` as [step, channel, lane].

    Increments past a path's end are zero. ``prefetch_distance`` is in elements of ``values``.
    """
    channel_count = values.shape[1]
    max_offset = 0
    for lane in range(width):
        offsets[lane] = (
            (starts[lane] + first_step) * channel_count if first_step < step_counts[lane] else 0
        )
        max_offset = max(max_offset, offsets[lane])
    # A tile that starts below this index reads inside `values` in every lane.
    tile_limit = min(
        block_length * channel_count, values.size - max_offset - channel_count - width + 1
    )
    tiled_count = 0
    while tiled_count < tile_limit:
        prefetch_rows(values, offsets, tiled_count + prefetch_distance, width)
        next_points = load_rows(values, offsets, tiled_count + channel_count, width)
        increments = next_points - load_rows(values, offsets, tiled_count, width)
        store_square(out, tiled_count * width, increments)
        tiled_count += width
    for lane in range(width):
        valid_count = min(max(step_counts[lane] - first_step, 0), block_length) * channel_count
        for index in range(tiled_count, valid_count):
            offset = offsets[lane] + index
            out[index * width + lane] = values.flat[offset + channel_count] - values.flat[offset]
        for index in range(valid_count, block_length * channel_count):
            out[index * width + lane] = 0


@compile_inline
def gather_rows(table: Array, rows: Array, offsets: Array, out: Array, width: int) -> None:
    """Copy ``table[rows[lane]]`` to each lane of ``out``, or zeros if ``rows[lane] < 0``."""
    column_count = table.shape[1]
    for lane in range(width):
        offsets[lane] = max(rows[lane], 0) * column_count
    for tile_start in range(0, column_count if column_count >= width else 0, width):
        start = min(tile_start, column_count - width)  # The last tile overlaps the previous one.
        store_square(out, start * width, load_rows(table, offsets, start, width))
    for lane in range(width):
        for column in range(column_count if column_count < width or rows[lane] < 0 else 0):
            out[column * width + lane] = table[rows[lane], column] if rows[lane] >= 0 else 0


@compile_inline
def scatter_rows(source: Array, rows: Array, offsets: Array, table: Array, width: int) -> None:
    """Copy each lane of ``source`` to ``table[rows[lane]]``, unless ``rows[lane] < 0``."""
    column_count = table.shape[1]
    for lane in range(width):
        offsets[lane] = rows[lane] * column_count
    for tile_start in range(0, column_count if column_count >= width else 0, width):
        start = min(tile_start, column_count - width)
        store_rows(table, offsets, start, load_square(source, start * width, width))
    for lane in range(width if column_count < width else 0):
        for column in range(column_count if rows[lane] >= 0 else 0):
            table.flat[offsets[lane] + column] = source[column * width + lane]


@compile_inline
def scatter_points(
    source: Array,
    starts: Array,
    step_counts: Array,
    first_step: int,
    block_length: int,
    offsets: Array,
    out: Array,
    width: int,
) -> None:
    """Copy ``source`` [step, channel, lane] to each step's end point; see `gather_increments`."""
    channel_count = out.shape[1]
    common_steps = block_length  # The minimum over the lanes that have steps remaining.
    for lane in range(width):
        remaining = step_counts[lane] - first_step
        offsets[lane] = (starts[lane] + first_step + 1) * channel_count if remaining > 0 else -1
        common_steps = min(common_steps, remaining if remaining > 0 else block_length)
    tiled_count = common_steps * channel_count if common_steps * channel_count >= width else 0
    for tile_start in range(0, tiled_count, width):
        start = min(tile_start, tiled_count - width)
        store_rows(out, offsets, start, load_square(source, start * width, width))
    for lane in range(width):
        valid_count = min(step_counts[lane] - first_step, block_length) * channel_count
        for index in range(tiled_count, valid_count):
            out.flat[offsets[lane] + index] = source[index * width + lane]


@compile_inline
def fill_zeros(array: Array, count: int) -> None:
    """Zero the first ``count`` elements. A slice assignment is several times slower."""
    for index in range(count):
        array[index] = 0
