"""Ridge and kernel ridge on each preprocessing of the curves, averaged by their held-out errors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.features.base import Query
from pathlearn.features.recordings.curve_basis import CurveBasis, CurveKernel
from pathlearn.features.recordings.curve_derivatives import (
    CurveDerivatives,
    compute_derivative_tables,
)
from pathlearn.features.recordings.sampler import RecordingSampler, Signals
from pathlearn.predictors.feature_predictor import FeaturePredictor
from pathlearn.preprocessing.training_set import compute_low_discrepancy_keys
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.threads import map_in_threads
from pathlearn.selection import defaults
from pathlearn.selection.curves.label_outliers import downweight_outliers, is_robust_fit_better
from pathlearn.selection.curves.length_scales import learn_kernel_axes
from pathlearn.selection.curves.preprocessings import (
    Preprocessing,
    create_derivatives,
    list_preprocessings,
)
from pathlearn.selection.predictor_search import PredictorSearch, SearchResult
from pathlearn.selection.recordings.averaging import (
    RIDGE,
    Member,
    average_members,
    build_result,
    measure_members,
)
from pathlearn.solvers.base import Task
from pathlearn.solvers.readout import LinearReadout
from pathlearn.solvers.ridge_task import solve_gram_task, solve_table_task

DERIVATIVES = "derivatives"

type _Part = CurveDerivatives | CurveKernel


class _Fit(NamedTuple):
    preprocessing: Preprocessing
    part: _Part
    readout: LinearReadout
    held_out_outputs: Array


class CurveSearch(PredictorSearch):
    """``are_spectra`` says that the curves are all nearly one shape."""

    def __init__(self, sampler: RecordingSampler, are_spectra: bool) -> None:
        self._sampler = sampler
        self._are_spectra = are_spectra

    def fit_candidates(self, query: Query, task: Task) -> list[SearchResult]:
        paths, row_count = self._sampler.get_paths(query.inputs), len(task.rows)
        preprocessings = list_preprocessings(self._sampler)
        if not (self._are_spectra or self._has_precise_fit(preprocessings, paths, task)):
            return []
        if row_count > defaults.MAX_CURVE_KERNEL_ROW_COUNT:
            preprocessings = [choice for choice in preprocessings if not choice.has_kernel]
        if row_count > defaults.MAX_UNSCREENED_CURVE_COUNT:
            preprocessings = self._screen_preprocessings(preprocessings, paths, task)
        signals = self._sampler.sample_signals(paths[task.rows.sample_indices])
        # Small fits are mostly Python, for which threads would only compete.
        thread_count = query.thread_count if row_count > defaults.MAX_UNSCREENED_CURVE_COUNT else 1
        fit_choices = partial(_fit_choices, signals=signals, thread_count=thread_count)
        fits = fit_choices(preprocessings, task)
        average = _average_fits(fits, task)
        is_nearly_linear = _is_nearly_linear(fits, average, task)
        if not is_nearly_linear and _may_learn_axes(average, task):
            fits += fit_choices(_propose_learned_kernels(fits, task), task)
            average = _average_fits(fits, task)
        if (robust_task := downweight_outliers(task, average.held_out_outputs)) is not None:
            robust_fits = fit_choices([fit.preprocessing for fit in fits], robust_task)
            robust = _average_fits(robust_fits, robust_task)
            if is_robust_fit_better(task, average.held_out_outputs, robust.held_out_outputs):
                fits, average, task = robust_fits, robust, robust_task
        basis, coefficients = self._build_basis(_list_parts(fits), average, signals)
        average = average._replace(coefficients={0: coefficients}, shares={0: 1.0})
        result = build_result([basis], [DERIVATIVES], average, task)
        return [result._replace(is_sufficient=self._are_spectra and is_nearly_linear)]

    def _has_precise_fit(
        self, preprocessings: list[Preprocessing], paths: Paths, task: Task
    ) -> bool:
        """Whether a few of them explain some target. Other curves are left to other methods."""
        fits, task = self._fit_subsample(
            preprocessings[:: defaults.CURVE_PROBE_STRIDE], paths, task
        )
        losses = [task.compute_target_losses(fit.held_out_outputs) for fit in fits]
        return bool(np.min(losses) < defaults.MAX_CALIBRATION_LOSS)

    def _fit_subsample(
        self, preprocessings: list[Preprocessing], paths: Paths, task: Task
    ) -> tuple[list[_Fit], Task]:
        keys = compute_low_discrepancy_keys(np.arange(len(task.rows)))
        is_screened = keys < defaults.CURVE_SCREENING_ROW_COUNT / len(keys)
        if task.folds.select_rows(is_screened).find_usable_splits().any():
            task = task.select_rows(is_screened)
        signals = self._sampler.sample_signals(paths[task.rows.sample_indices])
        return _fit_choices(preprocessings, task, signals, 1), task

    def _screen_preprocessings(
        self, preprocessings: list[Preprocessing], paths: Paths, task: Task
    ) -> list[Preprocessing]:
        """The best on a subsample, by their best rank on any target."""
        fits, task = self._fit_subsample(preprocessings, paths, task)
        ranks = _rank_fits(fits, task)
        best = ranks.argsort(kind="stable")[: defaults.SCREENED_PREPROCESSING_COUNT]
        # The best linear fit shows how much the kernels add.
        best_linear = min(
            (i for i, choice in enumerate(preprocessings) if not choice.has_kernel),
            key=ranks.__getitem__,
        )
        return [preprocessings[index] for index in np.union1d(best, best_linear)]

    def _build_basis(
        self, parts: list[_Part], average: Member, signals: Signals
    ) -> tuple[CurveBasis, Array]:
        """One feature map of the parts that ``average`` uses, and its coefficients."""
        tables = {parts[index]: table for index, table in average.coefficients.items()}
        derivatives = tuple(part for part in tables if isinstance(part, CurveDerivatives))
        kernels = tuple(part for part in tables if isinstance(part, CurveKernel))
        landmarks = slice(None if kernels else 0)
        basis = CurveBasis(
            self._sampler,
            derivatives,
            kernels,
            signals.values[landmarks],
            signals.covariates[landmarks],
        )
        ordered: list[_Part] = [*derivatives, *kernels]
        return basis, np.vstack([tables[part] for part in ordered])


def fit_plain_ridge(sampler: RecordingSampler, query: Query, task: Task) -> SearchResult:
    """On the curves' values, with no preprocessing."""
    values = create_derivatives(sampler, 0, 1, corrects_scatter=False)
    table = values.compute_features(replace(query, point_indices=task.rows.point_indices))
    preprocessing = Preprocessing(values, sampler.channel_count > 1, has_kernel=False)
    fit = _fit_preprocessing(preprocessing, table, task)
    return SearchResult(
        FeaturePredictor(values, fit.readout), fit.held_out_outputs, {DERIVATIVES: 1.0}, RIDGE
    )


def _rank_fits(fits: Sequence[_Fit], task: Task) -> Array:
    """Each fit's best rank on any target."""
    outputs = np.array([fit.held_out_outputs for fit in fits])
    _, losses = measure_members(outputs, task, defaults.CURVE_WEIGHTING)
    return np.asarray(losses.argsort(axis=0, kind="stable").argsort(axis=0).min(axis=1))


def _propose_learned_kernels(fits: Sequence[_Fit], task: Task) -> list[Preprocessing]:
    order = _rank_fits(fits, task).argsort(kind="stable")
    ranked = list(dict.fromkeys(fits[index].preprocessing.derivatives for index in order))
    return [
        Preprocessing(derivatives, scales_columns=False, has_kernel=True, learns_axes=True)
        for derivatives in ranked[: defaults.LEARNED_KERNEL_COUNT]
    ]


def _may_learn_axes(average: Member, task: Task) -> bool:
    """They see the held-out labels, so on few or noisy ones their error would mislead."""
    has_low_noise = (
        task.compute_target_losses(average.held_out_outputs).max() < defaults.LOW_NOISE_LOSS
    )
    has_suitable_size = (
        defaults.MIN_LEARNED_KERNEL_ROW_COUNT
        <= len(task.rows)
        <= defaults.MAX_CURVE_KERNEL_ROW_COUNT
    )
    return bool(has_low_noise and has_suitable_size and not task.is_classification)


def _is_nearly_linear(fits: Sequence[_Fit], average: Member, task: Task) -> bool:
    """Whether every target is explained well, and by the linear fits nearly as well as by all."""
    losses = task.compute_target_losses(average.held_out_outputs)
    linear_losses = [
        task.compute_target_losses(fit.held_out_outputs)
        for fit in fits
        if not fit.preprocessing.has_kernel
    ]
    max_losses = np.minimum(defaults.MAX_CALIBRATION_LOSS, defaults.MAX_LINEAR_LOSS_RATIO * losses)
    return bool((np.min(linear_losses, axis=0) <= max_losses).all())


def _fit_choices(
    preprocessings: Sequence[Preprocessing], task: Task, signals: Signals, thread_count: int
) -> list[_Fit]:
    tables = compute_derivative_tables((choice.derivatives for choice in preprocessings), signals)

    def fit_choice(choice: Preprocessing) -> _Fit:
        return _fit_preprocessing(choice, tables[choice.derivatives], task)

    return map_in_threads(fit_choice, preprocessings, thread_count)


def _list_parts(fits: Sequence[_Fit]) -> list[_Part]:
    return list(dict.fromkeys(fit.part for fit in fits))


def _average_fits(fits: Sequence[_Fit], task: Task) -> Member:
    """The keys of its coefficients are indices into `_list_parts`."""
    parts, members = _list_parts(fits), []
    for _, part, readout, outputs in fits:
        index = parts.index(part)
        members.append(
            Member({index: readout.coefficients}, readout.intercept, outputs, {index: 1.0})
        )
    return average_members(members, task, defaults.CURVE_WEIGHTING)


def _fit_preprocessing(preprocessing: Preprocessing, table: Array, task: Task) -> _Fit:
    factors = preprocessing.compute_factors(table)
    if preprocessing.has_kernel:
        axes, rate = None, defaults.CURVE_KERNEL_EXPONENT / 2
        if preprocessing.learns_axes:
            axes, rate = (
                learn_kernel_axes(table * factors, np.nan_to_num(task.rows.y), task.rows.weights),
                1.0,
            )
        kernel = CurveKernel(preprocessing.derivatives, factors, axes, rate)
        penalties = defaults.CURVE_KERNEL_EXPONENT * defaults.CURVE_PENALTIES
        gram = kernel.create_kernel(table).compute_gram()
        return _Fit(preprocessing, kernel, *solve_gram_task(gram, task, penalties))
    center = table.mean(axis=0)
    readout, outputs = solve_table_task(
        (table - center) * factors, task, defaults.CURVE_PENALTIES, 1
    )
    coefficients = readout.coefficients * factors[:, None]
    readout = LinearReadout(coefficients, readout.intercept - center @ coefficients)
    return _Fit(preprocessing, preprocessing.derivatives, readout, outputs)
