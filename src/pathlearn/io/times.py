"""Read the time of each row, from one column or from several."""

import calendar
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pathlearn.data.timestamps import as_timestamps
from pathlearn.errors import InputError
from pathlearn.io.cells import STRING_DTYPE, describe_row
from pathlearn.io.dates import CLOCK_PATTERN, is_date_like, parse_time_strings
from pathlearn.io.identifiers import check_not_empty
from pathlearn.io.periods import compute_period_starts, parse_numeric_dates
from pathlearn.io.settings import NUMERIC_TIME_FORMAT, ParseOptions
from pathlearn.io.tables import Table
from pathlearn.runtime.arrays import Array

# Unix stamps in nanoseconds, or in seconds with more decimals than float64 holds.
EXACT_STAMP_PATTERN = re.compile(r"[1-8]\d{16,18}|1\d{9}\.\d{8,9}")
_DAY = np.timedelta64(1, "D")
_UNIT_PATTERNS = {
    "quarter": r"q|qtr|quarter",
    "month": r"m|mo|mon|mth|month|monat",
    "week": r"w|wk|week|woche",
    "D": r"d|day|days|doy|tag|day.?of.?year",
    "h": r"h|hr|hour|hours|stunde",
    "m": r"min|minute|minutes",
    "s": r"s|sec|secs|second|seconds",
    "ms": r"ms|msec|millis|milliseconds?",
    "us": r"us|usec|micros|microseconds?",
    "ns": r"ns|nsec|nanos|nanosec|nanoseconds?",
}
_MONTH_NUMBERS = {
    name.lower(): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
}


def read_times(
    table: Table, names: Sequence[str], ids: pd.Series | None, options: ParseOptions
) -> Array:
    """Return numbers, UTC dates or durations."""
    if len(names) > 1:
        return _combine_columns(table, names, options)
    times = _read_column(table, names[0], options)
    is_clock = times.dtype.kind == "m" and table.cells[names[0]].dtype.kind != "m"
    return _unwrap_midnights(times, ids) if is_clock and times.max() < _DAY else times


def find_other_half(table: Table, name: str, free_names: Sequence[str]) -> str | None:
    """The only column that has the times of day for the dates in ``name``, or the reverse."""
    if table.cells[name].dtype.kind in "iuf":
        return None
    text_names = [other for other in free_names if table.cells[other].dtype.kind in "UMO"]
    if not text_names:
        return None
    if _is_clock(table, name):
        others = [other for other in text_names if _is_day(table, other)]
    elif _is_day(table, name) and table.cells[name].iloc[:1000].duplicated().any():
        others = [other for other in text_names if _is_clock(table, other)]
    else:
        return None
    return others[0] if len(others) == 1 else None


def parse_times(column: pd.Series, date_format: str | None) -> Array:
    """``column`` has no missing value, and numbers in it are parsed unless there is a format."""
    is_number = date_format == NUMERIC_TIME_FORMAT
    date_format = None if is_number else date_format
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if (date_format is not None and column.dtype.kind != "M") or isinstance(column.iloc[0], str):
        column = parse_time_strings(column, date_format)
    if column.dtype.kind in "iuf" and not is_number:
        dates = parse_numeric_dates(column)
        column = column if dates is None else dates
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    times = as_timestamps(column, f"Column {column.name!r}")
    if column.dtype.kind != "i" and not np.isfinite(times).all():
        row = describe_row(column, np.isfinite(times).argmin())
        raise InputError(
            f"Column {column.name!r} is infinite in {row}. Correct the value, or drop the row."
        )
    return times


def _is_clock(table: Table, name: str) -> bool:
    return bool(CLOCK_PATTERN.fullmatch(table.get_first_text(name)))


def _is_day(table: Table, name: str) -> bool:
    text = table.get_first_text(name).removesuffix(" 00:00:00")
    return ":" not in text and is_date_like(text)


def _read_column(table: Table, name: str, options: ParseOptions) -> Array:
    column = table.cells[name]
    if column.dtype == STRING_DTYPE:
        first_text = table.get_first_text(name)
        has_format = options.date_format not in (None, NUMERIC_TIME_FORMAT)
        if not has_format and EXACT_STAMP_PATTERN.fullmatch(first_text):
            column = _parse_exact_stamps(table.get_strings(name))
        elif not (has_format or is_date_like(first_text) or ":" in first_text):
            column = table.parse_numbers([name], options.decimal)[name]
        if column.dtype == STRING_DTYPE:
            column = table.get_strings(name)
    check_not_empty(column, "Fill it in, or drop the row.")
    return parse_times(column, options.date_format)


def _parse_exact_stamps(strings: pd.Series) -> pd.Series:
    """As integers; in nanoseconds, if they have decimals."""
    check_not_empty(strings, "Fill it in, or drop the row.")
    digits = strings
    if "." in strings.iloc[0]:
        parts = strings.str.extract(r"^(?P<whole>\d+)\.?(?P<fraction>\d{0,9})$")
        digits = parts["whole"] + parts["fraction"].str.pad(9, "right", "0")
    is_valid = digits.str.fullmatch(r"[0-8]?\d{1,18}").fillna(False).to_numpy(bool)
    if not is_valid.all():
        raise InputError(
            f"Column {strings.name!r} contains {strings.iloc[is_valid.argmin()]!r} in "
            f"{describe_row(strings, is_valid.argmin())}, which is unlike its first stamp. Correct "
            "it."
        )
    return digits.astype("int64[pyarrow]").astype(np.int64).rename(strings.name)


def _unwrap_midnights(times: Array, ids: pd.Series | None) -> Array:
    """Times of day that run on past midnight, if that puts every path's rows in one direction."""
    codes = np.zeros(len(times), int) if ids is None else ids.factorize()[0]
    order = codes.argsort(kind="stable")
    is_inner = np.diff(codes[order]) == 0
    steps = np.diff(times[order])
    zero = np.timedelta64(0, "s")
    for sign in (1, -1):
        is_midnight = is_inner & (sign * steps < -np.timedelta64(12, "h"))
        if (sign * steps >= zero)[is_inner & ~is_midnight].all():
            days = pd.Series(np.append(0, sign * is_midnight)).groupby(codes[order]).cumsum()
            days -= days.groupby(codes[order]).transform("min")
            return np.asarray(times + days.to_numpy()[order.argsort()] * _DAY)
    return times


def _combine_columns(table: Table, names: Sequence[str], options: ParseOptions) -> Array:
    """A date and a time of day, or numbers whose columns are named for their units."""
    numeric_options = ParseOptions(options.decimal, NUMERIC_TIME_FORMAT)
    parts: dict[str, Array] = {}
    for name in names:
        unit = next((u for u, p in _UNIT_PATTERNS.items() if re.fullmatch(p, name, re.I)), None)
        if _is_clock(table, name):
            parts["clock"] = _read_column(table, name, ParseOptions())
        elif unit in ("month", "quarter") and table.cells[name].dtype == STRING_DTYPE:
            parts[unit] = _parse_named_periods(table.get_strings(name))
        elif unit is not None and not _is_day(table, name) and table.cells[name].dtype.kind != "M":
            parts[unit] = _read_column(table, name, numeric_options)
        else:
            values = _read_column(table, name, options)
            is_year = values.dtype.kind == "f" and values.min() >= 1000 and values.max() < 3000
            kinds = {"M": "date", "m": "clock"}
            parts[kinds.get(values.dtype.kind, "year" if is_year else "unknown")] = values
    periods = [unit for unit in ("quarter", "month", "week") if unit in parts]
    is_complete = len(parts) == len(names) and "unknown" not in parts
    if not is_complete or len(periods) > ("year" in parts) or {"year", "date"} <= parts.keys():
        raise InputError(
            f"The columns {list(names)} cannot be combined into one time. Give a date and a time "
            "of day, or name the columns year, quarter, month, week, day, hour, minute or second."
        )
    total = parts.pop("date", np.timedelta64(0, "s"))
    if "year" in parts:
        years = parts.pop("year")
        unit = periods[0] if periods else "day"
        total = compute_period_starts(years, parts.pop(unit, np.ones(len(years))), unit)
        total = total - _DAY if "D" in parts else total  # Days of a period count from 1.
    if "clock" in parts:
        total = total + parts.pop("clock")
    for unit, values in parts.items():
        total = total + np.asarray(pd.to_timedelta(values, unit))
    return np.asarray(total)


def _parse_named_periods(strings: pd.Series) -> Array:
    """Months or quarters, as numbers or as names such as "Jan" and "Q1"."""
    codes, texts = strings.factorize(use_na_sentinel=False)
    keys = [str(text).lower() for text in texts]
    numbers = pd.to_numeric([_MONTH_NUMBERS.get(key, key.lstrip("qm")) for key in keys], "coerce")
    column = pd.Series(np.asarray(numbers, float)[codes], strings.index, name=strings.name)
    check_not_empty(column, "Write a number or an English name there.")
    return np.asarray(column)
