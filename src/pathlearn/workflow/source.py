"""Read a data file into memory or, for Parquet, one part at a time."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

from pathlearn.data.checks import check_choice
from pathlearn.data.lazy import Lazy
from pathlearn.errors import InputError
from pathlearn.io.dataset import Dataset
from pathlearn.io.files import read_dataset
from pathlearn.io.partitions import is_partitioned, read_partitioned_datasets
from pathlearn.io.settings import DUPLICATE_TIME_RULES, Columns, ParseOptions
from pathlearn.runtime.cluster import connect_client
from pathlearn.runtime.files import FilePath
from pathlearn.workflow.callbacks import NoteCallback


@dataclass(frozen=True)
class DataSource:
    """A data file, and how to parse it.

    Parameters
    ----------
    file : path
        Any file that `read_file` reads. A directory of Parquet files is read one part at a time.
    target_file : path, optional
        A second file with each sample's targets, or a curve as its target, joined by id.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers read and process the parts of Parquet data.
    duplicate_times, header, decimal, date_format, encoding, sheet : optional
        As for `read_file`.
    """

    file: FilePath
    target_file: FilePath | None = None
    _: KW_ONLY
    scheduler: str | None = None
    duplicate_times: str | None = None
    header: bool | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    @property
    def _parse_options(self) -> ParseOptions:
        return ParseOptions(self.decimal, self.date_format, self.encoding, self.sheet, self.header)

    def is_partitioned(self, columns: Columns) -> bool:
        if self.scheduler is not None:
            return True
        return self.target_file is None and is_partitioned(self.file, columns)

    def read_dataset(self, columns: Columns, on_note: NoteCallback) -> Dataset:
        columns = self._apply_duplicate_rule(columns)
        dataset = read_dataset(self.file, columns, self._parse_options, self.target_file)
        on_note(dataset.describe(str(self.file)))
        return dataset

    def read_parts(self, columns: Columns, on_note: NoteCallback) -> tuple[Lazy, Dataset]:
        """A lazy `Dataset` for each part, and the first. Compute them in `connect_cluster`."""
        if self.target_file:
            raise InputError("target_file= needs data that are read whole. Omit the scheduler.")
        datasets, first_part = read_partitioned_datasets(
            self.file, self._apply_duplicate_rule(columns), self._parse_options
        )
        on_note(first_part.describe(f"the first of {len(datasets.sizes)} parts of {self.file}"))
        return datasets, first_part

    def connect_cluster(self) -> AbstractContextManager[object]:
        if self.scheduler is None:
            return nullcontext()
        client: AbstractContextManager[object] = connect_client(self.scheduler)
        return client

    def map_datasets[Result](
        self, function: Callable[[Dataset], Result], columns: Columns, on_note: NoteCallback
    ) -> Iterator[Result]:
        if self.is_partitioned(columns):
            with self.connect_cluster():
                yield from self.read_parts(columns, on_note)[0].parts.map(function)
        else:
            yield function(self.read_dataset(columns, on_note))

    def apply_default_date_format(self, date_format: str | None) -> Self:
        return replace(self, date_format=self.date_format or date_format)

    def _apply_duplicate_rule(self, columns: Columns) -> Columns:
        check_choice(self.duplicate_times, "duplicate_times", DUPLICATE_TIME_RULES)
        return replace(columns, duplicate_times=self.duplicate_times or columns.duplicate_times)


def as_source(source: DataSource | FilePath) -> DataSource:
    return source if isinstance(source, DataSource) else DataSource(source)
