"""One ridge for each kind of feature and one for all, averaged by their held-out losses."""

from dataclasses import replace
from functools import partial

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.features.base import FeatureMap, Query
from pathlearn.features.recordings.sampler import RecordingSampler
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.preprocessing.training_set import compute_low_discrepancy_keys
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.threads import map_in_threads
from pathlearn.selection import defaults
from pathlearn.selection.predictor_search import PredictorSearch, SearchResult
from pathlearn.selection.recordings.averaging import Member, average_members, build_result
from pathlearn.selection.recordings.kinds import COVARIATES, RecordingKind, list_kinds
from pathlearn.selection.recordings.members import (
    FeatureTable,
    compute_table,
    fit_in_moment_space,
    fit_in_sample_space,
    select_features,
)
from pathlearn.solvers.base import Task


class RecordingSearch(PredictorSearch):
    """For one input of whole paths. ``family`` is "auto", or the only one to use."""

    def __init__(
        self, family: str, example: Inputs, scalers: tuple[Scaler, ...], rng: np.random.Generator
    ) -> None:
        self._sampler = RecordingSampler.from_example(example, scalers, 0)
        self._example = example
        self._rng = rng
        kinds = list_kinds(self._sampler, example)
        self._kinds = [
            kind for kind in kinds if family == "auto" or kind.family in (family, COVARIATES)
        ]

    def fit_candidates(self, query: Query, task: Task) -> list[SearchResult]:
        kinds = self._kinds
        # Each member costs a decomposition, and with many rows the joint one is nearly the best.
        has_all_members = (
            len(task.rows) <= defaults.MAX_ROWS_FOR_ALL_MEMBERS and not task.folds.is_in_sample
        )
        kernel_kinds = [kind for kind in kinds if kind.share is None]
        if not has_all_members:
            kinds = [kind for kind in kinds if kind not in kernel_kinds[1:]]
        groups = [_normalize_shares({i: k.share for i, k in enumerate(kinds) if k.share})]
        groups += [{i: 1.0} for i, kind in enumerate(kinds) if has_all_members or not kind.share]
        is_large = len(task.rows) > defaults.MAX_SAMPLE_SPACE_ROW_COUNT
        fit_members = self._fit_large_set if is_large else self._fit_small_set
        feature_maps, average = fit_members(kinds, groups, query, task)
        return [build_result(feature_maps, [kind.family for kind in kinds], average, task)]

    def _fit_small_set(
        self, kinds: list[RecordingKind], groups: list[dict[int, float]], query: Query, task: Task
    ) -> tuple[list[FeatureMap], Member]:
        tables = self._compute_tables(kinds, query, task)
        fit_member = partial(fit_in_sample_space, tables, task=task, penalties=_get_penalties(task))
        average = average_members(map_in_threads(fit_member, groups, query.thread_count), task)
        coefficients = {i: tables[i].convert_duals(d) for i, d in average.coefficients.items()}
        return [table.feature_map for table in tables], average._replace(coefficients=coefficients)

    def _fit_large_set(
        self, kinds: list[RecordingKind], groups: list[dict[int, float]], query: Query, task: Task
    ) -> tuple[list[FeatureMap], Member]:
        feature_maps = self._select_on_subsample(kinds, groups[0], query, task)
        query = replace(query, point_indices=task.rows.point_indices)
        members = [fit_in_moment_space(feature_maps, list(group), query, task) for group in groups]
        return feature_maps, average_members(members, task)

    def _select_on_subsample(
        self, kinds: list[RecordingKind], shares: dict[int, float], query: Query, task: Task
    ) -> list[FeatureMap]:
        keys = compute_low_discrepancy_keys(np.arange(len(task.rows)))
        rows = task.rows[keys < defaults.FEATURE_SELECTION_ROW_COUNT / len(keys)]
        subtask = replace(task, rows=rows, folds=task.folds.in_sample(len(rows)))
        tables = self._compute_tables(kinds, query, subtask)
        joint = fit_in_sample_space(tables, shares, subtask, defaults.FEATURE_SELECTION_PENALTIES)
        return select_features(tables, joint, self._rng)

    def _compute_tables(
        self, kinds: list[RecordingKind], query: Query, task: Task
    ) -> list[FeatureTable]:
        query = replace(query, point_indices=task.rows.point_indices)

        def compute_kind(job: tuple[RecordingKind, np.random.Generator]) -> FeatureTable:
            kind, rng = job
            return compute_table(kind, kind.fit_map(self._sampler, self._example, rng), query, task)

        jobs = list(zip(kinds, self._rng.spawn(len(kinds)), strict=True))
        return map_in_threads(compute_kind, jobs, query.thread_count)


def _get_penalties(task: Task) -> Array:
    if task.folds.is_in_sample:
        return defaults.UNVALIDATED_PENALTIES
    return defaults.RECORDING_PENALTIES


def _normalize_shares(shares: dict[int, float]) -> dict[int, float]:
    return {index: share / sum(shares.values()) for index, share in shares.items()}
