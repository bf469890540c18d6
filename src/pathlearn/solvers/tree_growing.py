"""The compiled inner loop of gradient boosting: Newton steps with oblivious trees on bins."""

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_cached

_MAX_NEWTON_STEP = 4.0  # In logits or standard deviations. A rare class has almost no curvature.
_TIE_RATIO = 1 + 1e-5  # The first of equal gains wins, so that rounding does not choose a split.


@compile_cached
def grow_trees(
    bins: Array,
    bin_count: int,
    y: Array,
    weights: Array,
    is_classification: bool,
    sampled_rows: Array,
    sampled_columns: Array,
    learning_rate: float,
    leaf_penalty: float,
    outputs: Array,
) -> tuple[Array, Array, Array]:
    """Add trees to ``outputs`` (rows, outputs), and return their columns, split bins and leaves.

    ``bins`` is (features, rows). Tree ``t`` learns from ``sampled_rows[t]``, and its level ``d``
    chooses among ``sampled_columns[t, d]``. One output of a classification is a binary logit.
    """
    tree_count, depth, _ = sampled_columns.shape
    output_count = outputs.shape[1]
    columns, splits = (
        np.zeros((tree_count, depth), np.int64),
        np.zeros((tree_count, depth), np.int64),
    )
    leaves = np.zeros((tree_count, 2**depth, output_count))
    for tree in range(tree_count):
        rows = sampled_rows[tree]
        derivatives = _compute_derivatives(outputs, y, weights, rows, is_classification)
        all_leaf_indices = np.zeros(len(outputs), np.uint8)
        for level in range(depth):
            leaf_indices = all_leaf_indices[rows]
            best_gain = -1.0
            histogram = np.empty((2**level, bin_count, 2 * output_count), np.float32)
            for column in sampled_columns[tree, level]:
                _fill_histogram(bins[column], rows, leaf_indices, derivatives, histogram)
                gain, split = _find_best_split(histogram, leaf_penalty)
                if gain > _TIE_RATIO * best_gain:
                    best_gain, columns[tree, level], splits[tree, level] = gain, column, split
            column_bins, split = bins[columns[tree, level]], splits[tree, level]
            for row in range(len(outputs)):
                all_leaf_indices[row] |= np.uint8(column_bins[row] > split) << level
        sums = np.zeros((2**depth, 2 * output_count))
        for index in range(len(rows)):
            for entry in range(2 * output_count):
                sums[all_leaf_indices[rows[index]], entry] += derivatives[index, entry]
        for leaf in range(2**depth):
            for output in range(output_count):
                step = sums[leaf, 2 * output] / (sums[leaf, 2 * output + 1] + leaf_penalty)
                step = min(max(step, -_MAX_NEWTON_STEP), _MAX_NEWTON_STEP)
                leaves[tree, leaf, output] = learning_rate * step
        for row in range(len(outputs)):
            for output in range(output_count):
                outputs[row, output] += leaves[tree, all_leaf_indices[row], output]
    return columns, splits, leaves


@compile_cached
def _compute_derivatives(
    outputs: Array, y: Array, weights: Array, rows: Array, is_classification: bool
) -> Array:
    """For each output in turn, the loss's negative gradient and its curvature."""
    output_count = outputs.shape[1]
    result = np.zeros((len(rows), 2 * output_count), np.float32)
    exponentials = np.empty(output_count)
    for index in range(len(rows)):
        row = rows[index]
        total = 1.0 if output_count == 1 else 0.0
        for output in range(output_count if is_classification else 0):
            exponentials[output] = np.exp(min(outputs[row, output], 300.0))
            total += exponentials[output]
        for output in range(output_count):
            predicted, curvature = outputs[row, output], 1.0
            if is_classification:
                predicted = exponentials[output] / total
                curvature = predicted * (1 - predicted)
            if not np.isnan(y[row, output]):
                result[index, 2 * output] = weights[row] * (y[row, output] - predicted)
                result[index, 2 * output + 1] = weights[row] * curvature
    return result


@compile_cached
def _fill_histogram(
    bins: Array, rows: Array, leaf_indices: Array, derivatives: Array, histogram: Array
) -> None:
    """The indices are unsigned, which saves Numba's check for negative ones."""
    histogram[:] = 0
    if derivatives.shape[1] == 2:  # A loop of two entries would take three times as long.
        for index in range(len(rows)):
            leaf, bin_index = leaf_indices[index], bins[rows[index]]
            histogram[leaf, bin_index, 0] += derivatives[index, 0]
            histogram[leaf, bin_index, 1] += derivatives[index, 1]
        return
    for index in range(len(rows)):
        leaf, bin_index = leaf_indices[index], bins[rows[index]]
        for entry in range(derivatives.shape[1]):
            histogram[leaf, bin_index, entry] += derivatives[index, entry]


@compile_cached
def _find_best_split(histogram: Array, leaf_penalty: float) -> tuple[float, int]:
    """The largest sum of ``gradient^2 / (curvature + leaf_penalty)``, and its last left bin."""
    leaf_count, bin_count, entry_count = histogram.shape
    gains = np.zeros(bin_count)
    gradients, curvatures = np.empty(bin_count), np.empty(bin_count)
    for leaf in range(leaf_count):
        for entry in range(0, entry_count, 2):
            gradient = curvature = 0.0
            for index in range(bin_count):
                gradient += histogram[leaf, index, entry]
                curvature += histogram[leaf, index, entry + 1]
                gradients[index], curvatures[index] = gradient, curvature
            for index in range(bin_count):
                left = gradients[index] ** 2 / (curvatures[index] + leaf_penalty)
                remainder = curvature - curvatures[index] + leaf_penalty
                gains[index] += left + (gradient - gradients[index]) ** 2 / remainder
    best = int((_TIE_RATIO * gains >= gains.max()).argmax())
    return gains[best], best
