"""Which sums of the built-in families to try on an input. A proposal may be empty."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pathlearn.data.fields import Fields
from pathlearn.data.inputs import Inputs
from pathlearn.data.measures import Measures, Scenarios
from pathlearn.data.paths import Paths
from pathlearn.data.ragged import Ragged
from pathlearn.features.base import FeatureMap
from pathlearn.features.recordings.causal_filters import CausalFilterFeatures
from pathlearn.features.recordings.sampler import RecordingSampler
from pathlearn.nn import (
    AdditiveFamily,
    Cells,
    Expectation,
    Extremes,
    Integral,
    Local,
    Memory,
    Occupation,
)
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.recordings.kinds import FILTER_BANK, create_filter_kind
from pathlearn.selection.time_blocks import assign_time_blocks


class FamilyCandidate(NamedTuple):
    """Features side by side. Their validation loss counts ``error_multiplier`` times."""

    name: str
    terms: tuple[AdditiveFamily | FeatureMap, ...]
    error_multiplier: float = 1.0
    needs_low_noise: bool = False  # It is skipped unless earlier candidates explain most of y.


@dataclass(frozen=True)
class FamilyContext:
    """One input of the training data. Candidates that share a term compute it only once."""

    samples: Ragged  # Standardized.
    scalers: tuple[Scaler, ...]
    input_index: int
    is_automatic: bool  # The user named no family, so costly or unlikely ones may stay out.
    steps: Array | None  # In time, of each row, if the rows are validated forward.
    example: Inputs  # A subsample of all inputs, as feature maps take them.
    rng: np.random.Generator
    has_recording_search: bool  # It tries filters, so no candidate here needs to.

    @property
    def scaler(self) -> Scaler:
        return self.scalers[self.input_index]

    @property
    def is_series(self) -> bool:
        is_ordered = self.steps is not None or len(self.samples) < defaults.FOLD_COUNT
        return self.scaler.causal and is_ordered

    @property
    def is_ordered(self) -> bool:
        """Whether the input is a series, or windows of one."""
        return self.is_series or self.steps is not None

    @cached_property
    def linear_family(self) -> AdditiveFamily:
        return Expectation() if isinstance(self.samples, Scenarios) else Integral()

    @cached_property
    def occupation_family(self) -> AdditiveFamily:
        return Occupation()


def propose_integral(context: FamilyContext) -> list[FamilyCandidate]:
    if isinstance(context.samples, Measures):  # Integrals against a measure are its occupation.
        return [] if context.is_automatic else propose_occupation(context)
    if not isinstance(context.samples, (Paths, Fields)) or (
        context.is_automatic and context.is_series
    ):
        return []
    return [FamilyCandidate("integral", (context.linear_family,))]


def propose_expectation(context: FamilyContext) -> list[FamilyCandidate]:
    if not isinstance(context.samples, Scenarios):
        return []
    return [FamilyCandidate("expectation", (context.linear_family,))]


def propose_occupation(context: FamilyContext) -> list[FamilyCandidate]:
    occupation = context.occupation_family
    alone = FamilyCandidate("occupation", (occupation,))
    if isinstance(context.samples, Measures):
        with_cells = FamilyCandidate("occupation and cells", (occupation, Cells()))
        return [alone, with_cells] if context.is_automatic else [alone]
    if context.is_automatic and isinstance(context.samples, Scenarios):
        return [alone]
    if context.is_automatic and context.is_series:
        return []
    return [FamilyCandidate("occupation", (context.linear_family, occupation))]


def propose_memory(context: FamilyContext) -> list[FamilyCandidate]:
    paths = context.samples
    if not isinstance(paths, Paths):
        return []
    if context.steps is not None and not context.scaler.causal:
        return _propose_series_memory(
            paths, context.scaler, _find_window_drift(paths, context.steps)
        )
    if context.is_automatic and not context.scaler.causal:
        return []
    if not context.is_series:
        memory = Memory(shortest=defaults.MIN_PATH_MEMORY_SPAN, levels=False)
        return [FamilyCandidate("memory", (context.linear_family, memory))]
    candidates = _propose_series_memory(paths, context.scaler, _find_series_drift(paths))
    if context.is_automatic:
        terms = (*candidates[0].terms, context.linear_family)
        candidates.append(
            FamilyCandidate("memory and integral", terms, defaults.DRIFT_ERROR_MULTIPLIER**2)
        )
    return candidates


def propose_extremes(context: FamilyContext) -> list[FamilyCandidate]:
    if not isinstance(context.samples, Paths) or (context.is_automatic and context.is_ordered):
        return []
    terms = (context.linear_family, Extremes())
    return [FamilyCandidate("extremes", terms, needs_low_noise=context.is_automatic)]


def propose_local(context: FamilyContext) -> list[FamilyCandidate]:
    paths, causal = context.samples, context.scaler.causal
    if not isinstance(paths, Paths):
        return []
    affordable_count = min(
        defaults.FILTER_POINT_BUDGET / len(paths.values), defaults.FILTER_SAMPLE_BUDGET / len(paths)
    )
    filter_count = int(np.clip(affordable_count, *defaults.FILTER_COUNT_RANGE))
    local = Local(defaults.CAUSAL_FILTER_COUNT if causal else filter_count)
    alone = FamilyCandidate("local", (local,))
    if not context.is_automatic:
        return [alone, FamilyCandidate("local and integral", (context.linear_family, local))]
    is_short = np.median(paths.lengths) < defaults.MIN_LENGTH_FOR_FILTERS
    if causal or is_short or context.has_recording_search:
        return []
    terms = (context.linear_family, context.occupation_family, local)
    return [alone, FamilyCandidate("local and occupation", terms)]


def propose_filter_bank(context: FamilyContext) -> list[FamilyCandidate]:
    """A bank that is narrow enough for any solver. The recording search has the full one."""
    paths = context.example.parts[context.input_index]
    if context.is_automatic or not isinstance(paths, Paths):
        return []
    filters: tuple[FeatureMap, ...]
    if context.scaler.causal:
        filters = tuple(
            CausalFilterFeatures.fit(
                context.scaler,
                paths,
                context.rng,
                np.full(defaults.CAUSAL_GROUP_COUNT, 1 - 1 / pool_span),
                defaults.CAUSAL_THRESHOLD_COUNT,
                min(pool_span, defaults.MAX_CAUSAL_FILTER_SPAN),
            )
            for pool_span in defaults.CAUSAL_POOL_SPANS
        )
    else:
        sampler = RecordingSampler.from_example(
            context.example, context.scalers, context.input_index
        )
        affordable_count = defaults.FILTER_GROUP_SAMPLE_BUDGET // len(context.samples)
        group_count = int(np.clip(affordable_count, *defaults.FILTER_GROUP_COUNT_RANGE))
        filters = tuple(
            create_filter_kind(group_count, view).fit_map(sampler, context.example, context.rng)
            for view in ("values", "differences")
        )
    # Filters sum to zero, so the other family supplies the level.
    level_family = _get_level_family(context)
    return [
        FamilyCandidate(FILTER_BANK, filters),
        FamilyCandidate(f"{FILTER_BANK} and {level_family.name}", (*level_family.terms, *filters)),
    ]


def _get_level_family(context: FamilyContext) -> FamilyCandidate:
    return (propose_memory if context.is_ordered else propose_integral)(context)[0]


def _find_series_drift(paths: Paths) -> Array:
    """A mask of the channels whose level drifts within the series."""
    series_ids = np.arange(len(paths)).repeat(paths.lengths)
    block_ids = assign_time_blocks(paths.lengths, defaults.FOLD_COUNT)
    deviations = paths.values - _compute_group_means(paths.values, series_ids)
    return _is_drifting(deviations, series_ids * defaults.FOLD_COUNT + block_ids)


def _find_window_drift(windows: Paths, steps: Array) -> Array:
    """The same for windows, which end at ``steps``."""
    block_ids = steps * defaults.FOLD_COUNT // (steps.max() + 1)
    last_points = windows.values[windows.offsets[1:] - 1]
    return _is_drifting(last_points - last_points.mean(axis=0), block_ids)


def _is_drifting(deviations: Array, block_ids: Array) -> Array:
    block_means = _compute_group_means(deviations, block_ids)
    return np.asarray(block_means.std(axis=0) > defaults.MIN_DRIFT_STD * deviations.std(axis=0))


def _compute_group_means(values: Array, group_ids: Array) -> Array:
    """The mean of each row's group, in the shape of ``values``."""
    sums = np.column_stack([np.bincount(group_ids, column) for column in values.T])
    return np.asarray(sums[group_ids] / np.bincount(group_ids)[group_ids, None])


def _propose_series_memory(
    paths: Paths, scaler: Scaler, is_drifting: Array
) -> list[FamilyCandidate]:
    """Memory families that leave out a drifting level, and one that must earn its use."""
    zero_levels = -scaler.center * scaler.factor  # The user's 0, standardized.
    low, high = paths.values.min(axis=0) - zero_levels, paths.values.max(axis=0) - zero_levels
    is_price = is_drifting & (low > 0) & (high > defaults.MIN_PRICE_RATIO * low)
    variants: dict[str, dict[str, Any]] = {"memory": {}}
    if is_price.any():
        variants["memory of logarithms"] = {
            "log_above": np.where(is_price, zero_levels, np.nan).tolist()
        }
    if not is_drifting.any():
        variants["memory of levels"] = {"changes": False}
    steps = np.diff(paths.clock())
    has_pauses = len(steps) > 0 and steps.max() > defaults.MIN_PAUSE_RATIO * np.median(
        np.abs(steps)
    )
    first_span, *other_spans = defaults.MEMORY_SPANS
    spans = [first_span, *(span for span in other_spans if span < paths.lengths.max())]
    steady_channels = np.flatnonzero(~is_drifting).tolist()
    candidates = [
        FamilyCandidate(
            name,
            (Memory(longest=span, levels=steady_channels, skip_pauses=skip_pauses, **options),),
        )
        for name, options in variants.items()
        for skip_pauses in ((False, True) if has_pauses else (False,))
        for span in spans
    ]
    if is_drifting.any():
        candidates.append(
            FamilyCandidate("memory with levels", (Memory(),), defaults.DRIFT_ERROR_MULTIPLIER)
        )
    return candidates
