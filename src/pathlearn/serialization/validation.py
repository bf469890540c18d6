"""Check the fields of a stored object against its annotations."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    TypeAliasType,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from pathlearn.runtime.schema import SchemaError, Shape

type _ShapedValues = list[tuple[Any, Shape]]

_ACCEPTED_CLASSES: dict[type, tuple[type, ...]] = {
    bool: (bool, np.bool_),
    int: (Integral,),
    float: (Real,),
}


@cache
def get_field_types(dataclass_type: type) -> dict[str, Any]:
    hints = get_type_hints(dataclass_type, include_extras=True)
    return {field.name: hints[field.name] for field in fields(dataclass_type)}


def check_names(
    actual: Collection[str], required: Collection[str], optional: Collection[str] = ()
) -> None:
    if missing := [name for name in required if name not in actual]:
        raise SchemaError(f"the field {missing[0]!r} is missing")
    if unknown := [name for name in actual if name not in required and name not in optional]:
        raise SchemaError(f"the field {unknown[0]!r} is unknown")


def check_types(values: Mapping[str, Any], types: Mapping[str, Any]) -> dict[str, _ShapedValues]:
    """Refuse a value of the wrong type. Returns the arrays whose shapes remain to be checked."""
    shaped_values: dict[str, _ShapedValues] = {name: [] for name in values}
    for name, value in values.items():
        if not _matches_type(value, types[name], shaped_values[name]):
            raise SchemaError(
                f"the field {name!r} has an invalid value, of type {type(value).__name__}"
            )
    return shaped_values


def check_shapes(shaped_values: Mapping[str, _ShapedValues], owner: object) -> None:
    """Then call ``owner.check_fields``, if there is one."""
    lengths: dict[str, int] = {}
    for name, entries in shaped_values.items():
        for array, shape in entries:
            actual = tuple(array.shape)
            if len(actual) != len(shape.axes):
                raise SchemaError(f"the field {name!r} has shape {actual}, expected {shape.axes}")
            for axis, length in zip(shape.axes, actual, strict=True):
                if isinstance(axis, str) and axis not in lengths:
                    declared = getattr(owner, axis, None)
                    lengths[axis] = declared if isinstance(declared, int) else length
            expected = tuple(
                lengths[axis] if isinstance(axis, str) else axis for axis in shape.axes
            )
            if actual != expected:
                raise SchemaError(f"the field {name!r} has shape {actual}, expected {expected}")
            if isinstance(array, np.ndarray) and array.dtype.kind not in shape.dtype_kinds:
                raise SchemaError(f"the field {name!r} has the dtype {array.dtype}")
    if check_fields := getattr(type(owner), "check_fields", None):
        check_fields(owner)


def _matches_type(value: Any, hint: Any, shaped_values: _ShapedValues) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return True
    if isinstance(hint, TypeVar):
        return _matches_type(value, hint.__bound__, shaped_values)
    if isinstance(alias := origin or hint, TypeAliasType):
        return _matches_type(value, alias.__value__, shaped_values)
    if origin is Annotated:
        matches = _matches_type(value, arguments[0], shaped_values)
        if matches:
            shaped_values.append((value, arguments[1]))
        return matches
    if origin is UnionType:
        return any(_matches_type(value, option, shaped_values) for option in arguments)
    if origin is Literal:
        return isinstance(value, str) and value in arguments
    if origin is Callable:
        return callable(value)
    if origin in (tuple, list, Sequence):
        if not isinstance(value, origin):
            return False
        is_fixed_tuple = origin is tuple and arguments[-1] is not Ellipsis
        item_hints = arguments if is_fixed_tuple else arguments[:1] * len(value)
        return len(item_hints) == len(value) and all(
            _matches_type(item, item_hint, shaped_values)
            for item, item_hint in zip(value, item_hints, strict=True)
        )
    if origin is dict:
        return isinstance(value, dict) and all(
            _matches_type(key, arguments[0], shaped_values)
            and _matches_type(item, arguments[1], shaped_values)
            for key, item in value.items()
        )
    cls = NoneType if hint is None else origin or hint
    return isinstance(value, _ACCEPTED_CLASSES.get(cls, cls))
