"""Read a wide table: one curve in each row."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pathlearn.data.headers import NumberedColumns, find_numbered_columns
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.io.cells import describe_row
from pathlearn.io.columns import ConvertedTable, Samples, extract_floats, extract_targets
from pathlearn.io.dates import CLOCK_PATTERN, is_date_like
from pathlearn.io.tables import Table
from pathlearn.io.times import parse_times
from pathlearn.runtime.arrays import Array

_MIN_CURVE_POINTS = 3
_MAIN_CURVE_RATIO = 2  # A curve this many times as long as the other groups of columns is the one.
_MAX_REPLICATE_COUNT = 12


class Curves(NamedTuple):
    """The columns of each channel, in the order of their common positions."""

    stems: tuple[str, ...]
    names: list[list[str]]
    positions: Array | None


def find_curve_columns(
    table: Table, names: list[str], date_format: str | None
) -> list[NumberedColumns]:
    """The groups of ``names`` whose headers differ only in a number, a date or a time of day."""
    if not table.has_header:
        group = NumberedColumns("", list(range(len(names))), np.arange(len(names)), False)
        return [group] if len(names) >= _MIN_CURVE_POINTS else []

    def is_time(name: str) -> bool:
        return bool(CLOCK_PATTERN.fullmatch(name)) or is_date_like(name)

    middle = len(names) // 2
    if len(names) >= _MIN_CURVE_POINTS and (is_time(names[middle]) or is_time(names[-1])):
        indices = [index for index, name in enumerate(names) if is_time(name)]
        if len(indices) >= _MIN_CURVE_POINTS:
            headers = pd.Series([names[index] for index in indices], name="header", dtype=object)
            return [NumberedColumns("", indices, parse_times(headers, date_format), False)]
    return find_numbered_columns(names, _MIN_CURVE_POINTS, table.decimal)


def are_replicates(ids: pd.Series, groups: list[NumberedColumns]) -> bool:
    """Whether rows with one id are repeated measurements of a curve, and not its points."""
    curve = max(groups, key=lambda group: len(group.indices))
    is_counter = curve.positions.dtype.kind == "f" and curve.is_counter
    if not (is_counter or curve.has_prefix):
        return True
    is_long_enough = not (is_counter and curve.is_channel_list)
    max_count = min(_MAX_REPLICATE_COUNT, len(curve.indices) // 2 if is_counter else np.inf)
    return is_long_enough and bool(ids.value_counts().max() <= max_count)


def select_curves(
    table: Table, names: list[str], groups: list[NumberedColumns], stems: tuple[str, ...] | None
) -> Curves:
    """The groups with the given ``stems`` or, by default, those on the longest grid."""
    if not groups:
        raise InputError(
            f"{table.location} has no three numbered headers, such as 850 or a12, which a wide "
            f"table takes its positions from. Its first columns are {table.column_names[:8]}. "
            'Rename them, or pass layout="long".'
        )
    longest = max(groups, key=lambda group: len(group.indices))
    selected = [group for group in groups if _have_equal_positions(group, longest)]
    by_stem = {group.stem: group for group in groups}
    if stems is not None and by_stem.keys() >= set(stems):
        selected = [by_stem[stem] for stem in stems]
    elif stems is not None:
        # "1100", "1100 nm" and "X1100" are one position, but x1 is not y1.
        is_relabeled = not (stems[0] and longest.stem and longest.is_counter)
        if not (len(stems) == len(selected) == 1 and is_relabeled):
            missing = next(stem for stem in stems if stem not in by_stem)
            raise InputError(
                f"{table.location} has no numbered columns such as {missing}1, which the model was "
                f"fitted on. Its first columns are {table.column_names[:8]}."
            )
    selected_stems = {group.stem for group in selected}
    others = [group for group in groups if group.stem not in selected_stems]
    has_rival = stems is None and any(
        _MAIN_CURVE_RATIO * len(group.indices) > len(longest.indices) for group in others
    )
    if has_rival or not all(_have_equal_positions(group, selected[0]) for group in selected):
        raise InputError(
            f"The numbered columns {list(by_stem)} have different positions. List the columns of "
            "the curve in channels=, and any covariates in static=."
        )
    if stems is None:
        table.left_out |= {names[i]: "other positions" for group in others for i in group.indices}
    positions = np.sort(selected[0].positions)
    if (is_repeated := positions[1:] == positions[:-1]).any():
        raise InputError(
            f"Two headers of {table.location} have the position {positions[1:][is_repeated][0]}. "
            "Rename or delete one."
        )
    return Curves(
        stems or tuple(group.stem for group in selected),
        [[names[group.indices[i]] for i in group.positions.argsort()] for group in selected],
        positions if table.has_header else None,
    )


def read_wide(table: ConvertedTable, curves: Curves) -> Samples:
    """Read each group of numbered columns as one channel. Rows with one id are replicates."""
    frame = table.frame
    paths = Paths(
        np.stack([extract_floats(frame, names) for names in curves.names], axis=2),
        times=curves.positions,
        static=extract_floats(frame, table.static) if table.static else None,
        channels=curves.stems if all(curves.stems) else None,
        static_names=table.static or None,
        ids=table.ids,
    )
    if not table.targets:
        return Samples(paths, None)
    y = extract_targets(frame, table.targets)
    is_unlabeled = pd.isna(y).all(axis=1)
    if is_unlabeled.any():
        is_empty = is_unlabeled & np.isnan(np.asarray(paths)).all(axis=(1, 2))
        if is_empty.any():
            row = describe_row(frame, is_empty.argmax())
            raise InputError(f"There is neither a value nor a target in {row}. Delete it.")
    return Samples(paths, y[:, 0] if len(table.targets) == 1 else y)


def _have_equal_positions(first: NumberedColumns, second: NumberedColumns) -> bool:
    return np.array_equal(np.sort(first.positions), np.sort(second.positions))
