"""Boosted trees, and a ridge on ranks, over the summaries of each channel."""

from dataclasses import replace

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.features.base import Query
from pathlearn.features.normalized import RankFeatures
from pathlearn.features.record_summaries import RecordSummaries
from pathlearn.predictors.feature_predictor import FeaturePredictor
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.threads import limit_blas_threads
from pathlearn.selection import defaults
from pathlearn.selection.predictor_search import PredictorSearch, SearchResult
from pathlearn.solvers.base import Task
from pathlearn.solvers.boosting import BoostingSolver
from pathlearn.solvers.ridge_task import solve_table_task

SUMMARIES = "summaries"


def create_summaries(paths: Paths, scaler: Scaler, is_series: bool) -> RecordSummaries:
    """Along a series, whatever counts from its start would only tell the time."""
    steps = np.diff(paths.clock())
    time_scales = np.array(defaults.RECORD_TIME_SCALES)
    if scaler.causal and (steps > 0).any():
        median_step = np.median(steps[steps > 0]) / scaler.duration
        time_scales = median_step * np.array(defaults.CAUSAL_RECORD_STEP_COUNTS)
    if scaler.causal and is_series:
        return RecordSummaries(scaler, time_scales, uses_whole_past=False)
    return RecordSummaries(scaler, np.append(time_scales, np.inf), uses_whole_past=True)


def measure_imputed_fraction(paths: Paths) -> float:
    return 0.0 if paths.is_imputed is None else float(paths.is_imputed.mean())


def is_record_like(paths: Paths) -> bool:
    """Whether the paths have gaps, covariates, or visits at times of their own."""
    if measure_imputed_fraction(paths) > defaults.MIN_RECORD_GAP_FRACTION or paths.n_static:
        return True
    steps = np.delete(np.diff(paths.clock()), paths.offsets[1:-1] - 1)
    sample_indices = np.arange(len(paths)).repeat(paths.lengths - 1)
    mean_steps = np.bincount(sample_indices, steps) / np.maximum(np.bincount(sample_indices), 1)
    is_uneven = not np.allclose(steps, mean_steps[sample_indices], rtol=0.01, atol=0)
    return is_uneven and paths.shared_clock() is None


class RecordSearch(PredictorSearch):
    def __init__(
        self, paths: Paths, scaler: Scaler, is_series: bool, rng: np.random.Generator
    ) -> None:
        self._summaries = create_summaries(paths, scaler, is_series)
        self._is_sparse = measure_imputed_fraction(paths) > defaults.SPARSE_RECORD_GAP_FRACTION
        self._rng = rng

    def fit_candidates(self, query: Query, task: Task) -> list[SearchResult]:
        table = self._compute_table(query, task)
        results = [self._fit_trees(table, task, query.thread_count)]
        if len(table) <= defaults.LARGE_ROW_COUNT:  # With more rows, the trees need no help.
            results.append(self._fit_ridge(table, task, query.thread_count))
        # On sparse records, every other family would mostly see imputed values.
        return [result._replace(is_sufficient=self._is_sparse) for result in results]

    def fit_trees(self, query: Query, task: Task) -> SearchResult:
        return self._fit_trees(self._compute_table(query, task), task, query.thread_count)

    def _compute_table(self, query: Query, task: Task) -> Array:
        query = replace(query, point_indices=task.rows.point_indices)
        return self._summaries.compute_features(query)

    def _fit_trees(self, table: Array, task: Task, thread_count: int) -> SearchResult:
        is_large = len(table) > defaults.LARGE_ROW_COUNT
        depth = np.log2(len(table) / defaults.ROWS_PER_TREE_LEAF).clip(*defaults.TREE_DEPTH_RANGE)
        solver = BoostingSolver(
            depth=int(depth),
            learning_rate=defaults.TREE_LEARNING_RATES[is_large],
            leaf_penalty=defaults.TREE_LEAF_PENALTY,
            row_fraction=defaults.TREE_ROW_FRACTION,
            max_row_count=defaults.MAX_TREE_ROW_COUNT,
            column_count=int(np.ceil(defaults.TREE_COLUMN_FACTOR * np.sqrt(table.shape[1]))),
            max_tree_count=defaults.MAX_TREE_COUNT,
            rng=self._rng,
            thread_count=thread_count,
        )
        [readout], outputs = solver.fit_readout(table, task)
        predictor = FeaturePredictor(self._summaries, readout)
        return SearchResult(predictor, outputs, {SUMMARIES: 1.0}, "boosting")

    def _fit_ridge(self, table: Array, task: Task, thread_count: int) -> SearchResult:
        ranks = RankFeatures.fit(self._summaries, table)
        features = ranks.transform_rows(table).astype(np.float64)
        with limit_blas_threads(thread_count):
            readout, outputs = solve_table_task(
                features, task, defaults.RANK_PENALTIES, thread_count
            )
        return SearchResult(FeaturePredictor(ranks, readout), outputs, {SUMMARIES: 1.0}, "ridge")
