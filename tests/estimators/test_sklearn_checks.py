import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from pathlearn import (
    FilterBankTransformer,
    FNNClassifier,
    FNNRegressor,
    SignatureClassifier,
    SignatureGPClassifier,
    SignatureGPRegressor,
    SignatureRegressor,
    SignatureTransformer,
)


def get_expected_failures(estimator):
    if isinstance(estimator, (SignatureRegressor, SignatureTransformer, FilterBankTransformer)):
        return {}
    reason = "Knots, random layers and the likelihood treat a repeated sample as a distinct one."
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@parametrize_with_checks(
    [
        SignatureRegressor(),
        SignatureTransformer(),
        FilterBankTransformer(2),
        FNNRegressor(max_steps=10),
        FNNClassifier(max_steps=10),
        SignatureGPRegressor(),
        SignatureGPClassifier(),
        SignatureClassifier(),
    ],
    expected_failed_checks=get_expected_failures,
)
def test_estimator_passes_sklearn_check(estimator, check):
    check(estimator)
