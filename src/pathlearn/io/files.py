"""Read any supported file as inputs and targets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from pathlearn.errors import InputError
from pathlearn.io.conversion import convert_table
from pathlearn.io.dataset import Dataset
from pathlearn.io.formats.arff import read_arff
from pathlearn.io.formats.arrays import read_matlab, read_npz
from pathlearn.io.formats.ts import parse_ts
from pathlearn.io.formats.tsf import read_tsf
from pathlearn.io.input_file import InputFile
from pathlearn.io.listing import is_collection, open_collection
from pathlearn.io.partitions import is_partitioned, read_partitioned_datasets
from pathlearn.io.settings import Columns, ParseOptions
from pathlearn.io.table_files import load_collection, load_table
from pathlearn.io.tables import Table
from pathlearn.io.target_files import find_shared_id, has_curves, join_curves, join_values
from pathlearn.runtime.files import FilePath

type ColumnName = str | int
type ColumnNames = ColumnName | Sequence[ColumnName] | None


def _read_ts_dataset(file: InputFile, columns: Columns, options: ParseOptions) -> Dataset:
    X, y = parse_ts(file, options.encoding)
    has_classes = y is not None and y.dtype.kind == "U"
    return Dataset(X, y, replace(columns, causal=False), declares_classes=has_classes)


# These formats say themselves what their samples are. All others are tables.
_DATASET_READERS: dict[str, Callable[[InputFile, Columns, ParseOptions], Dataset]] = {
    ".ts": _read_ts_dataset,
    ".tsf": read_tsf,
    ".npz": read_npz,
    ".mat": read_matlab,
    ".arff": read_arff,
}


def read_file(
    file: FilePath,
    *,
    id: ColumnNames = None,
    time: ColumnNames = None,
    target: ColumnNames = None,
    channels: ColumnNames = None,
    static: ColumnNames = None,
    layout: str = "auto",
    causal: bool | None = None,
    target_file: FilePath | None = None,
    duplicate_times: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[Any, Any]:
    """Read a file as `read_frame` reads a data frame.

    It may be delimited text, xlsx, Parquet, npz, MATLAB, ARFF, ts or tsf, compressed or not, or a
    directory or ZIP archive with a file for each sample. A directory of Parquet files gives `Lazy`
    paths and targets.

    The header, delimiter, decimal mark and date format are detected. A column is given by its name,
    in any case, or by its index from 0. Ids remain strings.

    Parameters
    ----------
    target_file : path, optional
        A second file with the ``target`` columns or, by default, its only column or its curves.
        Rows are joined by id, and by time if ``causal``. Without ids they pair by order.
    header : bool, optional
    decimal : "." or ",", optional
    date_format, encoding, sheet : str, optional
        Required only if the file is ambiguous; an error then names the parameter to set.
    """
    columns = Columns.from_arguments(
        id, time, target, channels, static, layout, causal, duplicate_times=duplicate_times
    )
    options = ParseOptions(decimal, date_format, encoding, sheet, header)
    if target_file is None and is_partitioned(file, columns):
        datasets, first_dataset = read_partitioned_datasets(file, columns, options)
        first_dataset.report(f"the first part of {file}")
        y = datasets.map(attrgetter("y")) if columns.targets else None
        return datasets.map(attrgetter("X")), y
    dataset = read_dataset(file, columns, options, target_file)
    dataset.report(str(file))
    return dataset.X, dataset.y


def read_dataset(
    path: FilePath, columns: Columns, options: ParseOptions, target_path: FilePath | None = None
) -> Dataset:
    """Read ``path`` into memory, in the format of its extension."""
    if target_path is None:
        source = _load_source(path, columns, options)
        return convert_table(source, columns, options) if isinstance(source, Table) else source
    input_columns = replace(columns, targets=(), excluded=(*columns.excluded, *columns.targets))
    target_columns = Columns(columns.id, targets=columns.targets, classes=columns.classes)
    target_options = replace(options, sheet=None, header=None)
    source = _load_source(path, input_columns, options, target_path)
    targets = _load_source(target_path, target_columns, target_options, parse_floats=False)
    if isinstance(source, Table):
        if isinstance(targets, Table) and (name := find_shared_id(source, targets, columns)):
            return read_dataset(path, replace(columns, id=name), options, target_path)
        source = convert_table(source, input_columns, options)
    target_names: tuple[str, ...] = ()
    if isinstance(targets, Table) and not has_curves(targets, columns):
        target_names = join_values(source, targets, columns, target_options)
    else:
        if isinstance(targets, Table):
            time = None if targets.find_missing(columns.time_names) else columns.time
            id = None if targets.find_missing(columns.id_names) else columns.id
            curve_columns = Columns(id, time, channels=columns.targets or None)
            targets = convert_table(targets, curve_columns, target_options)
        join_curves(source, targets.X, str(target_path))
    source.columns = replace(source.columns, targets=target_names, excluded=columns.excluded)
    source.declares_classes = None
    return source


def _load_source(
    path: FilePath,
    columns: Columns,
    options: ParseOptions,
    excluded_path: FilePath | None = None,
    parse_floats: bool = True,
) -> Table | Dataset:
    def load_file(file: InputFile) -> Table | Dataset:
        if file.extension in _DATASET_READERS:
            return _DATASET_READERS[file.extension](file, columns, options)
        return load_table(file, columns, options, parse_floats)

    if not is_collection(path):
        return load_file(InputFile.from_path(path))
    with open_collection(path, excluded_path) as listing:
        first_file = listing.files[0]
        if len(listing.files) == 1 and not Path(path).is_dir():
            return load_file(first_file)
        if first_file.extension in _DATASET_READERS:
            raise InputError(
                f"{path} holds {first_file.extension} files, and each is a whole data set. Name "
                f"one, such as {first_file}."
            )
        return load_collection(listing, str(path), columns, options)
