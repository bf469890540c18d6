"""The operators on paths. None of them waits for the device, so NaN propagates unchecked."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pathlearn.data.tensor_paths import locate_tensor_paths
from pathlearn.runtime.gpu.dispatch import allocate_tensor
from pathlearn.runtime.gpu.source import WARP_SIZE, Kernel
from pathlearn.signatures.gpu.kernels import build_backward_kernel, build_forward_kernel
from pathlearn.signatures.gpu.programs import apply_series, backpropagate_series
from pathlearn.signatures.gpu.tile import Tile, choose_tile
from pathlearn.signatures.traversal import get_word_tree
from pathlearn.signatures.words import count_terms


class _Words(NamedTuple):
    """A thread for each leaf of a `WordTree`."""

    table: Tensor  # (levels, 3, leaves), as the kernels read it.
    outputs: Tensor
    term_count: int


class _Call(NamedTuple):
    values: Tensor  # Contiguous, with channels last.
    starts: Tensor
    lengths: Tensor
    depth: int
    words: _Words | None = None
    point_rows: Tensor | None = None  # Each point's row or -1; None for one row for each path.
    row_count: int | None = None

    def compute_rows(self, zeroed: bool = False) -> Tensor:
        row_count = len(self.starts) if self.row_count is None else self.row_count
        rows = allocate_tensor(
            self.values,
            (row_count, self._count_terms()),
            "The signatures",
            "Lower depth, or pass fewer paths or channels at a time.",
            zeroed=zeroed,
        )
        tile = self._choose_tile(is_backward=False)
        self._launch(
            build_forward_kernel(tile, rows.dtype, self.point_rows is not None), tile, rows
        )
        return rows

    def backpropagate(self, rows: Tensor, gradient: Tensor) -> Tensor:
        out = torch.zeros_like(self.values)
        tile = self._choose_tile(is_backward=True)
        kernel = build_backward_kernel(tile, rows.dtype, self.point_rows is not None)
        self._launch(kernel, tile, rows.contiguous(), gradients=gradient.contiguous(), out=out)
        return out

    def _count_terms(self) -> int:
        return (
            self.words.term_count if self.words else count_terms(self.values.shape[-1], self.depth)
        )

    def _choose_tile(self, is_backward: bool) -> Tile:
        if self.words is not None:
            return Tile(1, len(self.words.table), 0, 0)
        return choose_tile(self.values.shape[-1], self.depth, self.values.itemsize, is_backward)

    def _launch(self, kernel: Kernel, tile: Tile, rows: Tensor, **arguments: Tensor) -> None:
        if not len(rows):
            return
        word_count = self.words.table.shape[2] if self.words else tile.channels**tile.prefix_length
        path_count, group_size = len(self.starts), tile.group_size
        warp_count = -(-path_count // (WARP_SIZE // group_size)) * -(-word_count // group_size)
        kernel.launch(
            warp_count * tile.root_block_count,
            values=self.values,
            rows=rows,
            starts=self.starts,
            lengths=self.lengths,
            point_rows=self.starts if self.point_rows is None else self.point_rows,
            word_table=self.words.table if self.words else self.starts,
            path_count=path_count,
            word_count=word_count,
            term_count=rows.shape[1],
            channel_count=self.values.shape[-1],
            **arguments,
        )


def compute_signatures(
    values: Tensor,
    lengths: Tensor | None,
    depth: int,
    stream: bool,
    basis: str | None,
    letters: list[int] | None,
    n_jobs: int | None,
) -> list[Tensor]:
    call = _plan_call(values, lengths, depth, stream, letters)
    rows = call.compute_rows()
    if basis is not None:
        return apply_series(rows, values.shape[-1], depth, basis, True, n_jobs)
    return [rows.index_select(1, call.words.outputs) if call.words else rows]


def backpropagate_signatures(
    gradient: Tensor,
    rows: Tensor,
    values: Tensor,
    lengths: Tensor | None,
    depth: int,
    stream: bool,
    basis: str | None,
    letters: list[int] | None,
    n_jobs: int | None,
) -> list[Tensor]:
    call = _plan_call(values, lengths, depth, stream, letters)
    if basis is not None or call.words:
        rows = call.compute_rows()
    if basis is not None:
        options = values.shape[-1], depth, basis, True, n_jobs
        (gradient,) = backpropagate_series(gradient, None, rows, *options)
    if call.words:
        gradient = torch.zeros_like(rows).index_add_(1, call.words.outputs, gradient)
    return [call.backpropagate(rows, gradient)]


def compute_prefixes(*args: Any) -> list[Tensor]:
    return [_plan_prefixes(*args).compute_rows(zeroed=True)]  # A first point's row is not written.


def backpropagate_prefixes(gradient: Tensor, rows: Tensor, *args: Any) -> list[Tensor]:
    return [_plan_prefixes(*args).backpropagate(rows, gradient)]


def _plan_call(
    values: Tensor, lengths: Tensor | None, depth: int, stream: bool, letters: list[int] | None
) -> _Call:
    starts, lengths = locate_tensor_paths(values, None if stream and values.ndim == 3 else lengths)
    words = None if letters is None else _get_words(tuple(letters), values.device)
    if not stream:
        return _Call(values.contiguous(), starts, lengths, depth, words)
    points = torch.arange(values.shape[:-1].numel(), device=values.device)
    point_rows = points - torch.searchsorted(starts, points, right=True)
    row_count = len(points) - len(starts)
    return _Call(values.contiguous(), starts, lengths, depth, words, point_rows, row_count)


def _plan_prefixes(
    values: Tensor, lengths: Tensor, points: Tensor, depth: int, n_jobs: int | None
) -> _Call:
    starts, lengths = locate_tensor_paths(values, lengths)
    point_rows = starts.new_full((len(values),), -1)
    row_indices = torch.arange(len(points), device=values.device)
    point_rows.index_copy_(0, points.to(values.device, non_blocking=True), row_indices)
    return _Call(values.contiguous(), starts, lengths, depth, None, point_rows, len(points))


@cache
def _get_words(letters: tuple[int, ...], device: torch.device) -> _Words:
    """Never evicted, since a CUDA graph may hold the tensors' addresses."""
    tree = get_word_tree(letters)
    branch = np.zeros((tree.depth, 3), np.int64)
    leaves = []
    next_levels = [level for level, *_ in tree.nodes[1:]] + [0]
    for (level, term, letter, _), next_level in zip(tree.nodes, next_levels, strict=True):
        branch[level] = tree.channels[letter], term, 1
        if next_level <= level:
            branch[level + 1 :] = branch[level, 0], -1, 0
            leaves.append(branch.copy())
            branch[:, 2] = 0
    table = torch.from_numpy(np.stack(leaves, axis=2)).to(device)
    return _Words(table, torch.tensor(tree.outputs, device=device), len(tree.nodes))
