"""A categorical column is held as one indicator for each level, named "column=level"."""

from collections.abc import Sequence

import numpy as np

from pathlearn.errors import warn_user
from pathlearn.runtime.arrays import Array


def name_indicator(column: str, level: str) -> str:
    return f"{column}={level}"


def group_indicators(names: Sequence[str]) -> dict[str, list[str]]:
    """The names of each categorical column's indicators."""
    groups: dict[str, list[str]] = {}
    for name in names:
        column, separator, _ = name.partition("=")
        if separator:
            groups.setdefault(column, []).append(name)
    return groups


def group_columns(names: Sequence[str]) -> dict[str, list[int]]:
    """The indices of each original column: all indicators of a category, or else just one."""
    categories = {
        name: column
        for column, group in group_indicators(names).items()
        for name in group
        if len(group) > 1
    }
    groups: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        groups.setdefault(categories.get(name, name), []).append(index)
    return groups


def match_levels(
    table: Array, names: tuple[str, ...], expected_names: tuple[str, ...]
) -> tuple[Array, tuple[str, ...]]:
    """Add the expected indicators that ``table`` lacks. An unseen level becomes a missing value."""
    actual_groups = group_indicators(names)
    for column, expected in group_indicators(expected_names).items():
        actual = actual_groups.get(column, [])
        if not actual or set(actual) == set(expected):
            continue
        indicators = table[:, [names.index(name) for name in actual]]
        if not np.isin(indicators[~np.isnan(indicators)], (0, 1)).all():
            continue  # These are numbers whose names have "=", such as "x=0.5".
        is_unseen = [name not in expected for name in actual]
        has_unseen_level = (indicators[:, is_unseen] == 1).any(axis=1)
        if has_unseen_level.any():
            unseen = [name for name in actual if name not in expected]
            warn_user(f"The levels {unseen[:8]} were not in training, and are read as missing.")
        added = [name for name in expected if name not in actual]
        table = np.hstack([table, np.zeros((len(table), len(added)))])
        names = (*names, *added)
        is_missing = has_unseen_level | np.isnan(indicators).any(axis=1)
        table[np.ix_(is_missing, [names.index(name) for name in expected])] = np.nan
    return table, names
