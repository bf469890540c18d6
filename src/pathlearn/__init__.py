"""Learn maps whose input is a function.

The imports are lazy, so importing the package loads no numerical library.
"""

__version__ = "0.1.0"

lazy from pathlearn import datasets as datasets
lazy from pathlearn import nn as nn
lazy from pathlearn import workflow as workflow
lazy from pathlearn.data.augment import augment as augment
lazy from pathlearn.data.fields import Fields as Fields
lazy from pathlearn.data.inputs import Inputs as Inputs
lazy from pathlearn.data.lazy import Lazy as Lazy
lazy from pathlearn.data.measures import Measures as Measures
lazy from pathlearn.data.measures import Scenarios as Scenarios
lazy from pathlearn.data.paths import Paths as Paths
lazy from pathlearn.estimators.approximation import approximate as approximate
lazy from pathlearn.estimators.conformal import ConformalBands as ConformalBands
lazy from pathlearn.estimators.filter_bank import FilterBankTransformer as FilterBankTransformer
lazy from pathlearn.estimators.gaussian_process import (
    SignatureGPClassifier as SignatureGPClassifier,
)
lazy from pathlearn.estimators.gaussian_process import SignatureGPRegressor as SignatureGPRegressor
lazy from pathlearn.estimators.kernel import SignatureKernel as SignatureKernel
lazy from pathlearn.estimators.linear import SignatureClassifier as SignatureClassifier
lazy from pathlearn.estimators.linear import SignatureRegressor as SignatureRegressor
lazy from pathlearn.estimators.network import FNNClassifier as FNNClassifier
lazy from pathlearn.estimators.network import FNNRegressor as FNNRegressor
lazy from pathlearn.estimators.scorer import WeightedScorer as WeightedScorer
lazy from pathlearn.estimators.transformer import SignatureTransformer as SignatureTransformer
lazy from pathlearn.io.files import read_file as read_file
lazy from pathlearn.io.formats.ts import read_ts as read_ts
lazy from pathlearn.io.frames import read_frame as read_frame
lazy from pathlearn.kernels.mmd import mmd as mmd
lazy from pathlearn.kernels.mmd import mmd_test as mmd_test
lazy from pathlearn.kernels.signature_kernel import signature_kernel as signature_kernel
lazy from pathlearn.report import plot as plot
lazy from pathlearn.selection.time_blocks import TimeBlocks as TimeBlocks
lazy from pathlearn.signatures.algebra import chen_product as chen_product
lazy from pathlearn.signatures.algebra import inverse_signature as inverse_signature
lazy from pathlearn.signatures.algebra import signature_from_log as signature_from_log
lazy from pathlearn.signatures.expectation import BrownianMotion as BrownianMotion
lazy from pathlearn.signatures.expectation import expected_signature as expected_signature
lazy from pathlearn.signatures.functional import SignatureFunctional as SignatureFunctional
lazy from pathlearn.signatures.functional import shuffle_product as shuffle_product
lazy from pathlearn.signatures.labels import signature_labels as signature_labels
lazy from pathlearn.signatures.labels import signature_size as signature_size
lazy from pathlearn.signatures.online import OnlineSignature as OnlineSignature
lazy from pathlearn.signatures.signature import log_signature as log_signature
lazy from pathlearn.signatures.signature import signature as signature
lazy from pathlearn.signatures.windows import dyadic_signature as dyadic_signature
lazy from pathlearn.signatures.windows import expanding_signature as expanding_signature
lazy from pathlearn.signatures.windows import sliding_signature as sliding_signature
lazy from pathlearn.storage.model_file import load as load
lazy from pathlearn.storage.model_file import save as save
lazy from pathlearn.weights.errors import error_profile as error_profile
lazy from pathlearn.weights.errors import rmse as rmse
lazy from pathlearn.weights.errors import sup_error as sup_error
lazy from pathlearn.weights.norms import holder_norm as holder_norm
lazy from pathlearn.weights.norms import p_variation as p_variation
lazy from pathlearn.weights.weight import Weight as Weight
lazy from pathlearn.workflow.backtest import run_backtest as run_backtest

__all__ = [name for name in globals() if not name.startswith("_")]
