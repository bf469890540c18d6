"""From objects to JSON nodes and tensors."""

import datetime
import sys
from os import PathLike
from typing import Any

import numpy as np

import pathlearn.serialization.splitters  # noqa: F401  (It declares kinds.)
from pathlearn.errors import InputTypeError
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import KINDS_BY_CLASS, Kind
from pathlearn.serialization.arrays import Node, encode_array
from pathlearn.serialization.objects import get_class_path, get_fields, get_state, has_plain_state
from pathlearn.serialization.records import TIME_LABEL_KIND
lazy from pathlearn.serialization.modules import find_torch_kind


class Encoder:
    """`encode_value` gives JSON, and leaves the arrays that it refers to in ``tensors``."""

    def __init__(self) -> None:
        self.tensors: dict[str, Array] = {}
        self._numbers: dict[int, tuple[int, Any]] = {}  # Holding each object keeps its id unique.
        self._incomplete_ids: set[int] = set()

    def encode_value(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return {"scalar": encode_array(np.asarray(value), self.tensors, self.encode_value)}
        if value is None or isinstance(value, (bool, int, str)):
            return value
        if isinstance(value, float):
            return value if np.isfinite(value) else {"float": str(value)}
        if type(value) in (list, tuple, set):
            return {type(value).__name__: [self.encode_value(item) for item in value]}
        if isinstance(value, range):
            return self.encode_value(list(value))
        if isinstance(value, dict):
            return {
                "dict": [[self.encode_value(k), self.encode_value(v)] for k, v in value.items()]
            }
        if isinstance(value, PathLike) or get_class_path(type(value)) == "torch:device":
            return str(value)
        if isinstance(value, (np.random.Generator, np.random.RandomState)):
            return None  # The fit has used it up.
        if id(value) in self._incomplete_ids:
            raise InputTypeError(
                f"The {type(value).__name__} refers to itself, and cannot be saved."
            )
        if id(value) in self._numbers:
            return {"ref": self._numbers[id(value)][0]}
        number = len(self._numbers)
        self._numbers[id(value)] = number, value
        return {"id": number} | self._encode_object(value)

    def _encode_object(self, value: Any) -> Node:
        if isinstance(value, np.ndarray):
            return {"array": encode_array(value, self.tensors, self.encode_value)}
        if kind := _find_kind(value):
            self._incomplete_ids.add(id(value))
            fields = self._encode_fields(get_fields(value, kind))
            self._incomplete_ids.remove(id(value))
            return {"kind": kind.name, "fields": fields}
        class_path = get_class_path(value if isinstance(value, type) else type(value))
        is_tuple = hasattr(value, "_fields")
        is_rebuildable = is_tuple or isinstance(value, type) or has_plain_state(value)
        if not is_rebuildable or "<locals>" in class_path or class_path.startswith("builtins:"):
            raise InputTypeError(
                f"The model holds {value!r}, which is code, and a model file holds none. Use a "
                "module or class that is defined at the top level, or else pickle."
            )
        if isinstance(value, type):
            return {"user_class": class_path}
        if is_tuple:
            return {"user_class": class_path, "items": [self.encode_value(item) for item in value]}
        return {"user_class": class_path, "state": self._encode_fields(get_state(value))}

    def _encode_fields(self, fields: dict[str, Any]) -> Node:
        return {name: self.encode_value(value) for name, value in fields.items()}


def _find_kind(value: Any) -> Kind | None:
    if type(value) in KINDS_BY_CLASS:
        return KINDS_BY_CLASS[type(value)]
    if isinstance(value, (datetime.date, datetime.timedelta)) or type(value).__name__ == "Period":
        return TIME_LABEL_KIND
    return find_torch_kind(value) if "torch" in sys.modules else None
