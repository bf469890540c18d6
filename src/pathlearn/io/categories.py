"""Choose the text columns that are inputs, and encode them as indicators."""

import re

import numpy as np
import pandas as pd

from pathlearn.data.categories import name_indicator
from pathlearn.errors import InputError
from pathlearn.io.cells import describe_row
from pathlearn.io.labels import match_spellings
from pathlearn.io.tables import Table
from pathlearn.runtime.memory import require_memory

MAX_LEVEL_COUNT = 50
_MAX_AUTOMATIC_LEVEL_COUNT = 8  # Each level is a channel, and a signature grows fast with those.
_MIN_ROWS_PER_LEVEL = 2
_COMMENT_PATTERN = re.compile(r"(note|comment|remark|description|memo)s?", re.IGNORECASE)
_BOOLEAN_WORDS = {"y", "n", "yes", "no", "true", "false", "t", "f", "on", "off", "ja", "nein"}


def is_boolean(labels: pd.Series) -> bool:
    return {level.casefold() for level in labels.cat.categories} <= _BOOLEAN_WORDS


def is_categorical_channel(labels: pd.Series, ids: pd.Series | None) -> bool:
    """For a column without a role: yes or no, or a few levels that change along a path.

    Text that is constant in each path often names the sample's origin, its split or its class.
    """
    level_count = len(labels.cat.categories)
    if not 2 <= level_count <= _MAX_AUTOMATIC_LEVEL_COUNT:
        return level_count == 1 and is_boolean(labels)
    if is_boolean(labels):
        return True
    is_known = labels.notna().to_numpy()
    repeated_level_count = (labels.value_counts() >= _MIN_ROWS_PER_LEVEL).sum()
    is_comment = _COMMENT_PATTERN.fullmatch(str(labels.name))
    if is_comment or repeated_level_count < 2 or is_known.mean() < 0.5:
        return False
    if ids is None:
        return True
    codes = pd.Series(labels.cat.codes.to_numpy()[is_known])
    return bool(codes.groupby(ids.factorize()[0][is_known]).nunique().max() > 1)


def apply_levels(table: Table, labels: pd.Series, levels: tuple[str, ...] | None) -> pd.Series:
    """``labels`` with the ``levels`` of an earlier table, if given. Any other becomes missing."""
    if levels is None:
        return labels
    own_levels = match_spellings(labels.cat.categories.tolist(), levels)
    if unseen := [level for level in own_levels if level not in levels]:
        table.notes.append(
            f"column {labels.name!r} has new levels, which are read as missing: {unseen[:6]}"
        )
    index = pd.Index(levels, object)
    codes = np.append(index.get_indexer(own_levels), -1)[labels.cat.codes]
    return pd.Series(pd.Categorical.from_codes(codes, index), labels.index, name=labels.name)


def encode_indicators(labels: pd.Series) -> pd.DataFrame:
    """One column for each level: 1, 0, or NaN where the label is missing."""
    levels, codes = labels.cat.categories, labels.cat.codes.to_numpy()
    if len(levels) > MAX_LEVEL_COUNT:
        row_index = labels.notna().argmax()
        raise InputError(
            f"Column {labels.name!r} contains {labels.iloc[row_index][:40]!r} in "
            f"{describe_row(labels, row_index)}, which is not a number, and its {len(levels):,} "
            f"levels exceed the limit of {MAX_LEVEL_COUNT} for a category. Merge them, or omit it."
        )
    require_memory(16 * len(codes) * len(levels), f"Column {labels.name!r}", "Merge its levels.")
    indicators = np.vstack([np.eye(len(levels)), np.full(len(levels), np.nan)])[codes]
    names = [name_indicator(str(labels.name), level) for level in levels]
    return pd.DataFrame(indicators, labels.index, names, copy=False)
