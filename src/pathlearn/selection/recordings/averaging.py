"""Average ridge fits by their held-out losses, and make one predictor of the result."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pathlearn.features.base import FeatureMap
from pathlearn.predictors.base import Ensemble, Predictor
from pathlearn.predictors.feature_predictor import FeaturePredictor
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.defaults import Weighting
from pathlearn.selection.predictor_search import SearchResult
from pathlearn.selection.probability_calibration import fit_temperatures
from pathlearn.selection.recordings.link_fitting import add_link
from pathlearn.solvers.base import Task
from pathlearn.solvers.readout import LinearReadout

RIDGE = "ridge"


class Member(NamedTuple):
    """``intercept`` plus ``coefficients[i]`` on the feature map ``i``, for each key ``i``.

    In sample space, they are duals.
    """

    coefficients: dict[int, Array]
    intercept: Array
    held_out_outputs: Array
    shares: dict[int, float]  # Of each feature map in this member.


def measure_members(outputs: Array, task: Task, weighting: Weighting) -> tuple[Array, Array]:
    """The best factor (members,) on each of ``outputs``, and the loss (members, targets or 1)."""
    rows = task.held_out_rows
    if task.is_classification:
        temperatures, losses = fit_temperatures(outputs, rows)
        return temperatures, losses[:, None]
    if weighting.uses_absolute_error:
        losses = rows.weights @ np.abs(np.nan_to_num(rows.y - outputs)) / rows.weights.sum()
    else:
        losses = np.array(list(map(task.compute_target_losses, outputs)))
    return np.ones(len(outputs)), losses + defaults.EXACT_FIT_LOSS


def average_members(
    members: Sequence[Member], task: Task, weighting: Weighting = defaults.RECORDING_WEIGHTING
) -> Member:
    """Weights fall with the held-out loss. Choosing the best alone would fit that loss's noise."""
    outputs = np.array([member.held_out_outputs for member in members])
    temperatures, losses = measure_members(outputs, task, weighting)
    if task.is_classification:
        weights = np.exp(-defaults.LOG_LOSS_WEIGHT_RATE * (losses - losses.min()))
    else:
        weights = (losses / losses.min(axis=0)) ** -weighting.exponent
    weights = np.where(weights >= weighting.min_weight, weights, 0)
    weights /= weights.sum(axis=0)
    factors = weights * temperatures[:, None]
    coefficients: dict[int, Array] = {}
    shares: dict[int, float] = {}
    for member, weight, factor in zip(members, weights.mean(axis=1), factors, strict=True):
        for index, share in member.shares.items() if weight else ():
            coefficients[index] = coefficients.get(index, 0) + factor * member.coefficients[index]
            shares[index] = shares.get(index, 0) + float(weight * share)
    intercept = (factors * [member.intercept for member in members]).sum(axis=0)
    return Member(coefficients, intercept, (factors[:, None] * outputs).sum(axis=0), shares)


def build_result(
    feature_maps: Sequence[FeatureMap], families: Sequence[str], average: Member, task: Task
) -> SearchResult:
    """``families`` names each of ``feature_maps``."""
    zeros, ones = np.zeros(len(average.intercept)), np.ones(len(average.intercept))
    members = tuple(
        FeaturePredictor(feature_maps[index], LinearReadout(table.astype(np.float64), zeros))
        for index, table in average.coefficients.items()
    )
    predictor: Predictor = Ensemble(
        members, np.tile(ones, (len(members), 1)), ones, average.intercept
    )
    outputs = average.held_out_outputs
    if not (task.is_classification or task.folds.is_in_sample):
        predictor, outputs = add_link(predictor, outputs, task)
    family_shares = dict.fromkeys((families[index] for index in average.shares), 0.0)
    for index, share in average.shares.items():
        family_shares[families[index]] += share
    return SearchResult(predictor, outputs, family_shares, RIDGE)
