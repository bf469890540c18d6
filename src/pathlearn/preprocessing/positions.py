"""Read whole curves, such as spectra, on the regions that the training curves covered."""

from typing import Annotated, Self

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.preprocessing.clock import counts_from_epoch
from pathlearn.preprocessing.schema import InputSchema
from pathlearn.preprocessing.statistics import InputStatistics
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import SchemaError, Shape, define_part

# A step this many times as long as both of its neighbors is a region that was cut out. Weekends and
# holidays are shorter.
_MIN_CUT_STEP_RATIO = 5.0
# That holds only on a grid, where nearly every step is about as long as the last.
_MAX_GRID_STEP_RATIO = 1.5
_MIN_REGULAR_FRACTION = 0.75
_MAX_ELAPSED_START = 1.5  # Elapsed time begins at 0 or at the first step.
_MAX_START_SPREAD = 0.05  # Curves that begin within this fraction of their span share a window.
# Two random walks' increments in d bins have a mean squared cosine of 1 / d, and white noise has
# 1.5 / d. Curves with peaks at fixed positions have many times that.
_MIN_ALIGNMENT = 3.0
_ALIGNMENT_BIN_COUNT = 32
_ALIGNMENT_CURVE_COUNT = 24


@define_part("position_window")
class PositionWindow:
    """The regions of the training grid, and how far each moves down to close the cuts before it."""

    regions: Annotated[Array, Shape("region_count", 2)]
    shifts: Annotated[Array, Shape("region_count")]
    # Only a curve that begins before this is cropped. Any other may be a longer recording.
    max_cropped_start: float

    @classmethod
    def from_curves(
        cls, schema: InputSchema, statistics: InputStatistics, curves: Paths
    ) -> Self | None:
        """From a subsample of the training ``curves``, with their gaps; None if they are in time.

        Three signs show positions: the axis does not begin at zero, the curves have their features
        at fixed positions, and a new curve begins before they did. Cropping needs two of them.
        """
        start, end = float(statistics.times.low), float(statistics.times.high)
        start_spread = statistics.starts.high[0] - start
        has_stamps = schema.timestamp_kind == "numbers"
        may_have_cuts = schema.timestamp_kind == "none" and statistics.has_gaps
        if schema.time_origin == "start" or not (has_stamps or may_have_cuts):
            return None
        if start_spread >= _MAX_START_SPREAD * (end - start):
            return None
        step = statistics.total_duration / statistics.step_count
        is_offset = abs(start) > _MAX_ELAPSED_START * step and not counts_from_epoch(statistics)
        is_aligned = _are_features_aligned(curves.fill(value=0))
        if not (is_offset or is_aligned):
            return None
        cuts, closed_steps = np.empty((0, 2)), np.empty(0)
        if is_aligned:
            cuts, closed_steps = _find_cuts(curves)
        return cls(
            regions=np.concatenate([[start], cuts.ravel(), [end]]).reshape(-1, 2),
            shifts=np.append(0, np.cumsum(cuts[:, 1] - cuts[:, 0] - closed_steps)),
            max_cropped_start=np.inf if is_offset and is_aligned else start - step / 2,
        )

    def crop_paths(self, paths: Paths) -> Paths:
        """Keep the points in the regions, and the nearest one to each end of a region."""
        times, starts, ends = paths.clock(), paths.offsets[:-1], paths.offsets[1:] - 1
        first_time, last_time = self.regions[0, 0], self.regions[-1, 1]
        is_within = times[starts].min() >= first_time and times[ends].max() <= last_time
        if is_within and len(self.regions) == 1:
            return paths
        # Each point stands for the interval between the midpoints to its neighbors.
        lower, upper = times.copy(), times.copy()
        lower[1:] = upper[:-1] = times[:-1] / 2 + times[1:] / 2
        lower[starts], upper[ends] = times[starts], times[ends]
        started_counts = np.searchsorted(self.regions[:, 0], upper, side="right")
        is_kept = started_counts > np.searchsorted(self.regions[:, 1], lower)
        is_whole = (times[starts] >= self.max_cropped_start).repeat(paths.lengths)
        is_kept |= is_whole & ((times < first_time) | (times > last_time))
        # A curve that misses the regions is left as it is, and gets a warning.
        is_kept |= ~np.logical_or.reduceat(is_kept, starts).repeat(paths.lengths)
        if is_kept.all():
            return paths
        return paths.take_points(
            np.flatnonzero(is_kept), np.add.reduceat(is_kept, starts, dtype=int)
        )

    def close_cuts(self, times: Array) -> Array:
        """``times`` on an axis where each cut is one ordinary step."""
        if len(self.regions) == 1:
            return times
        return np.asarray(times - np.interp(times, self.regions.ravel(), self.shifts.repeat(2)))

    def check_fields(self) -> None:
        if not len(self.regions) or (np.diff(self.regions.ravel()) < 0).any():
            raise SchemaError("the field 'regions' must hold one or more increasing intervals")


def _are_features_aligned(curves: Paths) -> bool:
    """Whether different curves rise and fall at the same positions, beyond a common trend."""
    curves = curves[:_ALIGNMENT_CURVE_COUNT]
    bin_count = min(_ALIGNMENT_BIN_COUNT, int(np.median(curves.lengths)) - 1)
    if len(curves) < 2 or bin_count <= _MIN_ALIGNMENT:
        return False
    # On this scale a random walk's increments are alike, however uneven the steps.
    steps = np.diff(curves.clock())
    steps[curves.offsets[1:-1] - 1] = np.inf
    sums = np.zeros(curves.values.shape)
    np.cumsum(np.diff(curves.values, axis=0) / np.sqrt(steps)[:, None], axis=0, out=sums[1:])
    edges = np.outer(curves.lengths - 1, np.linspace(0, 1, bin_count + 1)).round().astype(int)
    increments = np.diff(sums[curves.offsets[:-1, None] + edges], axis=1).transpose(2, 0, 1)
    magnitudes = np.abs(increments).max(axis=2, keepdims=True)
    increments /= np.where(magnitudes > 0, magnitudes, 1)
    increments -= increments.mean(axis=2, keepdims=True)
    norms = np.linalg.norm(increments, axis=2, keepdims=True)
    increments /= np.where(norms > 1e-6, norms, np.inf)  # A straight line has only rounding left.
    cosines = (increments @ increments.transpose(0, 2, 1))[:, ~np.eye(len(curves), dtype=bool)]
    return bool(np.mean(cosines**2) * bin_count > _MIN_ALIGNMENT)


def _find_cuts(curves: Paths) -> tuple[Array, Array]:
    """The intervals (cuts, 2) that no curve observes, and the ordinary step beside each."""
    grid = np.unique(curves.clock()[~np.isnan(curves.values).all(axis=1)])
    steps = np.diff(grid)
    if len(steps) < 3:
        return np.empty((0, 2)), np.empty(0)
    is_regular = np.abs(np.log(steps[1:] / steps[:-1])) < np.log(_MAX_GRID_STEP_RATIO)
    neighbor_steps = np.maximum(steps[:-2], steps[2:])
    is_cut = steps[1:-1] > _MIN_CUT_STEP_RATIO * neighbor_steps
    is_cut &= is_regular.mean() >= _MIN_REGULAR_FRACTION
    return np.column_stack([grid[1:-2][is_cut], grid[2:-1][is_cut]]), neighbor_steps[is_cut]
