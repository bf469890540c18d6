"""Give a table's columns the names of their roles, and find those that may be inputs."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from pathlearn.errors import InputError
from pathlearn.io.names import UNNAMED_PREFIX, find_columns, is_column_index
from pathlearn.io.non_data import is_row_counter
from pathlearn.io.settings import Columns, as_key_names
from pathlearn.io.tables import Table

_MIN_ROWS_PER_CLASS = 2


def resolve_indices(table: Table, columns: Columns) -> Columns:
    """With each index replaced by its column's name, which a later file may have elsewhere."""
    column_names = table.column_names
    matches = find_columns(column_names, list(filter(is_column_index, columns.names)))
    if not matches:
        return columns

    def resolve_names(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(column_names[matches[name]] if name in matches else name for name in names)

    return replace(
        columns,
        id=as_key_names(resolve_names(columns.id_names)),
        time=as_key_names(resolve_names(columns.time_names)),
        targets=resolve_names(columns.targets),
        channels=columns.channels and resolve_names(columns.channels),
        static=resolve_names(columns.static),
        groups=columns.groups and resolve_names((columns.groups,))[0],
    )


def check_single_roles(columns: Columns) -> None:
    names = [*columns.id_names, *columns.time_names, *columns.targets, *columns.static]
    for name, count in Counter([*names, *(columns.channels or ())]).items():
        if count > 1:
            raise InputError(f"Column {name!r} is specified twice. Assign it one role.")


def find_leading_label(table: Table, columns: Columns) -> Columns:
    """In the UCR archive's files, a few repeated integers before each curve are its class."""
    is_open = not (columns.names or columns.excluded or columns.stems) and columns.layout == "auto"
    if table.has_header or table.default_id or not is_open or table.cells.shape[1] < 4:
        return columns
    cells = table.cells.iloc[:, :4].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    is_integral = (np.nan_to_num(cells) % 1 == 0).all(axis=0)
    level_count = table.cells.iloc[:, 0].nunique()
    if not (is_integral[0] and 1 < level_count <= len(cells) / _MIN_ROWS_PER_CLASS):
        return columns
    if is_integral[1:].any():
        return columns
    table.notes.append("the first column is read as the target; target=0 says so")
    return replace(columns, targets=("0",))


def assign_names(table: Table, columns: Columns) -> list[str]:
    """Rename the columns that have a role, and return the names of those that may be inputs."""
    if len(columns.id_names) == len(table.default_id) and table.find_missing(columns.id_names):
        new_names = dict(zip(table.default_id, columns.id_names, strict=True))
        table.cells = table.cells.rename(columns=new_names)
    table.rename_columns(columns.names)
    names, assigned = table.column_names, {*columns.names, *table.default_id, table.default_time}
    excluded = [name for name in columns.excluded if name not in assigned]
    for name, index in find_columns(names, excluded).items():
        if not is_column_index(name) or names[index] == name:  # An absent name is no index.
            table.left_out.setdefault(names[index], "target")
    for index, name in enumerate(names):
        if name.startswith(UNNAMED_PREFIX) and name not in assigned:
            is_ignored = columns.channels and columns.layout != "wide"
            table.left_out[name] = (
                "not named" if is_ignored else _explain_unnamed(table, name, index)
            )
    table.left_out = {name: why for name, why in table.left_out.items() if name not in assigned}
    return [name for name in names if name not in assigned and name not in table.left_out]


def _explain_unnamed(table: Table, name: str, index: int) -> str:
    if table.cells[name].isna().all() or table.is_empty(name):
        return "empty"
    if table.is_typed and is_row_counter(table.cells[name], has_several_samples=False):
        return "counts the rows"
    return "row names" if index == 0 else "no name"
