"""Make one name for each column from a header of several lines or levels."""

from collections import Counter
from collections.abc import Sequence

from pathlearn.io.names import normalize_name, normalize_whitespace


def merge_levels(levels: Sequence[Sequence[str]], names: Sequence[str]) -> list[str]:
    """The first level's name if that is unique, as "Close"; otherwise all, as "Close AAA".

    A cell in any level that alone matches one of ``names`` becomes its column's name.
    """
    width = len(levels[0])
    table = [
        [normalize_whitespace(cell) for cell in [*level, *[""] * width][:width]] for level in levels
    ]
    if len(table) > 1 and table[-1][0] and not any(table[-1][1:]):
        # pandas names the index on a line of its own, under the names of the levels.
        index_name = table.pop()[0]
        for level in table:
            level[0] = ""
        table[0][0] = index_name
    columns = [[cell for cell in column if cell] for column in zip(*table, strict=True)]
    # A merged cell of a spreadsheet has its text only in its first column.
    groups: list[str] = []
    for cell in table[0]:
        groups.append(cell or (groups[-1] if groups else ""))
    counts = Counter(column[0] for column in columns if column)
    group_counts = Counter(group for group, column in zip(groups, columns, strict=True) if column)
    has_merged_cells = (
        sum(not cell and bool(column) for cell, column in zip(table[0], columns, strict=True)) > 1
    )
    needs_levels = has_merged_cells or any(count > 1 for count in counts.values())
    requested = set(map(normalize_name, names))
    cell_counts = Counter(key for column in columns for key in set(map(normalize_name, column)))
    result = []
    for group, column in zip(groups, columns, strict=True):
        keys = map(normalize_name, column)
        matches = [
            cell
            for cell, key in zip(column, keys, strict=True)
            if key in requested and cell_counts[key] == 1
        ]
        if not column:
            result.append("")
        elif matches:
            result.append(matches[0])
        elif needs_levels and group_counts[group] > 1:
            result.append(" ".join(column if column[0] == group else [group, *column]).strip())
        else:
            result.append(column[0])
    return result
