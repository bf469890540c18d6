"""Read calendar periods, such as 202401, 2024Q1 or 2024-W05, as the dates on which they begin."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from pathlearn.runtime.arrays import Array

_MIN_YEAR, _MAX_YEAR = 1800, 2100
# A spreadsheet's day numbers, from 1954 to 2064, in a column that is named for dates.
_SERIAL_DAY_RANGE = (20_000, 60_000)
_DATE_NAME_PATTERN = re.compile(r"(^|[\W_])(date|datum|datetime)($|[\W_])", re.IGNORECASE)
_COMPACT_FORMATS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_YEAR, _NUMBER = r"(?P<year>\d{4})", r"(?P<number>\d\d?)"
_PERIOD_PATTERNS = [
    (unit, re.compile(pattern, re.IGNORECASE))
    for unit, letter in (("quarter", "Q"), ("month", "M"), ("week", "W"))
    for pattern in (rf"{_YEAR}[-/ ]?{letter}{_NUMBER}", rf"{letter}{_NUMBER}[-/ ]{_YEAR}")
]
_MAX_NUMBERS = {"quarter": 4, "month": 12, "week": 53}


def parse_numeric_dates(numbers: pd.Series) -> pd.Series | None:
    """None unless all are dates. As numbers, 202312 and 202401 would be 89 months apart."""
    first_value = float(numbers.iloc[0])
    if not np.isfinite(first_value):
        return None
    if _DATE_NAME_PATTERN.search(str(numbers.name)) and numbers.between(*_SERIAL_DAY_RANGE).all():
        return pd.to_datetime(numbers.astype(np.float64), unit="D", origin="1899-12-30").dt.round(
            "ms"
        )
    digit_count = len(str(int(first_value)))
    year_unit = 10 ** (digit_count - 4)
    if not _MIN_YEAR <= first_value // year_unit <= _MAX_YEAR:  # Avoids a scan of most columns.
        return None
    if digit_count not in (5, *_COMPACT_FORMATS) and not (
        digit_count == 4 and 0 < first_value % 1 < 0.13
    ):
        return None
    codes, values = pd.factorize(numbers.to_numpy(np.float64))
    years = values // year_unit
    if not (years.min() >= _MIN_YEAR and years.max() <= _MAX_YEAR):
        return None
    dates = None
    if digit_count == 4:  # 2024.01 to 2024.12, which a year's fractions never keep to.
        months = np.round(100 * (values - years), 6)
        if len(values) > 2 and np.isin(months, np.arange(1, 13)).all():
            dates = compute_period_starts(years, months, "month")
    elif digit_count == 5:
        if np.ptp(years) and len(values) > 2 and np.isin(values % 10, (1, 2, 3, 4)).all():
            dates = compute_period_starts(years, values % 10, "quarter")
    elif (values % 1 == 0).all():
        dates = _parse_compact_dates(values.astype(np.int64), digit_count)
    return None if dates is None else pd.Series(dates[codes], numbers.index, name=numbers.name)


def parse_period_strings(strings: pd.Series) -> pd.Series | None:
    """None unless the first is a period. Any that are not become null."""
    for unit, pattern in _PERIOD_PATTERNS:
        if pattern.fullmatch(strings[0]):
            parts = strings.str.extract(f"(?i)^{pattern.pattern}$").astype(float)
            is_valid = parts["number"].between(1, _MAX_NUMBERS[unit])
            parts = parts.where(is_valid, 1)
            starts = compute_period_starts(
                parts["year"].to_numpy(), parts["number"].to_numpy(), unit
            )
            return pd.Series(starts).where(is_valid)
    return None


def is_period(text: str) -> bool:
    return any(pattern.fullmatch(text) for _, pattern in _PERIOD_PATTERNS)


def compute_period_starts(years: Array, numbers: Array, unit: str) -> Array:
    """``numbers`` count the "quarter", "month", ISO "week" or "day" of each year from 1."""
    starts, counts = (years.astype(np.int64) - 1970).astype("M8[Y]"), numbers.astype(np.int64) - 1
    if unit in ("quarter", "month"):
        return np.asarray(
            starts.astype("M8[M]") + counts * (3 if unit == "quarter" else 1), "M8[s]"
        )
    days = starts.astype("M8[D]")
    if unit == "week":  # The first week contains 4 January.
        days, counts = np.busday_offset(days + 3, 0, "backward", weekmask="Mon"), 7 * counts
    return np.asarray(days + counts, "M8[s]")


def _parse_compact_dates(values: Array, digit_count: int) -> Array | None:
    with suppress(ValueError):
        dates = pd.to_datetime(values.astype(str), format=_COMPACT_FORMATS[digit_count])
        if (dates[:100].strftime(_COMPACT_FORMATS[digit_count]) == values[:100].astype(str)).all():
            return np.asarray(dates)
    years, weeks = np.divmod(values, 100)
    if digit_count == 6 and np.ptp(years) and weeks.min() >= 1 and 13 < weeks.max() <= 53:
        return compute_period_starts(years, weeks, "week")
    return None
