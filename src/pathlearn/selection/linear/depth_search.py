"""Choose each output's depth and penalty, from chunks or from the moments of all batches so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.errors import InputError
from pathlearn.features.signature_lift import SignatureLift
from pathlearn.predictors.linear import IncrementalState, OutputGroup
from pathlearn.predictors.size_histogram import SizeHistogram
from pathlearn.predictors.uncertainty import RowSpan
from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.rows import LabelCounts
from pathlearn.preprocessing.training_set import Chunk, TrainingSet
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.merging import merge_summaries
from pathlearn.runtime.threads import limit_blas_threads
from pathlearn.selection import defaults
from pathlearn.selection.linear.settings import LinearSettings, check_system_size
from pathlearn.selection.progress import Progress, restrict_progress
from pathlearn.solvers.design_matrix import MappedDesign
from pathlearn.solvers.moment_space import solve_in_moment_space
from pathlearn.solvers.moments import Moments, PartitionMoments, pool_moments
from pathlearn.solvers.readout import LinearReadout
from pathlearn.solvers.ridge import solve_ridge
from pathlearn.solvers.ridge_validation import RidgeFit


@dataclass(frozen=True)
class DepthFit:
    """The ridge fit of a group of outputs at one depth, and which of them prefer that depth."""

    group: OutputGroup
    depth: int
    ridge: RidgeFit
    is_selected: Array  # For each output of the group.
    span: RowSpan | None = None

    @property
    def outputs(self) -> Array:
        return np.asarray(self.group.outputs[self.is_selected])

    @property
    def readout(self) -> LinearReadout:
        return self.ridge.readout.select_outputs(self.is_selected)

    @property
    def penalty(self) -> Array:
        return np.asarray(self.ridge.penalty[self.is_selected])


@dataclass(frozen=True)
class DepthSearch:
    settings: LinearSettings
    lift: SignatureLift

    def search_chunks(self, training_set: TrainingSet, progress: Progress) -> list[DepthFit]:
        depths = self.settings.list_depths(self.lift, training_set.row_count)
        deepest = self.lift.create_terms(depths[-1])
        partition_count, thread_count = (
            training_set.folds.partition_count,
            training_set.thread_count,
        )
        check_system_size(deepest, training_set.row_count, partition_count, thread_count)
        thinned_term_count = deepest.feature_count if self.settings.thin else 0
        groups = _create_groups(training_set.label_counts, thinned_term_count)
        lifted_set, fits = training_set.map_chunks(self._lift_chunk), []
        for index, group in enumerate(groups):
            group_progress = restrict_progress(progress, index / len(groups), 1 / len(groups))
            with limit_blas_threads(thread_count):
                fits += self._search_group(lifted_set, group, depths, group_progress)
        return fits

    def refit_readout(self, training_set: TrainingSet, fit: DepthFit) -> LinearReadout:
        """Fit ``fit.outputs``, which are all of ``training_set``'s, with its depth and penalty."""
        lifted_set = training_set.map_chunks(self._lift_chunk).map_chunks(Chunk.remove_splits)
        row_count = training_set.count_rows()
        with limit_blas_threads(training_set.thread_count):
            return self._solve_lifted(lifted_set, row_count, fit.depth, fit.penalty[None]).readout

    def build_state(
        self, training_set: TrainingSet, fits: Sequence[DepthFit], histogram: SizeHistogram
    ) -> IncrementalState | None:
        """What `add_batch` needs in order to follow `search_chunks`, if that is small."""
        depth = max(fit.depth for fit in fits)
        if self.lift.create_terms(depth).feature_count > defaults.MAX_INCREMENTAL_TERM_COUNT:
            return None
        groups = tuple(dict.fromkeys(fit.group for fit in fits))
        known_moments = {fit.group: fit.ridge.moments for fit in fits if fit.depth == depth}
        moments = tuple(
            known_moments.get(group) or self._compute_moments(training_set, group, depth)
            for group in groups
        )
        moments = tuple(_index_by_fold(part, training_set.folds) for part in moments)
        return IncrementalState((depth,), groups, moments, training_set.sample_count, histogram)

    def add_batch(
        self, batch: TrainingSet, state: IncrementalState | None, histogram: SizeHistogram
    ) -> tuple[list[DepthFit], IncrementalState]:
        """Fit on the moments of ``state`` and of ``batch`` together."""
        state = state or self._create_empty_state(batch, histogram)
        batch_groups = [set(outputs) for outputs in batch.label_counts.group_outputs()]
        fits, groups, totals = [], [], []
        for group, earlier_moments in zip(state.groups, state.moments, strict=True):
            if not any(outputs.issuperset(group.outputs) for outputs in batch_groups):
                raise InputError(
                    "These targets were labeled at the same points in the first batch, and are "
                    "not in this one. Fit one model for each target."
                )
            new_moments = self._compute_moments(batch, group, state.depths[-1])
            new_row_count = int(batch.label_counts.row_counts[group.outputs[0]]) // group.stride
            groups.append(replace(group, row_count=group.row_count + new_row_count))
            total = merge_summaries(earlier_moments, new_moments)
            totals.append(_index_by_fold(total, batch.folds))
            solve_depth = partial(self._solve_moments, total, batch, groups[-1])
            fits += _select_depths(solve_depth, state.depths, groups[-1])
        sample_count = state.sample_count + batch.sample_count
        return fits, IncrementalState(
            state.depths, tuple(groups), tuple(totals), sample_count, histogram
        )

    def expand_state(self, state: IncrementalState, constants: Array) -> IncrementalState:
        """For a lift with new variables, which had the values ``constants`` in earlier batches."""
        if np.isnan(constants).all():
            return state
        affordable_depth = self.settings.list_depths(self.lift, row_count=np.inf)[-1]
        depths = tuple(sorted({min(depth, affordable_depth) for depth in state.depths}))
        terms = self.lift.create_terms(depths[-1])
        check_system_size(terms, terms.feature_count, len(state.moments[0]), 1)
        columns, factors = terms.express_with_constants(constants)

        def expand_moments(moments: Moments, output_count: int) -> Moments:
            outputs = np.arange(len(moments.mean))[-output_count:]
            return moments.map_columns(np.r_[columns, outputs], np.r_[factors, [1] * output_count])

        moments = tuple(
            {key: expand_moments(part, len(group.outputs)) for key, part in by_fold.items()}
            for group, by_fold in zip(state.groups, state.moments, strict=True)
        )
        return replace(state, depths=depths, moments=moments)

    def _search_group(
        self, lifted_set: TrainingSet, group: OutputGroup, depths: Sequence[int], progress: Progress
    ) -> list[DepthFit]:
        group_set = lifted_set.map_chunks(group.select_rows)
        penalties = self.settings.get_penalties(group.row_count)
        max_term_count = self.lift.create_terms(depths[-1]).feature_count

        def solve_depth(depth: int) -> RidgeFit:
            ridge = self._solve_lifted(group_set, group.row_count, depth, penalties)
            progress(ridge.readout.feature_count / max_term_count)
            return ridge

        fits = _select_depths(solve_depth, depths, group)
        return [self._attach_span(fit, group_set) for fit in fits]

    def _create_empty_state(self, batch: TrainingSet, histogram: SizeHistogram) -> IncrementalState:
        depths = self.settings.list_depths(self.lift, row_count=np.inf)
        deepest = self.lift.create_terms(depths[-1])
        check_system_size(deepest, deepest.feature_count, batch.folds.partition_count, 1)
        groups = tuple(OutputGroup(outputs, 1, 0) for outputs in batch.label_counts.group_outputs())
        return IncrementalState(tuple(depths), groups, tuple({} for _ in groups), 0, histogram)

    def _lift_chunk(self, chunk: Chunk) -> Chunk:
        return replace(chunk, inputs=Inputs(self.lift.lift_paths(chunk.paths)))

    def _compute_moments(
        self, training_set: TrainingSet, group: OutputGroup, depth: int
    ) -> PartitionMoments:
        group_set = training_set.map_chunks(self._lift_chunk).map_chunks(group.select_rows)
        return MappedDesign(
            self.lift.create_terms(depth), group_set, group.row_count
        ).compute_moments()

    def _solve_lifted(
        self, lifted_set: TrainingSet, row_count: int, depth: int, penalties: Array
    ) -> RidgeFit:
        terms = self.lift.create_terms(depth)
        design = MappedDesign(terms, lifted_set, row_count)
        return solve_ridge(design, self.settings.create_ridge_settings(terms, penalties))

    def _solve_moments(
        self, moments: PartitionMoments, batch: TrainingSet, group: OutputGroup, depth: int
    ) -> RidgeFit:
        """The features of a lower depth come first, so its moments are part of the deepest's."""
        terms = self.lift.create_terms(depth)
        columns = np.r_[: terms.feature_count, -len(group.outputs) : 0]
        moments = {key: value.select_columns(columns) for key, value in moments.items()}
        penalties = self.settings.get_penalties(group.row_count)
        settings = self.settings.create_ridge_settings(terms, penalties)
        return solve_in_moment_space(
            moments, terms.feature_count, batch.folds, settings, batch.thread_count
        )

    def _attach_span(self, fit: DepthFit, lifted_set: TrainingSet) -> DepthFit:
        """In sample space, the posterior variance needs the training paths."""
        if fit.ridge.sample_space is None:
            return fit
        chunk, (mean, scales, matrix, _) = lifted_set.collect(), fit.ridge.sample_space
        paths = chunk.paths.replace(values=chunk.paths.values.copy())  # They may be the user's.
        terms = self.lift.create_terms(fit.depth)
        return replace(
            fit, span=RowSpan(terms, paths, chunk.rows.point_indices, mean, scales, matrix)
        )


def _index_by_fold(moments: PartitionMoments, folds: Folds) -> PartitionMoments:
    """Later batches are split by path, so series that were split in time become the first fold."""
    return {0: pool_moments(moments)} if folds.is_forward else moments


def _create_groups(label_counts: LabelCounts, thinned_term_count: int) -> list[OutputGroup]:
    groups = []
    for outputs in label_counts.group_outputs():
        row_count, stride = int(label_counts.row_counts[outputs[0]]), 1
        if row_count * thinned_term_count**2 > defaults.MIN_WORK_FOR_THINNING:
            min_row_count = max(
                defaults.THINNED_ROWS_PER_TERM * thinned_term_count,
                defaults.THINNED_ROWS_PER_PATH * int(label_counts.sample_counts[outputs[0]]),
            )
            stride = max(1, row_count // min_row_count)
        groups.append(OutputGroup(outputs, stride, row_count // stride))
    return groups


def _select_depths(
    solve_depth: Callable[[int], RidgeFit], depths: Sequence[int], group: OutputGroup
) -> list[DepthFit]:
    """One fit for each depth that some output prefers."""
    best_errors = np.full(len(group.outputs), np.inf)
    best_depths = np.zeros(len(group.outputs), int)
    ridges: dict[int, RidgeFit] = {}
    max_failure_count = defaults.MAX_DEPTHS_WITHOUT_IMPROVEMENT
    for depth in depths:
        if ridges and depth > best_depths.max() + max_failure_count:
            break
        ridge = ridges[depth] = solve_depth(depth)
        if ridge.readout.feature_count > defaults.COSTLY_TERM_COUNT:
            max_failure_count = defaults.MAX_DEPTHS_WITHOUT_IMPROVEMENT - 1
        # Negated, so that an error of NaN still gives each output a depth.
        is_better = ~(ridge.validation_error >= defaults.DEPTH_ERROR_RATIO * best_errors)
        best_errors[is_better] = ridge.validation_error[is_better]
        best_depths[is_better] = depth
        ridges = {key: ridges[key] for key in np.unique(best_depths).tolist()}
    return [DepthFit(group, depth, ridge, best_depths == depth) for depth, ridge in ridges.items()]
