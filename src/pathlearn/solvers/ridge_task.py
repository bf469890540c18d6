"""Ridge regression for a `Task`: a readout, and its outputs at the held-out rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pathlearn.features.base import FeatureMap, Query
from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.rows import LabelCounts, Rows
from pathlearn.preprocessing.training_set import Chunk, InMemoryTrainingSet
from pathlearn.runtime.arrays import Array
from pathlearn.solvers.base import Task
from pathlearn.solvers.design_matrix import MappedDesign, TableDesign
from pathlearn.solvers.leave_one_out import can_leave_out_units, choose_by_leave_one_out
from pathlearn.solvers.moments import Moments
from pathlearn.solvers.posterior import Posterior
from pathlearn.solvers.readout import LinearReadout
from pathlearn.solvers.ridge import solve_ridge
from pathlearn.solvers.ridge_validation import RidgeSettings


class RidgeSolution(NamedTuple):
    readout: LinearReadout
    held_out_outputs: Array  # At `Task.held_out_rows`.


class _Problem(NamedTuple):
    """Outputs that are labeled at the same rows, which ``is_labeled`` selects."""

    is_labeled: Array
    rows: Rows
    folds: Folds
    settings: RidgeSettings


def solve_table_task(
    features: Array, task: Task, penalties: Array, thread_count: int
) -> RidgeSolution:
    """On ``features`` (rows, features)."""

    def solve_problem(problem: _Problem) -> RidgeSolution:
        table = features if problem.is_labeled.all() else features[problem.is_labeled]
        return _solve_table(table, problem, thread_count)

    return _solve_by_label_pattern(solve_problem, features.shape[1], task, penalties)


def solve_gram_task(gram: Array, task: Task, penalties: Array) -> RidgeSolution:
    """On the rows' inner products. The readout takes inner products with those rows."""

    def solve_problem(problem: _Problem) -> RidgeSolution:
        is_labeled = problem.is_labeled
        if is_labeled.all():
            return _solve_gram(gram, problem)
        readout, outputs = _solve_gram(gram[np.ix_(is_labeled, is_labeled)], problem)
        duals = np.zeros((len(gram), readout.output_count))
        duals[is_labeled] = readout.coefficients
        return RidgeSolution(LinearReadout(duals, readout.intercept), outputs)

    return _solve_by_label_pattern(solve_problem, len(gram), task, penalties)


def solve_mapped_task(
    feature_map: FeatureMap, query: Query, task: Task, penalties: Array
) -> RidgeSolution:
    """From streamed moments, so that the features of all rows are never held at once."""

    def solve_problem(problem: _Problem) -> RidgeSolution:
        rows, folds = problem.rows, problem.folds.merge_partitions()
        chunk = Chunk(query.inputs, rows, folds, np.arange(len(query.inputs)), query.thread_count)
        design = MappedDesign(feature_map, InMemoryTrainingSet(chunk), len(rows))
        fit = solve_ridge(design, problem.settings)
        outputs = [
            feature_map.map_blocks(
                replace(query, point_indices=rows.point_indices[test_rows]),
                lambda _, features, readout=readout: readout.compute_outputs(features),  # type: ignore[misc]
                readout.output_count,
            )
            for readout, test_rows in zip(fit.split_readouts, folds.find_test_rows(), strict=True)
        ]
        return RidgeSolution(fit.readout, np.concatenate(outputs))

    return _solve_by_label_pattern(solve_problem, feature_map.feature_count, task, penalties)


def _solve_by_label_pattern(
    solve_problem: Callable[[_Problem], RidgeSolution],
    feature_count: int,
    task: Task,
    penalties: Array,
) -> RidgeSolution:
    """Fit each output on the rows where it has a label."""
    y = task.rows.y
    coefficients, intercept = np.zeros((feature_count, y.shape[1])), np.zeros(y.shape[1])
    held_out_outputs = np.zeros(task.held_out_rows.y.shape)
    settings = RidgeSettings(penalties, task.share_penalty)
    for outputs in LabelCounts.from_rows(task.rows).group_outputs():
        is_labeled = ~np.isnan(y[:, outputs[0]])
        rows, folds = task.rows[is_labeled], task.folds.select_rows(is_labeled)
        rows = replace(rows, y=rows.y[:, outputs])
        if not folds.find_usable_splits().any():
            intercept[outputs] = rows.y.mean(axis=0) if len(rows) else 0
            continue
        readout, predictions = solve_problem(_Problem(is_labeled, rows, folds, settings))
        coefficients[:, outputs] = readout.coefficients
        intercept[outputs] = readout.intercept
        held_out_mask = ~np.isnan(task.held_out_rows.y[:, outputs[0]])
        held_out_outputs[np.ix_(held_out_mask, outputs)] = predictions
    return RidgeSolution(LinearReadout(coefficients, intercept), held_out_outputs)


def _solve_table(features: Array, problem: _Problem, thread_count: int) -> RidgeSolution:
    _, rows, folds, settings = problem
    if not can_leave_out_units(folds):
        fit = solve_ridge(TableDesign(features, rows, folds, thread_count), settings)
        return RidgeSolution(fit.readout, fit.predict_held_out(features, folds))
    if features.shape[1] > len(features):
        readout, outputs = _solve_gram(features @ features.T, problem)
        coefficients = features.T @ readout.coefficients
        return RidgeSolution(LinearReadout(coefficients, readout.intercept), outputs)
    moments = Moments.from_rows(np.hstack([features, rows.y]), rows.weights)
    posterior = Posterior.from_moments(moments, np.ones(features.shape[1]))
    return _leave_out_units(posterior, posterior.project_features(features), problem)


def _solve_gram(gram: Array, problem: _Problem) -> RidgeSolution:
    rows = problem.rows
    posterior = Posterior.from_gram(gram, rows.y, rows.weights)
    # This is project_features(gram), since the basis holds the Gram matrix's own eigenvectors.
    coordinates = posterior.basis * posterior.eigenvalues
    coordinates *= (rows.weights.sum() / rows.weights)[:, None]
    if can_leave_out_units(problem.folds) or not coordinates.size:
        return _leave_out_units(posterior, coordinates, problem)
    readout, outputs = _solve_table(coordinates, problem, thread_count=1)
    duals = posterior.basis @ readout.coefficients
    intercept = readout.intercept - posterior.feature_mean @ duals
    return RidgeSolution(LinearReadout(duals, intercept), outputs)


def _leave_out_units(posterior: Posterior, coordinates: Array, problem: _Problem) -> RidgeSolution:
    _, rows, folds, settings = problem
    penalty, outputs = choose_by_leave_one_out(posterior, coordinates, rows, folds, settings)
    return RidgeSolution(posterior.build_readout(penalty), outputs)
