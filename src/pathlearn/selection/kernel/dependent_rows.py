"""A likelihood takes each row's noise as independent. Copies, groups and windows break that."""

from dataclasses import replace

import numpy as np

from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.training_set import (
    Chunk,
    InMemoryTrainingSet,
    StreamedTrainingSet,
    TrainingSet,
)
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.baselines import create_margin
from pathlearn.selection.training_data import TrainingData
from pathlearn.solvers.moment_space import solve_in_moment_space
from pathlearn.solvers.moments import PartitionMoments, pool_moments
from pathlearn.solvers.ridge_validation import RidgeSettings


def prepare_rows(training_set: TrainingSet, learns_noise: bool) -> tuple[TrainingSet, int | None]:
    """The rows to fit, and their independent count; None if only their folds can set the noise."""
    if isinstance(training_set, StreamedTrainingSet):
        unsplit = training_set.map_chunks(Chunk.remove_splits)
        return replace(unsplit, folds=Folds.without_splits(0)), training_set.row_count
    chunk = training_set.collect()
    rows, folds = chunk.rows, chunk.folds
    unsplit_folds = replace(Folds.without_splits(len(rows)), unit_ids=folds.unit_ids)
    if learns_noise and folds.is_forward:
        return training_set, None
    if not learns_noise or folds.unit_ids is None or folds.is_in_sample:
        return InMemoryTrainingSet(chunk.remove_splits()), len(rows)
    _, observation_ids, counts = _find_observations(chunk)
    if len(counts) > len(np.unique(folds.unit_ids)):
        return training_set, None
    # Each unit has one label, measured once, so its rows share the weight of one.
    rows = replace(rows, weights=rows.weights / counts[observation_ids])
    return InMemoryTrainingSet(replace(chunk, rows=rows, folds=unsplit_folds)), len(counts)


def select_independent_rows(chunk: Chunk) -> Chunk:
    """One row of each unit and label or, of windows, about one for each horizon."""
    steps = chunk.folds.steps
    if steps is not None:
        series_count = len(steps) / len(np.unique(steps))
        count = series_count * (np.ptp(steps) + 1) / max(chunk.folds.horizon, 1)
        count = min(len(steps), max(int(count), defaults.MIN_KERNEL_WINDOW_COUNT))
        ranks = np.linspace(0, len(steps) - 1, count).round().astype(int)
        return chunk.select_rows(np.sort(steps.argsort(kind="stable")[ranks]))
    if chunk.folds.unit_ids is None:
        return chunk
    first_rows, observation_ids, _ = _find_observations(chunk)
    weights = np.bincount(observation_ids, chunk.rows.weights)[observation_ids]
    chunk = replace(chunk, rows=replace(chunk.rows, weights=weights))
    return chunk.select_rows(np.sort(first_rows))


def validate_noise(
    moments: PartitionMoments, data: TrainingData, penalties: Array
) -> tuple[Array, Array]:
    """Each output's penalty and noise variance, from its errors on held-out units or times."""
    training_set = data.training_set
    ridge = solve_in_moment_space(
        moments,
        len(pool_moments(moments).mean) - data.encoder.target.output_count,
        training_set.folds,
        RidgeSettings(penalties, margin=create_margin(data)),
        training_set.thread_count,
    )
    eigenvalues = ridge.posterior.eigenvalues[:, None]
    mean_leverage = (eigenvalues / (eigenvalues + ridge.penalty)).sum(
        axis=0
    ) / training_set.row_count
    noise_fraction = np.maximum(1 - mean_leverage, defaults.MIN_NOISE_FRACTION)
    return ridge.penalty, np.maximum(noise_fraction * ridge.validation_error, 1e-300)


def _find_observations(chunk: Chunk) -> tuple[Array, Array, Array]:
    """For the distinct pairs of unit and label: their first rows, each row's pair, their counts."""
    assert chunk.folds.unit_ids is not None
    table = np.column_stack([chunk.folds.unit_ids, chunk.rows.y])
    _, first_rows, ids, counts = np.unique(
        table, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    return first_rows, ids.reshape(-1), counts
