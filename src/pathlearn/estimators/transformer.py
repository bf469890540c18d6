"""Signatures as features for any scikit-learn pipeline."""

from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from pathlearn.data.augment import augment, get_default_channel_names
from pathlearn.data.checks import check_integer
from pathlearn.data.lazy import as_lazy, is_lazy, map_samples
from pathlearn.data.paths import Paths, TimeOrigin
from pathlearn.errors import InputError
from pathlearn.estimators.state import EstimatorRecord, PreprocessingEstimator
from pathlearn.preprocessing.inputs import get_paths
from pathlearn.preprocessing.preprocessor import InputPreprocessor
from pathlearn.preprocessing.reader import InputReader, InputSummary
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.devices import check_device, prefer_own_device
from pathlearn.runtime.schema import register_kind
from pathlearn.signatures.labels import signature_labels, signature_size
from pathlearn.signatures.power_series import Basis
from pathlearn.signatures.signature import log_signature, signature
from pathlearn.signatures.windows import dyadic_signature


@register_kind("signature_transformer", EstimatorRecord)
class SignatureTransformer(TransformerMixin, PreprocessingEstimator[InputPreprocessor]):  # type: ignore[misc]
    """One row of signature terms for each path, followed by its static covariates.

    It takes paths as the estimators do: ragged, time-stamped and with gaps.

    Parameters
    ----------
    depth : int
    basis : "brackets", "words" or "expanded", optional
        Give log-signatures in this basis.
    levels : int
        Above 1, also take the halves of each path in time, the quarters, and so on.
    add_time, basepoint, lead_lag : bool
        As in `augment`. With ``scale``, the base point is the mean start of the training paths.
    scale : bool
        Remove the units of channels, covariates and time, by constants from the training data.
    time_origin : "auto", "start" or "absolute"
    device : str
        A PyTorch device such as "cuda", for the signatures, unless ``levels > 1``.
        A model that is fitted there also runs on a machine without it.
    n_jobs : int, optional
    """

    def __init__(
        self,
        depth: int = 3,
        *,
        basis: Basis | None = None,
        levels: int = 1,
        add_time: bool = True,
        basepoint: bool = True,
        lead_lag: bool = False,
        scale: bool = True,
        time_origin: TimeOrigin = "auto",
        device: str = "cpu",
        n_jobs: int | None = None,
    ) -> None:
        self.depth = depth
        self.basis = basis
        self.levels = levels
        self.add_time = add_time
        self.basepoint = basepoint
        self.lead_lag = lead_lag
        self.scale = scale
        self.time_origin = time_origin
        self.device = device
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns and the scale of ``X``; ``y`` is ignored."""
        signature_size(1, self.depth, basis=self.basis)  # It checks both arguments.
        check_integer(self.levels, "levels")
        check_device(self.device)
        return self._replace_state(fit_preprocessor(X, self.time_origin, type(self).__name__))

    def transform(self, X: Any) -> Any:
        """Shape (samples, features); float32 stays float32."""
        if is_lazy(X):  # A copy, so that a later fit cannot change what is still to be computed.
            return map_samples(copy(self)._compute_features, X)
        return self._compute_features(X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Labels such as ``S(time,price)``; a window adds its position, such as ``[2/4]``."""
        check_input_features(self, input_features)
        schema = self._get_state().reader.schemas[0]
        channels = schema.channel_names or get_default_channel_names(schema.channel_count)
        point = self._augment_paths(Paths(np.zeros((1, 1, len(channels))), channels=channels))
        labels = signature_labels(point.channels or (), self.depth, basis=self.basis)
        windows = [
            f"[{k + 1}/{2**level}]" for level in range(1, self.levels) for k in range(2**level)
        ]
        names = [label + window for window in ["", *windows] for label in labels]
        return np.array([*names, *get_static_names(self._get_state())], object)

    def get_preprocessor(self) -> InputPreprocessor:
        return self._get_state()

    def _accepts_state(self, state: object) -> bool:
        return isinstance(state, InputPreprocessor)

    @prefer_own_device
    def _compute_features(self, X: Any) -> Array:
        preprocessor = self._get_state()
        matched = preprocessor.reader.match_input(X, type(self).__name__)
        paths = get_paths(preprocessor.transform_matched(matched).inputs)
        paths = preprocessor.scalers[0].standardize(paths) if self.scale else paths
        paths = paths.replace(values=paths.values.astype(matched.samples.values.dtype, copy=False))
        augmented = self._augment_paths(paths)
        if self.levels > 1:
            timed = augmented.replace(times=self._compute_window_times(paths))
            terms = dyadic_signature(
                timed, self.depth, self.levels, basis=self.basis, n_jobs=self.n_jobs
            )
        elif self.basis is None:
            terms = signature(augmented, self.depth, n_jobs=self.n_jobs)
        else:
            terms = log_signature(augmented, self.depth, basis=self.basis, n_jobs=self.n_jobs)
        rows: Array = terms.reshape(len(paths), -1)
        return rows if paths.static is None else np.hstack([rows, paths.static], dtype=rows.dtype)

    def _augment_paths(self, paths: Paths) -> Paths:
        augmented: Paths = augment(
            paths, time=self.add_time, basepoint=self.basepoint, lead_lag=self.lead_lag
        )
        return augmented

    def _compute_window_times(self, paths: Paths) -> Array:
        """Times for the augmented points, so that the windows are those of the given paths."""
        clock = paths.replace(values=paths.clock("start")[:, None], channels=None)
        augmented_clock = augment(clock, lead_lag=self.lead_lag, basepoint=self.basepoint)
        return np.asarray(augmented_clock.values.mean(axis=1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def fit_preprocessor(X: Any, time_origin: TimeOrigin, estimator_name: str) -> InputPreprocessor:
    """A transformer's, for whole paths in memory or in parts."""
    if is_lazy(X):
        parts = as_lazy(X).parts
        reader, _ = InputReader.fit(parts.compute_first(), False, time_origin)
        summary = parts.map(partial(_summarize_part, reader, estimator_name)).reduce_parts()
        return InputPreprocessor.from_summary(reader, summary, detects_novelty=False)
    reader, batch = InputReader.fit(X, False, time_origin)
    if batch.is_single_series:
        raise InputError("X is 1-D. Reshape your data: X[None] is one path.")
    sample_weights = np.ones(len(get_paths(batch.inputs)))
    return InputPreprocessor.from_batch(reader, batch, sample_weights, detects_novelty=False)


def check_input_features(transformer: PreprocessingEstimator[Any], input_features: Any) -> None:
    """The argument of ``get_feature_names_out``."""
    table = transformer.get_preprocessor().reader.table
    if input_features is None:
        return
    expected = (table and table.column_names) or input_features
    if len(input_features) != transformer.n_features_in_ or list(input_features) != list(expected):
        raise InputError("input_features is not equal to feature_names_in_. Leave it out.")


def get_static_names(preprocessor: InputPreprocessor) -> list[str]:
    schema = preprocessor.reader.schemas[0]
    return list(schema.static_names or [f"static{i}" for i in range(schema.static_count)])


def _summarize_part(reader: InputReader, estimator_name: str, X: Any) -> InputSummary:
    matched = reader.match_input(X, estimator_name)
    return reader.summarize_part(
        matched, reader.assign_clock(matched), np.ones(len(matched.inputs))
    )
