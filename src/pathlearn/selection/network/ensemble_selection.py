"""Each target's weighted average of candidates, or the constant if none clearly beats that."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pathlearn.preprocessing.rows import compute_label_moments
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.network.candidates import Candidate
from pathlearn.selection.probability_calibration import calibrate_logits, calibrate_priors
from pathlearn.selection.signal import find_signal, has_class_signal
from pathlearn.solvers.base import Task
from pathlearn.solvers.margin import Margin


class Selection(NamedTuple):
    """The model is ``offset + sum of weights * calibrated candidate``, output by output."""

    weights: dict[Candidate, Array]
    offset: Array
    validation_loss: float


def select_ensemble(
    candidates: list[Candidate], task: Task, margin: Margin, min_gain: float | None
) -> Selection:
    """A candidate joins only if it lowers the loss by the fraction ``min_gain``; None takes one."""
    losses = np.array([candidate.target_losses for candidate in candidates])
    if min_gain is None:
        best = np.full(losses.shape[1], np.argmin([c.adjusted_loss for c in candidates]))
        weights = np.eye(len(candidates))[best].T
    else:
        best = (losses * [[c.loss_multiplier] for c in candidates]).argmin(axis=0)
        multipliers = np.array([[c.error_multiplier] for c in candidates])
        losses = np.where(multipliers <= multipliers[best, 0], losses, np.inf)
        if task.folds.is_forward:
            weights = _weight_by_loss(losses)
        else:
            weights = _select_greedily(candidates, losses, task, min_gain)
    output_count = task.rows.y.shape[1]
    weights = np.broadcast_to(weights, (len(candidates), output_count))
    best = np.broadcast_to(best, output_count)

    # Greedy weights are fitted to the held-out rows, so the margin then tests the best alone.
    tested_weights = weights if task.folds.is_forward else np.eye(len(candidates))[best].T
    tested = _combine_outputs(dict(zip(candidates, tested_weights, strict=True)))
    has_signal = find_task_signal(tested, task, margin)
    members = {c: w * has_signal for c, w in zip(candidates, weights, strict=True) if w.any()}
    outputs = _combine_outputs(members)
    scale: Array | float = 1.0
    offset = np.zeros(output_count)
    if task.is_classification:
        scale, offset = (
            calibrate_logits(outputs, task.held_out_rows)
            if has_signal.any()
            else calibrate_priors(task.rows)
        )
    if task.folds.has_exchangeable_units and min_gain is not None and has_signal.any():
        factors = _compute_shrinkage(scale * outputs + offset, task)
        constant = calibrate_priors(task.rows).offset if task.is_classification else 0
        scale, offset = scale * factors, constant + factors * (offset - constant)
    members = {member: scale * weights for member, weights in members.items()}
    members = {member: weights for member, weights in members.items() if weights.any()}
    return Selection(
        members or {candidates[best[0]]: np.zeros(output_count)},
        offset,
        task.compute_validation_loss(scale * outputs + offset),
    )


def find_task_signal(held_out_outputs: Array, task: Task, margin: Margin) -> Array:
    """A mask of the outputs that beat the constant by ``margin``, or cannot be validated."""
    if not task.is_classification:
        return find_signal(held_out_outputs, task.rows, task.folds, margin)
    has_signal = has_class_signal(softmax(held_out_outputs, axis=1), task.rows, task.folds, margin)
    return np.full(task.rows.y.shape[1], has_signal)


def _compute_shrinkage(held_out_outputs: Array, task: Task) -> Array:
    """James and Stein's factor toward the constant, which is below 1 only on weak evidence."""
    rows = task.held_out_rows
    predicted = softmax(held_out_outputs, axis=1) if task.is_classification else held_out_outputs
    weights = rows.weights / rows.weights.sum()
    mean, _ = compute_label_moments(rows.y, weights)
    constant_error, error = (weights @ np.nan_to_num(rows.y - p) ** 2 for p in (mean, predicted))
    label_counts = np.count_nonzero(~np.isnan(rows.y), axis=0)
    if task.share_penalty:
        constant_error, error = constant_error.sum(), error.sum()
        label_counts = label_counts * max(rows.y.shape[1] - 1 if task.is_classification else 1, 1)
    statistics = label_counts * (constant_error - error) / np.maximum(error, 1e-300)
    discounts = defaults.CHANCE_F_STATISTIC / statistics.clip(defaults.CHANCE_F_STATISTIC)
    return np.asarray(
        1 - discounts * defaults.CERTAIN_F_STATISTIC / statistics.clip(defaults.CERTAIN_F_STATISTIC)
    )


def _combine_outputs(weights: dict[Candidate, Array]) -> Array:
    return np.asarray(sum(w * candidate.held_out_outputs for candidate, w in weights.items()))


def _weight_by_loss(losses: Array) -> Array:
    """A series has too few independent blocks to fit weights on: errors would cancel by chance."""
    ratios = (losses + defaults.EXACT_FIT_LOSS) / (losses.min(axis=0) + defaults.EXACT_FIT_LOSS)
    weights = ratios**-defaults.FORECAST_WEIGHT_EXPONENT
    ranks = losses.argsort(axis=0, kind="stable").argsort(axis=0)
    weights[
        (weights < defaults.MIN_FORECAST_WEIGHT) | (ranks >= defaults.MAX_FORECAST_MEMBER_COUNT)
    ] = 0
    return np.asarray(weights / weights.sum(axis=0))


def _select_greedily(
    candidates: list[Candidate], losses: Array, task: Task, min_gain: float
) -> Array:
    """Weights (candidates, targets) by selection with replacement (Caruana et al. 2004)."""
    is_contender = losses <= defaults.MAX_MEMBER_LOSS_RATIO * losses.min(axis=0)
    contenders = np.flatnonzero(is_contender.any(axis=1))
    counts, targets = np.zeros(losses.shape), np.arange(losses.shape[1])
    output_sum = np.zeros(task.held_out_rows.y.shape)
    for size in range(1, defaults.ENSEMBLE_ROUND_COUNT + 1):
        losses = np.full(counts.shape, np.inf)
        for index in contenders:
            average = (output_sum + candidates[index].held_out_outputs) / size
            losses[index] = task.compute_target_losses(average)
        losses = np.where(is_contender, losses * np.where(counts > 0, 1, 1 + min_gain), np.inf)
        selected = losses.argmin(axis=0)
        counts[selected, targets] += 1
        for index in np.unique(selected):
            output_sum += np.where(selected == index, candidates[index].held_out_outputs, 0)
    return counts / defaults.ENSEMBLE_ROUND_COUNT
