"""Ridge fits on the kinds of features of recordings: in sample space, or on selected features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pathlearn.features.base import FeatureMap, Query
from pathlearn.features.concatenated import ConcatenatedFeatures
from pathlearn.features.gaussian_kernel import RankKernelFeatures
from pathlearn.features.normalized import RankFeatures, StandardizedFeatures
from pathlearn.runtime.arrays import Array, compute_offsets
from pathlearn.runtime.threads import limit_blas_threads
from pathlearn.selection import defaults
from pathlearn.selection.recordings.averaging import Member
from pathlearn.selection.recordings.kinds import RecordingKind
from pathlearn.solvers.base import Task
from pathlearn.solvers.ridge_task import (
    solve_gram_task,
    solve_mapped_task,
    solve_table_task,
)


class FeatureTable(NamedTuple):
    """One kind on the training rows. ``features`` is None for a kernel: it would be ``gram``."""

    kind: RecordingKind
    feature_map: FeatureMap
    gram: Array  # Its centered diagonal has the mean 1.
    gram_factor: float  # On the plain inner products.
    features: Array | None

    def convert_duals(self, duals: Array) -> Array:
        """The coefficients on the feature map that equal ``duals`` on the Gram matrix."""
        if self.features is None:
            return duals * self.gram_factor
        return np.asarray((duals.T.astype(np.float32) * self.gram_factor @ self.features).T)


def compute_table(
    kind: RecordingKind, source: FeatureMap, query: Query, task: Task
) -> FeatureTable:
    """``query`` has the rows of ``task``."""
    table, weights = source.compute_features(query, np.float32), task.rows.weights
    feature_map: FeatureMap
    if kind.share is None:
        ranks = RankFeatures.fit(source, table)
        feature_map = RankKernelFeatures.fit(
            ranks, ranks.transform_rows(table), defaults.RANK_KERNEL_EXPONENT
        )
        gram, features = feature_map.compute_gram(), None
    else:
        # No row of n can be more than sqrt(n) standard deviations out.
        limit = defaults.CLASS_FEATURE_LIMIT if task.is_classification else len(table) ** 0.5
        feature_map = StandardizedFeatures.fit(source, table, weights, limit)
        feature_map.transform_in_place(table)
        gram, features = (table @ table.T).astype(np.float64), table
    fractions = weights / weights.sum()
    variance = fractions @ gram.diagonal() - fractions @ gram @ fractions
    factor = float(1 / variance) if variance > 1e-9 else 0.0
    gram *= factor
    return FeatureTable(kind, feature_map, gram, factor, features)


def fit_in_sample_space(
    tables: Sequence[FeatureTable], shares: dict[int, float], task: Task, penalties: Array
) -> Member:
    """One ridge on the Gram matrices of some ``tables``, added with their ``shares``."""
    gram = sum(share * tables[index].gram for index, share in shares.items())
    readout, outputs = solve_gram_task(np.asarray(gram), task, penalties)
    duals = {index: share * readout.coefficients for index, share in shares.items()}
    return Member(duals, readout.intercept, outputs, shares)


def select_features(
    tables: Sequence[FeatureTable], joint: Member, rng: np.random.Generator
) -> list[FeatureMap]:
    """The tables' maps, with the linear ones reduced to a few thousand features in all.

    Those are drawn in proportion to their squared coefficients in ``joint``. The largest alone
    would be nearly copies of each other.
    """
    importances = [
        np.square(tables[index].convert_duals(duals)).sum(axis=1)
        for index, duals in joint.coefficients.items()
    ]
    offsets = compute_offsets(np.array(list(map(len, importances))))
    keys = np.concatenate(importances) / rng.exponential(size=offsets[-1])
    selected = np.sort(np.argsort(-keys)[: defaults.SELECTED_FEATURE_COUNT])
    feature_maps = [table.feature_map for table in tables]
    for index, start, stop in zip(joint.coefficients, offsets, offsets[1:], strict=False):
        feature_map = feature_maps[index]
        assert isinstance(feature_map, StandardizedFeatures)
        columns = selected[(selected >= start) & (selected < stop)] - start
        feature_maps[index] = feature_map.select_columns(columns)
    return feature_maps


def fit_in_moment_space(
    feature_maps: Sequence[FeatureMap], indices: Sequence[int], query: Query, task: Task
) -> Member:
    """One ridge on some ``feature_maps`` side by side."""
    parts = {index: feature_maps[index] for index in indices if feature_maps[index].feature_count}
    features, penalties = ConcatenatedFeatures(tuple(parts.values())), defaults.MOMENT_PENALTIES
    with limit_blas_threads(query.thread_count):
        if len(task.rows) > defaults.LARGE_ROW_COUNT:
            readout, outputs = solve_mapped_task(features, query, task, penalties)
        else:
            table = features.compute_features(query)
            readout, outputs = solve_table_task(table, task, penalties, query.thread_count)
    counts = np.array([part.feature_count for part in parts.values()])
    coefficients = np.split(readout.coefficients, counts.cumsum()[:-1])
    return Member(
        dict(zip(parts, coefficients, strict=True)),
        readout.intercept,
        outputs,
        dict(zip(parts, counts / counts.sum(), strict=True)),
    )
