"""Detect curves that do not cover the times that a model was trained on."""

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.errors import warn_user
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import define_part


@define_part("time_domain")
class TimeDomain:
    """The time interval that the training curves covered."""

    start: float
    end: float
    min_duration: float

    def warn_if_uncovered(self, paths: Paths) -> None:
        """Warn of a curve that covers far less of it than any did, or lies mostly outside."""
        starts, ends = get_time_bounds(paths)
        overlaps = np.maximum(np.minimum(ends, self.end) - np.maximum(starts, self.start), 0)
        is_uncovered = overlaps < np.maximum(0.75 * self.min_duration, 0.5 * (ends - starts))
        if is_uncovered.any():
            index = is_uncovered.argmax()
            warn_user(
                f"Sample {index} of X covers the times {starts[index]:g} to {ends[index]:g}, but "
                f"the model was fitted on {self.start:g} to {self.end:g}, so its prediction is "
                f"unreliable ({is_uncovered.sum()} such samples). Check the units of time; if only "
                'elapsed time matters, fit with time_origin="start".'
            )


def get_time_bounds(paths: Paths) -> tuple[Array, Array]:
    """The first and the last time of each path."""
    clock = paths.clock()
    return clock[paths.offsets[:-1]], clock[paths.offsets[1:] - 1]
