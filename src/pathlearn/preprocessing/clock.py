"""Where a path's time counts from, so that the date of a recording cannot leak its label."""

from typing import Self

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.preprocessing.schema import InputSchema
from pathlearn.preprocessing.statistics import InputStatistics
from pathlearn.runtime.schema import define_part

# With starts spread evenly over this many durations, about half of all pairs of paths are disjoint.
_SEPARATE_START_SPREAD = 3.0
# A few paths are separate if their durations add up to little more than the time that they span.
_MAX_SEPARATE_COVERAGE = 1.5
# A clock that begins this many of its spans from zero counts from an epoch, as Unix stamps do.
_EPOCH_DISTANCE = 100.0
_START_JITTER = 0.05  # A smaller spread of the starts, as a fraction of a duration, is no spread.


@define_part("clock_rule")
class ClockRule:
    """A path that begins at or after ``restart_time`` is moved to begin at ``first_time``.

    Only a path's first stamp decides, so the rule is causal.
    """

    first_time: float
    restart_time: float

    @classmethod
    def from_statistics(
        cls, schema: InputSchema, statistics: InputStatistics, is_incremental: bool
    ) -> Self:
        """``is_incremental`` means that these are only the first of the training paths."""
        first_time, last_time = float(statistics.times.low), float(statistics.times.high)
        is_automatic = schema.time_origin == "auto" and schema.timestamp_kind != "dates"
        if not is_automatic or schema.container != "Paths":
            return cls(first_time, np.inf)
        if _are_stretches_separate(statistics):
            return cls(0.0, -np.inf)
        # Whole curves beyond a shared window may be spectra in other units, which get a warning.
        is_time = schema.causal or is_incremental or counts_from_epoch(statistics)
        return cls(first_time, last_time if is_time and last_time > first_time else np.inf)

    @property
    def counts_from_start(self) -> bool:
        return self.restart_time == -np.inf

    def shift_paths(self, paths: Paths) -> Paths:
        """``paths`` must have numeric times."""
        if self.restart_time == np.inf:
            return paths
        times = paths.clock()
        is_restarted = times[paths.offsets[:-1]] >= self.restart_time
        if not is_restarted.any():
            return paths
        restarted_times = paths.clock("start") + self.first_time
        return paths.replace(
            times=np.where(is_restarted.repeat(paths.lengths), restarted_times, times)
        )


def counts_from_epoch(statistics: InputStatistics) -> bool:
    times = statistics.times
    return bool(times.low > _EPOCH_DISTANCE * (times.high - times.low))


def _are_stretches_separate(statistics: InputStatistics) -> bool:
    start_spread = statistics.starts.high[0] - statistics.starts.low[0]
    mean_duration = statistics.total_duration / statistics.sample_count
    if start_spread <= _START_JITTER * mean_duration:
        return False
    if start_spread > _SEPARATE_START_SPREAD * mean_duration or counts_from_epoch(statistics):
        return True
    span = statistics.times.high - statistics.times.low
    has_disjoint_pair = statistics.starts.high[0] >= statistics.end_times.low
    return bool(has_disjoint_pair and statistics.total_duration <= _MAX_SEPARATE_COVERAGE * span)
