"""What a comparator keeps of its training."""

from typing import Any

from pathlearn.predictors.model import FittedModel, TrainingSummary
from pathlearn.runtime.schema import define_part


@define_part("comparator_summary")
class ComparatorSummary(TrainingSummary):
    method: str

    def check_model(self, model: FittedModel[Any]) -> None:
        """Any ensemble will do."""
