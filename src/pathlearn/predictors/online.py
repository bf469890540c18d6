"""Predict one causal series point by point."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from pathlearn.data.checks import as_floats, match_names
from pathlearn.data.inputs import Inputs
from pathlearn.data.paths import Paths
from pathlearn.data.timestamps import as_timestamps, get_timestamp_kind
from pathlearn.errors import InputError
from pathlearn.features.base import OnlineMemory
from pathlearn.predictors.extrapolation import Extrapolation
from pathlearn.predictors.model import FittedModel
from pathlearn.predictors.rescaling import SCALE_GRID, plan_scaled_copies
from pathlearn.preprocessing.inputs import get_paths
from pathlearn.preprocessing.scaler import standardize_columns
from pathlearn.preprocessing.sentinels import warn_of_sentinels
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.merging import Extent
from pathlearn.runtime.schema import Shape, check_equal, define_part, register_kind


@define_part("series_clock")
class SeriesClock:
    """Where a series has got to in time."""

    point_count: int
    # The first and the last stamp, as the user gave them.
    timestamps: Annotated[Array, Shape(2, dtype_kinds="fimM")] | None
    last_label: Any = None  # Without stamps, the last ``t``, which only has to increase.

    def add_point(self, t: Any) -> Self:
        point_count = self.point_count + 1
        if self.timestamps is None:
            if t is not None and self.last_label is not None:
                _check_later(t, self.last_label)
            return replace(self, point_count=point_count, last_label=t)
        timestamp, kind = as_timestamps([t], "t"), get_timestamp_kind(self.timestamps)
        if get_timestamp_kind(timestamp) != kind:
            raise InputError(f"t={t!r} is unlike the history's stamps. Give {kind}.")
        _check_later(timestamp[0], self.timestamps[1])
        timestamps = np.concatenate([self.timestamps[:1], timestamp])
        return replace(self, point_count=point_count, timestamps=timestamps)


@define_part("series_summary")
class SeriesSummary:
    """All that a model needs to know of a series' values so far."""

    last_point: Paths  # Preprocessed.
    outputs: Annotated[Array, Shape(1, "outputs")]
    memory: OnlineMemory
    extent: Extent | None  # Of [time, standardized values], if the model extrapolates.


@register_kind("online_state")
@dataclass(eq=False, repr=False)
class OnlineState:
    """A causal model's state on one series. It can be saved and pickled."""

    model: FittedModel[Any]
    clock: SeriesClock
    summary: SeriesSummary

    @classmethod
    def from_history(cls, model: FittedModel[Any], history: Any) -> Self:
        batch = model.preprocessor.reader.match_input(history)
        if not batch.causal:
            raise InputError("start needs a model fitted with causal=True.")
        paths = get_paths(batch.inputs)
        if len(paths) != 1:
            raise InputError(
                f"history has {len(paths)} paths, and a state follows one. For an array (time, "
                "channels) pass history[None]."
            )
        timestamps = None if paths.times is None else paths.times[[0, -1]]
        preprocessed = get_paths(model.preprocessor.transform_matched(batch).inputs)
        summary = _advance_series(model, preprocessed, (), None)
        return cls(model, SeriesClock(len(paths.values), timestamps), summary)

    @property
    def prediction(self) -> Any:
        """At the latest point."""
        outputs, present_value = self.summary.outputs, self.model.present_value
        if present_value is not None:
            outputs = outputs + present_value.select_channels(self.summary.last_point.values)
        return self.model.target.decode_outputs(outputs)[0]

    def step(self, t: Any, x: Any) -> Any:
        """Add the value ``x`` (channels,) at the time ``t``, and return the prediction there.

        NaN, or a sentinel such as -9999, carries a channel's last value forward. If the history
        had no stamps, time moves on by one step, and ``t`` may be None or any increasing label. A
        step that is refused changes nothing.
        """
        values, clock = self._read_values(x), self.clock.add_point(t)
        last_point = self.summary.last_point
        values = self._remove_sentinels(values, last_point)
        is_missing = np.isnan(values)
        values = np.where(is_missing, last_point.values[0], values)
        segment = last_point.replace(
            values=np.stack([last_point.values[0], values]),
            times=np.append(last_point.clock(), self._compute_time(clock)),
            offsets=np.array([0, 2]),
            is_imputed=np.stack([np.zeros_like(is_missing), is_missing]),
        )
        self.summary = _advance_series(
            self.model, segment, self.summary.memory, self.summary.extent
        )
        self.clock = clock
        return self.prediction

    def check_fields(self) -> None:
        channel_count = self.model.preprocessor.reader.schemas[0].channel_count
        check_equal("the last point's shape", self.summary.last_point.shape, (1, 1, channel_count))
        output_count = self.model.target.output_count
        check_equal("the number of outputs", self.summary.outputs.shape[1], output_count)

    def _read_values(self, x: Any) -> Array:
        schema = self.model.preprocessor.reader.schemas[0]
        if schema.channel_names and hasattr(x, "keys"):
            match_names(tuple(x.keys()), schema.channel_names, "entries of x")
            x = [x[name] for name in schema.channel_names]
        values = as_floats(x, "x").astype(np.float64).reshape(-1)
        if len(values) != schema.channel_count or np.isinf(values).any():
            raise InputError(
                f"x must be {schema.channel_count} number(s), finite or NaN, not {x!r}."
            )
        return values

    def _remove_sentinels(self, values: Array, last_point: Paths) -> Array:
        rules = self.model.preprocessor.rules
        if rules is None:
            return values
        point = last_point.replace(values=values[None], static=None)
        point, sentinels = rules[0].sentinels.remove_sentinels(point, last_point.values[0])
        warn_of_sentinels("x", sentinels)
        return np.asarray(point.values[0])

    def _compute_time(self, clock: SeriesClock) -> float:
        """The model's numeric time at the clock's last point."""
        schema = self.model.preprocessor.reader.schemas[0]
        if clock.timestamps is None:
            return (clock.point_count - 1) / schema.steps_per_time_unit
        ends = Paths.from_flat(np.zeros((2, 1)), np.array([0, 2]), times=clock.timestamps)
        ends = ends.replace(times=ends.clock(schema.time_origin))
        rules = self.model.preprocessor.rules
        return float((rules[0].clock.shift_paths(ends) if rules else ends).clock()[1])


def _advance_series(
    model: FittedModel[Any], path: Paths, memory: OnlineMemory, extent: Extent | None
) -> SeriesSummary:
    last_point = path.take_points(np.array([-1]), np.array([1]))
    extrapolation = model.extrapolation
    if extrapolation is None or not extrapolation.is_active:
        outputs, memory = model.ensemble.advance_online(Inputs(path), memory)
        return SeriesSummary(last_point, outputs, memory, None)
    # Each scaled copy of the series runs along, since a later point may need it.
    scaler, scales = extrapolation.metric.scaler, np.append(SCALE_GRID, 0)
    copies = scaler.rescale_paths(path[np.zeros(len(scales), int)], scales)
    outputs, memory = model.ensemble.advance_online(Inputs(copies), memory)
    values = standardize_columns(path.values, scaler.center, scaler.factor)
    path_extent = Extent.from_rows(np.column_stack([path.clock(), values]))
    extent = path_extent if extent is None else extent + path_extent
    outputs = _combine_copies(extrapolation, outputs, extent, path.static)
    return SeriesSummary(last_point, outputs, memory, extent)


def _combine_copies(
    extrapolation: Extrapolation, outputs: Array, extent: Extent, static: Array | None
) -> Array:
    low, high = extent.low[None], extent.high[None]
    sizes = extrapolation.metric.measure_extremes(
        low[:, 1:], high[:, 1:], static, high[:, 0] - low[:, 0]
    )
    copies = plan_scaled_copies(extrapolation.create_rescaling(sizes).space_factors, causal=True)
    return extrapolation.select_outputs(
        {
            mode: outputs[:1]
            if mode == "none"
            else np.column_stack([copy.weights[mode] for copy in copies]) @ outputs
            for mode in extrapolation.distinct_modes
        }
    )


def _check_later(t: Any, last_time: Any) -> None:
    if not t > last_time or t == np.inf:
        raise InputError(
            f"t={t} is not later than the last time, {last_time}. Each time can be added only "
            "once, in order; to correct a point, step again from a copy of the earlier state."
        )
