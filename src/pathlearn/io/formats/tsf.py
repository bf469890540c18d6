"""Read the .tsf format of the Monash forecasting archive."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.io.dataset import Dataset
from pathlearn.io.formats.ts import parse_floats
from pathlearn.io.input_file import InputFile, convert_read_errors
from pathlearn.io.settings import Columns, ParseOptions
from pathlearn.io.typed_frames import convert_frame
from pathlearn.runtime.arrays import Array, concatenate_ranges

_STEPS: dict[str, np.timedelta64] = {
    "yearly": np.timedelta64(12, "M"),
    "quarterly": np.timedelta64(3, "M"),
    "monthly": np.timedelta64(1, "M"),
    "weekly": np.timedelta64(7, "D"),
    "daily": np.timedelta64(1, "D"),
    "hourly": np.timedelta64(1, "h"),
    "half_hourly": np.timedelta64(30, "m"),
    "10_minutes": np.timedelta64(10, "m"),
    "minutely": np.timedelta64(1, "m"),
    "4_seconds": np.timedelta64(4, "s"),
}


def read_tsf(file: InputFile, columns: Columns, options: ParseOptions) -> Dataset:
    """The first attribute is the id, and a date attribute the start. Others may be targets."""
    attributes: dict[str, str] = {}
    frequency, records, line_numbers = "", [], []
    is_data = False
    for line_number, line in enumerate(file.read_utf8(options.encoding).decode().splitlines(), 1):
        if is_data and line.strip() and not line.startswith("#"):
            records.append(line.strip().split(":"))
            line_numbers.append(line_number)
            if len(records[-1]) != len(attributes) + 1:
                raise InputError(
                    f"Line {line_number} of {file} must have {len(attributes)} attributes and the "
                    "values, separated by colons. Check whether the file is truncated."
                )
            continue
        match line.split():
            case ["@attribute", name, kind]:
                attributes[name] = kind
            case ["@frequency", value]:
                frequency = value
            case ["@data"]:
                is_data = True
    if not records:
        raise InputError(f"{file} has no series after a @data line. Check that it is a .tsf file.")
    tokens = pc.split_pattern(pa.array([record[-1] for record in records], pa.large_string()), ",")
    offsets = tokens.offsets.to_numpy().astype(np.int64)
    lengths = np.diff(offsets)
    values = parse_floats(tokens.values, np.repeat(line_numbers, lengths), file)
    frame = pd.DataFrame([record[:-1] for record in records], columns=list(attributes))
    date_names = [name for name, kind in attributes.items() if kind == "date"]
    times = None
    with convert_read_errors(file, "tsf"):
        frame = frame.astype(
            {name: float for name, kind in attributes.items() if kind == "numeric"}
        )
        if date_names and frequency in _STEPS:
            starts = pd.to_datetime(frame[date_names[0]], format="%Y-%m-%d %H-%M-%S")
            times = _compute_times(np.asarray(starts, "M8[s]"), lengths, _STEPS[frequency])
    has_ids = next(iter(attributes.values()), "") == "string"
    ids = frame.iloc[:, 0].to_numpy(object) if has_ids else None
    paths = Paths(Paths.from_flat(values[:, None], offsets, times=times), ids=ids)
    y = None
    if columns.targets:
        table = convert_frame(frame, columns, str(file))
        table.rename_columns(columns.targets)
        y = table.cells[list(columns.targets)].to_numpy()
        y = y[:, 0] if y.shape[1] == 1 else y
    return Dataset(paths, y, replace(columns, causal=False))


def _compute_times(starts: Array, lengths: Array, step: np.timedelta64) -> Array:
    """Months count on the calendar, from the same offset into each."""
    origins = starts.astype("M8[M]") if np.datetime_data(step.dtype)[0] == "M" else starts
    times = origins.repeat(lengths) + concatenate_ranges(0, lengths) * step
    return np.asarray(times.astype("M8[s]") + (starts - origins.astype("M8[s]")).repeat(lengths))
