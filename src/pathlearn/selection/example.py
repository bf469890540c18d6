"""The subsample on which features choose their knots and thresholds."""

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.preprocessing.training_set import compute_low_discrepancy_keys
from pathlearn.selection import defaults


def select_example(inputs: Inputs) -> Inputs:
    """An evenly spread subsample, which is small even once it is padded."""
    sizes, budget = inputs.sizes, defaults.ADAPTATION_VALUE_COUNT
    ratio = defaults.MAX_ADAPTATION_SIZE_RATIO
    order = np.argsort(compute_low_discrepancy_keys(np.arange(len(inputs))))
    order = order[sizes[order] <= max(ratio * np.median(sizes), budget / ratio)]
    padded_sizes = np.maximum.accumulate(sizes[order]) * np.arange(1, len(order) + 1)
    count = max(defaults.MIN_ADAPTATION_SAMPLE_COUNT, np.count_nonzero(padded_sizes <= budget))
    return inputs[order[:count]]
