"""The rules that the training data set for one input: its sentinels, clock and positions."""

from typing import Self

from pathlearn.data.paths import Paths
from pathlearn.preprocessing.clock import ClockRule
from pathlearn.preprocessing.positions import PositionWindow
from pathlearn.preprocessing.reader import InputSummary
from pathlearn.preprocessing.sentinels import InputSentinelFilter, SentinelFilter
from pathlearn.preprocessing.time_domain import TimeDomain
from pathlearn.runtime.schema import define_part


@define_part("input_rules")
class InputRules:
    sentinels: InputSentinelFilter
    clock: ClockRule
    window: PositionWindow | None

    @classmethod
    def from_summary(cls, summary: InputSummary, is_incremental: bool) -> Self:
        schema, statistics, subsample, _ = summary
        sentinels = InputSentinelFilter(
            SentinelFilter.from_extent(statistics.values.extent, statistics.values.count),
            SentinelFilter.from_extent(statistics.static.extent, statistics.static.count),
        )
        clock, window = ClockRule.from_statistics(schema, statistics, is_incremental), None
        if subsample is not None and not clock.counts_from_start:
            window = PositionWindow.from_curves(schema, statistics, subsample.paths)
        return cls(sentinels, clock, window)

    def align_paths(self, paths: Paths, time_domain: TimeDomain | None = None) -> Paths:
        """``paths`` on the model's axis, with a warning if they do not cover ``time_domain``."""
        paths = self.clock.shift_paths(paths)
        if self.window is not None:
            paths = self.window.crop_paths(paths)
        if time_domain is not None:
            time_domain.warn_if_uncovered(paths)
        if self.window is not None:
            paths = paths.replace(times=self.window.close_cuts(paths.clock()))
        return paths
