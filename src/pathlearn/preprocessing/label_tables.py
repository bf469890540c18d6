"""Targets and predictions of any form as one table, for comparing them."""

from typing import Any

import numpy as np

from pathlearn.data.layout import unflatten_samples
from pathlearn.data.paths import Paths
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.labels import read_point_values
from pathlearn.runtime.arrays import Array


def as_table(y: Any, causal: bool) -> Array:
    """Shape (entries, columns), with the points of all paths end to end. Any dtype is kept."""
    if isinstance(y, Paths):
        return y.values
    entries = np.concatenate([np.asarray(labels) for labels in y]) if causal else np.asarray(y)
    return entries.reshape(len(entries), -1)


def read_numeric_table(y: Any, batch: InputBatch) -> tuple[Array, Array]:
    """Float64 values (entries, columns) for ``batch``, and where each sample's entries start."""
    if isinstance(y, Paths):
        return y.values, y.offsets
    if batch.causal:
        return read_point_values(y, "y", batch).values.astype(np.float64), batch.samples.offsets
    sample_count = len(batch.inputs)
    return np.asarray(y, np.float64).reshape(sample_count, -1), np.arange(sample_count + 1)


def restore_form(table: Array, offsets: Array, template: Any) -> Any:
    """The reverse of `read_numeric_table`, in the form of ``template``."""
    if isinstance(template, Paths):
        return template.replace(values=table)
    if isinstance(template, list):
        return list(unflatten_samples(table if np.ndim(template[0]) > 1 else table[:, 0], offsets))
    return table.reshape(np.shape(template))


def get_predict_options(y: Any, causal: bool) -> dict[str, Any]:
    """The arguments that make ``predict`` evaluate curves at the times of ``y``."""
    if isinstance(y, Paths) and not causal:
        return {"times": y.split(y.clock())}
    return {}
