"""Read the positions of a curve from numbered column headers, such as 850, "a12" or "980 nm"."""

import re
from collections import defaultdict
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pathlearn.runtime.arrays import Array

_GROUPING_MARKS = " \u00a0\u202f\u2009'\u2019"
_NUMBER_PATTERN = re.compile(
    r"(?P<sign>[-+\u2212]?)"
    rf"(?P<digits>(?:(?<![\d.,])[1-9]\d{{0,2}}(?:[{_GROUPING_MARKS}.,]\d{{3}})+(?!\d)|\d+)"
    r"(?:[.,]\d+)?|(?<![^\W\d_])\.\d+)"
    r"(?P<exponent>[eE][-+]?\d+)?"
)
_AMBIGUOUS_PATTERN = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # Thousands, or three decimals.
_CHANNEL_STEM_PATTERN = re.compile(r"(dim|var|ch|channel|sensor)[_ ]?")
_MIN_CURVE_COLUMN_COUNT = 8
_PLAIN_NUMBERS_PATTERN = re.compile(r"(?:\d++(?:\.(?!\d{3}\b)\d++)?+;?)*+")
_REMOVE_GROUPING = str.maketrans("", "", _GROUPING_MARKS)


class NumberedColumns(NamedTuple):
    """Headers that differ only in one number."""

    stem: str  # The text around the number.
    indices: list[int]
    positions: Array  # In the order of the columns.
    has_prefix: bool

    @property
    def is_counter(self) -> bool:
        """Whether the numbers only count the columns, as in x1, x2, x3."""
        positions = np.sort(self.positions)
        return bool(positions[0] in (0, 1) and (np.diff(positions) == 1).all())

    @property
    def is_channel_list(self) -> bool:
        """Whether, in a table indexed by time, these are channels and not the points of a curve."""
        is_short = len(self.indices) < _MIN_CURVE_COLUMN_COUNT
        return is_short or bool(_CHANNEL_STEM_PATTERN.fullmatch(self.stem))


class ColumnPositions(NamedTuple):
    values: Array  # Distinct, in the order of the columns.
    has_prefix: bool

    @property
    def is_default(self) -> bool:
        """Whether these are the labels 0, 1, 2, ... that pandas gives to an array's columns."""
        return not self.has_prefix and np.array_equal(self.values, np.arange(len(self.values)))


def find_numbered_columns(
    names: Sequence[Any], min_count: int, decimal: str = "."
) -> list[NumberedColumns]:
    """The groups of at least ``min_count`` headers. Each header joins its largest group.

    ``decimal`` is the table's decimal mark, which settles numbers such as "1,100".
    """
    candidates = defaultdict(list)
    for index, name in enumerate(names):
        text = " ".join(str(name).split()).casefold()
        # Of two equally large groups, the later number is the position.
        for match in reversed(list(_NUMBER_PATTERN.finditer(text))):
            candidates[text[: match.start()], text[match.end() :]].append((index, match))
    groups, used_indices = [], set()
    for (prefix, suffix), members in sorted(candidates.items(), key=lambda item: -len(item[1])):
        members = [member for member in members if member[0] not in used_indices]
        if len(members) >= min_count:
            indices, matches = map(list, zip(*members, strict=True))
            used_indices.update(indices)
            positions = _read_positions(matches, prefix[-1:].isalnum(), decimal)
            stem = " ".join((prefix + suffix).split())
            groups.append(NumberedColumns(stem, indices, positions, bool(prefix)))
    return sorted(groups, key=lambda group: group.indices[0])


def get_column_positions(table: Any) -> ColumnPositions | None:
    """None unless ``table`` is a data frame whose headers differ only in a number."""
    columns = getattr(table, "columns", ())
    names = columns.tolist() if hasattr(columns, "tolist") else list(columns)
    if len(names) < 2:
        return None
    if all(issubclass(name_type, Real) for name_type in set(map(type, names))):
        positions = ColumnPositions(np.array(names, np.float64), False)
    elif groups := find_numbered_columns(names, len(names)):
        positions = ColumnPositions(groups[0].positions, groups[0].has_prefix)
    else:
        return None
    is_valid = np.isfinite(positions.values).all() and len(set(positions.values)) == len(names)
    return positions if is_valid else None


def is_monotonic(values: Sequence[float] | Array) -> bool:
    """Whether ``values`` run strictly in one direction."""
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _read_positions(matches: list[re.Match[str]], follows_letter: bool, decimal: str) -> Array:
    texts = [match["digits"] for match in matches]
    exponents = [match["exponent"] or "" for match in matches]
    if _PLAIN_NUMBERS_PATTERN.fullmatch(";".join(texts)):
        readings = [np.array([float(t + e) for t, e in zip(texts, exponents, strict=True)])]
    else:
        texts = [text.translate(_REMOVE_GROUPING) for text in texts]
        readings = [
            np.array(
                [
                    float(_normalize_marks(t, mark) + e)
                    for t, e in zip(texts, exponents, strict=True)
                ]
            )
            for mark in (decimal, "." if decimal == "," else ",")
        ]
    sizes = next(filter(is_monotonic, readings), readings[0])
    signed = np.where([match["sign"] in ("-", "\u2212") for match in matches], -sizes, sizes)
    # After a letter a hyphen may be punctuation, as in "A-1", or a minus sign, as in "t-3".
    is_increasing = (np.diff(signed) > 0).all()
    return signed if is_increasing or not follows_letter else sizes


def _normalize_marks(text: str, decimal: str) -> str:
    """With a decimal point and no mark between thousands."""
    *groups, last = re.split("[.,]", text)
    if not groups:
        return text
    last_mark = text[-len(last) - 1]
    is_grouping = text.count(last_mark) > 1 or (
        last_mark != decimal and _AMBIGUOUS_PATTERN.fullmatch(text)
    )
    return "".join(groups) + ("" if is_grouping else ".") + last
