"""Read the ids and the groups of a table's rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pathlearn.data.labeled_arrays import join_keys
from pathlearn.errors import InputError
from pathlearn.io.cells import STRING_DTYPE, describe_row
from pathlearn.io.tables import Table
from pathlearn.runtime.arrays import Array

_SPACES_PATTERN = r"[\s\p{Z}]+"
_INVISIBLE_PATTERN = "[\u200b\ufeff]"


def read_ids(table: Table, names: Sequence[str]) -> pd.Series:
    """The id of each row. Those in several columns are joined, as "north/1"."""
    columns = [_read_identifiers(table.cells[name]) for name in names]
    for column in columns:
        check_not_empty(column, "Fill it in, or drop the row.")
    if len(columns) == 1:
        return columns[0]
    codes, keys = pd.MultiIndex.from_arrays(columns).factorize()
    categories = join_keys([keys.get_level_values(level) for level in range(len(names))])
    ids = pd.Categorical.from_codes(codes, pd.Index(categories, object))
    return pd.Series(ids, table.cells.index, name="/".join(names))


def read_groups(table: Table, name: str, ids: pd.Series | None, is_wide: bool) -> Array:
    """Reduce the group label of each row to one label for each sample."""
    labels = _read_identifiers(table.cells[name])
    check_not_empty(labels, "Assign that row a group.")
    if is_wide:
        return np.asarray(labels, str)
    pairs = pd.DataFrame({"id": 0 if ids is None else ids, "group": labels}).drop_duplicates()
    if (is_conflict := pairs["id"].duplicated()).any():
        raise InputError(
            f"Column {name!r} changes within a sample, in "
            f"{describe_row(pairs, is_conflict.argmax())}. Assign each sample one group."
        )
    return np.asarray(pairs["group"], str)


def check_not_empty(column: pd.Series, remedy: str) -> None:
    if column.hasnans:
        row = describe_row(column, column.isna().argmax())
        raise InputError(f"Column {column.name!r} is empty in {row}. {remedy}")


def normalize_text(strings: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Trim, replace each run of any kind of space with one plain space, and compose accents."""
    visible = pc.replace_substring_regex(pc.utf8_normalize(strings, "NFC"), _INVISIBLE_PATTERN, "")
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(visible, _SPACES_PATTERN, " "))


def _read_identifiers(column: pd.Series) -> pd.Series:
    """Text as categories, null only for empty cells: "NA" is a valid id. Case is never folded."""
    if column.dtype != STRING_DTYPE:
        return column
    # Equal ids are usually adjacent, so only the first of each run is processed.
    chunks = pc.run_end_encode(pa.table([column.array], ["id"])["id"]).chunks
    runs = pa.chunked_array([chunk.values for chunk in chunks]).combine_chunks().dictionary_encode()
    folded = runs.dictionary
    if pc.any(pc.match_substring_regex(folded, "[^!-~]")).as_py():
        folded = normalize_text(folded)
    encoded = pc.if_else(pc.equal(folded, ""), None, folded).dictionary_encode()
    run_lengths = np.concatenate([np.diff(chunk.run_ends, prepend=0) for chunk in chunks])
    codes = np.asarray(encoded.indices.take(runs.indices).fill_null(-1)).repeat(run_lengths)
    categories = pd.Index(np.asarray(encoded.dictionary), object)
    return pd.Series(
        pd.Categorical.from_codes(codes, categories, validate=False), column.index, name=column.name
    )
