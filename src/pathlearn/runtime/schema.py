"""Declare the classes that a model file may hold: a stable kind name and typed fields for each.

The annotations of a class are its schema. Loading checks every field against them, and then calls
the class's ``check_fields`` method, if it has one, for conditions that involve several parts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, dataclass_transform


class SchemaError(Exception):
    """A stored field is missing, unknown or invalid."""


class Shape:
    """The axes of an array field, as in ``Annotated[Array, Shape("rows", 3)]``.

    Axes with the same name must have the same length within one object. If the object has an
    attribute of that name, the length must also equal it. ``dtype_kinds`` are NumPy's kind codes.
    """

    def __init__(self, *axes: str | int, dtype_kinds: str = "f") -> None:
        self.axes = axes
        self.dtype_kinds = dtype_kinds


@dataclass(frozen=True)
class Kind:
    """How instances of ``cls`` are stored.

    A dataclass is stored as its own fields, and a PyTorch module as its annotated attributes. Any
    other class needs a ``record_type``: a dataclass with ``from_object(value)`` and ``build(cls)``.
    """

    name: str
    cls: type
    record_type: Any = None


KINDS_BY_NAME: dict[str, Kind] = {}
KINDS_BY_CLASS: dict[type, Kind] = {}


def register_kind[T](name: str, record_type: Any = None) -> Callable[[type[T]], type[T]]:
    """A class decorator that lets model files hold the class, under a name that never changes."""

    def register_class(cls: type[T]) -> type[T]:
        KINDS_BY_NAME[name] = KINDS_BY_CLASS[cls] = Kind(name, cls, record_type)
        return cls

    return register_class


def declare_kind(name: str, record_type: Any) -> Kind:
    """A kind whose values have no one class, such as all tensors; the encoder must know it."""
    kind = KINDS_BY_NAME[name] = Kind(name, object, record_type)
    return kind


@dataclass_transform(frozen_default=True, eq_default=False)
def define_part[T](name: str) -> Callable[[type[T]], type[T]]:
    """A class decorator for part of a fitted model: a frozen dataclass of the kind ``name``."""

    def define_class(cls: type[T]) -> type[T]:
        part_class: type[T] = dataclass(frozen=True, eq=False)(cls)
        return register_kind(name)(part_class)

    return define_class


def check_equal(description: str, actual: object, expected: object) -> None:
    """For ``check_fields``: refuse two parts that disagree."""
    if actual != expected:
        raise SchemaError(f"{description} is {actual}, expected {expected}")
