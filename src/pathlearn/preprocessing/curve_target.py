"""Whole functions as targets: held as values on one grid, and evaluated anywhere by splines."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from scipy.interpolate import Akima1DInterpolator, CubicSpline

from pathlearn.data.paths import Paths
from pathlearn.errors import InputError, InputTypeError
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.labels import build_rows, check_all_labeled, read_labels
from pathlearn.preprocessing.rows import Rows, compute_label_moments
from pathlearn.preprocessing.targets import TargetTransformer
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import Shape, define_part

_MAX_GRID_SIZE = 256


@define_part("curve_target")
class CurveTarget(TargetTransformer):
    """The grid is the training curves' own or, if they share none, an even one of like density."""

    grid: Annotated[Array, Shape("grid_size")]
    channel_count: int
    channel_names: tuple[str, ...] | None

    has_homogeneous_outputs: ClassVar[bool] = True

    @classmethod
    def fit(cls, y: Paths, batch: InputBatch, sample_weight: Any) -> tuple[Self, Rows]:
        grid = y.shared_clock()
        if grid is None:
            clock = y.clock()
            grid = np.linspace(clock.min(), clock.max(), min(y.lengths.max(), _MAX_GRID_SIZE))
        if len(grid) < 2:
            raise InputError("The curves in y have one point each. Pass their values as an array.")
        target = cls(grid, y.n_channels, y.channels)
        return target, target.encode_rows(y, batch, sample_weight)

    @property
    def output_count(self) -> int:  # type: ignore[override]
        return len(self.grid) * self.channel_count

    def encode_rows(self, y: Any, batch: InputBatch, sample_weight: Any) -> Rows:
        if not isinstance(y, Paths):
            raise InputTypeError("The model was fitted on curves. Give y as Paths too.")
        labels = read_labels(self.sample_on_grid(y), batch).values
        rows = build_rows(labels, batch, sample_weight)
        check_all_labeled(rows.y)
        return rows

    def decode_outputs(self, outputs: Array, times: Any = None) -> Paths:
        """Curves on the grid, or at ``times``: one shared sequence, or one for each curve."""
        values = outputs.reshape(len(outputs), len(self.grid), self.channel_count)
        if times is None:
            return Paths(values, self.grid, channels=self.channel_names)
        if np.isscalar(times):
            times = [times]
        is_shared = len(times) == 0 or np.ndim(next(iter(times))) == 0
        if is_shared:
            template = Paths(np.zeros((len(values), len(times), 1)), times)
        elif len(times) == len(values):
            template = Paths([np.zeros(len(sequence)) for sequence in times], times)
        else:
            raise InputError(f"times has {len(times)} sequences for {len(values)} samples of X.")
        clock = template.clock()
        margin = np.diff(self.grid).max()
        if clock.min() < self.grid[0] - margin or clock.max() > self.grid[-1] + margin:
            raise InputError(
                f"times run from {clock.min():g} to {clock.max():g}, but the training curves from "
                f"{self.grid[0]:g} to {self.grid[-1]:g}. Ask for times in that range."
            )
        if is_shared:
            points = CubicSpline(self.grid, values, axis=1)(clock[: len(times)])
        else:
            pairs = zip(values, template.split(clock), strict=True)
            points = np.concatenate([CubicSpline(self.grid, curve)(t) for curve, t in pairs])
        return template.replace(
            values=points.reshape(-1, self.channel_count), channels=self.channel_names
        )

    def compute_score(self, rows: Rows, outputs: Array) -> float:
        """R² against the mean curve, averaged over the channels."""

        def sum_squares(predicted: Array) -> Array:
            squares = rows.weights @ np.nan_to_num(rows.y - predicted) ** 2
            return np.asarray(squares.reshape(-1, self.channel_count).sum(axis=0))

        totals = sum_squares(compute_label_moments(rows.y, rows.weights)[0])
        return float(np.mean(1 - sum_squares(outputs) / np.where(totals > 0, totals, 1)))

    def sample_on_grid(self, y: Paths) -> Array:
        """Shape (samples, grid * channels), with NaN where a curve does not reach."""
        if y.n_channels != self.channel_count:
            raise InputError(
                f"y has {y.n_channels} channels, but the model was fitted on "
                f"{self.channel_count}. Give the same ones."
            )
        grid = y.shared_clock()
        if grid is not None and np.array_equal(grid, self.grid) and np.isfinite(y.values).all():
            return y.values.reshape(len(y), -1)
        table = np.full((len(y), len(self.grid), self.channel_count), np.nan)
        for sample, times in enumerate(y.split(y.clock())):
            for channel, values in enumerate(y[sample].T):
                mask = ~np.isnan(values)
                if mask.sum() > 1:
                    table[sample, :, channel] = self._interpolate_curve(times[mask], values[mask])
        return table.reshape(len(y), -1)

    def _pool_variance(self, variance: Array) -> Array:
        """One scale for each channel, so that the loss is the distance between curves."""
        return np.tile(variance.reshape(len(self.grid), -1).mean(axis=0), len(self.grid))

    def _interpolate_curve(self, times: Array, values: Array) -> Array:
        """Akima's splines do not overshoot on noise. Each end is held for two mean steps."""
        margin = 2 * np.ptp(times) / (len(times) - 1)
        clipped_grid = self.grid.clip(times[0], times[-1])
        if len(times) > 2:
            interpolated = Akima1DInterpolator(times, values)(clipped_grid)
        else:
            interpolated = np.interp(clipped_grid, times, values)
        return np.where(np.abs(clipped_grid - self.grid) <= margin, interpolated, np.nan)
