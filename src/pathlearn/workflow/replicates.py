"""Average the predictions for the replicates of each sample."""

from typing import Any

import numpy as np
import pandas as pd

from pathlearn.errors import InputError


def average_replicates(predictions: Any, ids: Any) -> pd.DataFrame:
    """The mean of the rows of ``predictions`` (samples,) or (samples, columns) for each id.

    It suits ``predict`` of a regressor and ``predict_proba`` of a classifier. The result is indexed
    by the distinct ``ids``, in the order in which they first appear.
    """
    if ids is None or np.shape(ids) != (len(predictions),):
        raise InputError("Averaging replicates needs an id for each sample. Name them with id=.")
    return pd.DataFrame(predictions).groupby(np.asarray(ids), sort=False).mean()
