"""Parse string columns as numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pathlearn.errors import InputError
from pathlearn.io.cells import describe_row
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.threads import map_in_threads, resolve_thread_count

ERROR_STRINGS = (
    *("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!"),
    *("#calc!", "#error!", "#nv", "#wert!", "#zahl!", "#bezug!", "#valeur!", "#n/d"),
)
NULL_STRINGS = (
    *("", "?", "-", "--", "\u2013", "\u2014", "."),
    *("na", "n/a", "n.a.", "nan", "null", "none", "<na>", "nd", "n.d.", "n/d", "missing"),
    *ERROR_STRINGS,
)
_NUMBER_WITH_UNIT_PATTERN = r"^[-+(]?(\p{Sc}\s?-?[\d.,]+|[\d.,]+(\s?[%\p{Sc}]|\s[^\d\s]{1,5}))\)?$"
_DECIMAL_COMMA_PATTERN = re.compile(r"\s*[-+]?(0?,\d+|\d+,(\d\d?|\d{4,}))\s*")
_LIMIT_PATTERN = re.compile(r"[<>\u2264\u2265]=?\s*([\d.,]|LO[DQ])", re.IGNORECASE)
_MARK_DETECTION_ROW_COUNT = 10
_DECIMAL_MARKS = (".", ",")
_THOUSANDS_SEPARATORS = {".": ",", ",": "."}  # By decimal mark.
_DIGIT_GROUPING_PATTERN = "[ \u00a0\u202f\u2009'\u2019]"  # Valid with either decimal mark.


def clean_strings(column: pd.Series | list[str]) -> Any:
    """Return an Arrow array without surrounding whitespace, with null for ``NULL_STRINGS``."""
    strings = pc.utf8_trim_whitespace(pa.array(column))
    is_null = pc.is_in(pc.utf8_lower(strings), pa.array(NULL_STRINGS, strings.type))
    return pc.if_else(is_null, None, strings)


def detect_decimal_mark(rows: list[list[str]], delimiter: str) -> str:
    """A comma if one of the first rows has it in a number, where it cannot mark thousands."""
    cells = (cell for row in rows[:_MARK_DETECTION_ROW_COUNT] for cell in row if "," in cell)
    has_comma = delimiter != "," and any(map(_DECIMAL_COMMA_PATTERN.fullmatch, cells))
    return "," if has_comma else "."


def detect_float_columns(
    rows: list[list[str]], decimal: str | None, delimiter: str
) -> tuple[str, list[int]]:
    """From the first rows, detect the decimal mark and the columns that Arrow can parse as floats.

    The list of column indices is empty if `parse_numeric_columns` could give different values.
    """
    if not (rows and rows[0]):
        return ".", []
    strings = clean_strings([cell for row in rows for cell in row])

    def match_cells(pattern: str, match_null: bool) -> Array:
        return _match_pattern(strings, pattern, match_null).reshape(len(rows), -1)

    def has_unambiguous_decimal(mark: str) -> bool:
        pattern = rf"^[-+]?(0?[{mark}]\d+|\d+[{mark}](\d\d?|\d{{4,}}))$"
        return bool(match_cells(pattern, match_null=False).any())

    mark = decimal or ("," if delimiter != "," and has_unambiguous_decimal(",") else ".")
    if not decimal and mark == "." and delimiter == ";" and not has_unambiguous_decimal("."):
        return mark, []
    float_pattern = rf"^[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)(e[-+]?\d+)?$"
    is_float = match_cells(float_pattern, match_null=True).all(axis=0)
    if not is_float.all():
        number_pattern = "|".join(map(_build_number_pattern, _DECIMAL_MARKS))
        if match_cells(number_pattern, match_null=False)[:, ~is_float].any():
            return mark, []
    return mark, np.flatnonzero(is_float).tolist()


def parse_numeric_columns(
    frame: pd.DataFrame, column_names: Sequence[str], decimal: str | None, delimiter: str
) -> dict[str, Any]:
    """Return floats for each column in which at least half of the non-null cells are numbers.

    Any other cell of such a column is an error.
    """
    arrays = [pa.array(frame[name]) for name in column_names]
    cast_results = map_in_threads(_try_cast_floats, arrays, resolve_thread_count(None))
    cast_columns = dict(zip(column_names, cast_results, strict=True))
    is_decimal_point = decimal == "." or (decimal is None and delimiter != ";")
    if is_decimal_point and all(values is not None for values in cast_columns.values()):
        return cast_columns

    numeric_columns = {}
    for name in column_names:
        strings = pc.replace_substring(clean_strings(frame[name]), "\u2212", "-")
        is_valid = _validate_by_mark(strings, is_castable=cast_columns[name] is not None)
        number_count = (is_valid["."] | is_valid[","]).sum() - strings.null_count
        if 2 * number_count >= len(strings) - strings.null_count:
            numeric_columns[name] = (strings, is_valid)
        else:
            _check_no_units(strings, frame, name)
    # A cell that is valid with only one decimal mark is a vote for that mark.
    votes = {
        name: {
            ".": int((is_valid["."] & ~is_valid[","]).sum()),
            ",": int((is_valid[","] & ~is_valid["."]).sum()),
        }
        for name, (_, is_valid) in numeric_columns.items()
    }
    file_marks = [mark for mark in _DECIMAL_MARKS if any(vote[mark] for vote in votes.values())]
    parsed_columns = {}
    for name, (strings, is_valid) in numeric_columns.items():
        if decimal:
            mark = decimal
        elif any(votes[name].values()):
            mark = "," if votes[name][","] > votes[name]["."] else "."
        elif len(file_marks) == 1:
            mark = file_marks[0]
        else:
            _check_unambiguous(strings, frame, name, delimiter)
            mark = "."
        if not is_valid[mark].all():
            row_index = is_valid[mark].argmin()
            text = strings[row_index].as_py()[:40]
            problem = f"which is not a number with the decimal mark {mark!r}. Correct it"
            if _LIMIT_PATTERN.match(text):
                problem = "which is a limit and not a value. Write a number, such as half the limit"
            raise InputError(
                f"Column {name!r} contains {text!r} in {describe_row(frame, row_index)}, "
                f"{problem}, or leave the cell empty for a missing value."
            )
        grouping_pattern = f"[{_THOUSANDS_SEPARATORS[mark]}]|{_DIGIT_GROUPING_PATTERN}"
        ungrouped = pc.replace_substring_regex(strings, grouping_pattern, "")
        parsed_columns[name] = _try_cast_floats(pc.replace_substring(ungrouped, ",", "."))
    return parsed_columns


def _try_cast_floats(strings: Any) -> Any:
    try:
        return strings.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _match_pattern(strings: Any, pattern: str, match_null: bool) -> Array:
    matches = pc.match_substring_regex(strings, pattern, ignore_case=True)
    return np.asarray(matches.fill_null(match_null))


def _validate_by_mark(strings: Any, is_castable: bool) -> dict[str, Array]:
    """For each decimal mark, return a mask of the cells that are null or valid numbers."""
    is_valid = {}
    for mark in _DECIMAL_MARKS:
        if mark == "." and is_castable:
            is_valid[mark] = np.ones(len(strings), bool)
        else:
            is_valid[mark] = _match_pattern(strings, _build_number_pattern(mark), match_null=True)
    return is_valid


def _build_number_pattern(mark: str) -> str:
    grouping = f"[{_THOUSANDS_SEPARATORS[mark]}]|{_DIGIT_GROUPING_PATTERN}"
    integer_part = rf"(\d+|[1-9]\d{{0,2}}(({grouping})\d{{3}})+)"
    return rf"^[-+]?(inf|infinity|({integer_part}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?)$"


def _check_no_units(strings: Any, frame: pd.DataFrame, name: str) -> None:
    """Reject values such as "$5" or "5 kg", which as text would be ignored or read as classes."""
    has_unit = _match_pattern(strings, _NUMBER_WITH_UNIT_PATTERN, match_null=False)
    if 2 * has_unit.sum() > len(strings) - strings.null_count:
        row_index = has_unit.argmax()
        raise InputError(
            f"Column {name!r} contains {strings[row_index].as_py()!r} in "
            f"{describe_row(frame, row_index)}: numbers with a unit. Remove the unit, or list the "
            "columns to use in channels=."
        )


def _check_unambiguous(strings: Any, frame: pd.DataFrame, name: str, delimiter: str) -> None:
    """Reject values such as "1,234" in a file whose other cells do not determine the mark."""
    pattern = r"^[-+\d]*[.,]\d+$" if delimiter == ";" else r"^[-+\d]*,\d+$"
    is_ambiguous = _match_pattern(strings, pattern, match_null=False)
    if is_ambiguous.any():
        row_index = is_ambiguous.argmax()
        raise InputError(
            f"Column {name!r} contains {strings[row_index].as_py()!r} in "
            f"{describe_row(frame, row_index)}, where the mark could separate decimals or "
            'thousands. Set decimal="." or decimal=",".'
        )
