"""Repartition frames so that each sample's rows are together, in the same order at every compute.

After a merge or a shuffle, Dask orders a partition's rows differently each time. Paths and targets
that are computed separately would then be paired wrongly, so the first order seen is restored.
"""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from pathlearn.errors import InputError
from pathlearn.io.identifiers import read_ids
from pathlearn.io.names import find_columns
from pathlearn.io.settings import Columns
from pathlearn.io.typed_frames import convert_frame, flatten_column_names
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.cluster import Parts, require_dask

_MIN_PARTITION_ROWS = 10_000
_MAX_PARTITION_ROWS = 2_000_000


class SamplePartitions(NamedTuple):
    """Frames of complete samples, in order of first appearance."""

    frames: Parts
    id_counts: list[int]
    row_counts: list[int]


def repartition_by_sample(frames: Parts, columns: Columns) -> SamplePartitions:
    """Group the rows by id. Without ids, each row is one sample."""
    result = _restore_row_order(frames) if columns.id is None else _group_by_id(frames, columns)
    if not result.row_counts:
        raise InputError("The table has no rows. Add at least one row.")
    return result


def _restore_row_order(frames: Parts) -> SamplePartitions:
    hashes = list(frames.map(_hash_rows))
    kept = [index for index, part_hashes in enumerate(hashes) if len(part_hashes)]
    if not kept:
        return SamplePartitions(frames, [], [])
    ranks = [hashes[index].argsort(kind="stable").argsort() for index in kept]
    row_counts = list(map(len, ranks))
    ordered = Parts([frames.items[index] for index in kept]).map(_order_rows, ranks)
    return SamplePartitions(ordered, row_counts, row_counts)


def _hash_rows(frame: pd.DataFrame) -> Array:
    return np.asarray(pd.util.hash_pandas_object(frame, index=False))


def _order_rows(frame: pd.DataFrame, ranks: Array) -> pd.DataFrame:
    order = _hash_rows(frame).argsort(kind="stable")[ranks]
    return frame if (np.diff(order) > 0).all() else frame.take(order)


def _group_by_id(frames: Parts, columns: Columns) -> SamplePartitions:
    """Only a hash and a row count for each id are transferred to the client."""
    hashes, row_counts = zip(*frames.map(partial(_count_rows_by_id, columns)), strict=True)
    source_indices = np.arange(len(hashes)).repeat(list(map(len, hashes)))
    all_hashes = np.concatenate(hashes)
    sample_indices, sample_hashes = pd.factorize(all_hashes)
    sample_lengths = np.bincount(sample_indices, np.concatenate(row_counts))
    rows_per_partition = np.clip(
        sample_lengths.sum() / len(hashes), _MIN_PARTITION_ROWS, _MAX_PARTITION_ROWS
    )
    sample_starts = sample_lengths.cumsum() - sample_lengths
    _, destination_indices = np.unique(sample_starts // rows_per_partition, return_inverse=True)
    transfers = pd.Series(all_hashes).groupby([destination_indices[sample_indices], source_indices])
    delayed = require_dask().delayed
    select_rows = partial(_select_rows, columns)
    fragments_by_destination = defaultdict(list)
    for (destination, source), indices in sorted(transfers.indices.items()):
        id_hashes = sample_hashes[np.sort(sample_indices[indices])]
        fragment = delayed(select_rows)(frames.items[source], id_hashes)
        fragments_by_destination[destination].append(fragment)
    return SamplePartitions(
        Parts([delayed(pd.concat)(fragments) for fragments in fragments_by_destination.values()]),
        np.bincount(destination_indices).tolist(),
        np.bincount(destination_indices, sample_lengths).astype(int).tolist(),
    )


def _encode_ids(columns: Columns, frame: pd.DataFrame) -> tuple[Array, Array]:
    """Each row's index among the frame's distinct ids, and their hashes."""
    if not len(frame):
        return np.empty(0, int), np.empty(0, np.uint64)
    matches = find_columns(flatten_column_names(frame.columns), columns.id_names)
    keys = frame.iloc[:, list(matches.values())] if len(matches) == len(columns.id_names) else frame
    table = convert_frame(keys, Columns(columns.id), "The table")
    table.rename_columns(columns.id_names)
    codes, unique_ids = read_ids(table, columns.id_names).factorize()
    return codes, np.asarray(pd.util.hash_array(np.asarray(unique_ids)))


def _count_rows_by_id(columns: Columns, frame: pd.DataFrame) -> tuple[Array, Array]:
    """Return the hash and the row count of each unique id."""
    codes, hashes = _encode_ids(columns, frame)
    return hashes, np.bincount(codes, minlength=len(hashes))


def _select_rows(columns: Columns, frame: pd.DataFrame, id_hashes: Array) -> pd.DataFrame:
    """The rows of the given ids, in their order."""
    codes, hashes = _encode_ids(columns, frame)
    ranks = pd.Index(id_hashes).get_indexer(hashes)[codes]
    rows = np.flatnonzero(ranks >= 0)
    return frame.take(rows[ranks[rows].argsort(kind="stable")])
