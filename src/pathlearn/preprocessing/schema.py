"""The columns and time stamps of the training input, which new input must match."""

from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np

from pathlearn.data.categories import match_levels
from pathlearn.data.checks import match_names
from pathlearn.data.fields import Fields
from pathlearn.data.measures import Measures, Scenarios
from pathlearn.data.paths import Paths, TimeOrigin
from pathlearn.data.ragged import Ragged
from pathlearn.data.timestamps import get_timestamp_kind
from pathlearn.errors import InputError, InputTypeError
from pathlearn.preprocessing.inputs import get_static
from pathlearn.runtime.arrays import Array, concatenate_ranges
from pathlearn.runtime.schema import Shape, define_part

type Container = Literal["Paths", "Measures", "Fields", "Scenarios"]

_CONTAINERS: dict[Container, type] = {
    "Paths": Paths,
    "Measures": Measures,
    "Fields": Fields,
    "Scenarios": Scenarios,
}


@define_part("input_schema")
class InputSchema:
    """One training input. ``a + b`` is the schema of both sets of samples."""

    container: Container
    causal: bool
    time_origin: TimeOrigin
    channel_count: int
    channel_names: tuple[str, ...] | None
    static_count: int
    static_names: tuple[str, ...] | None
    max_length: int
    timestamp_kind: str
    shared_times: Annotated[Array, Shape("max_length")] | None
    # The probabilities of scenarios, or a 1 for each axis of fields; otherwise empty.
    domain_descriptor: Annotated[Array, Shape("entries")]

    @classmethod
    def from_samples(cls, samples: Ragged, causal: bool, time_origin: TimeOrigin) -> Self:
        return cls(
            container=_get_container(samples),
            causal=bool(causal),
            time_origin=time_origin,
            channel_count=samples.n_channels,
            channel_names=samples.channels,
            static_count=samples.n_static,
            static_names=samples.static_names,
            max_length=int(samples.lengths.max()),
            timestamp_kind=get_timestamp_kind(
                samples.times if isinstance(samples, Paths) else None
            ),
            shared_times=samples.shared_clock() if isinstance(samples, Paths) else None,
            domain_descriptor=_describe_domain(samples),
        )

    def __add__(self, other: Self) -> Self:
        shared_times = self.shared_times
        if other.shared_times is None or not np.array_equal(
            np.asarray(shared_times), other.shared_times
        ):
            shared_times = None
        max_length = max(self.max_length, other.max_length)
        return replace(self, max_length=max_length, shared_times=shared_times)

    @property
    def clock_depends_on_length(self) -> bool:
        """Without stamps, a causal model's time step is set by the longest training path."""
        return self.causal and self.timestamp_kind == "none"

    @property
    def steps_per_time_unit(self) -> int:
        """For causal paths without stamps, so that a shorter path is a prefix."""
        return max(self.max_length - 1, 1)

    def match_samples(self, samples: Ragged) -> Ragged:
        """Check new input against the training input, and put its columns in training order."""
        if _get_container(samples) != self.container:
            raise InputTypeError(
                f"X is {type(samples).__name__}, but the model was fitted on {self.container}. "
                "Give the same kind of input."
            )
        actual, expected = _describe_domain(samples), self.domain_descriptor
        if actual.shape != expected.shape or (abs(actual - expected) > 1e-6 * expected).any():
            raise InputError(
                "X differs from the training data in its scenarios' probabilities or its domain's "
                f"dimension ({len(actual)} against {len(expected)}). Give the same ones."
            )
        values = _match_columns(
            samples.values, samples.channels, self.channel_count, self.channel_names, "channels"
        )
        static = _match_columns(
            get_static(samples),
            samples.static_names,
            self.static_count,
            self.static_names,
            "static covariates",
        )
        samples = samples.replace(
            values=values,
            static=static if self.static_count else None,
            channels=self.channel_names or samples.channels,
            static_names=self.static_names or samples.static_names,
        )
        return self._match_timestamps(samples) if isinstance(samples, Paths) else samples

    def assign_clock(self, samples: Ragged) -> Ragged:
        """The samples in float64 with numeric times, and whole paths without their padding."""
        samples = samples.replace(values=samples.values.astype(np.float64, copy=False))
        if not isinstance(samples, Paths):
            return samples
        paths = samples
        if not self.causal:
            paths = _trim_nan_padding(paths)
        elif paths.times is None:
            steps = concatenate_ranges(0, paths.lengths)
            paths = paths.replace(times=steps / self.steps_per_time_unit)
        return paths.replace(times=paths.clock(self.time_origin))

    def _match_timestamps(self, paths: Paths) -> Paths:
        actual, expected = get_timestamp_kind(paths.times), self.timestamp_kind
        if actual == expected or (actual, expected) == ("numbers", "none"):
            return paths
        if (actual, expected) == ("none", "numbers") and self.shared_times is not None:
            lengths = paths.lengths
            fits_grid = lengths <= self.max_length if self.causal else lengths == self.max_length
            if fits_grid.all():
                return paths.replace(times=self.shared_times[concatenate_ranges(0, lengths)])
        raise InputError(
            f"X has time stamps of the kind {actual!r}, but the model was fitted on "
            f"{expected!r}. Give the same kind: Paths(values, times=...)."
        )


def _get_container(samples: Ragged) -> Container:
    return next(name for name, cls in _CONTAINERS.items() if isinstance(samples, cls))


def _describe_domain(samples: Ragged) -> Array:
    if isinstance(samples, Scenarios):
        return samples.masses[: samples.lengths[0]].copy()
    return np.ones(samples.positions.shape[1] if isinstance(samples, Fields) else 0)


def _match_columns(
    table: Array,
    names: tuple[str, ...] | None,
    expected_count: int,
    expected_names: tuple[str, ...] | None,
    description: str,
) -> Array:
    if names and expected_names and names != expected_names:
        table, names = match_levels(table, names, expected_names)
        return table[:, match_names(names, expected_names, f"{description} of X")]
    if table.shape[1] != expected_count:
        raise InputError(
            f"X has {table.shape[1]} {description}, but the model was fitted on {expected_count}. "
            "Give the same ones, as Paths(values, static=...) with values of shape (samples, time, "
            "channels)."
        )
    return table


def _trim_nan_padding(paths: Paths) -> Paths:
    """Drop the rows of NaN after the last observation, whose number must not matter."""
    if not np.isnan(paths.values[paths.offsets[1:] - 1]).all(axis=1).any():
        return paths
    starts = paths.offsets[:-1]
    is_observed = ~np.isnan(paths.values).all(axis=1)
    point_numbers = np.where(is_observed, concatenate_ranges(1, paths.lengths), 0)
    lengths = np.maximum.reduceat(point_numbers, starts)
    lengths = np.where(lengths > 0, lengths, paths.lengths)
    return paths.take_points(concatenate_ranges(starts, lengths), lengths)
