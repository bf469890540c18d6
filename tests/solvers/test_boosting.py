"""Boosted trees, against closed forms."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import softmax

from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.rows import Rows
from pathlearn.solvers.base import Task
from pathlearn.solvers.boosting import BoostingSolver
from pathlearn.solvers.tree_growing import grow_trees


def create_solver(rng, **changes):
    return replace(BoostingSolver(2, 0.2, 1.0, 0.7, 10_000, 3, 400, rng, 1), **changes)


def create_task(y, is_classification):
    indices = np.arange(len(y))
    folds = Folds.from_fold_ids(indices % 4, 4)
    return Task(
        Rows(indices, indices, y, np.ones(len(y))), folds, is_classification, is_classification
    )


def test_stump_is_the_best_of_all_splits(rng):
    bins, y, weights = (
        rng.integers(6, size=(4, 50), dtype=np.uint8),
        rng.normal(size=50),
        rng.random(50),
    )
    rows, columns, outputs = (
        np.arange(50, dtype=np.uint32)[None],
        np.arange(4)[None, None],
        np.zeros((50, 1)),
    )
    grow_trees(bins, 6, y[:, None].copy(), weights, False, rows, columns, 1.0, 1e-9, outputs)
    stumps = [
        np.where(
            mask, np.average(y, weights=weights * mask), np.average(y, weights=weights * ~mask)
        )
        for mask in (column > split for column in bins for split in range(5))
    ]
    assert_allclose(
        outputs[:, 0], min(stumps, key=lambda stump: weights @ (y - stump) ** 2), atol=1e-5
    )


def test_interaction_is_learned_from_partly_labeled_targets(rng):
    features = rng.integers(3, size=(600, 3)).astype(float)
    truth = np.column_stack([(features[:, 0] > 1) * (features[:, 1] > 0), features[:, 2]])
    y = np.where(rng.random(truth.shape) < 0.3, np.nan, truth)
    [readout], _ = create_solver(rng).fit_readout(features, create_task(y, False))
    assert_allclose(readout.compute_outputs(features), truth, atol=0.02)


def test_probabilities_approach_the_true_ones_on_any_thread_count(rng):
    features = rng.integers(2, size=(6_000, 2)).astype(float)
    truth = np.where(features[:, :1], [0.7, 0.28, 0.02], [0.2, 0.7, 0.1])
    task = create_task(rng.multinomial(1, truth).astype(float), True)
    outputs = [
        create_solver(np.random.default_rng(0), thread_count=count)
        .fit_readout(features, task)
        .readouts[0]
        .compute_outputs(features)
        for count in (1, 2)
    ]
    assert_allclose(softmax(outputs[0], axis=1), truth, atol=0.04)
    assert_allclose(*outputs, rtol=0, atol=0)


def test_held_out_outputs_have_not_seen_their_labels(rng):
    task = create_task(rng.normal(size=(400, 1)), False)
    _, outputs = create_solver(rng).fit_readout(rng.normal(size=(400, 20)), task)
    assert task.compute_validation_loss(outputs) > task.rows.y.var()
