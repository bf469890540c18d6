"""Find sentinels: codes such as -9999 that were written in place of a missing value.

Size alone cannot tell a sentinel from a crash or a storm. So a sentinel must also have the digits
of a conventional code, which a measured value almost never has.
"""

from typing import Annotated, Self

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.data.ragged import Ragged
from pathlearn.errors import warn_user
from pathlearn.preprocessing.inputs import get_static
from pathlearn.runtime.arrays import Array, as_read_only
from pathlearn.runtime.jit import compile_cached
from pathlearn.runtime.merging import Extent
from pathlearn.runtime.schema import Shape, define_part

# Codes are compared by their leading digits, as many as float32 keeps, at any power of ten.
_DIGIT_COUNT = 7
_CODES = (
    *("9" * count for count in range(3, _DIGIT_COUNT + 1)),
    *(digit * count for digit in "78" for count in range(4, _DIGIT_COUNT + 1)),
    *("9997", "9998", "99997", "99998"),
    *("99925", "12345", "996921", "170141"),  # The fill values of LAS, SAC, netCDF and Surfer.
    *("32767", "32768", "65535", "2147484", "4294967", "9223372"),  # The limits of integers.
    *("3402823", "1797693"),  # The limits of floats.
)
_CODE_MANTISSAS = np.array([int(code.ljust(_DIGIT_COUNT, "0")) for code in _CODES])
# Smaller codes, such as 99.9 or 1000, are common as genuine values.
_MAX_NEGATIVE_CODE = -99
_MIN_POSITIVE_CODE = 999
_MIN_ROUND_CODE = 1e5  # A number of one or two significant digits, such as 1e30.
# How far a code must lie beyond the other values, in multiples of their range. The likelier it is
# to be genuine, the farther.
_SIGN_CHANGE_MARGIN = 0.1  # A negative code, where no other value is negative.
_NEGATIVE_MARGIN = 2.0
_POSITIVE_MARGIN = 10.0
_ROUND_MARGIN = 1000.0
_MIN_VALUE_COUNT = 10  # The range of fewer values says too little.
_MAX_CODES_PER_SIDE = 8


@define_part("sentinel_filter")
class SentinelFilter:
    """The range of each column's genuine training values. An infinite range admits every value."""

    low: Annotated[Array, Shape("columns")]
    high: Annotated[Array, Shape("columns")]

    @classmethod
    def from_extent(cls, extent: Extent, counts: Array) -> Self:
        """From the extremes and the numbers of the values that are not sentinels."""
        is_known = (counts >= _MIN_VALUE_COUNT) & (extent.high > extent.low)
        return cls(np.where(is_known, extent.low, -np.inf), np.where(is_known, extent.high, np.inf))

    @classmethod
    def fit(cls, table: Array, offsets: Array | None = None) -> Self:
        """From training rows that may hold sentinels. The arguments are as for `find_sentinels`."""
        extent = Extent.from_rows(table)
        columns = np.flatnonzero(is_code(extent.low) | is_code(extent.high))
        if not len(columns):
            return cls.from_extent(extent, (~np.isnan(table)).sum(axis=0))
        is_suspect = np.zeros(table.shape, bool)
        for index in columns:
            is_suspect[:, index] = _find_extreme_codes(table[:, index])
        while True:  # A suspect that proves genuine widens the range, which may clear others.
            genuine = np.where(is_suspect, np.nan, table)
            result = cls.from_extent(Extent.from_rows(genuine), (~np.isnan(genuine)).sum(axis=0))
            is_confirmed = is_suspect & result.find_sentinels(table, offsets)
            if np.array_equal(is_confirmed, is_suspect):
                return result
            is_suspect = is_confirmed

    def find_sentinels(
        self, table: Array, offsets: Array | None = None, previous: Array | None = None
    ) -> Array:
        """A mask of ``table`` (rows, columns). No entry depends on a later row.

        With ``offsets``, the rows are the points of paths, and a code must be just as far from the
        last genuine value of its path. ``previous`` is the point before the first, if there is one.
        """
        is_sentinel = np.zeros(table.shape, bool)
        if not _may_hold_code(table, self.low.max(initial=-np.inf), self.high.min(initial=np.inf)):
            return is_sentinel
        for index, (low, high) in enumerate(zip(self.low, self.high, strict=True)):
            column = table[:, index]
            rows = np.flatnonzero((column < low) | (column > high))
            if not len(rows):
                continue
            values = column[rows]
            margins = _get_margins(values, low) * (high - low)
            is_far = np.abs(values - values.clip(low, high)) > margins
            if offsets is not None and is_far.any():
                min_jumps = np.full(len(column), np.nan)
                min_jumps[rows[is_far]] = margins[is_far]
                first_value = np.nan if previous is None else float(previous[index])
                is_sentinel[:, index] = _find_jumps(
                    as_read_only(column), min_jumps, as_read_only(offsets), first_value
                )
            else:
                is_sentinel[rows[is_far], index] = True
        return is_sentinel


@define_part("input_sentinel_filter")
class InputSentinelFilter:
    """For the channels and the covariates of one input. Only paths can have gaps in channels."""

    channels: SentinelFilter
    covariates: SentinelFilter

    @classmethod
    def fit(cls, samples: Ragged) -> Self:
        channels = SentinelFilter.fit(samples.values, samples.offsets)
        return cls(channels, SentinelFilter.fit(get_static(samples)))

    @property
    def column_counts(self) -> tuple[int, int]:
        return len(self.channels.low), len(self.covariates.low)

    def remove_sentinels[Samples: Ragged](
        self, samples: Samples, previous: Array | None = None
    ) -> tuple[Samples, list[str]]:
        """``samples`` with NaN for each sentinel, and a description of each distinct one."""
        descriptions = []
        if isinstance(samples, Paths):
            mask = self.channels.find_sentinels(samples.values, samples.offsets, previous)
            if mask.any():
                descriptions += describe_sentinels(
                    samples.values, mask, "channel", samples.channels
                )
                samples = samples.replace(values=np.where(mask, np.nan, samples.values))
        if samples.static is not None:
            mask = self.covariates.find_sentinels(samples.static)
            if mask.any():
                names = samples.static_names
                descriptions += describe_sentinels(samples.static, mask, "covariate", names)
                samples = samples.replace(static=np.where(mask, np.nan, samples.static))
        return samples, descriptions


def is_code(values: Array) -> Array:
    """A mask of the ``values`` that have the digits of a code."""
    return np.isfinite(_get_margins(values, -np.inf))


def describe_sentinels(
    table: Array, mask: Array, column_kind: str, names: tuple[str, ...] | None
) -> list[str]:
    """Texts such as "-9999 in channel 'price'"."""
    return [
        f"{value:.10g} in {column_kind} {repr(names[index]) if names else index}"
        for index in np.flatnonzero(mask.any(axis=0))
        for value in np.unique(table[mask[:, index], index])
    ]


def warn_of_sentinels(name: str, descriptions: list[str]) -> None:
    """The text has no count or index, so that Python shows it once for many chunks or steps."""
    if descriptions:
        listed = ", ".join(list(dict.fromkeys(descriptions))[:_MAX_CODES_PER_SIDE])
        warn_user(
            f"{name} has {listed}, far beyond the other values. That is read as a code for a "
            "missing value. Write NaN instead, or drop the sample, to avoid this warning."
        )


def _may_hold_code(table: Array, low: float, high: float) -> bool:
    """False if every value is between ``low`` and ``high``, or too small to be a code."""
    if not table.size:
        return False
    smallest, largest = np.fmin.reduce(table, axis=None), np.fmax.reduce(table, axis=None)
    has_low_value = smallest < low and smallest <= _MAX_NEGATIVE_CODE
    return bool(has_low_value or (largest > high and largest >= _MIN_POSITIVE_CODE))


def _get_margins(values: Array, low: float) -> Array:
    """The margin that each of ``values`` needs in a column whose minimum is ``low``; else NaN."""
    margins = np.full(len(values), np.nan)
    is_large = (values <= _MAX_NEGATIVE_CODE) | (values >= _MIN_POSITIVE_CODE)
    is_large &= np.isfinite(values)
    if not is_large.any():
        return margins
    values = values[is_large]
    magnitudes = np.abs(values)
    mantissas = np.rint(magnitudes / 10 ** (np.floor(np.log10(magnitudes)) + 1 - _DIGIT_COUNT))
    is_listed = np.isin(mantissas, _CODE_MANTISSAS) | (values == _MAX_NEGATIVE_CODE)
    is_round = (mantissas % 10 ** (_DIGIT_COUNT - 2) == 0) & (magnitudes >= _MIN_ROUND_CODE)
    negative_margin = _SIGN_CHANGE_MARGIN if low >= 0 else _NEGATIVE_MARGIN
    listed_margins = np.where(values < 0, negative_margin, _POSITIVE_MARGIN)
    margins[is_large] = np.select([is_listed, is_round], [listed_margins, _ROUND_MARGIN], np.nan)
    return margins


def _find_extreme_codes(column: Array) -> Array:
    """A mask of the codes that are the largest or the smallest values of ``column``."""
    is_extreme_code = np.zeros(len(column), bool)
    remaining = column
    for _ in range(_MAX_CODES_PER_SIDE):
        extent = Extent.from_rows(remaining)
        extremes = np.array([extent.low, extent.high])
        codes = extremes[is_code(extremes)]
        if not len(codes):
            break
        is_extreme_code |= np.isin(column, codes)
        remaining = column[~is_extreme_code]
    return is_extreme_code


@compile_cached
def _find_jumps(values: Array, min_jumps: Array, offsets: Array, first_value: float) -> Array:
    """Mark each value that is over its ``min_jumps`` (NaN for never) from the last unmarked one."""
    is_jump = np.zeros(len(values), np.bool_)
    for sample in range(len(offsets) - 1):
        last_value = first_value
        for point in range(offsets[sample], offsets[sample + 1]):
            value, min_jump = values[point], min_jumps[point]
            if not np.isnan(min_jump) and (
                np.isnan(last_value) or abs(value - last_value) > min_jump
            ):
                is_jump[point] = True
            elif not np.isnan(value):
                last_value = value
    return is_jump
