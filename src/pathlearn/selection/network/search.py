"""Choose the features, whitening, solver and penalty by validation on the training data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pathlearn.errors import InputError
from pathlearn.features.base import FeatureMap, Query
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.network.adam_search import GUIDING_SOLVERS, AdamSearch
from pathlearn.selection.network.candidates import Candidate, PredictorCandidate, ReadoutCandidate
from pathlearn.selection.network.ensemble_selection import (
    Selection,
    find_task_signal,
    select_ensemble,
)
from pathlearn.selection.network.principal_components import PrincipalComponents
from pathlearn.selection.network.registry import SOLVERS
from pathlearn.selection.network.search_space import FeatureSet
from pathlearn.selection.network.settings import RunContext
from pathlearn.selection.network.subsampling import subsample_rows
from pathlearn.selection.noise_groups import group_by_noise
from pathlearn.selection.predictor_search import PredictorSearch
from pathlearn.selection.progress import Progress, ProgressStages
from pathlearn.solvers.base import Task
from pathlearn.solvers.margin import Margin


class Search:
    """Fills a pool of candidates, cheapest first, and averages the best of them."""

    def __init__(
        self, query: Query, task: Task, margin: Margin, context: RunContext, progress: Progress
    ) -> None:
        if task.folds.is_in_sample:
            context = replace(context, ridge_penalties=defaults.UNVALIDATED_PENALTIES)
        self._query = query
        self._margin = margin
        self._context = context
        self._stages = ProgressStages(progress)
        self._is_large = len(task.rows) > defaults.LARGE_ROW_COUNT
        self._full_task = replace(task, folds=task.folds.merge_splits()) if self._is_large else task
        self._screening_rows = subsample_rows(
            query.inputs, task.rows, defaults.SCREENING_ROW_COUNT, defaults.SCREENING_POINT_COUNT
        )
        self._task = self._full_task.select_rows(self._screening_rows)
        self._pool: list[ReadoutCandidate] = []
        self._rivals: list[PredictorCandidate] = []  # From the searches of their own.
        self.interrupted = False

    def select_candidates(
        self, search_space: Sequence[FeatureSet], searches: Sequence[PredictorSearch]
    ) -> Selection:
        try:
            if self._task.folds.is_forward:
                self._fit_closed_forms(search_space)
                # Without a clear signal, more candidates are only chances of a false one.
                for search in searches if self._has_signal(slice(None), self._margin) else ():
                    self._run_search(search)
                self._train_networks()
            elif not any(map(self._run_search, searches)):
                self._fit_closed_forms(search_space)
                self._train_networks()
        except KeyboardInterrupt:
            if not self._list_eligible():
                raise
            self.interrupted = True
        eligible = [candidate for candidate in self._list_eligible() if np.isfinite(candidate.loss)]
        if not eligible:
            raise InputError("Training gave no finite outputs. Check the activation and readout.")
        min_gain = defaults.MIN_LARGE_ENSEMBLE_GAIN if self._is_large else 0.0
        return select_ensemble(
            eligible, self._task, self._margin, None if self._context.has_fixed_width else min_gain
        )

    def _list_eligible(self) -> list[Candidate]:
        eligible: list[Candidate] = [
            c
            for c in self._pool
            if self._context.allows_solver(c.solver) and not self._is_outclassed(c.target_losses)
        ]
        return [*self._rivals, *eligible]

    def _get_best_losses(self, candidates: Sequence[Candidate]) -> Array:
        return np.asarray(np.min([candidate.target_losses for candidate in candidates], axis=0))

    def _is_exact(self, targets: Array | slice) -> bool:
        eligible = self._list_eligible()
        return bool(
            eligible and self._get_best_losses(eligible)[targets].max() < defaults.EXACT_FIT_LOSS
        )

    def _has_low_noise(self) -> bool:
        candidates = [*self._pool, *self._list_eligible()]
        if self._task.is_classification or not candidates:
            return False
        return bool(self._get_best_losses(candidates).min() < defaults.LOW_NOISE_LOSS)

    def _is_outclassed(self, losses: Array, targets: Array | slice = slice(None)) -> bool:
        """Whether ``losses`` are too far behind the rivals' for more work on them to pay."""
        if not self._rivals:
            return False
        rival_losses = self._get_best_losses(self._rivals)
        if self._is_plain_classification():
            limits = defaults.CLASS_CONTENDER_RATIO * rival_losses - defaults.MIN_LOG_LOSS_GAIN
        elif self._task.is_classification:
            limits = defaults.LARGE_CLASS_CONTENDER_RATIO * rival_losses
        else:
            has_low_noise = np.minimum(losses, rival_losses) < defaults.LOW_NOISE_LOSS
            may_gain = has_low_noise | self._find_curvature()
            ratios = np.where(
                may_gain, defaults.LOW_NOISE_CONTENDER_RATIO, defaults.CONTENDER_RATIO
            )
            limits = ratios * rival_losses
        return bool((losses > limits)[targets].all())

    def _find_curvature(self) -> Array | bool:
        """A mask of the targets on which a random layer has beaten every linear fit."""
        linear, random = ([c for c in self._pool if c.solver == name] for name in GUIDING_SOLVERS)
        if not random:
            return False
        linear_losses, random_losses = map(self._get_best_losses, (linear, random))
        return random_losses < defaults.SLIGHT_CURVATURE_LOSS_RATIO * linear_losses

    def _is_decided_by_linear_fit(self) -> bool:
        """Under much noise, a random layer helps on the first and smallest features, if at all."""
        if self._task.is_classification:
            return self._is_plain_classification()
        return bool(self._pool) and not self._has_low_noise()

    def _is_plain_classification(self) -> bool:
        """With few labels and no covariates, other families mostly add noise to the recordings'."""
        return (
            self._task.is_classification
            and len(self._task.rows) <= defaults.MAX_SAMPLE_SPACE_ROW_COUNT
            and self._query.inputs.parts[0].static is None
        )

    def _run_search(self, search: PredictorSearch) -> bool:
        """Add its candidates, and return whether they end the whole search."""
        task = self._full_task
        is_screened = np.isin(np.concatenate(task.folds.find_test_rows()), self._screening_rows)
        results = search.fit_candidates(self._query, task)
        self._rivals += [
            PredictorCandidate(
                solver=result.solver,
                held_out_outputs=result.held_out_outputs[is_screened],
                predictor=result.predictor,
                family_shares=result.family_shares,
            ).validate_outputs(self._task)
            for result in results
        ]
        self._stages.reserve_stage(0.25)(1.0)
        return any(result.is_sufficient for result in results)

    def _fit_closed_forms(self, search_space: Sequence[FeatureSet]) -> None:
        query = replace(self._query, point_indices=self._task.rows.point_indices)
        tables: dict[FeatureMap, Array] = {}
        if self._is_outclassed(np.zeros(1)) or (self._rivals and self._task.folds.is_in_sample):
            return
        runs: dict[PrincipalComponents, Iterator[None]] = {}
        for feature_set in search_space:
            if feature_set.needs_low_noise and not self._has_low_noise():
                continue
            for feature_map in feature_set.feature_maps:
                if feature_map not in tables:
                    tables[feature_map] = feature_map.compute_features(query)
            set_tables = [tables[feature_map] for feature_map in feature_set.feature_maps]
            components = PrincipalComponents.from_tables(feature_set, set_tables)
            runs[components] = self._iterate_whitenings(components)
            next(runs[components], None)
            self._stages.reserve_stage(0.15 / len(search_space))(1.0)
            if self._is_exact(slice(None)):
                return
        for components in self._list_worth_whitening():
            for _ in runs[components]:
                if self._is_exact(slice(None)):
                    return

    def _list_worth_whitening(self) -> list[PrincipalComponents]:
        """With many rows each fit is costly, so only a set that is best on some target goes on."""
        candidates = self._pool
        if candidates and self._is_large and not self._task.folds.is_forward:
            losses = [candidate.target_losses for candidate in candidates]
            candidates = [candidates[index] for index in np.argmin(losses, axis=0)]
        return list(dict.fromkeys(candidate.components for candidate in candidates))

    def _iterate_whitenings(self, components: PrincipalComponents) -> Iterator[None]:
        """Run the solvers and yield, with more whitening for as long as that helps any target."""
        solvers = {
            name: create_solver(self._context)
            for name, create_solver in SOLVERS.items()
            if name in GUIDING_SOLVERS or self._context.allows_solver(name)
        }
        epsilons, best_losses = components.list_whitening_epsilons(), np.full(1, np.inf)
        # With many rows, some whitening always helps.
        if self._is_large and len(epsilons) > 1 and not self._task.folds.is_forward:
            epsilons = epsilons[1:]
        for epsilon in epsilons:
            scales = components.compute_whitening_scales(epsilon)
            features = components.coordinates * scales
            for name, solver in solvers.items():
                readouts, outputs = solver.fit_readout(features, self._task)
                candidate = ReadoutCandidate(
                    components=components,
                    whitening_epsilon=epsilon,
                    scales=scales,
                    solver=name,
                    readouts=readouts,
                    held_out_outputs=outputs,
                )
                candidate = candidate.validate_outputs(self._task)
                is_first = not any(other.components is components for other in self._pool)
                if (
                    is_first
                    and self._is_decided_by_linear_fit()
                    and self._is_outclassed(candidate.target_losses)
                ):
                    return
                self._pool.append(candidate)
                if self._is_exact(slice(None)):
                    return
            losses = self._get_best_losses(self._pool[-len(solvers) :])
            if (losses > best_losses).all() or not self._may_whiten(components):
                return
            if self._is_outclassed(losses):
                return
            best_losses = np.minimum(losses, best_losses)
            yield

    def _may_whiten(self, components: PrincipalComponents) -> bool:
        """Whitening sees the held-out features. Of a drifting level, that reveals its future."""
        if not self._task.folds.is_forward:
            return True
        return components.feature_set.error_multiplier == 1 and self._has_signal(slice(None))

    def _train_networks(self) -> None:
        if not (self._pool and self._context.allows_solver("adam")):
            return
        losses = self._get_best_losses(self._pool)
        groups = (
            [np.arange(len(losses))] if self._context.has_fixed_width else group_by_noise(losses)
        )
        groups = [targets for targets in groups if self._may_gain_from_training(targets)]
        for targets in groups:
            search = AdamSearch(
                self._query,
                self._task,
                self._full_task if self._is_large else None,
                targets,
                self._context,
                self._pool,
                min((c.target_losses[targets].mean() for c in self._rivals), default=np.inf),
                ProgressStages(self._stages.reserve_stage(1 / len(groups))),
            )
            search.train_candidates()
            if search.interrupted:
                self.interrupted = True
                return

    def _may_gain_from_training(self, targets: Array) -> bool:
        folds = self._task.folds
        if not self._list_eligible():
            return True
        if folds.is_in_sample or self._is_exact(targets):
            return False
        if self._is_outclassed(self._get_best_losses(self._pool), targets):
            return False
        return not folds.is_forward or self._has_signal(targets)

    def _has_signal(self, targets: Array | slice, margin: Margin | None = None) -> bool:
        best = min(self._pool, key=lambda candidate: candidate.target_losses[targets].mean())
        margin = margin or Margin(defaults.MARGIN_CONFIDENCE, self._task.share_penalty)
        return bool(find_task_signal(best.held_out_outputs, self._task, margin)[targets].any())
