"""What all supervised estimators share: the way from ``fit`` and ``predict`` to the pipeline."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
lazy import pandas as pd

from pathlearn.data.checks import check_choice, check_integer
from pathlearn.data.lazy import as_lazy, is_lazy, map_samples
from pathlearn.estimators.state import PreprocessingEstimator
from pathlearn.features.base import Query
from pathlearn.predictors.model import FittedModel, TrainingSummary, create_query
from pathlearn.preprocessing.encoder import EncoderSettings, LabeledData
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.preprocessor import InputPreprocessor
from pathlearn.preprocessing.rows import Rows
from pathlearn.preprocessing.targets import TargetTransformer
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.devices import prefer_own_device, use_device
from pathlearn.runtime.threads import resolve_thread_count
from pathlearn.selection.baselines import select_present_value, subtract_present_value
from pathlearn.selection.progress import Progress, ignore_progress
from pathlearn.selection.splitter import Splitter
from pathlearn.selection.training_data import TrainingData, read_training_data
from pathlearn.weights.weight import Weight
lazy from pathlearn.estimators.importance import compute_permutation_importance


class PathEstimator[Summary: TrainingSummary](PreprocessingEstimator[FittedModel[Summary]], ABC):
    """An estimator whose input is a function. A subclass chooses the features and the solver."""

    weight: Weight | None
    horizon: int | None
    n_jobs: int | None
    device: str = "cpu"
    cv: Any = None
    _summary_class: ClassVar[type[TrainingSummary]]
    _is_classifier: ClassVar[bool]

    @staticmethod
    @abstractmethod
    def _fit_target(
        y: Any, batch: InputBatch, sample_weight: Any
    ) -> tuple[TargetTransformer, Rows]: ...

    @abstractmethod
    def _fit_model(self, data: TrainingData, progress: Progress) -> FittedModel[Summary]: ...

    @property
    def predictor_(self) -> FittedModel[Summary]:
        """The whole fitted state, which is frozen."""
        return self._get_state()

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : Paths, array (samples, time, channels) or (samples, time), or list of arrays
            NaN marks a gap. Networks also take `Measures`, `Fields`, `Scenarios` and `Inputs`.
            Regressors stream a Dask array, `Lazy` paths or a large memory map, part by part.
        y : array (samples,) or (samples, targets)
            When causal, (samples, time) or (samples, time, targets), or a list with an array for
            each path. NaN means "no label here". A pandas index that is named, or is text, and
            holds the ids of ``X`` pairs by id; any other pairs by position.
        sample_weight : array (samples,), optional
            When causal it may instead have a value at each point.
        groups : array (samples,), optional
            Samples of one group stay together in internal validation.
        progress : callable, optional
            Called now and then with the fraction of the work that is done.
        """
        progress = progress or ignore_progress
        previous = self._get_warm_start_model()
        data = self._read_training_data(
            LabeledData(X, y, sample_weight, groups).pair_by_id(), previous
        )
        present_value = previous.present_value if previous else None
        if previous is None and self._may_add_present_value():
            present_value = select_present_value(data)
        with use_device(self.device):
            model = self._fit_model(subtract_present_value(data, present_value), progress)
        model = replace(model, present_value=present_value)
        if previous is None:
            self._replace_state(model)
        else:
            self._state = model
        if self._was_interrupted():
            raise KeyboardInterrupt  # Or a loop around the fit would go on, and score this model.
        progress(1.0)
        return self

    def _was_interrupted(self) -> bool:
        """Whether the fit caught Ctrl-C in order to keep its best state."""
        return False

    @prefer_own_device
    def compute_importance(
        self,
        X: Any,
        y: Any,
        *,
        interval_count: int = 20,
        repeat_count: int = 3,
        random_state: Any = 0,
    ) -> pd.DataFrame:
        """How much the error on ``X`` and ``y`` grows when a part of the input is another sample's.

        The parts are each channel, each covariate and, for several paths, each interval of time or
        wavelength. The exchanged piece of a path is shifted to meet its neighbors, so an interval
        counts for its shape, and the overall level only in its channel. One series exchanges with
        itself at another time. Parts that repeat each other share their importance. Use data that
        the model has not seen; up to about 1,000 samples are taken.

        Returns
        -------
        data frame, with a row for each part and target
            "kind" is "channel", "covariate" or "interval". An interval's "start" and "stop" are in
            the units of the times: days for dates, and indices without times. "importance" is the
            increase in the RMSE, in the target's units, or in the log loss. "std" is its standard
            deviation over the ``repeat_count`` permutations.
        """
        self._check_causal_unchanged()
        return compute_permutation_importance(
            self.predictor_,
            X,
            LabeledData(X, y).pair_by_id().y,
            check_integer(interval_count, "interval_count"),
            check_integer(repeat_count, "repeat_count"),
            np.random.default_rng(random_state),
            resolve_thread_count(self.n_jobs),
        )

    def _create_splitter(self) -> Splitter:
        return Splitter(self.causal, self._is_classifier, self.cv, self.horizon)

    def _may_add_present_value(self) -> bool:
        """False if the arguments fix the model's formula."""
        return False

    def _get_warm_start_model(self) -> FittedModel[Summary] | None:
        """The model that ``fit`` continues from, if any."""
        return None

    def _read_training_data(
        self, data: LabeledData, previous: FittedModel[Summary] | None
    ) -> TrainingData:
        if previous is not None:
            self._check_causal_unchanged()
        settings, splitter = self._create_encoder_settings(), self._create_splitter()
        return read_training_data(data, settings, splitter, previous.encoder if previous else None)

    def _create_encoder_settings(self) -> EncoderSettings:
        check_choice(self.causal, "causal", (True, False))
        return EncoderSettings(
            fit_target=self._fit_target,
            causal=bool(self.causal),
            time_origin=self.time_origin,
            weight=self.weight,
            n_jobs=self.n_jobs,
            estimator_name=type(self).__name__,
        )

    def get_preprocessor(self) -> InputPreprocessor:
        return self.predictor_.preprocessor

    def _accepts_state(self, state: object) -> bool:
        return (
            isinstance(state, FittedModel)
            and isinstance(state.summary, self._summary_class)
            and state.target.has_logit_outputs == self._is_classifier
        )

    def _create_query(self, X: Any) -> tuple[InputBatch, Query]:
        batch = self._transform_input(X)
        return batch, create_query(batch, self.n_jobs)

    @prefer_own_device
    def _predict_decoded(self, X: Any, decode: Callable[[Array], Any]) -> Any:
        """``decode`` of the outputs at every sample or point, shaped like ``y``."""
        if is_lazy(X):
            return self._map_lazily(PathEstimator._predict_decoded, X, decode=decode)
        batch, query = self._create_query(X)
        return batch.shape_rows(decode(self.predictor_.predict_outputs(query)))

    def _map_lazily(self, method: Callable[..., Any], X: Any, **options: Any) -> Any:
        """On a copy, so that a later fit cannot change what is still to be computed."""
        return map_samples(partial(method, copy(self), **options), X)

    def _compute_score(self, X: Any, y: Any, sample_weight: Any) -> float:
        X, y, sample_weight, _ = LabeledData(X, y, sample_weight).pair_by_id()
        if not is_lazy(X):
            return self.predictor_.target.compute_score(*self._predict_labeled(X, y, sample_weight))
        samples = as_lazy(X)
        labels, weights = samples.aligned(y, "y"), samples.aligned(sample_weight, "sample_weight")
        rows, outputs = zip(*samples.parts.map(self._predict_labeled, labels, weights), strict=True)
        return self.predictor_.target.compute_score(Rows.concatenate(rows), np.concatenate(outputs))

    @prefer_own_device
    def _predict_labeled(self, X: Any, y: Any, sample_weight: Any) -> tuple[Rows, Array]:
        batch, query = self._create_query(X)
        rows = self.predictor_.target.encode_rows(y, batch, sample_weight)
        labeled_query = Query(query.inputs, rows.point_indices, query.thread_count)
        return rows, self.predictor_.predict_outputs(labeled_query)
