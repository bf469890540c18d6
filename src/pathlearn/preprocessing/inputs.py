"""Read any input that an estimator accepts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.data.labeled_arrays import has_axis_labels
from pathlearn.data.layout import unflatten_samples
from pathlearn.data.lazy import Lazy
from pathlearn.data.measures import Weighted
from pathlearn.data.paths import Paths, apply_index_times, as_paths
from pathlearn.data.ragged import Ragged
from pathlearn.errors import InputError, InputTypeError, warn_user
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.cluster import is_dask

_MIN_CHANNELS_PER_POINT = 8
_INSPECTED_SAMPLE_COUNT = 10
_MAX_SMOOTH_STEP = 0.7  # Of the mean deviation. White noise has 1.4.


@dataclass(frozen=True)
class InputBatch:
    """Samples, with the layout that their targets and predictions must have."""

    inputs: Inputs
    causal: bool
    is_single_series: bool = False  # X had no axis of samples.
    # The result of `measure_leading_gaps` for each input, from before its gaps were filled.
    leading_gaps: tuple[Array | None, ...] | None = None

    @property
    def samples(self) -> Ragged:
        """The first input, which point indices refer to."""
        return self.inputs.parts[0]

    @property
    def prediction_points(self) -> Array:
        """The flat point indices with a prediction: all if causal, else each sample's last."""
        if self.causal:
            return np.arange(len(self.samples.values))
        return self.samples.offsets[1:] - 1

    def shape_rows(self, rows: Array) -> Any:
        """Arrange one row for each of `prediction_points` as ``y`` would be."""
        if self.causal and not self.is_single_series:
            return unflatten_samples(rows, self.samples.offsets)
        return rows

    def lacks_sample_axis(self, values: Any) -> bool:
        """Whether ``values`` has one entry for each point of the only path."""
        if len(self.samples) != 1 or not hasattr(values, "__len__"):
            return False
        point_count = len(self.samples.values)
        return len(values) == point_count and (self.is_single_series or point_count > 1)


def read_input(X: Any, causal: bool, use_index_times: bool = True) -> InputBatch:
    if isinstance(X, Lazy) or is_dask(X):
        raise InputTypeError("This needs X in memory. Pass X.compute(), or a part of it.")
    if isinstance(X, (Inputs, Weighted)):
        if causal:
            raise InputError(
                f"causal=True needs paths alone, and X is {type(X).__name__}. Give further series "
                "as channels and constants as static covariates, or drop causal=True."
            )
        if len(X) == 0:
            raise InputError("X is empty. Give at least one sample.")
        return InputBatch(X if isinstance(X, Inputs) else Inputs(X), causal)
    paths, is_single_series = as_paths(X, "X", "samples", gaps=True)
    if use_index_times:
        paths = apply_index_times(paths, X)
    if causal and len(paths.values) == len(paths) > 1 and is_table(X):
        raise InputError(
            f"X has shape ({len(paths)}, 1), which reads as {len(paths)} paths of one point. For "
            "one series pass X[None] and y[None], of shapes (1, time, 1) and (1, time)."
        )
    return InputBatch(Inputs(paths), causal, is_single_series)


def warn_if_channels_first(X: Any) -> None:
    """Axes are never guessed, but an array (samples, channels, time) is usually plain to see."""
    if not (isinstance(X, np.ndarray) and X.ndim == 3 and X.dtype.kind in "fiu"):
        return
    _, length, channel_count = X.shape
    if channel_count < _MIN_CHANNELS_PER_POINT * length:
        return
    # Neighbors in time are alike, and neighboring channels in general are not.
    samples = np.nan_to_num(X[:_INSPECTED_SAMPLE_COUNT].astype(np.float64))
    spread = np.abs(samples - samples.mean(axis=2, keepdims=True)).mean()
    if length == 1 or np.abs(np.diff(samples, axis=2)).mean() < _MAX_SMOOTH_STEP * spread:
        warn_user(
            f"X has shape {X.shape}, which reads as paths of {length} point(s) and {channel_count} "
            "channels. If time is the last axis, pass Paths.from_channels_first(X); if not, "
            "Paths(X)."
        )


def is_table(X: Any) -> bool:
    """Whether ``X`` is 2-D (samples, time), so that scikit-learn's rules for columns apply."""
    if isinstance(X, (list, tuple)):  # A list of arrays is a list of paths; nested lists are rows.
        has_equal_rows = all(isinstance(row, (list, tuple)) and len(row) == len(X[0]) for row in X)
        return has_equal_rows and np.ndim(X[0]) == 1
    if isinstance(X, (Ragged, Inputs)) or has_axis_labels(X):
        return False
    return bool((X.ndim if hasattr(X, "ndim") else np.asarray(X).ndim) == 2)


def get_paths(inputs: Inputs) -> Paths:
    """The only input, which must be paths."""
    first = inputs.parts[0]
    if len(inputs.parts) == 1 and isinstance(first, Paths):
        return first
    type_name = type(first).__name__ if len(inputs.parts) == 1 else "Inputs"
    raise InputTypeError(
        f"X must be paths here, not {type_name}. FNNRegressor and FNNClassifier take the other "
        "kinds of input."
    )


def measure_leading_gaps(samples: Ragged) -> Array | None:
    """The number of points before the first observation, shape (samples, channels + covariates).

    It is infinite for a column that a sample lacks entirely. None stands for all zeros.
    """
    starts = samples.offsets[:-1]
    is_missing = np.isnan(np.hstack([samples.values[starts], get_static(samples)]))
    if not is_missing.any():
        return None
    gaps = np.where(is_missing, np.inf, 0)
    for channel in np.flatnonzero(is_missing[:, : samples.n_channels].any(axis=0)):
        observed = np.append(np.flatnonzero(~np.isnan(samples.values[:, channel])), np.inf)
        point_counts = observed[np.searchsorted(observed, starts)] - starts
        gaps[:, channel] = np.where(point_counts < samples.lengths, point_counts, np.inf)
    return gaps


def get_static(samples: Ragged) -> Array:
    """The covariates, shape (samples, covariates), with no column if there are none."""
    return np.empty((len(samples), 0)) if samples.static is None else samples.static
