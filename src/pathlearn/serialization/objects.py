"""Take the fields out of an object of a declared kind, and build one from checked fields."""

import sys
from dataclasses import is_dataclass
from typing import Any

from pathlearn.runtime.schema import Kind, SchemaError
from pathlearn.serialization.validation import (
    check_names,
    check_shapes,
    check_types,
    get_field_types,
)
lazy from pathlearn.serialization import modules


def get_fields(value: Any, kind: Kind) -> dict[str, Any]:
    """Also checked, so that no file is written that would not load."""
    if kind.record_type is None and not is_dataclass(kind.cls):
        return modules.get_module_fields(value)
    record = value if kind.record_type is None else kind.record_type.from_object(value)
    types = get_field_types(kind.record_type or kind.cls)
    fields = {name: getattr(record, name) for name in types}
    check_shapes(check_types(fields, types), record)
    return fields


def build_object(kind: Kind, fields: dict[str, Any]) -> Any:
    if kind.record_type is None and not is_dataclass(kind.cls):
        return modules.build_module(kind.cls, fields)
    record_type = kind.record_type or kind.cls
    types = get_field_types(record_type)
    check_names(fields, types)
    shaped_values = check_types(fields, types)
    record = record_type(**fields)
    check_shapes(shaped_values, record)
    return record if kind.record_type is None else record.build(kind.cls)


def get_state(value: Any) -> dict[str, Any]:
    """The attributes of an instance of a user's class."""
    return modules.get_module_state(value) if is_module_class(type(value)) else dict(vars(value))


def has_plain_state(value: Any) -> bool:
    """Whether its attributes are all of its state, unlike those of a ufunc or a partial."""
    try:
        object.__new__(type(value))
    except TypeError:
        return False
    return hasattr(value, "__dict__")


def create_blank(cls: type) -> Any:
    """An instance without attributes of its own, for which no code of ``cls`` has run."""
    return modules.create_blank_module(cls) if is_module_class(cls) else object.__new__(cls)


def is_module_class(cls: type) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(cls, torch.nn.Module)


def get_class_path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


class UntrustedClassError(SchemaError):
    """The file names a class that is neither declared nor in ``trusted``."""
