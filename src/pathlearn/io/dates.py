"""Parse dates and times of day that are held as text, in any unambiguous format."""

import re
from contextlib import suppress
from datetime import datetime
from itertools import product

import numpy as np
import pandas as pd

from pathlearn.errors import InputError
from pathlearn.io.cells import describe_row
from pathlearn.io.periods import is_period, parse_period_strings

_DATE_FORMATS = [
    *(
        separator.join([*day_and_month, year])
        for separator in "/.-"
        for day_and_month in (("%d", "%m"), ("%m", "%d"))
        for year in ("%Y", "%y")
    ),
    *(separator.join(["%Y", "%m", "%d"]) for separator in "/."),
    *("%m/%Y", "%Y/%m", "%m-%Y"),
    *(
        template.format(month=month)
        for month in ("%b", "%B")
        for template in (
            "%d {month} %Y",
            "{month} %d, %Y",
            "{month} %d %Y",
            "%d-{month}-%Y",
            "%d-{month}-%y",
            "{month} %Y",
            "{month}-%Y",
            "{month}-%y",
            "%Y {month}",
            "%A, {month} %d, %Y",
            "%a, %d {month} %Y",
        )
    ),
]
_TIME_FORMATS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_YEAR_FIRST_FORMATS = [separator.join(["%y", "%m", "%d"]) for separator in "/.-"]
# With the year first, dates must lie this much closer together to be a plausible reading.
_YEAR_FIRST_SPAN_RATIO = 10
# Trying every format is slow, so most text is ruled out first.
_DATE_PART_PATTERN = re.compile(
    r"\d[-/.]\d+[-/.]\d|^\d+[-/]\d+$|^\d{4}-\d\d|\d ?[QMW]\d|^[QMW]\d\d?[-/ ]\d{4}|"
    r"\d-[QMW]\d|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec",
    re.IGNORECASE,
)
_STOPWATCH_PATTERN = re.compile(r"\d\d:\d\d[.,]\d+")
CLOCK_PATTERN = re.compile(r"(\d+):(\d\d)(?::(\d\d(?:[.,]\d+)?))?(?: ?([AP])M)?", re.IGNORECASE)


def is_date_like(text: str) -> bool:
    if len(text) > 40 or not _DATE_PART_PATTERN.search(text):
        return False
    return bool(re.match(r"\d{4}-\d\d", text) or is_period(text) or _find_matching_formats(text))


def _find_matching_formats(text: str) -> list[str]:
    formats = []
    time_parts = _TIME_FORMATS if ":" in text else [""]
    for date_part, time_part in product([*_DATE_FORMATS, *_YEAR_FIRST_FORMATS], time_parts):
        with suppress(ValueError):
            datetime.strptime(text, date_part + time_part)
            formats.append(date_part + time_part)
    return formats


def parse_time_strings(column: pd.Series, date_format: str | None) -> pd.Series:
    """Return numbers, UTC dates or durations."""
    codes, unique_values = pd.factorize(column)
    strings = pd.Series(unique_values, dtype=object).map(str).str.strip()
    candidates = _parse_candidates(strings, date_format)
    best_format = min(candidates, key=lambda name: candidates[name].isna().sum())
    times = candidates[best_format]
    if times.hasnans:
        index = times.isna().argmax()
        raise InputError(
            f"Column {column.name!r} contains {strings[index]!r} in "
            f"{describe_row(column, (codes == index).argmax())}, which does not match the time "
            f"format of the column ({best_format}). Correct it, or set a format such as "
            'date_format="%d/%m/%Y".'
        )
    for other_format, other_times in candidates.items():
        if not other_times.hasnans and not other_times.equals(times):
            raise InputError(
                f"The dates in column {column.name!r}, such as "
                f"{strings[(other_times != times).idxmax()]!r}, could have the day or the month "
                f'first, or the year. Set date_format="{best_format}" or '
                f'date_format="{other_format}".'
            )
    return times.take(codes).set_axis(column.index).rename(column.name)


def _parse_candidates(strings: pd.Series, date_format: str | None) -> dict[str, pd.Series]:
    """Parse ``strings`` in each format that matches the first. Invalid strings become null."""
    if date_format is not None:
        return {date_format: _parse_dates(strings, date_format)}
    if pd.to_numeric(strings[:1], errors="coerce").notna().all():
        return {"numeric": pd.to_numeric(strings, errors="coerce")}
    if _STOPWATCH_PATTERN.fullmatch(strings[0]):
        return {"mm:ss.f": _parse_clock(strings.mask(strings.str.count(":") == 1, "0:" + strings))}
    if CLOCK_PATTERN.fullmatch(strings[0]):
        return {"hh:mm:ss": _parse_clock(strings)}
    if (periods := parse_period_strings(strings)) is not None:
        return {"periods": periods}
    formats = _find_matching_formats(strings[0]) or ["ISO8601"]
    candidates = {candidate: _parse_dates(strings, candidate) for candidate in formats}
    spans = {
        name: dates.max() - dates.min() for name, dates in candidates.items() if not dates.hasnans
    }
    usual_spans = [span for name, span in spans.items() if not name.startswith("%y")]
    return {
        name: dates
        for name, dates in candidates.items()
        if not (name.startswith("%y") and usual_spans)
        or (name in spans and spans[name] < min(usual_spans) / _YEAR_FIRST_SPAN_RATIO)
    }


def _parse_clock(strings: pd.Series) -> pd.Series:
    parts = strings.str.extract(f"(?i)^{CLOCK_PATTERN.pattern}$")
    hours, minutes = parts[0].astype(float), parts[1].astype(float)
    seconds = parts[2].fillna("0").str.replace(",", ".").astype(float)
    hours = hours.where(parts[3].isna(), hours % 12 + 12 * parts[3].isin(["p", "P"]))
    nanoseconds = (3600 * hours + 60 * minutes) * 1e9 + (seconds * 1e9).round()
    return pd.to_timedelta(nanoseconds.where(minutes < 60), "ns")


def _assign_centuries(dates: pd.Series) -> pd.Series:
    """Two-digit years are read as 1969 to 2068, which would put 1965 after 1972."""
    years = np.unique(dates.dt.year.dropna())
    gaps = np.diff(years)
    if not len(gaps) or gaps.max() <= 100 - (years[-1] - years[0]):
        return dates
    return dates.mask(dates.dt.year > years[gaps.argmax()], dates - pd.DateOffset(years=100))


def _parse_dates(strings: pd.Series, date_format: str) -> pd.Series:
    try:
        dates = pd.to_datetime(strings, format=date_format, errors="coerce", utc=True)
    except (TypeError, ValueError, re.PatternError) as error:
        raise InputError(
            f"date_format={date_format!r} is invalid ({error}). Use each strptime directive at "
            'most once, as in date_format="%d/%m/%Y".'
        ) from None
    date_part = date_format.split(" %H")[0].split(" %I")[0]
    # Spreadsheets omit the time at midnight, and the seconds when they are zero.
    for time_part in _TIME_FORMATS:
        if dates.hasnans and date_part in (*_DATE_FORMATS, *_YEAR_FIRST_FORMATS):
            dates = dates.fillna(
                pd.to_datetime(strings, format=date_part + time_part, errors="coerce", utc=True)
            )
    return _assign_centuries(dates) if "%y" in date_format else dates
