"""What intervals and prediction sets share: held-out scores, and their quantile at a level."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from math import ceil
from typing import Annotated, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from pathlearn.errors import InputError
from pathlearn.predictors.adaptation import WidthTracker
from pathlearn.predictors.cross_fit import CrossFit
from pathlearn.predictors.seen_labels import SeenLabels
from pathlearn.preprocessing.preprocessor import InputPreprocessor
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import SchemaError, Shape, define_part


@define_part("series_memory")
class SeriesMemory:
    """What the adaptation along a series needs to know of the fit."""

    horizon: int  # A label is used this many rows after its own.
    seen_labels: SeenLabels

    def check_fields(self) -> None:
        if self.horizon < 1:
            raise SchemaError("the field 'horizon' is not positive")


class ArrivedErrors(NamedTuple):
    """The absolute errors (rows, columns) at the prediction points of one or more series."""

    errors: Array
    series_rows: list[Array]  # The rows of each series, in the order of time.
    horizon: int

    def compute_factors(self, widths: Array, threshold: float, level: float) -> Array:
        """What each row's ``widths`` are multiplied by, given the labels known at that row."""
        tracker = WidthTracker.from_shape(self.horizon, self.errors.shape[1])
        ratios, factors = self.errors / widths, np.ones(self.errors.shape)
        for rows in self.series_rows:
            factors[rows] = tracker.advance(ratios[rows], threshold, level)[1]
        return factors


@dataclass(frozen=True, eq=False)
class Calibration(ABC):
    scores: Annotated[Array, Shape("units")]  # In increasing order.
    # For scores that depend on each other, the number of independent ones that they are worth.
    block_count: float | None
    is_guaranteed: bool
    memory: SeriesMemory | None  # For series, panels and windows.
    # Except on series, the sorted scores of the units in which each channel was empty. There are
    # none if too few were, and None stands for a channel whose absence does no harm.
    empty_channel_scores: tuple[Array | None, ...]
    cross_fit: CrossFit | None = field(default=None, kw_only=True)  # If the scores are of folds.

    @property
    @abstractmethod
    def is_series(self) -> bool:
        """Whether each point or window has its own score, and the last ones were held out."""

    @abstractmethod
    def get_preprocessor(self) -> InputPreprocessor: ...

    def supports_level(self, level: float) -> bool:
        return len(self.scores) >= count_required_units(level)

    def compute_threshold(self, level: float) -> float:
        check_unit_count(len(self.scores), level)
        return compute_conformal_quantile(self.scores, self.block_count, level)


def compute_conformal_quantile(scores: Array, block_count: float | None, level: float) -> float:
    """The quantile of the sorted ``scores`` at ``level * (n + 1) / n``, for n independent ones."""
    if block_count is None:
        return float(scores[ceil((len(scores) + 1) * level - 1e-9) - 1])
    corrected_level = level * (block_count + 1) / block_count
    quantile = scores[min(ceil(len(scores) * corrected_level - 1e-9), len(scores)) - 1]
    if corrected_level <= 1:
        return float(quantile)
    # No rank is high enough, so allow for the error of a normal scale from so few blocks.
    probability = (1 + level) / 2
    factor = stdtrit(block_count, probability) / ndtri(probability)
    return float(max(quantile, factor * np.quantile(scores, level)))


def count_required_units(level: float) -> int:
    """The fewest calibration samples or groups that give a finite interval at ``level``."""
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, not {level!r}.")
    return ceil(level / (1 - level) - 1e-9)


def check_unit_count(unit_count: int, level: float) -> None:
    if unit_count < count_required_units(level):
        raise InputError(
            f"level={level} needs at least {count_required_units(level)} calibration samples or "
            f"groups, and there are {unit_count}. Add samples, hold out a larger fraction, or "
            "lower the level."
        )
