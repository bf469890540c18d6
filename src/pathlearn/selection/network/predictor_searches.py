"""Which searches of their own suit an input. Each is one function here."""

from dataclasses import dataclass

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.data.paths import Paths
from pathlearn.features.recordings.sampler import RecordingSampler
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.selection import defaults
from pathlearn.selection.curves.preprocessings import measure_alignment, measure_residual_variance
from pathlearn.selection.curves.search import CurveSearch
from pathlearn.selection.predictor_search import PredictorSearch
from pathlearn.selection.recordings.kinds import FILTER_BANK
from pathlearn.selection.recordings.search import RecordingSearch
from pathlearn.selection.records.search import RecordSearch, is_record_like
from pathlearn.solvers.base import Task


@dataclass(frozen=True)
class SearchContext:
    family: str
    example: Inputs  # A subsample of one input of paths.
    scalers: tuple[Scaler, ...]
    task: Task
    rng: np.random.Generator

    @property
    def paths(self) -> Paths:
        paths = self.example.parts[0]
        assert isinstance(paths, Paths)
        return paths

    @property
    def is_open(self) -> bool:
        """Whether the user named no family, and each output can have its own coefficients."""
        task = self.task
        has_few_outputs = task.rows.y.shape[1] <= defaults.MAX_RECORDING_TARGET_COUNT
        return self.family == "auto" and (
            task.is_classification or (has_few_outputs and not task.share_penalty)
        )

    @property
    def has_long_independent_paths(self) -> bool:
        is_long = np.median(self.paths.lengths) >= defaults.MIN_LENGTH_FOR_FILTERS
        return bool(is_long) and not (self.scalers[0].causal or self.task.folds.is_forward)


def propose_searches(context: SearchContext) -> list[PredictorSearch]:
    """The most specific come first, since they may make the others needless."""
    proposals = (_propose_records(context), _propose_curves(context), _propose_recordings(context))
    return [search for search in proposals if search is not None]


def _propose_records(context: SearchContext) -> PredictorSearch | None:
    task, scaler = context.task, context.scalers[0]
    if not context.is_open or task.folds.is_in_sample:
        return None
    if scaler.causal:  # A number at each time should have derivatives, which trees do not.
        is_suitable = task.is_classification
    else:
        is_suitable = not task.folds.is_forward and is_record_like(context.paths)
    if not is_suitable:
        return None
    return RecordSearch(context.paths, scaler, task.folds.is_forward, context.rng)


def _propose_curves(context: SearchContext) -> PredictorSearch | None:
    task = context.task
    if not (context.is_open and context.has_long_independent_paths) or task.folds.is_in_sample:
        return None
    sampler = RecordingSampler.from_example(context.example, context.scalers, 0)
    signals = sampler.sample_signals(context.paths)
    alignment = measure_alignment(signals)
    are_spectra = alignment > defaults.MIN_SPECTRUM_ALIGNMENT
    if task.is_classification:
        return CurveSearch(sampler, False) if are_spectra else None
    is_aligned = alignment > defaults.MIN_CURVE_ALIGNMENT
    has_low_rank = (
        alignment > 0 and measure_residual_variance(signals) < defaults.MAX_CURVE_RESIDUAL_VARIANCE
    )
    if is_aligned or has_low_rank:
        return CurveSearch(sampler, are_spectra or (is_aligned and has_low_rank))
    return None


def _propose_recordings(context: SearchContext) -> PredictorSearch | None:
    is_named = context.family == FILTER_BANK and not (
        context.scalers[0].causal or context.task.folds.is_forward
    )
    if is_named or (context.is_open and context.has_long_independent_paths):
        return RecordingSearch(context.family, context.example, context.scalers, context.rng)
    return None
