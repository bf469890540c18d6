"""From a table of cells to paths: settle the layout and the roles, convert, and read."""

from dataclasses import replace

import pandas as pd

from pathlearn.data.headers import NumberedColumns
from pathlearn.errors import InputError
from pathlearn.io.channels import convert_inputs, convert_long_inputs
from pathlearn.io.columns import ConvertedTable
from pathlearn.io.dataset import Dataset
from pathlearn.io.identifiers import read_groups, read_ids
from pathlearn.io.labels import read_labels
from pathlearn.io.layouts.long import read_long
from pathlearn.io.layouts.points import read_points
from pathlearn.io.layouts.transposed import is_transposed, transpose_table
from pathlearn.io.layouts.wide import are_replicates, find_curve_columns, read_wide, select_curves
from pathlearn.io.non_data import drop_summary_rows
from pathlearn.io.roles import assign_names, check_single_roles, find_leading_label, resolve_indices
from pathlearn.io.settings import Columns, ParseOptions, as_key_names
from pathlearn.io.tables import Table
from pathlearn.io.times import find_other_half, read_times


def convert_table(table: Table, columns: Columns, options: ParseOptions) -> Dataset:
    if not len(table.cells):
        raise InputError(f"{table.location} has a header but no rows. Add at least one row.")
    width = None if table.has_header else columns.headerless_width or table.cells.shape[1]
    drop_summary_rows(table, [*columns.keys, *table.default_id])
    was_transposed = is_transposed(table, columns)
    if was_transposed:
        table = transpose_table(table, options.decimal)
        columns, width = replace(columns, layout="wide", time=None), None
    columns = resolve_indices(table, replace(columns, headerless_width=width))
    columns = find_leading_label(table, columns)
    check_single_roles(columns)
    free_names = assign_names(table, columns)
    id_names = columns.id_names or table.default_id
    ids = read_ids(table, id_names) if id_names else None
    names = list(columns.channels or free_names)
    curve_groups = []
    if columns.layout in ("auto", "wide") and columns.time is None and not columns.causal:
        curve_groups = find_curve_columns(table, names, options.date_format)
    if _is_wide(table, columns, ids, curve_groups):
        dataset = _convert_wide(table, columns, ids, free_names, curve_groups, options)
    else:
        if ids is not None and columns.id is None and ids.is_unique and table.is_typed:
            ids, id_names = None, ()  # The index of one series only labels its rows.
        dataset = _convert_long(table, columns, ids, free_names, options)
        if dataset.columns.causal:
            time_names = dataset.columns.time_names or filter(None, [table.default_time])
            dataset.keys = table.cells[[*id_names, *time_names]]
    dataset.id_names, dataset.left_out, dataset.notes = id_names, table.left_out, table.notes
    if columns.groups is not None:
        dataset.groups = read_groups(table, columns.groups, ids, dataset.columns.layout == "wide")
    dataset.is_transposed = was_transposed
    return dataset


def convert_targets(table: Table, frame: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """``frame``, with the targets that are classes or text as categories."""
    labels = {
        name: read_labels(table, name) for name in columns.targets if frame[name].dtype.kind == "U"
    }
    return frame.assign(**labels) if labels else frame


def _is_wide(
    table: Table, columns: Columns, ids: pd.Series | None, curve_groups: list[NumberedColumns]
) -> bool:
    if columns.layout == "wide" and columns.time is not None:
        raise InputError(
            'A wide table takes its times from its headers. Omit time=, or layout="wide".'
        )
    if columns.layout != "auto" or not curve_groups:
        return columns.layout == "wide"
    if table.default_time and all(group.is_channel_list for group in curve_groups):
        return False
    is_indexed_frame = table.is_typed and columns.id is None
    if ids is None or is_indexed_frame or ids.is_unique:
        return True
    return table.has_header and are_replicates(ids, curve_groups)


def _convert_wide(
    table: Table,
    columns: Columns,
    ids: pd.Series | None,
    free_names: list[str],
    curve_groups: list[NumberedColumns],
    options: ParseOptions,
) -> Dataset:
    names = list(columns.channels or free_names)
    if not (table.has_header or columns.channels):
        names = [name for name in names if not _drop_if_text(table, name)]
        curve_groups = find_curve_columns(table, names, None)
    curves = select_curves(table, names, curve_groups, columns.stems)
    channels = [name for channel_names in curves.names for name in channel_names]
    reason, used_names = "not named" if columns.channels else "not numbered", set(channels)
    for name in free_names:
        if name not in used_names:
            table.left_out.setdefault(name, reason)
    inputs = convert_inputs(table, columns, channels, options)
    frame = convert_targets(table, inputs.frame, columns)
    converted = ConvertedTable(frame, ids, None, channels, inputs.static, list(columns.targets))
    X, y, *_ = read_wide(converted, curves)
    stems = columns.stems if columns.channels else curves.stems
    columns = replace(columns, layout="wide", causal=False, stems=stems, levels=inputs.levels)
    return Dataset(X, y, columns)


def _drop_if_text(table: Table, name: str) -> bool:
    """Without a header, only its cells show that a column is no part of the curve."""
    if table.cells[name].dtype.kind != "U":
        return False
    if table.is_empty(name) and name == table.column_names[-1]:
        table.left_out[name] = "empty"
    elif table.parse_numbers([name], None if table.decimal == "." else ",")[name].dtype.kind == "U":
        table.left_out[name] = "text"
    return name in table.left_out


def _convert_long(
    table: Table,
    columns: Columns,
    ids: pd.Series | None,
    free_names: list[str],
    options: ParseOptions,
) -> Dataset:
    time_names = list(columns.time_names)
    is_settled = columns.channels and columns.layout != "auto"  # As for a fitted model.
    is_open = len(time_names) == 1 and not is_settled
    if is_open and (other := find_other_half(table, time_names[0], free_names)):
        time_names.append(other)
        free_names = [name for name in free_names if name != other]
        columns = replace(columns, time=as_key_names(time_names))
    if not time_names and table.default_time and columns.layout != "points":
        time_names = [table.default_time]
    times = read_times(table, time_names, ids, options) if time_names else None
    inputs = convert_long_inputs(table, columns, free_names, ids, times, options)
    if times is None and columns.layout == "auto":
        _check_no_ignored_dates(table)
    frame = convert_targets(table, inputs.frame, columns)
    targets = list(columns.targets)
    converted = ConvertedTable(frame, ids, times, inputs.channels, inputs.static, targets)
    if columns.layout == "points":
        X, y, causal, points = read_points(converted)
    else:
        X, y, causal, points = read_long(converted, columns.causal, columns.duplicate_times)
    layout = "tidy" if inputs.is_tidy else columns.layout.replace("auto", "long")
    columns = replace(
        columns, layout=layout, causal=causal, channels=inputs.source_names, levels=inputs.levels
    )
    return Dataset(X, y, columns, points=points)


def _check_no_ignored_dates(table: Table) -> None:
    for name, reason in table.left_out.items():
        if reason == "dates":
            raise InputError(
                f'Column {name!r} contains dates. Pass time={name!r}, or layout="long" to use '
                "the row order."
            )
