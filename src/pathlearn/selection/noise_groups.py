"""Group the outputs by their noise, so that a noisy target cannot spoil a precise one."""

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults


def group_by_noise(relative_noise: Array) -> list[Array]:
    """The outputs' indices, cut at the widest gaps between their standardized noise variances."""
    order = np.argsort(relative_noise, kind="stable")
    gaps = np.diff(np.log(np.clip(relative_noise[order], defaults.EXACT_FIT_LOSS, 1)))
    widest = np.argsort(-gaps, kind="stable")[: defaults.MAX_NOISE_GROUP_COUNT - 1]
    cuts = np.sort(widest[gaps[widest] > np.log(defaults.MIN_NOISE_GROUP_RATIO)]) + 1
    return [np.sort(group) for group in np.split(order, cuts)]
