"""The columns of a table (samples, time), which new input matches by name or by position."""

from typing import Annotated, Any, Self

import numpy as np

from pathlearn.data.checks import as_floats, get_column_names, match_names
from pathlearn.data.headers import ColumnPositions, get_column_positions
from pathlearn.data.paths import Paths
from pathlearn.data.timestamps import get_timestamp_kind
from pathlearn.errors import InputError
from pathlearn.preprocessing.inputs import InputBatch, is_table
from pathlearn.preprocessing.schema import InputSchema
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import Shape, define_part

# Headers are often rounded. Positions that differ by less than this fraction of a step are equal.
_POSITION_TOLERANCE = 0.01


@define_part("table_schema")
class TableSchema:
    """The columns of a training table, with the numbers in their headers if those are positions."""

    column_count: int
    column_names: tuple[str, ...] | None
    column_positions: Annotated[Array, Shape("column_count")] | None = None

    @classmethod
    def from_table(cls, X: Any, column_count: int) -> Self:
        positions = get_column_positions(X)
        return cls(column_count, get_column_names(X), positions.values if positions else None)

    def match_columns(self, X: Any, causal: bool) -> Any:
        """A data frame, or paths with positions, on the training columns; other input as it is."""
        if isinstance(X, Paths):
            return X if causal else self._match_paths(X)
        names = self.column_names and get_column_names(X)
        if names and names == self.column_names:
            return as_floats(X, "X")
        positions = None if self.column_positions is None else get_column_positions(X)
        if names and self.column_names:
            has_all_names = set(names).issuperset(self.column_names)
            if has_all_names or positions is None or positions.has_prefix or causal:
                match_names(names, self.column_names, "columns of X")
                return as_floats(X[list(self.column_names)], "X")
        if positions is None or not self._is_paired_by_value(positions, causal):
            return X
        order = positions.values.argsort()
        return self._select_positions(as_floats(X, "X")[:, order], positions.values[order])

    def check_columns(self, X: Any, batch: InputBatch, estimator_name: str) -> None:
        if batch.is_single_series:
            raise InputError(
                "X is 1-D, but the model was fitted on a table (samples, time). Reshape your data: "
                "X[None] is one path."
            )
        column_count = batch.samples.lengths[0]
        if column_count != self.column_count and is_table(X):
            raise InputError(
                f"X has {column_count} features, but {estimator_name} is expecting "
                f"{self.column_count} features as input. If these are curves at another "
                "resolution, pass X[:, :, None]."
            )

    @property
    def _has_default_labels(self) -> bool:
        if self.column_positions is None:
            return True
        return (
            self.column_names is None and ColumnPositions(self.column_positions, False).is_default
        )

    def _is_paired_by_value(self, positions: ColumnPositions, causal: bool) -> bool:
        """Default labels say nothing, and a causal path may have any length."""
        assert self.column_positions is not None
        if np.array_equal(positions.values, self.column_positions):
            return False
        if np.array_equal(np.sort(positions.values), np.sort(self.column_positions)):
            return True
        return not (causal or positions.is_default or self._has_default_labels)

    def _match_paths(self, paths: Paths) -> Paths:
        if self._has_default_labels or get_timestamp_kind(paths.times) != "numbers":
            return paths
        assert self.column_positions is not None
        times = paths.clock()
        is_on_unit_clock = times.min(initial=0) >= 0 and times.max(initial=1) <= 1
        if not len(paths) or (is_on_unit_clock and np.abs(self.column_positions).max() > 1):
            return paths  # The model's own clock, on which a table spans [0, 1].
        shared_times = paths.shared_clock()
        if shared_times is not None:
            curves = self._select_positions(np.asarray(paths), shared_times)
        else:
            pairs = zip(paths, paths.split(times), strict=True)
            curves = np.vstack([self._select_positions(path[None], grid) for path, grid in pairs])
        return paths.replace(
            values=curves.reshape(-1, paths.n_channels),
            offsets=np.arange(len(paths) + 1) * self.column_count,
            times=None,
        )

    def _select_positions(self, curves: Array, positions: Array) -> Array:
        """Interpolate axis 1 of ``curves`` from increasing ``positions`` to the training ones."""
        expected = self.column_positions
        assert expected is not None
        half_step = np.ptp(expected) / (len(expected) - 1) / 2
        if positions[0] > expected.min() + half_step or positions[-1] < expected.max() - half_step:
            raise InputError(
                f"X covers the positions {positions[0]:g} to {positions[-1]:g}, but the model was "
                f"fitted on {expected.min():g} to {expected.max():g}. Numbered columns are matched "
                "by value: give that whole range, in the same units."
            )
        indices = np.interp(expected, positions, np.arange(len(positions)))
        is_equal = np.abs(indices - indices.round()) < _POSITION_TOLERANCE
        indices = np.where(is_equal, indices.round(), indices)
        left, right = (
            curves[:, ends.astype(int)] for ends in (np.floor(indices), np.ceil(indices))
        )
        fractions = (indices % 1).reshape(-1, *[1] * (curves.ndim - 2))
        with np.errstate(invalid="ignore"):  # An infinite value is reported later.
            return np.where(fractions == 0, left, left + fractions * (right - left))


def read_headers_as_times(X: Any, schema: InputSchema) -> Any:
    """For a model of curves with numeric stamps: a data frame with numbered headers as `Paths`."""
    positions = get_column_positions(X) if schema.timestamp_kind == "numbers" else None
    if positions is None or positions.is_default or schema.channel_count > 1:
        return X
    is_counter = positions.values[0] in (0, 1) and (np.diff(positions.values) == 1).all()
    if positions.has_prefix and is_counter and len(positions.values) == schema.max_length:
        return X  # Names such as x0, x1, ... only number the points of the training grid.
    order = positions.values.argsort()
    return Paths(as_floats(X, "X")[:, order, None], positions.values[order])
