"""Blockwise Gram matrices of paths that are stored in parts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pathlearn.data.lazy import Lazy, as_lazy, build_dask_array, is_lazy
from pathlearn.data.paths import as_paths
from pathlearn.runtime.cluster import Parts


def compute_lazy_gram(compute_block: Callable[..., Any], X: Any, Y: Any, diagonal: bool) -> Any:
    """Assemble the in-memory kernels ``compute_block(x_part, y_part)`` into one array.

    The result is a Dask array if ``X`` or ``Y`` uses Dask.
    """
    x = _as_lazy_paths(X, "X")
    y = x if Y is None else _as_lazy_paths(Y, "Y")
    if diagonal:
        parts = x.parts.map(compute_block, x.aligned(Y, "Y"))
        if parts.is_delayed:
            return build_dask_array(parts, x.sizes, np.empty(0))
        return np.concatenate(list(parts))
    block_rows: list[list[Any]] = []
    for row, (x_item, row_count) in enumerate(zip(x.parts.items, x.sizes, strict=True)):
        # Without Y, the blocks below the diagonal are transposes of earlier blocks.
        blocks = [previous[row].T for previous in block_rows] if Y is None else []
        for column in range(len(blocks), len(y.sizes)):
            y_part = [None] if Y is None and row == column else Parts([y.parts.items[column]])
            block = Parts([x_item]).map(compute_block, y_part)
            if block.is_delayed:
                blocks.append(build_dask_array(block, [row_count], np.empty((0, y.sizes[column]))))
            else:
                blocks.append(block.compute_first())
        block_rows.append(blocks)
    return np.concatenate([np.concatenate(blocks, axis=1) for blocks in block_rows])


def _as_lazy_paths(data: Any, name: str) -> Lazy:
    if is_lazy(data):
        return as_lazy(data)
    paths = as_paths(data, name, "refuse", gaps=False)[0]
    return Lazy(Parts([lambda: paths]), [len(paths)])
