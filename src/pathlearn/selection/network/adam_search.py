"""Train networks on the features that the closed forms found best, for one group of targets."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from pathlearn.features.base import Query
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.defaults import AdamPlan
from pathlearn.selection.network.candidates import ReadoutCandidate
from pathlearn.selection.network.principal_components import PrincipalComponents
from pathlearn.selection.network.settings import RunContext
from pathlearn.selection.network.subsampling import subsample_rows
from pathlearn.selection.progress import ProgressStages
from pathlearn.solvers.adam import Schedule
from pathlearn.solvers.architecture import Architecture
from pathlearn.solvers.base import Task
from pathlearn.solvers.network_training import train_new_networks

GUIDING_SOLVERS = ("linear", "random")  # They always run, to choose what Adam is tried on.


class AdamSearch:
    """Adds its candidates to ``pool``, and judges all by their losses on ``targets``.

    ``task`` has the screening rows. ``full_task`` has all rows if the set is large, else is None.
    ``rival_loss`` is that of the best candidate outside the pool, or infinite.
    """

    def __init__(
        self,
        query: Query,
        task: Task,
        full_task: Task | None,
        targets: Array,
        context: RunContext,
        pool: list[ReadoutCandidate],
        rival_loss: float,
        stages: ProgressStages,
    ) -> None:
        self._query = query
        self._validation_task = task
        is_pooled = task.share_penalty
        self._task = task if is_pooled else task.keep_outputs(targets)
        self._full_task = (
            full_task if is_pooled or full_task is None else full_task.keep_outputs(targets)
        )
        self._targets = targets
        self._context = context
        self._pool = pool
        self._rival_loss = rival_loss
        self._stages = stages
        self.interrupted = False

    def train_candidates(self) -> None:
        closed_forms = [c for c in self._list_ranked() if c.solver != "adam"]
        ranked = list(dict.fromkeys(candidate.components for candidate in closed_forms))
        if self._full_task is None:
            self._train_on_small_set(ranked, plainest=self._pool[0].components)
        else:
            self._train_on_large_set(ranked, self._full_task)

    def _train_on_small_set(
        self, ranked: list[PrincipalComponents], plainest: PrincipalComponents
    ) -> None:
        """A grid of settings on up to two feature sets, where training promises to pay."""
        linear_loss, random_loss = (
            min(self._get_loss(c) for c in self._pool if c.solver == solver)
            for solver in GUIDING_SOLVERS
        )
        has_low_noise = (
            min(linear_loss, random_loss) < defaults.LOW_NOISE_LOSS
            and not self._task.is_classification
        )
        is_promising = has_low_noise or random_loss < defaults.CURVATURE_LOSS_RATIO * linear_loss
        penalties = self._context.penalties or (
            defaults.LOW_NOISE_WEIGHT_PENALTIES
            if has_low_noise
            else defaults.NOISY_WEIGHT_PENALTIES
        )
        is_small = len(self._task.rows) <= defaults.SMALL_ROW_COUNT
        plan = defaults.SMALL_PLAN if is_small else defaults.MEDIUM_PLAN
        architecture = self._context.architecture
        first, *others = dict.fromkeys([ranked[0], plainest]) if has_low_noise else ranked[:2]

        def train_grid(components: PrincipalComponents) -> None:
            epsilons = self._rank_epsilons(components)[: 2 if is_small else 1]
            grid = list(product(epsilons, penalties))
            self._screen_networks(components, grid, architecture, self._create_schedule(plan, 0.4))

        closed_form_loss = min(linear_loss, random_loss)
        is_far_behind = closed_form_loss > defaults.MAX_UNTRAINED_LOSS_RATIO * self._rival_loss
        has_curvature = (
            is_promising or random_loss < defaults.SLIGHT_CURVATURE_LOSS_RATIO * linear_loss
        )
        if is_far_behind or (not has_curvature and np.isfinite(self._rival_loss)):
            return  # The rival is nonlinear too, and far cheaper.
        if not is_promising or self._rival_loss < min(closed_form_loss, defaults.LOW_NOISE_LOSS):
            step_count = int(plan.step_count * defaults.TRIAL_STEP_FRACTION)
            schedule = self._create_schedule(
                plan._replace(step_count=step_count), 0.05, is_trial=True
            )
            grid = [(self._rank_epsilons(first)[0], penalties[len(penalties) // 2])]
            self._screen_networks(first, grid, architecture, schedule)
            loss_ratio = (
                defaults.PROMISING_TRIAL_LOSS_RATIO if is_promising else defaults.TRIAL_LOSS_RATIO
            )
            if self.interrupted or not self._is_adam_within(loss_ratio):
                return
        train_grid(first)
        if others and not self.interrupted and (has_low_noise or self._is_adam_within(1.0)):
            train_grid(others[0])

    def _train_on_large_set(self, ranked: list[PrincipalComponents], full_task: Task) -> None:
        """Short trials on the screening rows, then the best of them at length on all rows."""
        trials = list(
            product(ranked[: defaults.LARGE_TRIAL_FAMILY_COUNT], self._context.activations)
        )
        penalties = self._context.penalties or defaults.LARGE_WEIGHT_PENALTIES
        for components, activation in trials:
            architecture = replace(self._context.architecture, activation=activation)
            schedule = self._create_schedule(
                defaults.LARGE_TRIAL_PLAN, 0.3 / len(trials), is_trial=True
            )
            grid = list(product(self._rank_epsilons(components)[:1], penalties))
            self._screen_networks(components, grid, architecture, schedule)
            if self.interrupted:
                return
        best = next(candidate for candidate in self._list_ranked() if candidate.solver == "adam")
        assert best.architecture is not None
        components = best.components
        plan, row_count = _plan_large_run(self._get_loss(best), len(full_task.rows))
        task = full_task.select_rows(subsample_rows(self._query.inputs, full_task.rows, row_count))
        feature_map = components.create_feature_map(np.ones(len(best.scales)))
        coordinates = feature_map.compute_features(
            replace(self._query, point_indices=task.rows.point_indices), np.float32
        )
        grid = [(best.whitening_epsilon, best.penalty)]
        [final] = self._train_networks(
            components,
            coordinates,
            grid,
            best.architecture,
            task,
            self._create_schedule(plan, 0.55),
        )
        # It joins the pool on the same held-out rows as the others.
        test_rows = self._task.folds.find_test_rows()[0]
        features = components.coordinates[test_rows, : len(final.scales)] * final.scales
        outputs = final.readouts[0].compute_outputs(features)
        self._add_candidates([replace(final, held_out_outputs=outputs)])

    def _screen_networks(
        self,
        components: PrincipalComponents,
        grid: Sequence[tuple[float, float]],
        architecture: Architecture,
        schedule: Schedule,
    ) -> None:
        coordinates = components.coordinates[:, : defaults.MAX_TRAINED_COORDINATE_COUNT]
        self._add_candidates(
            self._train_networks(components, coordinates, grid, architecture, self._task, schedule)
        )

    def _train_networks(
        self,
        components: PrincipalComponents,
        coordinates: Array,
        grid: Sequence[tuple[float, float]],
        architecture: Architecture,
        task: Task,
        schedule: Schedule,
    ) -> list[ReadoutCandidate]:
        """A candidate for each (whitening epsilon, penalty) of ``grid``."""
        count = coordinates.shape[1]
        scales = [components.compute_whitening_scales(epsilon)[:count] for epsilon, _ in grid]
        penalties = [penalty for _, penalty in grid]
        solutions, result = train_new_networks(
            coordinates,
            scales,
            penalties,
            architecture,
            defaults.TRAINED_WEIGHT_STD,
            task,
            schedule,
        )
        self.interrupted |= result.interrupted
        return [
            ReadoutCandidate(
                components=components,
                whitening_epsilon=epsilon,
                scales=scales[index],
                solver="adam",
                readouts=solutions[index].readouts,
                held_out_outputs=solutions[index].held_out_outputs,
                architecture=architecture,
                penalty=penalty,
                history=result.history[index],
            )
            for index, (epsilon, penalty) in enumerate(grid)
        ]

    def _add_candidates(self, candidates: Sequence[ReadoutCandidate]) -> None:
        for candidate in candidates:
            if self._task.folds.is_forward:  # The last network has trained on all rows.
                candidate = replace(candidate, readouts=candidate.readouts[-1:])
            self._pool.append(candidate.validate_outputs(self._validation_task))

    def _get_loss(self, candidate: ReadoutCandidate) -> float:
        return float(candidate.target_losses[self._targets].mean())

    def _list_ranked(self) -> list[ReadoutCandidate]:
        return sorted(self._pool, key=lambda c: self._get_loss(c) * c.loss_multiplier)

    def _is_adam_within(self, loss_ratio: float) -> bool:
        best_loss = min(
            self._get_loss(c) for c in self._pool if self._context.allows_solver(c.solver)
        )
        adam_losses = (self._get_loss(c) for c in self._pool if c.solver == "adam")
        return any(loss <= loss_ratio * min(best_loss, self._rival_loss) for loss in adam_losses)

    def _rank_epsilons(self, components: PrincipalComponents) -> list[float]:
        epsilons = (c.whitening_epsilon for c in self._list_ranked() if c.components is components)
        return list(dict.fromkeys(epsilons))

    def _create_schedule(self, plan: AdamPlan, fraction: float, is_trial: bool = False) -> Schedule:
        return self._context.create_schedule(plan, self._stages.reserve_stage(fraction), is_trial)


def _plan_large_run(trial_loss: float, row_count: int) -> tuple[AdamPlan, int]:
    """The plan of the final run, and the most rows that it takes."""
    if trial_loss < defaults.PRECISE_TRIAL_LOSS:
        return defaults.PRECISE_PLAN, defaults.PRECISE_ROW_COUNT
    plan = defaults.LARGE_PLAN
    step_count = max(row_count // defaults.ROWS_PER_LARGE_STEP, defaults.MIN_LARGE_STEP_COUNT)
    step_count = min(step_count, plan.step_count)
    return plan._replace(step_count=step_count), defaults.MAX_TRAINING_ROW_COUNT
