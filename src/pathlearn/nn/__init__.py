"""PyTorch modules: additive families and the functional input network."""

from pathlearn.nn.batch import Batch, collate
from pathlearn.nn.cells import Cells
from pathlearn.nn.extremes import Extremes
from pathlearn.nn.family import AdditiveFamily, Covariates, Expectation, OnInput, Sum
from pathlearn.nn.integral import Integral
from pathlearn.nn.local import Local
from pathlearn.nn.losses import KernelScore, MMDLoss
from pathlearn.nn.memory import Memory
from pathlearn.nn.network import FunctionalNetwork
from pathlearn.nn.occupation import Occupation
from pathlearn.nn.risk import RiskMeasure
from pathlearn.nn.signature import Signature

__all__ = [
    "AdditiveFamily",
    "Batch",
    "Cells",
    "Covariates",
    "Expectation",
    "Extremes",
    "FunctionalNetwork",
    "Integral",
    "KernelScore",
    "Local",
    "MMDLoss",
    "Memory",
    "Occupation",
    "OnInput",
    "RiskMeasure",
    "Signature",
    "Sum",
    "collate",
]
