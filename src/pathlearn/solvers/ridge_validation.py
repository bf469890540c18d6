"""What both ridge solvers share: solve each split once, and choose the penalty from all."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pathlearn.preprocessing.folds import Folds
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.threads import limit_blas_threads, map_in_threads
from pathlearn.solvers.margin import Margin
from pathlearn.solvers.moments import Moments, PartitionMoments
from pathlearn.solvers.posterior import Posterior
from pathlearn.solvers.readout import LinearReadout

# Decompositions of these sizes gain more from a thread each than from BLAS's threads.
_THREAD_PER_SPLIT_SIZES = range(120, 1_500)
_ERROR_PRECISION = 1e-12  # Of errors that are computed from moments, relative to the variance.

type Split = tuple[Array, Array]
"""The training mask and the test mask."""


@dataclass(frozen=True)
class RidgeSettings:
    """Minimize ``mean w (y - b - f . c)^2 + penalty * |c / scales|^2`` for each output."""

    penalties: Array  # (choices,) or (choices, outputs); strongest first, so that it wins a tie.
    share_penalty: bool = False
    # From the moments of columns that begin with the features; by default all scales are 1.
    compute_scales: Callable[[Moments], Array] | None = None
    margin: Margin | None = None  # An output that misses it gets the strongest penalty.

    @property
    def penalty_table(self) -> Array:
        """Shape (choices, 1 or outputs)."""
        return self.penalties.reshape(len(self.penalties), -1)


class SplitResult(NamedTuple):
    posterior: Posterior
    squared_errors: Array  # (penalties, outputs): weighted sums over the test rows.
    squared_changes: Array  # The same for the predictions' distance from the training mean.
    constant_errors: Array  # (outputs,): the same for the errors of that mean.
    test_weight: float


class SampleSpace(NamedTuple):
    """Coordinates are the inner products of ``(features - mean) * scales``, times ``matrix``."""

    mean: Array
    scales: Array
    matrix: Array
    coordinates: Array  # Of the training rows.


@dataclass(frozen=True)
class RidgeFit:
    """``posterior`` and ``split_readouts`` take features or, in sample space, coordinates."""

    readout: LinearReadout
    penalty: Array
    validation_error: Array  # The mean squared error of each output.
    posterior: Posterior
    split_readouts: list[LinearReadout]  # One for each usable split, fitted without its test rows.
    moments: PartitionMoments | None = None
    sample_space: SampleSpace | None = None

    def predict_held_out(self, features: Array, folds: Folds) -> Array:
        """The outputs at the test rows of each split in turn; zero where a split is unusable."""
        if folds.is_in_sample:
            return self.readout.compute_outputs(features)
        if self.sample_space is not None:
            features = self.sample_space.coordinates
        readouts = iter(self.split_readouts)
        outputs = [
            next(readouts).compute_outputs(features[rows])
            if is_usable
            else np.zeros((len(rows), len(self.penalty)))
            for rows, is_usable in zip(
                folds.find_test_rows(), folds.find_usable_splits(), strict=True
            )
        ]
        return np.concatenate(outputs)

    def estimate_design_effect(self, row_count: int) -> Array:
        """How much more the fit varies between folds than independent errors would make it.

        Errors along one path are correlated, and a jackknife over folds of whole paths sees that.
        """
        posterior, split_count = self.posterior, len(self.split_readouts)
        if split_count < 2:
            return np.ones(len(self.penalty))
        coefficients = np.array([readout.coefficients for readout in self.split_readouts])
        intercepts = np.array([readout.intercept for readout in self.split_readouts])
        squared_scales = np.square(posterior.basis).sum(axis=1)  # The axes are a rotation.
        inverse_basis = (
            posterior.basis / np.where(squared_scales > 0, squared_scales, 1)[:, None]
        ).T
        mean_outputs = intercepts + posterior.feature_mean @ coefficients
        axis_variance = posterior.eigenvalues @ (inverse_basis @ coefficients).var(axis=0)
        actual = (split_count - 1) * (mean_outputs.var(axis=0) + axis_variance)
        shrinkage = posterior.eigenvalues[:, None] / (posterior.eigenvalues[:, None] + self.penalty)
        expected = self.validation_error / row_count * (1 + np.square(shrinkage).sum(axis=0))
        return np.asarray(np.clip(actual / np.maximum(expected, 1e-300), 1, row_count))


def find_splits(folds: Folds, partition_ids: Array) -> list[Split]:
    """Masks over ``partition_ids``, for each split that has others on either side."""
    if folds.is_in_sample:
        return []
    splits = zip(folds.train_mask[:, partition_ids], folds.test_mask[:, partition_ids], strict=True)
    return [(train, test) for train, test in splits if train.any() and test.any()]


def validate_penalties(
    decompose_all: Callable[[], Posterior],
    solve_split: Callable[[Split], SplitResult],
    splits: list[Split],
    settings: RidgeSettings,
    output_variance: Array,
    system_size: int,
    thread_count: int,
) -> RidgeFit:
    """Without splits, take the middle penalty, and the outputs' own variance as the error."""

    def run_job(split: Split | None) -> SplitResult:
        if split is None:
            return SplitResult(decompose_all(), np.zeros(1), np.zeros(1), np.zeros(1), 0)
        return solve_split(split)

    if not (splits and system_size in _THREAD_PER_SPLIT_SIZES):
        thread_count = 1
    with limit_blas_threads(1) if thread_count > 1 else nullcontext():
        full_result, *results = map_in_threads(run_job, [None, *splits], thread_count)
    penalties = settings.penalty_table
    if results:
        penalty, error = _choose_penalty(results, settings)
    else:
        error = output_variance
        penalty = np.broadcast_to(penalties[len(penalties) // 2], error.shape).copy()
    posterior = full_result.posterior
    split_readouts = [result.posterior.build_readout(penalty) for result in results]
    return RidgeFit(posterior.build_readout(penalty), penalty, error, posterior, split_readouts)


def find_best_penalties(errors: Array, share_penalty: bool) -> Array:
    """Each output's index into ``errors`` (penalties, outputs)."""
    if share_penalty:
        errors = np.broadcast_to(errors.sum(axis=1, keepdims=True), errors.shape)
    # A weaker penalty must win by more than rounding.
    is_best = errors <= errors.min(axis=0) + _ERROR_PRECISION * np.abs(errors[0])
    return np.asarray(is_best.argmax(axis=0))


def _choose_penalty(results: list[SplitResult], settings: RidgeSettings) -> tuple[Array, Array]:
    errors = np.sum([result.squared_errors for result in results], axis=0)
    errors /= sum(result.test_weight for result in results)
    best = find_best_penalties(errors, settings.share_penalty)
    outputs = np.arange(len(best))
    if settings.margin is not None:
        gains = [
            result.constant_errors - result.squared_errors[best, outputs] for result in results
        ]
        changes = [result.squared_changes[best, outputs] for result in results]
        best = np.where(
            settings.margin.find_clear_gains(np.array(gains), np.array(changes)), best, 0
        )
    min_error = 2 * _ERROR_PRECISION * np.abs(errors[0])
    return settings.penalty_table[best, 0], np.maximum(errors[best, outputs], min_error)
