"""Gradient boosting for all validation splits at once, stopped by their held-out loss."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pathlearn.preprocessing.rows import compute_label_moments
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.threads import map_in_threads
from pathlearn.solvers.base import Solution, Solver, Task
from pathlearn.solvers.tree_growing import grow_trees
from pathlearn.solvers.trees import TreeReadout, round_features

_BIN_COUNT = 48
_MAX_BINNING_ROW_COUNT = 20_000
_TREES_PER_ROUND = 20
_MAX_ROUNDS_WITHOUT_IMPROVEMENT = 2
_MIN_IMPROVEMENT = 1e-3


@dataclass(frozen=True)
class BoostingSolver(Solver):
    """The features need no scaling. The result is the mean of the splits' models.

    With a single split, a model of all rows joins them. Forward in time, only that one counts.
    """

    depth: int
    learning_rate: float
    leaf_penalty: float
    row_fraction: float
    max_row_count: int  # For each tree.
    column_count: int  # For each level of a tree.
    max_tree_count: int
    rng: np.random.Generator
    thread_count: int

    def fit_readout(self, features: Array, task: Task) -> Solution:
        folds = task.folds
        needs_refit = folds.is_forward or folds.split_count == 1
        folds = folds.append_full_split() if needs_refit else folds
        table = _BinnedTable(round_features(features))
        boosters = [
            _Booster(self, table, task, np.flatnonzero(folds.get_training_mask(split)), rng)
            for split, rng in enumerate(self.rng.spawn(folds.split_count))
        ]
        test_rows = folds.find_test_rows()

        def collect_held_out_outputs() -> Array:
            return np.concatenate(list(map(_Booster.get_outputs, boosters, test_rows, strict=True)))

        best_outputs, best_count = collect_held_out_outputs(), 0
        best_loss = task.compute_validation_loss(best_outputs)
        for count in range(1, self.max_tree_count // _TREES_PER_ROUND + 1):
            map_in_threads(_Booster.grow_round, boosters, self.thread_count)
            outputs = collect_held_out_outputs()
            loss = task.compute_validation_loss(outputs)
            if loss < (1 - _MIN_IMPROVEMENT) * best_loss or count == 1:
                best_outputs, best_count, best_loss = outputs, count, loss
            elif count - best_count >= _MAX_ROUNDS_WITHOUT_IMPROVEMENT:
                break
        readout = _average_boosters(
            boosters[-1:] if folds.is_forward else boosters, best_count, table
        )
        return Solution((readout,), best_outputs)


class _BinnedTable:
    """``bins`` (features, rows) counts the ``thresholds`` (features, bins) below each value."""

    def __init__(self, features: Array) -> None:
        columns = np.ascontiguousarray(features.T)
        stride = -(-len(features) // _MAX_BINNING_ROW_COUNT)
        self.thresholds = np.full((len(columns), _BIN_COUNT), np.inf, np.float32)
        self.bins = np.empty(columns.shape, np.uint8)
        for index, values in enumerate(np.sort(columns[:, ::stride])):
            ranks = np.arange(1, _BIN_COUNT) * len(values) // _BIN_COUNT
            firsts, ends = (values.searchsorted(values[ranks], side) for side in ("left", "right"))
            # Both sides of a repeated value get a threshold, so that a rare level can be split off.
            if len(np.union1d(firsts, ends)) < _BIN_COUNT:
                ends = np.union1d(firsts, ends)
            ends = np.setdiff1d(ends, [0, len(values)])
            midpoints = values[ends - 1] / 2 + values[ends] / 2
            self.thresholds[index, : len(midpoints)] = midpoints
            self.bins[index] = midpoints.searchsorted(columns[index])
        self.varying_columns = np.flatnonzero(np.isfinite(self.thresholds[:, 0]))


class _Booster:
    """The trees of one split, and their outputs at all rows."""

    def __init__(
        self,
        settings: BoostingSolver,
        table: _BinnedTable,
        task: Task,
        training_rows: Array,
        rng: np.random.Generator,
    ) -> None:
        self._settings = settings
        self._training_rows = training_rows.astype(np.uint32)
        self._rng = rng
        self._candidates = table.varying_columns if len(table.varying_columns) else np.zeros(1, int)
        y, weights = task.rows.y, task.rows.weights / task.rows.weights.mean()
        intercept, _ = compute_label_moments(y[training_rows], weights[training_rows])
        if task.is_classification:
            intercept = np.log(intercept + 0.5 / len(training_rows))
        self._is_binary = task.is_classification and y.shape[1] == 2
        if self._is_binary:
            y, intercept = y[:, 1:], np.diff(intercept)
        self.intercept = self.expand_outputs(intercept)
        self.rounds: list[tuple[Array, Array, Array]] = []
        self._outputs = np.tile(intercept, (len(y), 1))
        self._grow_trees = partial(
            grow_trees, table.bins, _BIN_COUNT, y.copy(), weights, task.is_classification
        )

    def grow_round(self) -> None:
        settings, rows, candidates = self._settings, self._training_rows, self._candidates
        row_count = int(np.clip(settings.row_fraction * len(rows), 1, settings.max_row_count))
        sampled_rows = [
            np.sort(self._rng.choice(rows, row_count, replace=False, shuffle=False))
            for _ in range(_TREES_PER_ROUND)
        ]
        keys = self._rng.random((_TREES_PER_ROUND, settings.depth, len(candidates)))
        sampled_columns = candidates[keys.argsort()[..., : settings.column_count]]
        self.rounds.append(
            self._grow_trees(
                np.array(sampled_rows),
                np.ascontiguousarray(sampled_columns),
                settings.learning_rate,
                settings.leaf_penalty,
                self._outputs,
            )
        )

    def get_outputs(self, rows: Array) -> Array:
        return self.expand_outputs(self._outputs[rows])

    def expand_outputs(self, outputs: Array) -> Array:
        """A binary logit becomes two."""
        return outputs * [-0.5, 0.5] if self._is_binary else outputs


def _average_boosters(
    boosters: list[_Booster], round_count: int, table: _BinnedTable
) -> TreeReadout:
    rounds = [trees for booster in boosters for trees in booster.rounds[:round_count]]
    columns, splits, leaves = map(np.concatenate, zip(*rounds, strict=True))
    return TreeReadout(
        columns=columns.astype(np.int32),
        thresholds=np.nan_to_num(table.thresholds[columns, splits]),
        leaves=(boosters[0].expand_outputs(leaves) / len(boosters)).astype(np.float32),
        intercept=np.mean([booster.intercept for booster in boosters], axis=0),
        feature_count=len(table.bins),
    )
