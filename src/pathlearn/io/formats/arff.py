"""Read Weka's ARFF format, in which the time-series archives are also published."""

from dataclasses import replace
from io import StringIO
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.recfunctions import structured_to_unstructured
lazy from scipy.io.arff import loadarff

from pathlearn.data.paths import Paths
from pathlearn.io.conversion import convert_table
from pathlearn.io.dataset import Dataset
from pathlearn.io.input_file import InputFile, convert_read_errors
from pathlearn.io.names import find_columns
from pathlearn.io.settings import Columns, ParseOptions
from pathlearn.io.typed_frames import convert_frame

_TARGET_NAMES = ("target", "class", "label")


def read_arff(file: InputFile, columns: Columns, options: ParseOptions) -> Dataset:
    """By default the last attribute is the target, if it is nominal or is named as one."""
    text = file.read_utf8(options.encoding).decode()
    remedy = "Use numeric, nominal, date and relational attributes, or save the table as CSV."
    with convert_read_errors(file, "ARFF", remedy):
        records, metadata = loadarff(StringIO(text, newline=None))
    types = dict(zip(metadata.names(), metadata.types(), strict=True))
    last_name = metadata.names()[-1]
    is_label = types[last_name] == "nominal" or last_name.lower() in _TARGET_NAMES
    if is_label and not columns.targets and not find_columns([last_name], columns.names):
        columns = replace(columns, targets=(last_name,))
    if columns.targets and all(types.get(name) == "nominal" for name in columns.targets):
        columns = replace(columns, classes=True)
    frame = pd.DataFrame(
        {
            name: _decode_labels(records[name])
            for name, kind in types.items()
            if kind != "relational"
        }
    )
    table = convert_frame(frame, columns, str(file))
    relational_names = [name for name, kind in types.items() if kind == "relational"]
    if not relational_names:
        return convert_table(table, columns, options)
    # Each case holds a row for each channel.
    cases = records[relational_names[0]]
    paths = Paths.from_channels_first([structured_to_unstructured(case) for case in cases])
    table.rename_columns(columns.targets)
    y = table.cells[list(columns.targets)].to_numpy(na_value=np.nan)
    y = None if not columns.targets else y[:, 0] if y.shape[1] == 1 else y
    return Dataset(paths, y, replace(columns, causal=False))


def _decode_labels(values: Any) -> Any:
    if values.dtype.kind != "S":
        return values
    labels = np.strings.decode(values).astype(object)
    labels[labels == "?"] = None
    return labels
