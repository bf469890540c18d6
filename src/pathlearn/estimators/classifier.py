"""What all classifiers share: class weights, probabilities and the score."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from scipy.special import softmax
from sklearn.base import ClassifierMixin

from pathlearn.errors import InputError
from pathlearn.estimators.outside import OutsideMixin
from pathlearn.predictors.model import FittedModel, TrainingSummary
from pathlearn.preprocessing.class_target import ClassTarget
from pathlearn.preprocessing.encoder import LabeledData
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.rows import Rows
from pathlearn.preprocessing.targets import TargetTransformer
from pathlearn.preprocessing.training_set import InMemoryTrainingSet
from pathlearn.runtime.arrays import Array
from pathlearn.selection.training_data import TrainingData


class PathClassifier[Summary: TrainingSummary](ClassifierMixin, OutsideMixin[Summary]):  # type: ignore[misc]
    """An estimator whose outputs are logits."""

    class_weight: Any
    _is_classifier: ClassVar[bool] = True

    @property
    def classes_(self) -> Array:
        target = self.predictor_.target
        assert isinstance(target, ClassTarget)
        return target.classes

    def predict(self, X: Any) -> Any:
        """The most probable class: shape (samples,) or, when causal, (samples, time) or a list."""
        return self._predict_decoded(X, self.predictor_.target.decode_outputs)

    def predict_proba(self, X: Any) -> Any:
        """The probability of each of ``classes_``, along one more axis than `predict` has."""
        return self._predict_decoded(X, partial(softmax, axis=1))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy over all labeled points together."""
        return self._compute_score(X, y, sample_weight)

    @staticmethod
    def _fit_target(
        y: Any, batch: InputBatch, sample_weight: Any
    ) -> tuple[TargetTransformer, Rows]:
        return ClassTarget.fit(y, batch, sample_weight)

    def _read_training_data(
        self, data: LabeledData, previous: FittedModel[Summary] | None
    ) -> TrainingData:
        """The rows get their classes' weights, and those that then have none are dropped."""
        encoder, training_set = super()._read_training_data(data, previous)
        assert isinstance(encoder.target, ClassTarget)
        chunk = training_set.collect()
        rows, is_unknown = chunk.rows, ~chunk.rows.y.any(axis=1)
        if is_unknown.any():
            sample = rows.sample_indices[is_unknown.argmax()]
            raise InputError(f"y has a new class in sample {sample}. Fit without warm_start.")
        factors = rows.y @ encoder.target.compute_class_weights(rows, self.class_weight)
        chunk = replace(chunk, rows=replace(rows, weights=rows.weights * factors))
        chunk = chunk.select_rows(factors > 0)
        chunk = replace(chunk, folds=chunk.folds.keep_usable_splits())
        return TrainingData(encoder, InMemoryTrainingSet(chunk))
