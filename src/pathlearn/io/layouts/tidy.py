"""A tidy table has rows of (id, time, kind, value). Each kind becomes a channel."""

import re

import numpy as np
import pandas as pd

from pathlearn.io.categories import is_boolean
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.memory import require_memory

_VALUE_PATTERN = re.compile(
    r"(\w+[_ ])?(val|values?|value_?num|results?|readings?|measurement|measured|wert|valeur)", re.I
)
_KIND_PATTERN = re.compile(
    r"(\w+[_ ])?(kind|test|variable|var|param(eter)?|sensor|channel|measure(ment)?|metric|item|lab|"
    r"analyte|signal|feature|key|quantity|indicator|element|tag)([_ ]?(name|id|code|type))?",
    re.IGNORECASE,
)
_MIN_ALTERNATION = 0.3  # A category keeps its level from row to row; kinds take turns.
_CYCLIC_ALTERNATION = 0.95  # Eight levels at random change in 88% of the rows.
_MIN_CYCLE_ROW_COUNT = 30
_MIN_EXPLAINED_VARIANCE = 0.6  # Of the ranks. Two kinds that never overlap explain 0.75.


def find_tidy_columns(
    frame: pd.DataFrame,
    names: list[str],
    labels: dict[str, pd.Series],
    ids: pd.Series | None,
    times: Array | None,
) -> tuple[str, str] | None:
    """The columns of the kinds and of the values, among the numeric ``names`` and ``labels``."""
    value_names = [name for name in names if _VALUE_PATTERN.fullmatch(name)]
    kinds = {name: column for name, column in labels.items() if not is_boolean(column)}
    if not kinds:  # Kinds may be numeric codes, but then both names must say so.
        kind_names = [
            name for name in names if _KIND_PATTERN.fullmatch(name) and name not in value_names
        ]
        has_codes = kind_names and (frame[kind_names[0]].iloc[:100] % 1 == 0).all()
        return (kind_names[0], value_names[0]) if has_codes and len(value_names) == 1 else None
    sample_codes = np.zeros(len(frame), int) if ids is None else ids.factorize()[0]
    kinds = {
        name: column for name, column in kinds.items() if _varies(column.cat.codes, sample_codes)
    }
    varying_names = [name for name in names if _varies(frame[name], sample_codes)] if kinds else []
    if not kinds or not (len(value_names) == 1 or len(varying_names) == 1):
        return None
    value_name = value_names[0] if len(value_names) == 1 else varying_names[0]
    # A column of units has no more levels than that of the kinds.
    ranked = sorted(
        kinds,
        key=lambda name: (not _KIND_PATTERN.fullmatch(name), -len(kinds[name].cat.categories)),
    )
    for kind_name in ranked:
        codes = kinds[kind_name].cat.codes.to_numpy()
        if (codes < 0).mean() > 0.1:
            continue
        if is_kind_name(kind_name) or _separates_rows(codes, sample_codes, times):
            return kind_name, value_name
        order = np.lexsort((sample_codes,) if times is None else (times, sample_codes))
        is_free_text = 2 * len(kinds[kind_name].cat.categories) > len(codes)
        values = frame[value_name].iloc[order]
        if not is_free_text and _takes_turns(codes[order], values, value_name in value_names):
            return kind_name, value_name
    return None


def is_kind_name(name: str) -> bool:
    return bool(_KIND_PATTERN.fullmatch(name))


def spread_kinds(kinds: pd.Series, values: pd.Series) -> pd.DataFrame:
    """A column for each kind, which is NaN in the rows of the others."""
    levels, codes = kinds.cat.categories, kinds.cat.codes.to_numpy()
    require_memory(
        24 * len(codes) * len(levels),
        f"A channel for each of the {len(levels):,} kinds in column {kinds.name!r}",
        'Keep the rows of fewer kinds, or pass layout="long".',
    )
    table = np.full((len(codes), len(levels)), np.nan)
    rows = np.flatnonzero(codes >= 0)
    table[rows, codes[rows]] = values.to_numpy(np.float64, na_value=np.nan)[rows]
    return pd.DataFrame(table, kinds.index, levels, copy=False)


def _varies(column: pd.Series, sample_codes: Array) -> bool:
    grouped = pd.Series(column.to_numpy(np.float64, na_value=np.nan)).groupby(sample_codes)
    return bool((grouped.max() > grouped.min()).any())


def _separates_rows(codes: Array, sample_codes: Array, times: Array | None) -> bool:
    """Whether many rows share their time, and nearly all of those differ in kind."""
    if times is None:
        return False
    keys = pd.DataFrame({"sample": sample_codes, "time": times})
    repeat_count = keys.duplicated().sum()
    unresolved_count = keys.assign(kind=codes).duplicated().sum()
    return bool(repeat_count > 0.1 * len(codes) and unresolved_count < 0.1 * repeat_count)


def _takes_turns(codes: Array, values: pd.Series, has_value_name: bool) -> bool:
    """Whether the kinds alternate, with values that would zigzag as one channel."""
    numbers = pd.Series(values.to_numpy(np.float64, na_value=np.nan)).rank()
    within_variance = (numbers - numbers.groupby(codes).transform("mean")).var()
    is_separated = within_variance <= (1 - _MIN_EXPLAINED_VARIANCE) * numbers.var()
    alternation = np.mean(codes[1:] != codes[:-1])
    if alternation >= _CYCLIC_ALTERNATION and len(codes) >= _MIN_CYCLE_ROW_COUNT:
        return True
    is_alternating = alternation >= _MIN_ALTERNATION
    return bool(sum(map(bool, (is_separated, is_alternating, has_value_name))) >= 2)
