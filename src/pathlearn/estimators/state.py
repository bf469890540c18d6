"""An estimator whose fitted state is one frozen object, and how such an estimator is stored."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pathlearn.data.paths import TimeOrigin
from pathlearn.errors import InputError
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.preprocessor import InputPreprocessor
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import SchemaError
from pathlearn.serialization.validation import check_names

_ROUTED_METHODS = ("fit", "partial_fit", "predict", "predict_proba", "score", "transform")


class FrozenStateEstimator[State](BaseEstimator):  # type: ignore[misc]
    """A fit replaces the state only when it is complete, so a failed one leaves the last whole."""

    _state: State | None = None

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def _get_state(self) -> State:
        if self._state is None:
            check_is_fitted(self)  # It raises scikit-learn's error.
        assert self._state is not None
        return self._state

    def _replace_state(self, state: State) -> Self:
        """Also drop what `approximate` or a command noted about the earlier fit."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._state = state
        return self

    def _accepts_state(self, state: object) -> bool:
        """Whether a loaded ``state`` is one that this class's ``fit`` could have made."""
        raise NotImplementedError


class PreprocessingEstimator[State](FrozenStateEstimator[State]):
    """Holds new input to the columns, clock and scale of its training input."""

    causal: bool = False
    time_origin: TimeOrigin

    @property
    def n_features_in_(self) -> int:
        reader = self.get_preprocessor().reader
        return reader.table.column_count if reader.table else reader.schemas[0].channel_count

    @property
    def feature_names_in_(self) -> Array:
        table = self.get_preprocessor().reader.table
        if table is None or table.column_names is None:
            raise AttributeError("feature_names_in_ needs a fit on a table with named columns.")
        return np.array(table.column_names, dtype=object)

    def get_preprocessor(self) -> InputPreprocessor:
        """The fitted rules for reading input: its columns, clock and scale."""
        raise NotImplementedError

    def _transform_input(self, X: Any) -> InputBatch:
        self._check_causal_unchanged()
        return self.get_preprocessor().transform(X, type(self).__name__)

    def _check_causal_unchanged(self) -> None:
        if self.causal != self.get_preprocessor().causal:
            raise InputError("causal was changed after fitting. Fit again, without warm_start.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags


@dataclass(frozen=True)
class EstimatorRecord:
    parameters: dict[str, Any]
    state: Any
    metadata_requests: dict[str, dict[str, bool | str]]  # From set_fit_request and the like.
    attributes: dict[str, Any]  # Any others that were set on the instance.

    @classmethod
    def from_object(cls, estimator: FrozenStateEstimator[Any]) -> Self:
        parameters = estimator.get_params(deep=False)
        excluded = {*parameters, "_state", "_metadata_request"}
        attributes = {
            name: value for name, value in vars(estimator).items() if name not in excluded
        }
        requests = {}
        if "_metadata_request" in vars(estimator):
            routing = estimator.get_metadata_routing()
            requests = filter_requests(
                {name: getattr(routing, name).requests for name in _ROUTED_METHODS}
            )
        return cls(parameters, estimator._state, requests, attributes)

    def build(self, cls: type[FrozenStateEstimator[Any]]) -> FrozenStateEstimator[Any]:
        check_names(self.parameters, cls._get_param_names())
        estimator = cls(**self.parameters)
        if self.state is not None:
            if not estimator._accepts_state(self.state):
                raise SchemaError(f"the field 'state' is not that of a {cls.__name__}")
            estimator._state = self.state
        for name, value in self.attributes.items():
            if hasattr(cls, name) or name in self.parameters or name == "_metadata_request":
                raise SchemaError(f"the attribute {name!r} is reserved")
            setattr(estimator, name, value)
        check_names(self.metadata_requests, (), optional=_ROUTED_METHODS)
        with config_context(enable_metadata_routing=True):
            for method, requests in self.metadata_requests.items():
                getattr(estimator, f"set_{method}_request")(**requests)
        return estimator


def filter_requests(requests: dict[str, dict[str, Any]]) -> dict[str, dict[str, bool | str]]:
    """The metadata requests of each method, less those that are unset."""
    return {
        method: {name: alias for name, alias in aliases.items() if alias is not None}
        for method, aliases in requests.items()
        if any(alias is not None for alias in aliases.values())
    }
