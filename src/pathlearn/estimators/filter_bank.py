"""The filter bank as features for any scikit-learn pipeline."""

from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from pathlearn.data.checks import check_integer
from pathlearn.data.lazy import as_lazy, is_lazy, map_samples
from pathlearn.data.paths import TimeOrigin
from pathlearn.estimators.state import EstimatorRecord, PreprocessingEstimator
from pathlearn.estimators.transformer import (
    check_input_features,
    fit_preprocessor,
    get_static_names,
)
from pathlearn.features.recordings.filter_bank import FilterBankFeatures
from pathlearn.features.recordings.filter_kernel import GROUP_SIZE, RANK_POOLS, THRESHOLD_POOLS
from pathlearn.features.recordings.sampler import RecordingSampler, View
from pathlearn.predictors.model import create_query
from pathlearn.preprocessing.inputs import get_paths
from pathlearn.preprocessing.preprocessor import InputPreprocessor, get_column_counts
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import check_equal, define_part, register_kind
from pathlearn.selection.example import select_example

_VIEWS: tuple[View, ...] = ("values", "differences", "envelope")


@define_part("filter_bank_state")
class FilterBankState:
    preprocessor: InputPreprocessor
    feature_maps: tuple[FilterBankFeatures, ...]

    def check_fields(self) -> None:
        expected = get_column_counts(self.preprocessor.scalers)
        for feature_map in self.feature_maps:
            check_equal("the column counts", get_column_counts(feature_map.input_scalers), expected)


@register_kind("filter_bank_transformer", EstimatorRecord)
class FilterBankTransformer(TransformerMixin, PreprocessingEstimator[FilterBankState]):  # type: ignore[misc]
    """One row of pooled filter responses for each path, followed by its standardized covariates.

    A filter's response is ``r(t) = sum_k w[k] * x(t + k * dilation)``, for nine taps ``w`` from
    {-1, 2} and a random mixture ``x`` of channels. Each of its thresholds ``b`` gives the share of
    points with ``r > b``, the mean of ``max(r - b, 0)``, those points' mean distance from the end,
    their longest run and the number of runs. Each filter also gives how often it is the largest and
    the smallest of its group of eight. All are relative to the path's length.

    It takes paths as the estimators do: ragged, time-stamped and with gaps. Each is resampled to
    the median length in training. Standardize the features before a linear model.

    Parameters
    ----------
    group_count : int
        Groups of filters for each of three views: the values, their differences and their envelope.
    threshold_count : int
        For each filter. They are its responses at random points of the training paths.
    time_origin : "auto", "start" or "absolute"
    n_jobs : int, optional
    random_state : int, optional
    """

    def __init__(
        self,
        group_count: int = 32,
        *,
        threshold_count: int = 4,
        time_origin: TimeOrigin = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.group_count = group_count
        self.threshold_count = threshold_count
        self.time_origin = time_origin
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns and the scale of ``X``, and draw the filters; ``y`` is ignored."""
        fit_view = partial(
            FilterBankFeatures.fit,
            rng=np.random.default_rng(self.random_state),
            group_count=check_integer(self.group_count, "group_count"),
            threshold_count=check_integer(self.threshold_count, "threshold_count"),
        )
        preprocessor = fit_preprocessor(X, self.time_origin, type(self).__name__)
        X = as_lazy(X).parts.compute_first() if is_lazy(X) else X
        batch = preprocessor.reader.assign_clock(preprocessor.reader.match_input(X))
        example = select_example(preprocessor.transform_clocked(batch, warn=False).inputs)
        sampler = RecordingSampler.from_example(example, preprocessor.scalers, 0)
        feature_maps = tuple(
            fit_view(*sampler.fit_view(example, view, keeps_rate=False)) for view in _VIEWS
        )
        return self._replace_state(FilterBankState(preprocessor, feature_maps))

    def transform(self, X: Any) -> Any:
        """Float32: (samples, 24 * group_count * (2 + 5 * threshold_count) + covariates)."""
        if is_lazy(X):  # A copy, so that a later fit cannot change what is still to be computed.
            return map_samples(copy(self)._compute_features, X)
        return self._compute_features(X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Labels such as ``differences/12/share3``: the view, filter, pool and threshold."""
        state = self._get_state()
        check_input_features(self, input_features)
        names = []
        for feature_map in state.feature_maps:
            group_count, threshold_count, _ = feature_map.bank.thresholds.shape
            pools = [f"{pool}{k}" for k in range(threshold_count) for pool in THRESHOLD_POOLS]
            names += [
                f"{feature_map.sampler.view}/{group * GROUP_SIZE + lane}/{pool}"
                for group in range(group_count)
                for pool in (*RANK_POOLS, *pools)
                for lane in range(GROUP_SIZE)
            ]
        return np.array([*names, *get_static_names(state.preprocessor)], object)

    def get_preprocessor(self) -> InputPreprocessor:
        return self._get_state().preprocessor

    def _accepts_state(self, state: object) -> bool:
        return isinstance(state, FilterBankState)

    def _compute_features(self, X: Any) -> Array:
        state, batch = self._get_state(), self._transform_input(X)
        query = create_query(batch, self.n_jobs)
        tables = [part.compute_features(query, np.float32) for part in state.feature_maps]
        if (static := get_paths(batch.inputs).static) is not None:
            tables.append(state.preprocessor.scalers[0].standardize_static(static))
        return np.hstack(tables, dtype=np.float32)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
