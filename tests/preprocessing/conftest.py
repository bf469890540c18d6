from functools import partial

import numpy as np
import pytest

from pathlearn import FNNRegressor, SignatureGPRegressor, SignatureRegressor

REGRESSORS = {
    "network": partial(FNNRegressor, solver="random", random_state=0),
    "linear": SignatureRegressor,
    "process": SignatureGPRegressor,
}


@pytest.fixture(params=REGRESSORS)
def create_regressor(request):
    return REGRESSORS[request.param]


@pytest.fixture
def generate_spectra(rng):
    """Mixtures of three peaks on a sloping baseline, and the amount of the first."""

    def generate_mixtures(count, positions):
        amounts = rng.uniform(0.5, 1.5, (count, 3))
        peaks = np.exp(-0.5 * ((positions - np.array([[1130], [1210], [1720]])) / 25) ** 2)
        noise = 0.003 * rng.normal(size=(count, len(positions)))
        return (amounts @ peaks + positions / 4000 + noise)[..., None], amounts[:, 0]

    return generate_mixtures
