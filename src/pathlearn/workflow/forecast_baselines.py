"""The simple forecasts that a backtest sets beside the model's."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from pathlearn.runtime.arrays import Array
from pathlearn.selection.band_shape import compute_column_means
from pathlearn.workflow.forecast_schedule import ForecastRows

# The autoregression takes this many of the latest known labels and, since overlapping labels say
# much the same, those two and three horizons back.
AUTOREGRESSION_LAG_COUNT = 5
_HORIZON_MULTIPLES = (2, 3)
_MIN_ROWS_PER_COEFFICIENT = 5


def forecast_baselines(
    rows: ForecastRows, labels: Array, label_steps: Array, starts: list[int], horizon: int
) -> dict[str, Array]:
    """Each baseline's forecasts (rows, columns), fitted again at each of the steps ``starts``."""
    lagged = _LaggedLabels.from_rows(rows, labels, horizon)
    forecasts: dict[str, Array] = {}
    for start, stop in pairwise([*starts, len(labels)]):
        indices = np.flatnonzero((start <= rows.steps) & (rows.steps < stop))
        is_known = rows.find_known_rows(label_steps, start)
        for name, values in lagged.compute_forecasts(is_known, indices).items():
            forecasts.setdefault(name, np.zeros(labels.shape))[indices] = values
    return forecasts


@dataclass(frozen=True)
class _LaggedLabels:
    labels: Array  # (rows, columns), NaN without a label.
    lagged: Array  # (rows, lags, columns): the latest labels by each lag, NaN before the first.

    @classmethod
    def from_rows(cls, rows: ForecastRows, labels: Array, horizon: int) -> Self:
        delay = max(horizon, 1)
        lags = {*range(delay, delay + AUTOREGRESSION_LAG_COUNT)}
        lags |= {multiple * delay for multiple in _HORIZON_MULTIPLES}
        filled = np.full((len(labels) + 1, labels.shape[1]), np.nan)  # The index -1 is no label.
        for series_rows in rows.group_by_series():
            filled[series_rows] = pd.DataFrame(labels[series_rows]).ffill()
        earlier_rows = np.column_stack([rows.find_earlier_rows(lag) for lag in sorted(lags)])
        return cls(labels, filled[earlier_rows])

    def compute_forecasts(self, is_known: Array, rows: Array) -> dict[str, Array]:
        """Each baseline's forecasts (rows, columns), fitted on the rows with known labels."""
        mean = compute_column_means(self.labels[is_known])
        deviations = np.nan_to_num(self.lagged[rows] - mean)
        autoregression = np.empty((len(rows), len(mean)))
        for column, center in enumerate(mean):
            table = np.column_stack(
                [self.lagged[is_known, :, column], self.labels[is_known, column]]
            )
            coefficients, intercept = _fit_least_squares(table - center)
            autoregression[:, column] = center + intercept + deviations[..., column] @ coefficients
        return {
            "mean": np.broadcast_to(mean, autoregression.shape),
            "last value": mean + deviations[:, 0],
            "autoregression": autoregression,
        }


def _fit_least_squares(table: Array) -> tuple[Array, float]:
    """The last column on the others. With too few complete rows, the coefficients are 0."""
    table = table[~np.isnan(table).any(axis=1)]
    if len(table) < _MIN_ROWS_PER_COEFFICIENT * table.shape[1]:
        return np.zeros(table.shape[1] - 1), 0.0
    means = table.mean(axis=0)
    coefficients = np.linalg.lstsq(table[:, :-1] - means[:-1], table[:, -1] - means[-1])[0]
    return coefficients, float(means[-1] - means[:-1] @ coefficients)
