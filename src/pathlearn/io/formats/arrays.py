"""Read paths and targets from the named arrays of a NumPy or a MATLAB file."""

from dataclasses import replace
from io import BytesIO
from math import prod
from typing import Any

import numpy as np
lazy from scipy.io import loadmat, whosmat

from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.io.dataset import Dataset
from pathlearn.io.input_file import InputFile, check_file_size, convert_read_errors
from pathlearn.io.names import normalize_name
from pathlearn.io.settings import Columns, ParseOptions, as_names
from pathlearn.runtime.arrays import Array

_NPZ_REMEDY = "Save it again with numpy.savez, padding with NaN instead of using object arrays."
_MATLAB_REMEDY = "Save plain arrays from MATLAB with save(file, '-v7')."
_TIME_KEYS = ("times", "time", "t", "wavelengths", "wavelength", "wavenumbers", "wavenumber")


def read_npz(file: InputFile, columns: Columns, options: ParseOptions) -> Dataset:
    stream = file.open_zip_content("npz")
    try:
        with convert_read_errors(file, "npz", _NPZ_REMEDY), np.load(stream) as archive:
            arrays = dict(archive)
    except MemoryError as error:  # The data fit in memory, so an array header is incorrect.
        raise InputError(f"{file} cannot be read as npz ({error}). {_NPZ_REMEDY}") from None
    return _convert_arrays(arrays, columns, file, _TIME_KEYS[:1])


def read_matlab(file: InputFile, columns: Columns, options: ParseOptions) -> Dataset:
    stream = BytesIO(file.read_bytes())
    with convert_read_errors(file, "a MATLAB file", _MATLAB_REMEDY):
        check_file_size(sum(2 * prod(shape) for _, shape, _ in whosmat(stream)), file)
        variables = loadmat(stream, simplify_cells=True)
    arrays: dict[str, Array] = {}
    for name, value in variables.items():
        # The fields of a struct are read as variables.
        fields = value if isinstance(value, dict) else {name: value}
        if not name.startswith("__"):
            arrays |= {key: _convert_variable(field) for key, field in fields.items()}
    return _convert_arrays(arrays, columns, file, _TIME_KEYS)


def _convert_variable(value: Any) -> Array:
    """Strings lose their padding, and a cell array of strings becomes an array of them."""
    array = np.asarray(value, object if isinstance(value, list) else None)
    is_text = array.dtype.kind == "U" or (array.size and isinstance(array.flat[0], str))
    return np.strings.strip(array.astype(str)) if is_text else array


def _convert_arrays(
    arrays: dict[str, Array], columns: Columns, file: InputFile, time_keys: tuple[str, ...]
) -> Dataset:
    """Read X and, if present, y, times, static, ids and groups. ``columns`` may name others."""
    arrays = {normalize_name(key): array for key, array in arrays.items()}

    def select_keys(names: Any, *default_keys: str) -> list[str]:
        keys = list(map(normalize_name, names))
        for key in keys:
            if key not in arrays:
                raise InputError(
                    f"{file} has the arrays {list(arrays)}, but not {key!r}. Save the paths as X "
                    "and the targets as y, or name them with channels= and target=."
                )
        keys = keys or [key for key in default_keys if key in arrays][:1]
        for key in keys:
            if np.ndim(arrays[key]) == 0:  # A member that is not .npy loads as bytes.
                raise InputError(
                    f"{key!r} in {file} is not an array with at least one axis. Save it as one, or "
                    "omit it."
                )
        used_keys.update(keys)
        return keys

    def stack_arrays(keys: list[str]) -> Array | None:
        if len(keys) < 2:
            return arrays[keys[0]] if keys else None
        try:
            return np.stack([arrays[key] for key in keys], axis=-1)
        except TypeError, ValueError:
            descriptions = ", ".join(f"{arrays[key].dtype} {arrays[key].shape}" for key in keys)
            raise InputError(
                f"The arrays {keys} in {file} cannot be stacked: {descriptions}. Save them with "
                "the same shape and dtype."
            ) from None

    def get_present(names: Any) -> list[str]:
        """A model of a table names columns that a file of arrays need not have."""
        return [name for name in names or () if normalize_name(name) in arrays]

    used_keys: set[str] = set()
    y = stack_arrays(select_keys(columns.targets, "y"))
    groups = stack_arrays(select_keys(as_names(columns.groups), "groups"))
    times = stack_arrays(select_keys(get_present(columns.time_names), *time_keys))
    static = stack_arrays(select_keys(get_present(columns.static), "static"))
    ids = stack_arrays(select_keys(get_present(columns.id_names)[:1], "ids"))
    matrices = [key for key in arrays if key not in used_keys and np.ndim(arrays[key]) > 1]
    default_key = matrices[0] if len(matrices) == 1 and "x" not in arrays else "x"
    values = stack_arrays(select_keys(get_present(columns.channels) or [default_key]))
    assert values is not None
    if values.ndim == 2:
        # MATLAB users often keep a curve in each column.
        has_columns = y is not None and len(y) == values.shape[1] != len(values)
        is_transposed = columns.layout == "transposed" or (has_columns and columns.layout == "auto")
        values = (values.T if is_transposed else values)[..., None]
    if times is not None and times.ndim == 1 and values.ndim == 3 and times[0] > times[-1]:
        values, times = values[:, ::-1], times[::-1]
    dataset = Dataset(Paths(values, times, static, ids=ids), y, columns, groups)
    dataset.columns = replace(columns, causal=bool(columns.causal))
    dataset.left_out = dict.fromkeys(sorted(arrays.keys() - used_keys), "not named")
    return dataset
