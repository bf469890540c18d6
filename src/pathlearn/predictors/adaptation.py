"""Adapt the width of intervals along a series, as its labels arrive.

The width is the calibrated one times ``scale * exp(log_correction)``. With each label,

    scale += scale_rate * (abs(error) - scale)
    log_correction += correction_rate * (missed - (1 - level))

The first follows the size of recent errors. The second is adaptive conformal inference on the
width's logarithm, which drives the long-run rate of misses to ``1 - level``.
"""

from typing import Annotated, Self

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_cached
from pathlearn.runtime.schema import SchemaError, Shape, define_part

# Both rates are divided by the square root of the horizon, since late and overlapping labels say
# less. They gave about the best interval score at horizons of 1 to 63 on simulated changes of
# regime, and on the S&P 500's returns and volatility up to 2014.
SCALE_RATE = 0.03
CORRECTION_RATE = 0.04
MAX_CORRECTION_RATE = 0.01
# Times the scale, so that one wild label moves it little.
MAX_TRACKED_ERROR = 5.0
# So that the width recovers soon after a long run of errors that are zero.
MIN_TRACKED_SCALE = 1e-3
MAX_LOG_CORRECTION = 3.0


@define_part("width_tracker")
class WidthTracker:
    """The state of one series. Errors are in calibrated widths, so the scales start at 1."""

    scales: Annotated[Array, Shape("columns")]
    log_correction: float
    # Of the last `horizon` points, whose labels are not in use yet. An error is NaN without one.
    pending_errors: Annotated[Array, Shape("horizon", "columns")]
    pending_factors: Annotated[Array, Shape("horizon", "columns")]

    @classmethod
    def from_shape(cls, horizon: int, column_count: int) -> Self:
        shape = (horizon, column_count)
        return cls(np.ones(column_count), 0.0, np.full(shape, np.nan), np.ones(shape))

    def advance(self, errors: Array, threshold: float, level: float) -> tuple[Self, Array]:
        """The state after the next points, and their factors, shaped like ``errors``.

        A point is missed if one of its absolute ``errors`` exceeds ``threshold`` times its factor.
        """
        horizon = len(self.pending_errors)
        all_errors = np.vstack([self.pending_errors, errors])
        factors = np.vstack([self.pending_factors, np.empty(errors.shape)])
        scales = self.scales.copy()
        log_correction = _track_factors(
            all_errors,
            factors,
            scales,
            float(self.log_correction),
            horizon,
            float(threshold),
            1 - float(level),
        )
        pending = all_errors[-horizon:].copy(), factors[-horizon:].copy()
        return type(self)(scales, log_correction, *pending), factors[horizon:]

    def check_fields(self) -> None:
        if not len(self.pending_errors):
            raise SchemaError("the field 'pending_errors' is empty")


@compile_cached
def _track_factors(
    errors: Array,
    factors: Array,
    scales: Array,
    log_correction: float,
    horizon: int,
    threshold: float,
    miss_rate: float,
) -> float:
    """Fill in ``factors`` from the row ``horizon`` on, and update ``scales``."""
    scale_rate = SCALE_RATE / np.sqrt(horizon)
    correction_rate = min(CORRECTION_RATE / np.sqrt(horizon), MAX_CORRECTION_RATE)
    for point in range(horizon, len(errors)):
        has_label = is_missed = False
        for column in range(len(scales)):
            error, scale = errors[point - horizon, column], scales[column]
            if not np.isnan(error):
                has_label = True
                is_missed |= error > threshold * factors[point - horizon, column]
                scale += scale_rate * (min(error, MAX_TRACKED_ERROR * scale) - scale)
                scales[column] = max(scale, MIN_TRACKED_SCALE)
        if has_label:
            log_correction += correction_rate * (is_missed - miss_rate)
            log_correction = min(max(log_correction, -MAX_LOG_CORRECTION), MAX_LOG_CORRECTION)
        for column in range(len(scales)):
            factors[point, column] = scales[column] * np.exp(log_correction)
    return log_correction
