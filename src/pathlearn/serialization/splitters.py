"""Splitters in a model file: scikit-learn's from a fixed list, by their arguments."""

import inspect
from dataclasses import dataclass
from typing import Any, Self

from sklearn import model_selection

from pathlearn.runtime.schema import register_kind
from pathlearn.serialization.validation import check_names

_SPLITTER_NAMES = """
    GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut LeaveOneOut LeavePGroupsOut LeavePOut
    PredefinedSplit RepeatedKFold RepeatedStratifiedKFold ShuffleSplit StratifiedGroupKFold
    StratifiedKFold StratifiedShuffleSplit TimeSeriesSplit
"""

SPLITTERS: dict[str, type] = {
    name: getattr(model_selection, name) for name in _SPLITTER_NAMES.split()
}


@dataclass(frozen=True)
class SplitterRecord:
    arguments: dict[str, Any]

    @classmethod
    def from_object(cls, splitter: Any) -> Self:
        return cls.from_state(type(splitter), vars(splitter))

    @classmethod
    def from_state(cls, splitter_class: type, state: dict[str, Any]) -> Self:
        values = state.get("cvargs", {}) | state  # A repeated splitter keeps n_splits in cvargs.
        names = inspect.signature(splitter_class).parameters
        return cls({name: values[name] for name in names if name in values})

    def build(self, cls: type) -> Any:
        """An argument that a later scikit-learn has added keeps its default."""
        check_names(self.arguments, (), optional=inspect.signature(cls).parameters)
        return cls(**self.arguments)


for _name, _class in SPLITTERS.items():
    register_kind(f"sklearn.{_name}", SplitterRecord)(_class)
