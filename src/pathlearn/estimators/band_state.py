"""Follow one series point by point, with intervals that adapt to its labels."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from pathlearn.data.checks import as_floats, match_names
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.estimators.fitted_bands import FittedBands
from pathlearn.predictors.adaptation import WidthTracker
from pathlearn.predictors.intervals import IntervalCalibration
from pathlearn.predictors.online import OnlineState, SeriesClock
from pathlearn.predictors.seen_labels import combine_hashes, hash_rows
from pathlearn.predictors.widening import (
    Widening,
    find_observed_channels,
)
from pathlearn.preprocessing.inputs import get_paths
from pathlearn.preprocessing.label_tables import read_numeric_table
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import Shape, check_equal, define_part, register_kind
from pathlearn.selection.prediction_errors import (
    collect_arrived_errors,
    compare_numbers,
    find_series_rows,
    hash_inputs,
    read_label_table,
)


@define_part("recent_rows")
class RecentRows:
    """The last ``horizon`` points or windows, whose labels are still to arrive."""

    y_pred: Annotated[Array, Shape("horizon", "columns")]  # NaN before the series begins.
    widths: Annotated[Array, Shape("horizon", "columns")]
    input_hashes: Annotated[Array, Shape("horizon", dtype_kinds="u")]

    @classmethod
    def from_shape(cls, horizon: int, column_count: int) -> Self:
        shape = (horizon, column_count)
        return cls(np.full(shape, np.nan), np.ones(shape), np.zeros(horizon, np.uint64))

    def append_rows(self, y_pred: Array, widths: Array, input_hashes: Array) -> Self:
        pairs = (self.y_pred, y_pred), (self.widths, widths), (self.input_hashes, input_hashes)
        return type(self)(*(np.concatenate(pair)[-len(self.widths) :].copy() for pair in pairs))


@register_kind("band_state")
@dataclass(eq=False, repr=False)
class BandState:
    """The state of `ConformalBands` on one series. It can be saved and pickled."""

    bands: FittedBands
    # A network's own state, the path so far for any other causal estimator, or None for windows.
    source: OnlineState | Paths | None
    clock: SeriesClock
    is_observed: Annotated[Array, Shape("channels", dtype_kinds="b")]
    has_target_axis: bool
    tracker: WidthTracker
    recent: RecentRows

    @classmethod
    def from_history(cls, bands: FittedBands, history: Any, y: Any) -> Self:
        calibration, memory = _get_interval_calibration(bands), bands.get_memory()
        estimator, (matched, _, widening) = bands.estimator, bands.read_input(history)
        series_rows, _ = find_series_rows(matched)
        if len(series_rows) != 1:
            raise InputError(
                f"history has {len(series_rows)} series, and a state follows one. For an array "
                "(time, channels) pass history[None]."
            )
        predicted = estimator.predict(history)
        if isinstance(predicted, Paths):
            raise InputError("start needs numbers as targets. For curves use predict_interval.")
        y_pred, rows = read_numeric_table(predicted, matched)[0], series_rows[0]
        widths = calibration.compute_widths(y_pred, np.ones(len(y_pred)), widening, bands.level)
        errors = np.full(y_pred.shape, np.nan)
        if y is not None:
            labels = read_label_table(estimator, y, matched)
            signed_errors = compare_numbers(labels, y_pred)
            errors = collect_arrived_errors(memory, matched, labels, signed_errors).errors
        shape = memory.horizon, y_pred.shape[1]
        tracker, _ = WidthTracker.from_shape(*shape).advance(
            (errors / widths)[rows], calibration.compute_threshold(bands.level), bands.level
        )
        source, timestamps = None, None
        if matched.causal:
            paths = get_paths(matched.inputs)
            source = estimator.start(history) if hasattr(estimator, "start") else paths
            timestamps = None if paths.times is None else paths.times[[0, -1]]
        leading_axis_count = 2 if matched.causal and not matched.is_single_series else 1
        return cls(
            bands=bands,
            source=source,
            clock=SeriesClock(len(rows), timestamps),
            is_observed=find_observed_channels(matched)[-1],
            has_target_axis=np.ndim(predicted) > leading_axis_count,
            tracker=tracker,
            recent=RecentRows.from_shape(*shape).append_rows(
                y_pred[rows], widths[rows], hash_inputs(matched)[rows]
            ),
        )

    @property
    def prediction(self) -> Any:
        """At the latest point."""
        return self._shape_row(self.recent.y_pred[-1])

    @property
    def interval(self) -> tuple[Any, Any]:
        """The lower and upper ends at the latest point."""
        threshold = self.bands.calibration.compute_threshold(self.bands.level)
        margins = threshold * self.recent.widths[-1] * self.tracker.pending_factors[-1]
        y_pred = self.recent.y_pred[-1]
        return self._shape_row(y_pred - margins), self._shape_row(y_pred + margins)

    def step(self, t: Any, x: Any, y: Any = None) -> tuple[Any, Any]:
        """Add the value ``x`` at the time ``t``, and return the interval's two ends there.

        Parameters
        ----------
        t : a time stamp like the history's
            If that had none, it may be None or any increasing label.
        x : array (channels,), or the next window if the bands were fitted on windows
        y : float or array (targets,), optional
            The label that has just become known: that of the point ``bands.horizon_`` steps
            before this one. A step that is refused changes nothing.
        """
        calibration, level = _get_interval_calibration(self.bands), self.bands.level
        tracker, clock = self._receive_label(y), self.clock.add_point(t)
        is_observed = self.is_observed
        if self.source is None:
            source = None
            y_pred, widening, input_hashes = self._predict_window(x)
        else:
            values = self._read_values(x)
            source, y_pred = self._predict_point(self.source, clock, t, values)
            is_observed = is_observed | ~np.isnan(values)
            widening = Widening.from_observed(calibration.get_preprocessor(), is_observed[None])
            input_hashes = hash_rows(values[None])
        widths = calibration.compute_widths(y_pred, np.ones(1), widening, level)
        no_errors = np.full(y_pred.shape, np.nan)
        self.tracker, _ = tracker.advance(no_errors, calibration.compute_threshold(level), level)
        self.recent = self.recent.append_rows(y_pred, widths, input_hashes)
        self.source, self.clock, self.is_observed = source, clock, is_observed
        return self.interval

    def check_fields(self) -> None:
        shape = (self.bands.get_memory().horizon, len(self.tracker.scales))
        check_equal("the pending errors' shape", self.tracker.pending_errors.shape, shape)
        check_equal("the recent predictions' shape", self.recent.y_pred.shape, shape)

    def _receive_label(self, y: Any) -> WidthTracker:
        """The tracker, with ``y`` as the label of its oldest pending point."""
        if y is None:
            return self.tracker
        recent, memory = self.recent, self.bands.get_memory()
        label = as_floats(y, "y").astype(np.float64).reshape(1, -1)
        if label.shape[1] != recent.y_pred.shape[1] or np.isinf(label).any():
            raise InputError(
                f"y must be {recent.y_pred.shape[1]} number(s), finite or NaN, not {y!r}."
            )
        errors = memory.seen_labels.replace_errors(
            np.abs(label - recent.y_pred[:1]),
            combine_hashes(recent.input_hashes[:1], hash_rows(label)),
            np.array([self.clock.point_count - memory.horizon]),
        )
        pending_errors = self.tracker.pending_errors.copy()
        np.copyto(pending_errors[:1], errors / recent.widths[:1], where=~np.isnan(label))
        return replace(self.tracker, pending_errors=pending_errors)

    def _predict_point(
        self, source: OnlineState | Paths, clock: SeriesClock, t: Any, values: Array
    ) -> tuple[OnlineState | Paths, Array]:
        if isinstance(source, OnlineState):
            source = replace(source)  # A copy of the state may share this one.
            return source, np.reshape(source.step(t, values), (1, -1))
        times = None
        if clock.timestamps is not None and source.times is not None:
            times = np.concatenate([source.times, clock.timestamps[1:]])
        paths = source.replace(
            values=np.vstack([source.values, values]),
            times=times,
            offsets=np.array([0, len(source.values) + 1]),
        )
        return paths, np.reshape(self.bands.estimator.predict(paths)[0][-1], (1, -1))

    def _predict_window(self, window: Any) -> tuple[Array, Widening, Array]:
        X = _add_sample_axis(window)
        matched, _, widening = self.bands.read_input(X)
        if len(matched.inputs) != 1:
            raise InputError(f"x has {len(matched.inputs)} windows. Give one at each step.")
        y_pred = read_numeric_table(self.bands.estimator.predict(X), matched)[0]
        return y_pred, widening, hash_inputs(matched)

    def _read_values(self, x: Any) -> Array:
        schema = self.bands.calibration.get_preprocessor().reader.schemas[0]
        if schema.channel_names and hasattr(x, "keys"):
            match_names(tuple(x.keys()), schema.channel_names, "entries of x")
            x = [x[name] for name in schema.channel_names]
        values = as_floats(x, "x").astype(np.float64).reshape(-1)
        if len(values) != schema.channel_count or np.isinf(values).any():
            raise InputError(
                f"x must be {schema.channel_count} number(s), finite or NaN, not {x!r}."
            )
        return values

    def _shape_row(self, row: Array) -> Any:
        return row.copy() if self.has_target_axis else row[0]


def _get_interval_calibration(bands: FittedBands) -> IntervalCalibration:
    if not isinstance(bands.calibration, IntervalCalibration):
        raise InputError("start needs bands around a regressor. Use predict_set(X, y).")
    return bands.calibration


def _add_sample_axis(window: Any) -> Any:
    """`Paths` of one window, and a data frame of one row, have it already."""
    if isinstance(window, Paths) or (hasattr(window, "columns") and len(window) == 1):
        return window
    return window.to_frame().T if hasattr(window, "to_frame") else np.asarray(window)[None]
