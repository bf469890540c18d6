"""Read a table of points, grouped by id, as measures."""

from pathlearn.data.measures import Measures
from pathlearn.errors import InputError
from pathlearn.io.columns import ConvertedTable, Samples
from pathlearn.io.layouts.long import read_long


def read_points(table: ConvertedTable) -> Samples:
    """Read the rows of each id as a probability measure with equal masses."""
    if table.ids is None or table.times is not None:
        raise InputError('layout="points" groups rows by id and has no times. Set id=, not time=.')
    paths, y, *_ = read_long(table, causal=False, duplicate_times=None)
    measures = Measures(list(paths), static=paths.static, ids=paths.ids)
    return Samples(measures.replace(channels=paths.channels, static_names=paths.static_names), y)
