"""Tell a header, and the lines under it such as units, from the first rows of data."""

import re
from collections.abc import Sequence

import numpy as np

from pathlearn.data.headers import is_monotonic
from pathlearn.io.names import normalize_name
from pathlearn.io.number_parsing import NULL_STRINGS
from pathlearn.runtime.arrays import Array

type Row = list[str]

_COMPARED_ROW_COUNT = 10
_COMPARED_COLUMN_COUNT = 200
_MIN_POSITION_COUNT = 3
_MIN_UNLIKELY_RUN_LENGTH = 6  # One row of noise in 360 runs in one direction for this long.
_ATYPICAL_DISTANCE = 3  # In ranges of the later rows.
_DATE_PATTERN = re.compile(r"\s*(\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}|\d{1,2}:\d\d|\d{4}-?[QMW\d])")


def parse_number(cell: str) -> float | None:
    """With either decimal mark. None for text, and for a missing value."""
    try:
        number = float(cell.replace(",", "." if "." not in cell else "").replace("\u2212", "-"))
    except ValueError:
        return None
    return None if np.isnan(number) else number


def is_header_row(row: Row, later_rows: list[Row]) -> bool | None:
    """None if it could be either."""
    later_rows = [later for later in later_rows if len(later) == len(row) and any(later)]
    table = [cells[:_COMPARED_COLUMN_COUNT] for cells in [row, *later_rows[:_COMPARED_ROW_COUNT]]]
    numbers = np.array([list(map(parse_number, cells)) for cells in table], float)
    is_number = ~np.isnan(numbers[0])
    has_numbers_below = ~np.isnan(numbers[1:]).all(axis=0)
    is_text = np.array([not _is_null(cell) for cell in table[0]]) & ~is_number
    if not is_number.any() or (is_text & has_numbers_below).any():
        return True
    positions, values = numbers[0, is_number], numbers[1:, is_number]
    has_gap = any(map(_is_null, table[0][is_number.argmax() : np.flatnonzero(is_number)[-1]]))
    could_be_positions = len(positions) >= _MIN_POSITION_COUNT and is_monotonic(positions)
    if not len(values):
        return could_be_positions
    is_atypical = _is_atypical(positions, values)
    if not could_be_positions:
        if is_atypical and len(set(positions)) == len(positions) >= _MIN_POSITION_COUNT:
            return True if is_text.any() else None
        return False
    if is_atypical:
        return True
    if _is_evenly_spaced(positions):
        return None if all(map(_is_evenly_spaced, values)) else True
    if has_gap or any(map(is_monotonic, values)):
        return False
    return True if len(positions) >= _MIN_UNLIKELY_RUN_LENGTH else None


def is_subheader(rows: list[Row], index: int, names: Sequence[str]) -> bool:
    """Whether a row under the header has no data, but text where later rows have numbers."""
    if index + 1 >= len(rows):
        return False
    row = rows[index]
    if _has_positions(row, rows[index - 1]):
        return True
    if any(parse_number(cell) is not None or _DATE_PATTERN.match(cell) for cell in row):
        return False
    is_text = [not _is_null(cell) for cell in row]
    if not any(is_text):
        return "-" in map(str.strip, row) and "" in map(str.strip, row)
    if any(is_text[1:]) and normalize_name(row[0]) in map(normalize_name, names):
        return False  # The labels of a transposed table.
    later_rows = rows[index + 1 : index + 1 + _COMPARED_ROW_COUNT]
    for column, cell_is_text in enumerate(is_text[:_COMPARED_COLUMN_COUNT]):
        cells = [later[column] for later in later_rows if cell_is_text and column < len(later)]
        if cells and (parse_number(cells[-1]) is not None or _DATE_PATTERN.match(cells[-1])):
            return True
    return False


def _has_positions(row: Row, names: Row) -> bool:
    """Whether ``row`` has only the positions of columns with one name, such as "Absorbance"."""
    if len(row) != len(names) or names[-1].strip() not in ("", names[len(names) - 2].strip()):
        return False
    numbers = list(map(parse_number, row))
    positions = [number for number in numbers if number is not None]
    if row[0].strip() or len(positions) < sum(map(bool, map(str.strip, row))):
        return False
    labels = {
        name.strip() for name, number in zip(names, numbers, strict=True) if number is not None
    }
    is_run = len(positions) >= _MIN_POSITION_COUNT and is_monotonic(positions)
    return is_run and len(labels - {""}) <= 1


def _is_null(cell: str) -> bool:
    return cell.strip().lower() in NULL_STRINGS


def _is_evenly_spaced(values: Array) -> bool:
    steps = np.diff(values)
    return bool(steps[0] != 0 and (np.abs(steps - steps[0]) <= 0.02 * abs(steps[0])).all())


def _is_atypical(row: Array, later_rows: Array) -> bool:
    """Whether most of ``row`` lies far outside the range of all values in ``later_rows``."""
    values = later_rows[np.isfinite(later_rows)]
    if not len(values):
        return True
    margin = _ATYPICAL_DISTANCE * np.ptp(values)
    return bool(np.mean((row < values.min() - margin) | (row > values.max() + margin)) > 0.5)
