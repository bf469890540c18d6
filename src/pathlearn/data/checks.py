"""Validate single arguments. ``name`` is the argument's name in the error message."""

import sys
from collections.abc import Collection, Hashable
from numbers import Integral
from typing import Any

import numpy as np

from pathlearn.errors import InputError, InputTypeError
from pathlearn.runtime.arrays import Array

_FLOAT_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))


def check_choice(value: Any, name: str, choices: Collection[Any]) -> None:
    if not (isinstance(value, Hashable) and value in choices):
        *others, last = (
            f'"{choice}"' if isinstance(choice, str) else str(choice) for choice in choices
        )
        raise InputError(f"{name} must be {', '.join(others)} or {last}, not {value!r}.")


def check_integer(value: Any, name: str, minimum: int = 1) -> int:
    """``value`` as an ``int`` of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, (int, Integral)) or value < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)


def check_positive_numbers(value: Any, name: str) -> Array:
    """One or more positive finite numbers, as a float64 array in descending order."""
    numbers = np.atleast_1d(value).ravel()
    is_numeric = numbers.size > 0 and numbers.dtype.kind in "iuf"
    if not (is_numeric and np.isfinite(numbers).all() and numbers.min() > 0):
        raise InputError(f"{name} must be a positive number or a list of them, not {value!r}.")
    return np.asarray(np.sort(numbers), np.float64)[::-1]


def is_tensor(data: Any) -> bool:
    """It does not import PyTorch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(data, torch.Tensor)


def is_tensor_input(data: Any) -> bool:
    """Whether ``data`` is a tensor or a list that starts with one."""
    return is_tensor(data[0] if isinstance(data, (list, tuple)) and len(data) > 0 else data)


def as_array(data: Any) -> Any:
    """A tensor, or a list of them, as NumPy arrays on the CPU. Anything else is unchanged."""
    if not is_tensor_input(data):
        return data
    if isinstance(data, (list, tuple)):
        return list(map(as_array, data))
    is_half = data.is_floating_point() and data.itemsize < 4
    return (data.float() if is_half else data).numpy(force=True)


def as_floats(data: Any, name: str) -> Array:
    """``data`` as a float64 array, except that float32 is preserved. Missing values become NaN."""
    if type(data) is np.ndarray and data.dtype in _FLOAT_DTYPES:
        return data
    # scikit-learn's estimator checks match "sparse" and "Complex data not supported".
    if hasattr(data, "toarray"):
        raise InputTypeError(f"{name} is sparse, but paths must be dense. Pass {name}.toarray().")
    array: Array = data.to_numpy() if hasattr(data, "iloc") else np.asarray(as_array(data))
    if array.dtype.kind == "c":
        raise InputError(
            f"Complex data not supported: pass the real and imaginary parts of {name} as two "
            "channels."
        )
    if array.dtype.kind in "mM":
        raise InputError(f"{name} holds dates. Pass them as timestamps: Paths(values, times=...).")
    if array.dtype == object and hasattr(data, "isna"):
        array = np.where(data.isna(), np.nan, array)
    try:
        array = array.astype(np.float32 if array.dtype == np.float32 else np.float64, copy=False)
    except (TypeError, ValueError) as error:
        error_type = InputTypeError if isinstance(error, TypeError) else InputError
        raise error_type(
            f"{name} must hold numbers ({error}). Encode categories as numbers, and missing values "
            "as NaN."
        ) from None
    return np.where(data.mask, np.nan, array) if type(data).__name__ == "MaskedArray" else array


def get_column_names(table: Any) -> tuple[str, ...] | None:
    """The column names of a data frame if they are all strings, else None."""
    columns = getattr(table, "columns", ())
    names = tuple(columns.tolist() if hasattr(columns, "tolist") else columns)
    name_types = set(map(type, names))
    return names if names and all(issubclass(name_type, str) for name_type in name_types) else None


def match_names(actual: tuple[str, ...], expected: tuple[str, ...], description: str) -> list[int]:
    """The index in ``actual`` of each name in ``expected``.

    ``description`` is the subject of the error message, such as "columns of X".
    """
    if actual == expected:
        return list(range(len(actual)))
    index_by_name = {name: index for index, name in enumerate(actual)}
    missing = [name for name in expected if name not in index_by_name]
    if missing or len(index_by_name) < len(actual):
        problem = f"lack {missing[:8]}" if missing else "contain a duplicate name"
        raise InputError(
            f"The {description} {problem}: expected {list(expected[:8])}, got {list(actual[:8])}. "
            "They are matched by name, so rename them."
        )
    return [index_by_name[name] for name in expected]
