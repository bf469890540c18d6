"""From labeled rows to the task of a solver."""

from dataclasses import replace

import numpy as np

from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.rows import Rows
from pathlearn.preprocessing.targets import TargetTransformer
from pathlearn.runtime.arrays import Array
from pathlearn.solvers.base import Task


def create_task(
    rows: Rows, folds: Folds, target: TargetTransformer, center: Array, scale: Array
) -> Task:
    """Standardize the outputs. Any further columns are derivatives of the only output."""
    divisors = np.where(scale > 0, scale, np.inf)
    values = (rows.y[:, : len(center)] - center) / divisors
    y = np.hstack([values, rows.y[:, len(center) :] / divisors[0]])
    return Task(replace(rows, y=y), folds, target.has_logit_outputs, target.has_homogeneous_outputs)
