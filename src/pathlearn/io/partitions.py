"""Read a Parquet directory or a Dask frame one partition at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from pathlearn.data.lazy import Lazy
from pathlearn.errors import InputError
from pathlearn.io.conversion import convert_table
from pathlearn.io.dataset import Dataset
from pathlearn.io.formats.parquet import ParquetPart
from pathlearn.io.input_file import InputFile
from pathlearn.io.labels import match_spellings, read_labels
from pathlearn.io.listing import is_parquet, list_directory
from pathlearn.io.repartition import repartition_by_sample
from pathlearn.io.settings import Columns, ParseOptions
from pathlearn.io.table_files import convert_parquet_frame
from pathlearn.io.typed_frames import convert_frame
from pathlearn.runtime.cluster import Parts, require_dask
from pathlearn.runtime.files import FilePath

_SINGLE_SERIES_MESSAGE = (
    "A single series cannot be read in partitions. Set id=, or read the table into memory."
)


def is_partitioned(path: FilePath, columns: Columns) -> bool:
    """Whether ``path`` is a directory of Parquet parts, and not one with a file for each sample."""
    if not Path(path).is_dir() or _describes_one_series(columns):
        return False
    return is_parquet(list_directory(Path(path)).files[0])


def read_partitioned_datasets(
    path: FilePath, columns: Columns, options: ParseOptions
) -> tuple[Lazy, Dataset]:
    """A lazy `Dataset` for each partition of a Parquet file or directory, and the first of them."""
    delayed = require_dask().delayed
    location = Path(path).resolve(strict=True)
    files, other_files = (
        list_directory(location) if location.is_dir() else ([InputFile(location)], [])
    )
    if not is_parquet(files[0]):
        raise InputError(
            f"{path} is not Parquet, so it cannot be read in partitions. Convert it to Parquet, "
            "or read it into memory."
        )
    parts = ParquetPart.split_files(files, location if location.is_dir() else location.parent)
    if not parts:
        raise InputError("The table has no rows. Add at least one row.")
    frames = Parts([delayed(partial(part.read_frame, columns), traverse=False)() for part in parts])
    convert = partial(_convert_parquet_frame, options=options, location=str(path))
    datasets, first_dataset = convert_partitions(frames, columns, convert)
    first_dataset.left_out |= {file.name.name: "other format" for file in other_files}
    return datasets, first_dataset


def convert_partitions(
    frames: Parts, columns: Columns, convert: Callable[[pd.DataFrame, Columns], Dataset]
) -> tuple[Lazy, Dataset]:
    """The settings that are detected in the first partition apply to all."""
    if _describes_one_series(columns):
        raise InputError(_SINGLE_SERIES_MESSAGE)
    partitions = repartition_by_sample(frames, columns)
    first_frame = partitions.frames.compute_first()
    first_dataset = convert(first_frame, columns)
    if columns.id is None and len(first_dataset.X) != len(first_frame):
        raise InputError(_SINGLE_SERIES_MESSAGE)
    detected = first_dataset.columns
    if detected.levels and not columns.levels:
        detected = replace(detected, levels=_collect_levels(frames, detected))
        first_dataset = convert(first_frame, detected)
    is_wide = detected.layout == "wide"
    sample_counts = partitions.row_counts if is_wide else partitions.id_counts
    if is_wide and partitions.id_counts != partitions.row_counts and detected.groups is None:
        detected = replace(detected, groups=detected.id_names[0])  # The rows are replicates.
        first_dataset = convert(first_frame, detected)
    datasets = partitions.frames.map(partial(_convert_checked, convert, detected), sample_counts)
    return Lazy(datasets, sample_counts), first_dataset


def _describes_one_series(columns: Columns) -> bool:
    return columns.id is None and bool(columns.time or columns.causal or columns.layout == "long")


def _convert_parquet_frame(
    frame: pd.DataFrame, columns: Columns, options: ParseOptions, location: str
) -> Dataset:
    return convert_table(convert_parquet_frame(frame, columns, location), columns, options)


def _convert_checked(
    convert: Callable[[pd.DataFrame, Columns], Dataset],
    columns: Columns,
    frame: pd.DataFrame,
    sample_count: int,
) -> Dataset:
    dataset = convert(frame, columns)
    if len(dataset.X) != sample_count:
        raise InputError(
            f"A partition has {len(dataset.X):,} samples where {sample_count:,} were counted. "
            "Remove empty rows and rows of totals, or read the table into memory."
        )
    return dataset


def _collect_levels(frames: Parts, columns: Columns) -> dict[str, tuple[str, ...]]:
    """The levels of each category in all partitions."""
    levels = {name: list(known) for name, known in columns.levels.items()}
    for part_levels in frames.map(partial(_list_levels, columns)):
        for name, labels in part_levels.items():
            levels[name] += [
                label
                for label in match_spellings(labels, levels[name])
                if label not in levels[name]
            ]
    return {name: tuple(sorted(labels)) for name, labels in levels.items()}


def _list_levels(columns: Columns, frame: pd.DataFrame) -> dict[str, list[str]]:
    if not len(frame):
        return {}
    table = convert_frame(frame, columns, "A partition")
    table.rename_columns(list(columns.levels))
    return {name: read_labels(table, name).cat.categories.tolist() for name in columns.levels}
