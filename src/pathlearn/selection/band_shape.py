"""Choose the relative widths of a band: by the input's norm, and for each target."""

from dataclasses import dataclass, replace

import numpy as np

from pathlearn.predictors.intervals import BandProfile, BandWidth
from pathlearn.predictors.widening import SPREAD_LEVEL_COUNT, LabelSpread
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults

# Of the labels' spread: the least scale of a target's errors, so that an exact target has one.
MIN_ERROR_SCALE = 1e-9


@dataclass(frozen=True)
class Residuals:
    errors: Array  # Absolute, (entries, columns); NaN without a label.
    norms: Array  # Of the input behind each entry.
    offsets: Array  # Of the units, whose entries must all be covered at once.
    positions: Array | None = None  # Of each entry, along a curve.

    @property
    def unit_count(self) -> int:
        return len(self.offsets) - 1

    def select_units(self, start: int, stop: int) -> Residuals:
        offsets = self.offsets[start : stop + 1]
        entries = slice(offsets[0], offsets[-1])
        positions = None if self.positions is None else self.positions[entries]
        return Residuals(self.errors[entries], self.norms[entries], offsets - offsets[0], positions)

    def divide_errors(self, width: BandWidth) -> Array:
        return np.asarray(self.errors / width.compute_widths(self.norms, self.positions))

    def compute_pointwise_scores(self, width: BandWidth) -> Array | None:
        """Evenly spaced quantiles of how many widths each label needs; None if a unit has one."""
        if self.errors.size == self.unit_count:
            return None
        levels = np.arange(1, defaults.POINTWISE_SCORE_COUNT + 1) / defaults.POINTWISE_SCORE_COUNT
        return np.asarray(np.nanquantile(self.divide_errors(width), levels))

    def compute_ratios(self, width: BandWidth) -> Array:
        """How many widths each unit needs in each column; NaN without a label."""
        return np.fmax.reduceat(self.divide_errors(width), self.offsets[:-1])

    def compute_scores(self, width: BandWidth) -> Array:
        """How many widths each unit needs."""
        return np.asarray(np.nan_to_num(self.compute_ratios(width)).max(axis=1))


def create_plain_width(norm: float, column_scales: Array) -> BandWidth:
    """Constant up to ``norm``, and proportional to the input's norm beyond."""
    return BandWidth(np.array([norm]), np.ones(1), column_scales)


def compute_column_means(table: Array) -> Array:
    """Over the values that are not NaN; 0 for a column that has none."""
    return np.asarray(np.nansum(table, axis=0) / np.maximum((~np.isnan(table)).sum(axis=0), 1))


def compute_error_scales(errors: Array, spread: LabelSpread) -> Array:
    """The mean of absolute ``errors`` (rows, columns), or the spread of a column that has none."""
    scales = np.maximum(compute_column_means(errors), MIN_ERROR_SCALE * spread.scales)
    return np.where(np.isnan(errors).all(axis=0), spread.scales, scales)


def compute_left_out_scores(ratios: Array, spread: LabelSpread) -> Array:
    """Scores (units,) that stay valid although the same ``ratios`` set the columns' scales.

    Were each unit scaled by the mean of all the others, a new one included, the scores would be
    exchangeable. The new unit's error is unknown, and taking it as 0 can only raise these scores.
    """
    counts = np.maximum((~np.isnan(ratios)).sum(axis=0), 1)
    ratios = np.nan_to_num(ratios)
    scales = np.maximum((ratios.sum(axis=0) - ratios) / counts, MIN_ERROR_SCALE * spread.scales)
    return np.asarray((ratios / scales).max(axis=1))


def fit_profile(residuals: Residuals, width: BandWidth) -> tuple[BandWidth, Array]:
    """Let ``width`` follow the mean error along the curve, and give each unit's score.

    As in `compute_left_out_scores`, each unit is scored on the profile of all the others.
    """
    assert residuals.positions is not None
    ratios, positions = residuals.divide_errors(width), residuals.positions
    levels = np.linspace(0, 1, defaults.BAND_PROFILE_KNOT_COUNT)
    knots = np.unique(np.quantile(positions, levels, method="nearest"))
    coordinates = np.interp(positions, knots, np.arange(len(knots)))
    left = coordinates.astype(int)
    right, fractions = np.minimum(left + 1, len(knots) - 1), (coordinates - left)[:, None]
    units = np.arange(residuals.unit_count).repeat(np.diff(residuals.offsets))
    sums, counts = np.zeros((2, residuals.unit_count, len(knots), ratios.shape[1]))
    nearest = (units, np.rint(coordinates).astype(int))
    np.add.at(sums, nearest, np.nan_to_num(ratios))
    np.add.at(counts, nearest, ~np.isnan(ratios))
    means, unit_counts = sums / np.maximum(counts, 1), np.maximum((counts > 0).sum(axis=0), 1)
    # Mixing in the mean over the knots keeps a width where the errors happened to vanish.
    shares = means / unit_counts
    shares += defaults.BAND_PROFILE_FLOOR * shares.mean(axis=1, keepdims=True)
    heights = shares.sum(axis=0) + MIN_ERROR_SCALE
    others = np.maximum(heights - shares, MIN_ERROR_SCALE)
    left_out_heights = (1 - fractions) * others[units, left] + fractions * others[units, right]
    scores = np.maximum.reduceat(np.nan_to_num(ratios / left_out_heights), residuals.offsets[:-1])
    return replace(width, profile=BandProfile(knots, heights)), scores.max(axis=1)


def fit_label_spread(labels: Array, unit_offsets: Array) -> LabelSpread:
    """``labels`` (entries, columns) are NaN where there is none."""
    center = compute_column_means(labels)
    deviations = np.fmax.reduceat(np.abs(labels - center), unit_offsets[:-1])
    deviations = deviations[~np.isnan(deviations).all(axis=1)]
    scales = compute_column_means(deviations)
    scales = np.where(scales > 0, scales, np.where(center != 0, np.abs(center), 1))
    scores = np.nan_to_num(deviations / scales).max(axis=1)
    levels = np.linspace(0, 1, SPREAD_LEVEL_COUNT) * (len(scores) + 1) / len(scores)
    return LabelSpread(center, scales, np.quantile(scores, levels.clip(max=1)))


def fit_width(residuals: Residuals, spread: LabelSpread, level: float) -> BandWidth:
    """Follow the errors at each norm, then tilt so that large inputs are covered as often."""
    scales = compute_error_scales(residuals.errors, spread)
    has_label = ~np.isnan(residuals.errors).all(axis=1)
    errors = np.nan_to_num(residuals.errors / scales).max(axis=1)[has_label]
    norms = residuals.norms[has_label]
    knot_count = min(defaults.MAX_BAND_KNOT_COUNT, len(norms) // defaults.ERRORS_PER_BAND_KNOT + 1)
    bins = np.array_split(norms.argsort(), knot_count)
    knots = np.array([max(norms[entries].mean(), 1e-12) for entries in bins])
    heights = np.maximum.accumulate([np.sqrt(np.mean(errors[entries] ** 2)) for entries in bins])
    heights = np.maximum(heights, defaults.MIN_BAND_HEIGHT * heights[-1] or 1)
    order = np.maximum.reduceat(residuals.norms, residuals.offsets[:-1]).argsort()
    largest = order[-max(len(order) // defaults.BAND_TAIL_DIVISOR, defaults.MIN_BAND_TAIL_COUNT) :]
    quantile = min(level, defaults.MAX_BAND_TAIL_QUANTILE)
    for exponent in defaults.BAND_TAIL_EXPONENTS:
        width = BandWidth(knots, heights, scales, float(exponent))
        scores = residuals.compute_scores(width)
        if np.quantile(scores[largest], quantile) <= np.quantile(scores, quantile):
            break
    return width
