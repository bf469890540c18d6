"""The inner products of lifted steps, for one pair of paths in each SIMD lane."""

import math

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_inline
from pathlearn.runtime.lanes import (
    compute_exp2,
    load_rows,
    load_vector,
    store_square,
    store_vector,
    zeros_like,
)

# The lifts. A path's items are its steps (LINEAR), its points (RBF), or its points with a mass as
# the last channel (INTEGRAL). The last two use the RBF static kernel.
LINEAR, RBF, INTEGRAL = range(3)

_RBF_SLOPE = 2 * math.log(2)  # The derivative of 2^-(x - y)^2 in x is this times (y - x) times it.


@compile_inline
def gather_paths(
    items: Array,
    offsets: Array,
    path_indices: Array,
    first_pair: int,
    overlap: int,
    padding: int,
    loaded_indices: Array,
    lane_offsets: Array,
    out: Array,
    width: int,
) -> int:
    """Copy the lanes' paths to ``out`` as [item, channel, lane], and return the maximum step count.

    The copy is skipped if ``loaded_indices`` already names these paths. Each is padded to the
    maximum length plus ``padding`` items, with zeros or, if ``overlap`` is 1, with its last point.
    """
    channel_count = items.shape[1]
    min_length, max_length = len(items), 0
    needs_copy = False
    for lane in range(width):
        path = path_indices[min(first_pair + lane, len(path_indices) - 1)]
        needs_copy = needs_copy or loaded_indices[lane] != path
        loaded_indices[lane] = path
        lane_offsets[lane] = offsets[path] * channel_count
        length = offsets[path + 1] - offsets[path]
        min_length, max_length = min(min_length, length), max(max_length, length)
    if needs_copy:
        tiled_count = min_length * channel_count // width * width
        for index in range(0, tiled_count, width):
            store_square(out, index * width, load_rows(items, lane_offsets, index, width))
        for lane in range(width):
            valid_count = offsets[loaded_indices[lane] + 1] * channel_count - lane_offsets[lane]
            for index in range(tiled_count, valid_count):
                out[index * width + lane] = items.flat[lane_offsets[lane] + index]
            for index in range(valid_count, (max_length + padding) * channel_count):
                out[index * width + lane] = (
                    out[(index - channel_count) * width + lane] if overlap else 0
                )
    return max_length - overlap


@compile_inline
def compute_static_kernel(
    x_lanes: Array,
    item: int,
    y_lanes: Array,
    first_column: int,
    column_count: int,
    channel_count: int,
    lift: int,
    out: Array,
    width: int,
    unrolled_width: int,
) -> None:
    """The static kernel of one item of x with ``column_count`` items of y, unrolled by four."""
    stride = channel_count * width
    for column in range(0, column_count, 4):
        sum0 = sum1 = sum2 = sum3 = zeros_like(load_vector(x_lanes, 0, width))
        y_start = (first_column + column) * stride
        if lift == LINEAR:
            for offset in range(0, stride, width):
                x_value = load_vector(x_lanes, item * stride + offset, width)
                sum0 = sum0 + x_value * load_vector(y_lanes, y_start + offset, width)
                sum1 = sum1 + x_value * load_vector(y_lanes, y_start + stride + offset, width)
                sum2 = sum2 + x_value * load_vector(y_lanes, y_start + 2 * stride + offset, width)
                sum3 = sum3 + x_value * load_vector(y_lanes, y_start + 3 * stride + offset, width)
        else:
            # The mass channel of INTEGRAL is not a coordinate.
            for offset in range(0, stride - width * (lift == INTEGRAL), width):
                x_value = load_vector(x_lanes, item * stride + offset, width)
                delta0 = x_value - load_vector(y_lanes, y_start + offset, width)
                delta1 = x_value - load_vector(y_lanes, y_start + stride + offset, width)
                delta2 = x_value - load_vector(y_lanes, y_start + 2 * stride + offset, width)
                delta3 = x_value - load_vector(y_lanes, y_start + 3 * stride + offset, width)
                sum0 = sum0 - delta0 * delta0
                sum1 = sum1 - delta1 * delta1
                sum2 = sum2 - delta2 * delta2
                sum3 = sum3 - delta3 * delta3
        store_vector(out, column * width, sum0)
        store_vector(out, (column + 1) * width, sum1)
        store_vector(out, (column + 2) * width, sum2)
        store_vector(out, (column + 3) * width, sum3)
    for column in range(0, 0 if lift == LINEAR else column_count, 4):
        exponents = load_vector(out, column * width, unrolled_width)
        store_vector(out, column * width, compute_exp2(exponents))
    for column in range(column_count if lift == INTEGRAL else 0):
        masses = load_vector(x_lanes, (item + 1) * stride - width, width)
        masses = masses * load_vector(y_lanes, (first_column + column + 1) * stride - width, width)
        store_vector(out, column * width, load_vector(out, column * width, width) * masses)


@compile_inline
def apply_mixed_difference(
    values: Array, previous_differences: Array, column_count: int, width: int
) -> None:
    """Convert the static kernel of points to the inner products of steps, in place.

    ``previous_differences`` holds the previous row's first differences, and receives this row's.
    """
    for offset in range(0, column_count * width, width):
        difference = load_vector(values, offset + width, width) - load_vector(values, offset, width)
        store_vector(values, offset, difference - load_vector(previous_differences, offset, width))
        store_vector(previous_differences, offset, difference)


@compile_inline
def backpropagate_static_kernel(
    x_lanes: Array,
    item: int,
    y_lanes: Array,
    first_column: int,
    column_count: int,
    channel_count: int,
    lift: int,
    weights: Array,
    x_gradients: Array,
    y_gradients: Array,
    width: int,
) -> None:
    """Add the gradient of `compute_static_kernel` to ``x_gradients`` and ``y_gradients``.

    ``weights`` is that of its result, for RBF times `scale_rbf_gradient`, then three zeros.
    """
    stride = channel_count * width
    for column in range(0, column_count, 4):
        weight0 = load_vector(weights, column * width, width)
        weight1 = load_vector(weights, (column + 1) * width, width)
        weight2 = load_vector(weights, (column + 2) * width, width)
        weight3 = load_vector(weights, (column + 3) * width, width)
        for offset in range(0, stride, width):
            x_index, index = item * stride + offset, (first_column + column) * stride + offset
            x = load_vector(x_lanes, x_index, width)
            total = load_vector(x_gradients, x_index, width)
            for weight in (weight0, weight1, weight2, weight3):
                y = load_vector(y_lanes, index, width)
                y_gradient = load_vector(y_gradients, index, width)
                if lift == LINEAR:
                    total, y_gradient = total + weight * y, y_gradient + weight * x
                else:
                    total, y_gradient = total + weight * (y - x), y_gradient - weight * (y - x)
                store_vector(y_gradients, index, y_gradient)
                index += stride
            store_vector(x_gradients, x_index, total)


@compile_inline
def scale_rbf_gradient(
    gradients: Array, values: Array, start: int, column_count: int, width: int
) -> None:
    """In place, from the negated gradient of the kernel's ``values[start:]`` to the weights."""
    for offset in range(0, column_count * width, width):
        product = load_vector(gradients, offset, width) * load_vector(values, start + offset, width)
        store_vector(gradients, offset, product * -_RBF_SLOPE)


@compile_inline
def scatter_gradients(
    gradients: Array, item_count: int, overlap: int, offsets: Array, paths: Array, out: Array
) -> None:
    """Add each lane of ``gradients`` to its path's rows of ``out`` (see `gather_paths`)."""
    channel_count, width = out.shape[1], len(paths)
    for lane in range(width):
        start, stop = offsets[paths[lane]], offsets[paths[lane] + 1]
        for item in range(item_count if overlap else stop - start):
            row = min(start + item, stop - 1)
            for channel in range(channel_count):
                out[row, channel] += gradients[(item * channel_count + channel) * width + lane]
