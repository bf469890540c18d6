"""Recognize what a table holds beside its data: rows of totals, and columns that count the rows."""

import re

import numpy as np
import pandas as pd

from pathlearn.io.cells import STRING_DTYPE, describe_row
from pathlearn.io.row_types import parse_number
from pathlearn.io.tables import Table

_SUMMARY_PATTERN = re.compile(
    r"((grand|overall|column) )?(totals?|sum|mean|average|avg|median|std( ?dev)?|stdev|"
    r"standard deviation|gesamt|summe|mittelwert|moyenne|somme|totaal|totale|promedio)[.:]?",
    re.IGNORECASE,
)
# These are also names, so they count only next to one of the above.
_STATISTIC_PATTERN = re.compile(
    r"(min(imum)?|max(imum)?|count|n|sd|cv|var(iance)?|range)[.:]?", re.I
)
_SUBTOTAL_PATTERN = r"(?i)\s*(sub-?total|zwischensumme|sous-total)\b.*"
_MAX_ROWS_FOR_SUBTOTALS = 20_000  # Longer tables were not made in a spreadsheet.
_MAX_SUMMARY_ROW_COUNT = 8
_INSPECTED_COLUMN_COUNT = 8
_COUNTER_NAME_PATTERN = re.compile(r"Unnamed: \d+|index|level_0|row(_?(id|num(ber)?))?|#", re.I)
_INSPECTED_ROW_COUNT = 100


def drop_summary_rows(table: Table, key_names: list[str]) -> None:
    """Drop rows at either end that are labeled "Total", "Mean" or the like, as no other row is."""
    cells = table.cells
    first_names = table.column_names[:_INSPECTED_COLUMN_COUNT]
    names = [*(name for name in key_names if name in cells.columns), *first_names]
    columns = [column for name in names if (column := cells[name]).dtype == STRING_DTYPE]
    if not columns or len(cells) < 3:
        return
    row_count = min(_MAX_SUMMARY_ROW_COUNT, len(cells) - 2)
    dropped = []
    for indices in (range(len(cells) - 1, len(cells) - 1 - row_count, -1), range(1)):
        run, has_summary = [], False
        for index in indices:
            column, label = _find_label(columns, index)
            is_summary = bool(_SUMMARY_PATTERN.fullmatch(label.strip()))
            if not (is_summary or _STATISTIC_PATTERN.fullmatch(label.strip())):
                break
            if (column == label).sum() > 1:  # It is a class, or the id of a real sample.
                break
            run.append(index)
            has_summary |= is_summary
        dropped += run if has_summary else []
    if len(cells) <= _MAX_ROWS_FOR_SUBTOTALS:
        is_subtotal = columns[0].str.fullmatch(_SUBTOTAL_PATTERN).to_numpy(bool, na_value=False)
        dropped += np.flatnonzero(is_subtotal).tolist() if is_subtotal.mean() < 0.4 else []
        if not dropped and _ends_in_unlabeled_total(cells, columns[0]):
            dropped.append(len(cells) - 1)
    for index in sorted(set(dropped)):
        label = _find_label(columns, index)[1].strip() or "totals"
        table.left_out[f"{label} in {describe_row(cells, index)}"] = "summary row"
    if dropped:
        table.cells = cells.take(np.delete(np.arange(len(cells)), dropped))


def is_row_counter(column: pd.Series, has_several_samples: bool) -> bool:
    """Whether distinct integers run on through all samples, and so reveal the order of the file."""
    has_counter_name = bool(_COUNTER_NAME_PATTERN.fullmatch(str(column.name)))
    if column.dtype.kind not in "iuf" or not (has_counter_name or has_several_samples):
        return False
    first_values = column.iloc[:_INSPECTED_ROW_COUNT].to_numpy(float, na_value=np.nan)
    if not ((first_values == first_values.round()).all() and np.isfinite(first_values).all()):
        return False
    if len(np.unique(first_values)) < len(first_values) or not column.is_unique:
        return False
    if has_counter_name:
        return True
    values = column.to_numpy(float, na_value=np.nan)
    steps = np.diff(values)
    is_permutation = len(values) > _INSPECTED_ROW_COUNT // 5 and np.ptp(values) == len(steps)
    is_sequence = len(values) > 5 and (steps > 0).all() and np.median(steps) == 1
    return bool(is_permutation or is_sequence)


def _ends_in_unlabeled_total(cells: pd.DataFrame, labels: pd.Series) -> bool:
    """Whether only the last row has no label, and its last numbers are the sums or the means."""
    last_label = labels.iloc[-1]
    if len(cells) < 4 or (isinstance(last_label, str) and last_label.strip()):
        return False
    if labels.iloc[:-1].fillna("").eq("").any():
        return False
    numbers = cells.iloc[:, -3:].map(lambda cell: parse_number(str(cell))).to_numpy(float)
    numbers = numbers[:, np.isfinite(numbers[-1]) & (numbers[0] != numbers[-1])]
    sums = np.nansum(numbers[:-1], axis=0)
    totals = (sums, sums / (len(cells) - 1))
    return bool(numbers.size) and any(np.allclose(numbers[-1], total, 1e-4) for total in totals)


def _find_label(columns: list[pd.Series], index: int) -> tuple[pd.Series, str]:
    """The first text cell of a row that is not blank, and its column."""
    for column in columns:
        cell = column.iloc[index]
        if isinstance(cell, str) and cell.strip():
            return column, cell
    return columns[0], ""
