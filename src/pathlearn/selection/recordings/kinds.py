"""The kinds of features that the search tries on recordings. Each is one entry here."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.features.recordings.base import RecordingFeatures
from pathlearn.features.recordings.covariates import CovariateFeatures
from pathlearn.features.recordings.filter_bank import FilterBankFeatures
from pathlearn.features.recordings.quantiles import IntervalQuantiles
from pathlearn.features.recordings.sampler import RecordingSampler, Signals, View
from pathlearn.features.recordings.shapelets import ShapeletFeatures
from pathlearn.features.recordings.spectra import SpectralFeatures
from pathlearn.features.recordings.summaries import ChannelSummaries
from pathlearn.features.recordings.windowed_signatures import WindowedSignatures
from pathlearn.selection import defaults

type FitFeatures = Callable[[RecordingSampler, Signals, np.random.Generator], RecordingFeatures]

FILTER_BANK = "filter_bank"
COVARIATES = "covariates"
# Those whose features are clipped or ranked.
BOUNDED_FAMILIES = (FILTER_BANK, COVARIATES, "shapelets", "quantiles", "spectrum", "log-signatures")


class RecordingKind(NamedTuple):
    """``share`` is its weight in the joint linear ridge. With None, it gets a kernel instead."""

    family: str
    fit_features: FitFeatures
    share: float | None
    view: View = "values"
    keeps_rate: bool = False

    def fit_map(
        self, sampler: RecordingSampler, example: Inputs, rng: np.random.Generator
    ) -> RecordingFeatures:
        return self.fit_features(*sampler.fit_view(example, self.view, self.keeps_rate), rng)


def list_kinds(sampler: RecordingSampler, example: Inputs) -> list[RecordingKind]:
    """Those that can add something on this input. The most useful of each sort comes first."""
    factor = min(np.sqrt(sampler.channel_count), defaults.MAX_GROUP_COUNT_FACTOR)
    factor *= np.clip(sampler.length / defaults.FULL_GROUP_COUNT_LENGTH, 0.5, 1)
    main_count, side_count = (round(factor * count) for count in defaults.FILTER_GROUP_COUNTS)
    shapelet_count = round(factor * defaults.SHAPELET_GROUP_COUNT)
    kinds = [
        create_filter_kind(main_count, "values")._replace(share=defaults.MAIN_FILTER_SHARE),
        create_filter_kind(side_count, "differences"),
        create_filter_kind(side_count, "envelope"),
        create_filter_kind(side_count, "sums"),
        RecordingKind("shapelets", partial(ShapeletFeatures.fit, group_count=shapelet_count), 1.0),
        _create_summary_kind("quantiles", IntervalQuantiles, defaults.QUANTILE_LEVEL_COUNT),
        _create_summary_kind("spectrum", SpectralFeatures, defaults.SPECTRUM_LEVEL_COUNT),
        _create_summary_kind("log-signatures", WindowedSignatures, defaults.SIGNATURE_LEVEL_COUNT),
    ]
    _, signals = sampler.fit_view(example, "values", keeps_rate=False)
    moments = signals.values.mean(axis=2), signals.values.std(axis=2)
    if max(moment.std(axis=0).max() for moment in moments) > defaults.MIN_PATH_MOMENT_STD:
        kinds.append(create_filter_kind(side_count, "standardized"))
    if signals.durations.std() > defaults.MIN_DURATION_STD:
        kinds.append(create_filter_kind(main_count, "values")._replace(keeps_rate=True))
    if signals.covariates.size:
        kinds.append(RecordingKind(COVARIATES, CovariateFeatures.fit, 1.0))
    return kinds


def create_filter_kind(group_count: int, view: View) -> RecordingKind:
    fit_features = partial(
        FilterBankFeatures.fit,
        group_count=group_count,
        threshold_count=defaults.FILTER_THRESHOLD_COUNT,
    )
    return RecordingKind(FILTER_BANK, fit_features, 1.0, view)


def _create_summary_kind(
    family: str, features_class: type[ChannelSummaries], level_count: int
) -> RecordingKind:
    fit_features = partial(
        features_class.fit, level_count=level_count, max_feature_count=defaults.MAX_SUMMARY_COUNT
    )
    return RecordingKind(family, fit_features, None)
