"""The container for a batch of paths."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from pathlearn.data.checks import check_choice
from pathlearn.data.imputation import impute_channel
from pathlearn.data.labeled_arrays import find_index_times, read_labeled_samples
from pathlearn.data.layout import MatrixLayout, flatten_samples, read_lengths
from pathlearn.data.lazy import Lazy
from pathlearn.data.ragged import Ragged
from pathlearn.data.timestamps import flatten_timestamps, get_timestamp_kind
from pathlearn.errors import InputError, InputTypeError
from pathlearn.runtime.arrays import Array, concatenate_ranges, subtract_first_rows

type TimeOrigin = Literal["auto", "start", "absolute"]


class Paths(Ragged):
    """A batch of piecewise-linear paths, of any lengths, with their times and covariates.

    Iterating, or indexing with an integer, gives ``(length, channels)`` arrays. Indexing with a
    slice, a mask or a list gives ``Paths``, so scikit-learn's splitters keep times, covariates
    and ids aligned. ``X[:, :50]`` is a time slice of each path, as ``Paths``. Any other index into
    the time or channel axes, such as ``X[..., 0]``, gives an array.

    Parameters
    ----------
    values : array (samples, length, channels), or list of arrays (length_i, channels)
        NaN marks a missing value. A 1-D array is one scalar path, and so is each 1-D item of a
        list. The containers of scikit-fda, xarray and sktime, and pandas series indexed by dates,
        bring their own times.
    times : array (length,) or (samples, length), or list of arrays (length_i,), optional
        Increasing numbers, dates or durations. By default each path spans [0, 1] uniformly.
    static : array or data frame (samples, covariates), or array (samples,), optional
        Covariates that are constant along a path, such as a strike or an age.
    channels, static_names : sequence of str, optional
        Names by which estimators match columns. By default, a data frame's column names.
    ids : array (samples,), optional
        A label for each path.

    Attributes
    ----------
    values : read-only array (points, channels)
        All paths concatenated; path ``i`` is ``values[offsets[i]:offsets[i + 1]]``.
    offsets : array (samples + 1,)
    times : array (points,) or None
    static : array (samples, covariates) or None
    """

    times: Array | None = None
    is_imputed: Array | None = None  # A mask of ``values``, which an estimator's own filling sets.
    _POINT_ATTRIBUTES = ("values", "times", "is_imputed")

    def __init__(
        self,
        values: Any,
        times: Any = None,
        static: Any = None,
        *,
        channels: Sequence[str] | None = None,
        static_names: Sequence[str] | None = None,
        ids: Any = None,
    ) -> None:
        paths, _ = as_paths(values, "values", "refuse", gaps=True)
        vars(self).update(vars(apply_index_times(paths, values) if times is None else paths))
        if times is not None:
            self.times = flatten_timestamps(times, self.offsets)
        self._set_metadata(static, channels, static_names, ids)

    @classmethod
    def from_channels_first(
        cls, values: Any, times: Any = None, static: Any = None, **labels: Any
    ) -> Self:
        """From aeon's layout: (samples, channels, length), or a list of (channels, length_i)."""
        if getattr(values, "ndim", None) == 3:
            return cls(np.swapaxes(values, 1, 2), times, static, **labels)
        return cls([np.transpose(path) for path in values], times, static, **labels)

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        if any(batch.is_imputed is not None for batch in batches):
            batches = [
                batch.replace(is_imputed=np.zeros(batch.values.shape, bool))
                if batch.is_imputed is None
                else batch
                for batch in batches
            ]
        return super().concatenate(batches)

    def replace(self, **parts: Any) -> Self:
        paths = super().replace(**parts)
        if paths.is_imputed is not None and paths.is_imputed.shape != paths.values.shape:
            del paths.is_imputed  # It described other points or channels.
        return paths

    def clock(self, origin: TimeOrigin = "auto") -> Array:
        """The time of each point as a float64, shape (points,). Dates and durations are in days.

        Time counts from each path's first point with ``origin="start"``, and from zero (1970 for
        dates) with ``"absolute"``. ``"auto"`` is "start" for dates and for integers beyond 2^53,
        such as Unix stamps in nanoseconds, and "absolute" otherwise.
        """
        check_choice(origin, "time_origin", ("auto", "start", "absolute"))
        times = self.times
        if times is None:
            return self._compute_uniform_times()
        kind = get_timestamp_kind(times)
        if origin == "start" or (origin == "auto" and times.dtype.kind in "Mi"):
            times = subtract_first_rows(times, self.offsets)
        elif kind == "dates":
            times = times - np.datetime64(0, "D")
        if kind == "numbers":
            return times.astype(np.float64, copy=False)
        return times / np.timedelta64(1, "D")

    def _compute_uniform_times(self) -> Array:
        """``linspace(0, 1, length)`` for each path, concatenated."""
        common_length = self.shape[1]
        if common_length:
            grid = np.arange(common_length) / max(common_length - 1, 1)
            return grid[None].repeat(len(self), 0).ravel()
        lengths = self.lengths
        step_counts = np.maximum(lengths - 1, 1)
        times: Array = concatenate_ranges(0, lengths) / step_counts.repeat(lengths)
        return times

    def shared_clock(self) -> Array | None:
        """The times (length,) that all paths have in common, as in `clock`, or None."""
        if self.shape[1] is None:
            return None
        times = self.clock().reshape(len(self), -1)
        return times[0].copy() if (times == times[0]).all() else None

    def fill(self, method: Literal["linear", "forward"] = "linear", value: Any = None) -> Self:
        """Return the paths with their missing values imputed.

        Parameters
        ----------
        method : "linear" or "forward"
            Interpolate in time and hold the nearest observation at either end, or carry the last
            observation forward, which never looks ahead.
        value : float or array (channels,), optional
            The constant for values that ``method`` cannot fill: a channel that a path never
            observes and, with "forward", leading missing values. Without it these are an error.
        """
        check_choice(method, "method", ("linear", "forward"))
        if not np.isnan(self.values).any():
            return self
        values = self.values.copy()
        times = self.clock()
        for channel in values.T:
            impute_channel(channel, times, self.offsets, interpolate=method == "linear")
        is_missing = np.isnan(values)
        if value is not None:
            np.copyto(values, value, where=is_missing, casting="same_kind")
        elif is_missing.any():
            raise InputError(
                f"No observation can fill the missing value {self.describe_first(is_missing)}. "
                "Pass a constant for such values: fill(value=...)."
            )
        return self.replace(values=values)

    def _index_axes(self, key: tuple[Any, ...]) -> Any:
        sample_key, *other_keys = key
        is_time_slice = len(other_keys) == 1 and isinstance(other_keys[0], slice)
        if not is_time_slice or sample_key is Ellipsis or np.isscalar(sample_key):
            return super()._index_axes(key)
        paths = self[sample_key]
        bounds = [other_keys[0].indices(length) for length in paths.lengths.tolist()]
        starts, stops, steps = np.reshape(np.array(bounds, np.int64), (-1, 3)).T
        lengths = -((starts - stops) // steps)  # Ceiling division.
        if (steps < 0).any() or (lengths < 1).any():
            raise IndexError(
                "A time slice must have a positive step and select at least one point of each path."
            )
        flat_starts = (paths.offsets[:-1] + starts).repeat(lengths)
        indices = flat_starts + concatenate_ranges(0, lengths) * steps.repeat(lengths)
        return paths.take_points(indices, lengths)

    def _format_extra_repr(self) -> str:
        return f", times={get_timestamp_kind(self.times)}"


def as_paths(
    data: Any, name: str, matrix_layout: MatrixLayout, *, gaps: bool
) -> tuple[Paths, bool]:
    """Convert and validate ``data``. Also return whether it was one path with no sample axis.

    NaN is accepted only if ``gaps`` is true.
    """
    paths, is_single = read_paths(data, name, matrix_layout)
    check_finite(paths, name, gaps=gaps)
    return paths, is_single


def read_paths(data: Any, name: str, matrix_layout: MatrixLayout) -> tuple[Paths, bool]:
    """Like `as_paths`, without the check that the values are finite."""
    if isinstance(data, Paths):
        if len(data) == 0:
            raise InputError(f"{name} is empty. Pass at least one path.")
        return data, False
    if isinstance(data, Lazy):
        raise InputTypeError(
            f"{name} is Lazy, but must be in memory here. Pass {name}.compute(), or use "
            f"{name}.map(...)."
        )
    if isinstance(data, Ragged) or hasattr(data, "parts"):
        raise InputTypeError(
            f"{name} must be paths here, not {type(data).__name__}. FNNRegressor and "
            "FNNClassifier accept the other input types."
        )
    if type(data) is not np.ndarray and (labeled := read_labeled_samples(data, name)):
        values, offsets, _, _ = flatten_samples(labeled.values, name, "samples")
        times = None if labeled.times is None else flatten_timestamps(labeled.times, offsets)
        paths = Paths.from_flat(
            values, offsets, times=times, channels=labeled.channels, ids=labeled.ids
        )
        return paths, labeled.is_single
    values, offsets, channels, is_single = flatten_samples(data, name, matrix_layout)
    return Paths.from_flat(values, offsets, channels=channels), is_single


def remove_padding(paths: Paths, lengths: Any, *, keep_shape: bool) -> Paths:
    """The first ``lengths`` points of each path. With ``keep_shape``, the last of them repeats."""
    padded_length = paths.shape[1] or 0
    last_indices = read_lengths(lengths, len(paths), padded_length)[:, None].astype(np.int64) - 1
    indices = np.arange(padded_length)
    clipped_indices = np.minimum(indices, last_indices)
    mask = (indices <= last_indices) | keep_shape
    points = (paths.offsets[:-1, None] + clipped_indices)[mask]
    unpadded = paths.take_points(points, mask.sum(axis=1))
    if paths.times is None:
        return unpadded.replace(times=(clipped_indices / np.maximum(last_indices, 1))[mask])
    return unpadded


def apply_index_times(paths: Paths, data: Any) -> Paths:
    """``paths``, as read from ``data``, with the dates of its pandas index if it has any."""
    times = None if paths.times is not None else find_index_times(data)
    return paths if times is None else paths.replace(times=flatten_timestamps(times, paths.offsets))


def check_finite(paths: Paths, name: str, *, gaps: bool) -> None:
    """Raise `InputError` for an infinite value, and for NaN unless ``gaps`` is true."""
    if np.isfinite(paths.values).all():
        return
    is_infinite = np.isinf(paths.values)
    if is_infinite.any():
        raise InputError(
            f"{name} has an infinite value {paths.describe_first(is_infinite)}. Correct it, or "
            "replace it with NaN to mark it as missing."
        )
    if not gaps:
        raise InputError(
            f"{name} has NaN {paths.describe_first(np.isnan(paths.values))}. Impute missing values "
            "first with Paths.fill(), which interpolates, or Paths.fill('forward')."
        )
