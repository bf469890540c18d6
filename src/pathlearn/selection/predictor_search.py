"""The interface of a search that gives the network search one finished candidate."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from pathlearn.features.base import Query
from pathlearn.predictors.base import Predictor
from pathlearn.runtime.arrays import Array
from pathlearn.solvers.base import Task


class SearchResult(NamedTuple):
    predictor: Predictor
    held_out_outputs: Array
    family_shares: dict[str, float]
    solver: str
    is_sufficient: bool = False  # No other search or family is worth its time after it.


class PredictorSearch(ABC):
    @abstractmethod
    def fit_candidates(self, query: Query, task: Task) -> list[SearchResult]:
        """``query`` has the inputs of all rows of ``task``."""
