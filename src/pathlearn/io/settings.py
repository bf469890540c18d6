"""What the user says about a file: the role of each column, and how to parse the cells."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pathlearn.data.checks import check_choice
from pathlearn.errors import InputTypeError

LAYOUTS = ("auto", "long", "tidy", "wide", "transposed", "points")
DUPLICATE_TIME_RULES = (None, "first", "last", "mean")
NUMERIC_TIME_FORMAT = "number"  # As ``date_format``: numbers such as 202401 are not dates.

type KeyNames = str | tuple[str, ...] | None


@dataclass(frozen=True)
class ParseOptions:
    """Settings that are detected from the file where they are None."""

    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: bool | None = None

    def __post_init__(self) -> None:
        check_choice(self.decimal, "decimal", (None, ".", ","))
        if not (self.header is None or isinstance(self.header, bool)):
            raise InputTypeError(f"header must be True, False or None, not {self.header!r}.")


@dataclass(frozen=True)
class Columns:
    """The role of each column. A model stores it, to read later files in the same way."""

    id: KeyNames = None
    time: KeyNames = None
    targets: tuple[str, ...] = ()
    channels: tuple[str, ...] | None = None
    static: tuple[str, ...] = ()
    groups: str | None = None
    layout: str = "auto"
    causal: bool | None = None
    classes: bool = False  # The targets are class labels, and are not parsed as numbers.
    stems: tuple[str, ...] | None = None  # Of the curves of a wide table; positions may change.
    duplicate_times: str | None = None
    # The levels of each categorical column, and the kinds of a tidy table.
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    excluded: tuple[str, ...] = ()  # Never inputs, such as the targets of a fitted model.
    headerless_width: int | None = None  # The number of columns, if the table had no header.

    @classmethod
    def from_arguments(
        cls,
        id: Any,
        time: Any,
        target: Any,
        channels: Any,
        static: Any,
        layout: str,
        causal: bool | None,
        groups: Any = None,
        duplicate_times: str | None = None,
    ) -> Columns:
        """Accept one name, a sequence or None for each role. A number stands for its digits."""
        check_choice(layout, "layout", LAYOUTS)
        check_choice(duplicate_times, "duplicate_times", DUPLICATE_TIME_RULES)
        if pd.api.types.is_list_like(groups):
            raise InputTypeError(f"groups must be one column name, not {groups!r}.")
        return cls(
            id=as_key_names(id),
            time=as_key_names(time),
            targets=as_names(target),
            channels=as_names(channels) or None,
            static=as_names(static),
            groups=None if groups is None else str(groups),
            layout=layout,
            causal=causal,
            duplicate_times=duplicate_times,
        )

    @property
    def id_names(self) -> tuple[str, ...]:
        return as_names(self.id)

    @property
    def time_names(self) -> tuple[str, ...]:
        return as_names(self.time)

    @property
    def keys(self) -> list[str]:
        """The names of the id, time and group columns."""
        return [*self.id_names, *self.time_names, *as_names(self.groups)]

    @property
    def names(self) -> list[str]:
        """The names of all columns that have a role, without duplicates."""
        names = [*self.keys, *self.targets, *(self.channels or ()), *self.static]
        return list(dict.fromkeys(names))


def as_list(names: Any) -> list[Any]:
    """Convert None, one name or a sequence of names to a list."""
    if names is None:
        return []
    return list(names) if pd.api.types.is_list_like(names) else [names]


def as_names(names: Any) -> tuple[str, ...]:
    return tuple(map(str, as_list(names)))


def as_key_names(names: Any) -> KeyNames:
    keys = as_names(names)
    return keys[0] if len(keys) == 1 else keys or None
