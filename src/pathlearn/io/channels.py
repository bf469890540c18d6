"""Choose a table's channels, and convert them and its covariates to numbers."""

from dataclasses import dataclass, replace

import pandas as pd

from pathlearn.errors import InputError
from pathlearn.io.categories import apply_levels, encode_indicators, is_categorical_channel
from pathlearn.io.cells import describe_row
from pathlearn.io.dates import CLOCK_PATTERN, is_date_like
from pathlearn.io.identifiers import check_not_empty
from pathlearn.io.labels import read_labels
from pathlearn.io.layouts.tidy import find_tidy_columns, is_kind_name, spread_kinds
from pathlearn.io.names import check_unique_names
from pathlearn.io.non_data import is_row_counter
from pathlearn.io.settings import Columns, ParseOptions
from pathlearn.io.tables import Table
from pathlearn.runtime.arrays import Array

_INSPECTED_ROW_COUNT = 2_000
_MAX_DISTINCT_FRACTION = 0.5  # Text with more distinct values is neither a category nor a kind.


@dataclass(frozen=True)
class ConvertedInputs:
    frame: pd.DataFrame  # With the numeric targets parsed too.
    channels: list[str]
    static: list[str]
    levels: dict[str, tuple[str, ...]]
    source_names: tuple[str, ...] = ()  # The columns that the channels come from.
    is_tidy: bool = False


def convert_inputs(
    table: Table, columns: Columns, curve_names: list[str], options: ParseOptions
) -> ConvertedInputs:
    """For a wide table, whose curves must be numbers."""
    frame = _parse_numbers(table, columns, curve_names, options)
    dtypes = dict(zip(frame.columns, frame.dtypes, strict=True))
    for name in curve_names:
        if dtypes[name].kind == "U":
            strings = table.get_strings(name).dropna()
            row_index = pd.to_numeric(strings, errors="coerce").isna().argmax()
            raise InputError(
                f"Column {name!r} contains {strings.iloc[row_index][:40]!r} in "
                f"{describe_row(strings, row_index)}, which is not a number. Correct it."
            )
    return _encode_static(table, columns, ConvertedInputs(frame, curve_names, [], {}))


def convert_long_inputs(
    table: Table,
    columns: Columns,
    free_names: list[str],
    ids: pd.Series | None,
    times: Array | None,
    options: ParseOptions,
) -> ConvertedInputs:
    """Without ``columns.channels``, use all numbers and categories among ``free_names``."""
    if columns.channels:
        table.left_out |= dict.fromkeys(free_names, "not named")
        names = list(columns.channels)
    else:
        table.left_out |= {name: "empty" for name in free_names if table.is_empty(name)}
        names = [name for name in free_names if name not in table.left_out]
    frame = _parse_numbers(table, columns, names, options)
    if not columns.channels:
        names = _drop_non_data(table, frame, names, ids)
    labels = {
        name: read_labels(table, name) for name in names if _is_text(table, frame, name, columns)
    }
    tidy_names = _select_tidy_columns(columns, frame, names, labels, ids, times)
    if not columns.channels:
        for name, column in labels.items():
            is_unit = tidy_names and _is_determined(column, table, tidy_names[0])
            if name not in tidy_names and (is_unit or not is_categorical_channel(column, ids)):
                table.left_out[name] = "text"
        names = [name for name in names if name not in table.left_out]
    if not names:
        raise InputError(
            f"No column of {table.location} remains for the path values. List some in channels=."
        )

    names = [*tidy_names, *(name for name in names if name not in tidy_names)]
    channels: list[str] = []
    levels, new_columns = {}, []
    if tidy_names:
        kinds = read_labels(table, names[0])
        check_not_empty(kinds[frame[names[1]].notna()], "Name the kind of that value.")
        kinds = apply_levels(table, kinds, columns.levels.get(names[0]))
        levels[names[0]] = tuple(kinds.cat.categories)
        new_columns.append(spread_kinds(kinds, frame[names[1]]))
        channels += levels[names[0]]
        frame = frame.drop(columns=names[:2])
    for name in names[len(tidy_names) :]:
        if name in labels:
            column = apply_levels(table, labels[name], columns.levels.get(name))
            levels[name] = tuple(column.cat.categories)
            new_columns.append(encode_indicators(column))
        channels += new_columns[-1].columns.tolist() if name in labels else [name]
    frame = _append_columns(frame, new_columns, table)
    inputs = ConvertedInputs(frame, channels, [], levels, tuple(names), bool(tidy_names))
    return _encode_static(table, columns, inputs)


def _parse_numbers(
    table: Table, columns: Columns, names: list[str], options: ParseOptions
) -> pd.DataFrame:
    numeric_targets = () if columns.classes else columns.targets
    names = [*names, *columns.static, *numeric_targets]
    return table.parse_numbers(
        [name for name in names if name not in columns.levels], options.decimal
    )


def _has_dates(table: Table, frame: pd.DataFrame, name: str) -> bool:
    text = table.get_first_text(name)
    return (
        frame[name].dtype.kind in "mM" or is_date_like(text) or bool(CLOCK_PATTERN.fullmatch(text))
    )


def _is_text(table: Table, frame: pd.DataFrame, name: str, columns: Columns) -> bool:
    if name in columns.levels:
        return True
    return frame[name].dtype.kind == "U" and not _has_dates(table, frame, name)


def _drop_non_data(
    table: Table, frame: pd.DataFrame, names: list[str], ids: pd.Series | None
) -> list[str]:
    """Leave out dates, free text and row counters."""
    has_several_samples = ids is not None and (ids.iloc[-1] != ids.iloc[0] or ids.nunique() > 1)
    for name in names:
        column = frame[name]
        if column.dtype.kind in "biuf":
            if len(names) > 1 and is_row_counter(column, has_several_samples):
                table.left_out[name] = "counts the rows"
        elif _has_dates(table, frame, name):
            table.left_out[name] = "dates"
        else:
            first_cells = column.iloc[:_INSPECTED_ROW_COUNT]
            is_free_text = first_cells.nunique() > max(_MAX_DISTINCT_FRACTION * len(first_cells), 3)
            if (is_free_text and not is_kind_name(name)) or column.dtype.kind != "U":
                table.left_out[name] = "text"
    counters = [name for name in names if table.left_out.get(name) == "counts the rows"]
    numbers = [name for name in names if frame[name].dtype.kind in "biuf"]
    if counters and counters == numbers:  # A table's only numbers are its data.
        del table.left_out[counters[-1]]
    return [name for name in names if name not in table.left_out]


def _select_tidy_columns(
    columns: Columns,
    frame: pd.DataFrame,
    names: list[str],
    labels: dict[str, pd.Series],
    ids: pd.Series | None,
    times: Array | None,
) -> tuple[str, ...]:
    """The columns of the kinds and of the values, or none."""
    if columns.layout not in ("auto", "tidy"):
        return ()
    numbers = [name for name in names if name not in labels and frame[name].dtype.kind != "U"]
    if columns.layout == "tidy" and columns.channels and len(names) > 1:
        return tuple(names[:2]) if names[1] in numbers else (names[1], names[0])
    found = find_tidy_columns(frame, numbers, labels, ids, times)
    if found or columns.layout == "auto":
        return found or ()
    if len(names) != 2 or len(labels) > 1:
        raise InputError(
            'layout="tidy" needs a column of kinds and a column of values. List those two first in '
            "channels=."
        )
    return tuple(sorted(names, key=lambda name: name not in labels))


def _is_determined(labels: pd.Series, table: Table, kind_name: str) -> bool:
    """Whether each kind has one level of ``labels``, as it has one unit."""
    kinds = table.cells[kind_name].factorize()[0]
    return bool(pd.Series(labels.cat.codes.to_numpy()).groupby(kinds).nunique().max() == 1)


def _encode_static(table: Table, columns: Columns, inputs: ConvertedInputs) -> ConvertedInputs:
    static, levels, new_columns = [], dict(inputs.levels), []
    for name in columns.static:
        if _is_text(table, inputs.frame, name, columns):
            labels = apply_levels(table, read_labels(table, name), columns.levels.get(name))
            levels[name] = tuple(labels.cat.categories)
            new_columns.append(encode_indicators(labels))
            static += new_columns[-1].columns.tolist()
        else:
            static.append(name)
    frame = _append_columns(inputs.frame, new_columns, table)
    return replace(inputs, frame=frame, static=static, levels=levels)


def _append_columns(frame: pd.DataFrame, others: list[pd.DataFrame], table: Table) -> pd.DataFrame:
    if not others:
        return frame
    frame = pd.concat([frame, *others], axis=1)
    check_unique_names(frame.columns.tolist(), f"With its kinds and levels, {table.location}")
    return frame
