"""The global approximation theorem as a function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from pathlearn.data.checks import check_integer, check_positive_numbers
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError, InputTypeError, warn_user
from pathlearn.estimators.meta_estimation import is_causal
from pathlearn.selection import defaults
from pathlearn.selection.adaptive_sampling import AdaptiveSampler, EvaluatedPaths
from pathlearn.weights.weight import Weight
lazy from pathlearn.estimators.network import FNNRegressor


def approximate(
    f: Callable[[Paths], Any],
    sampler: Callable[[int, np.random.Generator], Any],
    *,
    weight: Weight,
    tol: float,
    estimator: Any = None,
    budget: int = 100_000,
    random_state: Any = None,
) -> Any:
    """Fit a cheap surrogate of ``f``, until ``sup |f - fit| / psi <= tol`` on fresh inputs.

    Paths are drawn at all scales up to where psi dominates ``f``. Each round fits a larger model,
    measures it on fresh paths, looks for worse ones near the worst, and adds them all to the data.

    Parameters
    ----------
    f : callable
        Maps `Paths` to an array (samples,) or (samples, targets).
    sampler : callable
        ``sampler(n, rng)`` gives ``n`` typical paths. Their moves from their starts get rescaled.
    weight : Weight
    tol : float
    estimator : a regressor of whole paths, optional
        By default an `FNNRegressor`. Its ``width`` or ``depth`` grows, if you have left that open.
    budget : int
        The most paths to evaluate ``f`` on, at least 1,000.
    random_state : int, optional

    Returns
    -------
    The best fitted estimator, with these further attributes:

    error_ : float
        An estimate of the weighted sup error, from inputs that it was not fitted on. The true
        supremum can only be larger.
    converged_ : bool
        Whether ``error_ <= tol``. If not, there is also a warning.
    rounds_ : list of dict
        The "size", the "evaluations" so far and the "error" of each round.
    """
    if not isinstance(weight, Weight):
        raise InputTypeError(f"weight must be a pathlearn.Weight, not {type(weight).__name__}.")
    tol = float(check_positive_numbers(tol, "tol")[0])
    budget = check_integer(budget, "budget", defaults.APPROXIMATION_FIRST_BATCH)
    rng = np.random.default_rng(random_state)
    if estimator is None:
        estimator = FNNRegressor(random_state=int(rng.integers(2**31)))
    if is_causal(estimator):
        raise InputError("approximate fits one value for each path. Drop causal=True.")
    source = AdaptiveSampler(f, sampler, weight, rng)
    source.find_max_scale(tol)
    models, rounds = _run_rounds(estimator, source, tol, budget)
    errors = [entry["error"] for entry in rounds]
    best = models[int(np.argmin(errors))]
    best.error_ = min(errors)
    best.converged_ = best.error_ <= tol
    best.rounds_ = rounds
    if not best.converged_:
        warn_user(
            f"After {source.evaluation_count:,} evaluations the weighted sup error is about "
            f"{best.error_:.3g}, above tol={tol:g}. Raise budget or tol."
        )
    return best


def _run_rounds(
    estimator: Any, source: AdaptiveSampler, tol: float, budget: int
) -> tuple[list[Any], list[dict[str, Any]]]:
    fresh_per_neighbor = defaults.APPROXIMATION_FRESH_PER_NEIGHBOR
    min_count = defaults.APPROXIMATION_PROBE_COUNT
    first_count = min(defaults.APPROXIMATION_FIRST_BATCH, (budget - source.evaluation_count) // 3)
    data = source.draw_paths(first_count)
    models: list[Any] = []
    rounds: list[dict[str, Any]] = []
    while not rounds or rounds[-1]["error"] > tol:
        remaining_budget = budget - source.evaluation_count
        max_count = remaining_budget * fresh_per_neighbor // (fresh_per_neighbor + 1)
        sample_count = len(data.paths)
        if max_count < max(min_count, min(sample_count // 2, first_count)):
            break
        size = _choose_size(estimator, len(rounds))
        model = clone(estimator).set_params(**size)
        models.append(model.fit(data.paths, data.values, sample_weight=data.psi**-2.0))
        rounds.append({"size": next(iter(size.values()), sample_count), "error": 0.0})
        # A small batch is enough to reject a model, but not to accept one.
        total_count = min(defaults.APPROXIMATION_CONFIRMATION_COUNT, max_count)
        for count in (min(2 * sample_count, max_count), total_count - 2 * sample_count):
            if count < min_count or rounds[-1]["error"] > tol:
                break
            fresh = source.draw_paths(count)
            errors = fresh.compute_errors(model.predict)
            neighbors = source.draw_neighbors(fresh.paths, errors, count // fresh_per_neighbor)
            for entry, candidate in zip(rounds, models, strict=True):  # Earlier ones too.
                for batch in (fresh, neighbors):
                    max_error = float(batch.compute_errors(candidate.predict).max())
                    entry["error"] = max(entry["error"], max_error)
            data = EvaluatedPaths.concatenate([data, fresh, neighbors])
        rounds[-1]["evaluations"] = source.evaluation_count
    return models, rounds


def _choose_size(estimator: Any, round_index: int) -> dict[str, int]:
    """The parameter that sets the model's size in this round, if the user has left one open."""
    parameters = estimator.get_params(deep=False)
    for name, sizes in defaults.APPROXIMATION_SIZES.items():
        if name in parameters and parameters[name] is None:
            return {name: sizes[min(round_index, len(sizes) - 1)]}
    return {}
