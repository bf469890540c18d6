import random
from functools import partial
from itertools import combinations

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from pathlearn import FNNRegressor, Paths, datasets, rmse
from pathlearn.nn import AdditiveFamily, Integral

make_regressor = partial(FNNRegressor, max_steps=200, random_state=0)


class SquaredIntegralFamily(AdditiveFamily):
    def forward(self, batch):
        return batch.integrate(batch.values**2)


class CosineFamily(AdditiveFamily):
    def __init__(self):
        super().__init__()
        self.frequency = torch.nn.Parameter(torch.tensor(1.0))

    def forward(self, batch):
        return batch.integrate(torch.cos(self.frequency * batch.values))


class LookAheadFamily(AdditiveFamily):
    def forward(self, batch):
        return batch.values - batch.values.mean(dim=1, keepdim=True)


@pytest.fixture
def dataset(generate_walks):
    X = generate_walks(400, 10)
    return X, np.sin(2 * X[:, -1, 0]) + X[:, 0, 0]


def integrate_trapezoid(values, causal):
    """Integrate (samples, time) with unit steps: over each prefix if causal, else over all."""
    integrals = values.cumsum(axis=1) - values / 2 - values[:, :1] / 2
    return integrals if causal else integrals[:, -1]


def test_default_network_is_accurate_on_tecator():
    model = FNNRegressor(random_state=0).fit(*datasets.load_tecator("train"))
    X, y = datasets.load_tecator("test")
    assert rmse(y, model.predict(X)) < 0.65


def test_family_search_is_accurate_on_the_running_maximum():
    X_train, X_test, targets = datasets.paper_experiment(2_000)
    y_train, y_test = targets["running maximum"]
    model = make_regressor(causal=True, max_steps=1_000).fit(X_train, y_train)
    assert rmse(y_test, model.predict(X_test)) < 0.05


def test_explicit_width_sets_the_hidden_size_without_a_skip_connection(generate_walks):
    X = generate_walks(700, 20)
    network = make_regressor("integral", 40, causal=True).fit(X, np.abs(X[..., 0])).network_
    assert network.hidden.out_features == 40
    assert network.skip is None


def test_activation_readout_and_solver_are_configurable(dataset):
    X, y = dataset
    configurations = [
        {"activation": torch.sin},
        {"activation": torch.nn.PReLU()},
        {"activation": "tanh", "layers": (8,)},
        {"readout": lambda width, output_count: torch.nn.Linear(width, output_count, bias=False)},
        {"solver": "random"},
        {"solver": "adam", "width": 8, "penalty": 1e-5, "max_steps": 800},
    ]
    predictions = []
    for params in configurations:
        model = make_regressor("integral", **params).fit(X[:300], y[:300])
        assert model.score(X[300:], y[300:]) > 0.8, params
        predictions.append(model.predict(X[300:]))
    # The seed is fixed, so equal predictions would mean that params were ignored.
    for first, second in combinations(predictions, 2):
        assert not np.allclose(first, second)


def test_validation_loss_is_that_of_the_merged_network(dataset):
    X, y = dataset
    splits = [(np.arange(100), np.arange(100, 400))]
    model = make_regressor(solver="adam", cv=splits).fit(X, y)
    expected = rmse(y[100:], model.predict(X[100:])) ** 2 / y.var()
    assert model.validation_loss_ == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("causal", [False, True])
def test_custom_family_combines_with_a_builtin_family(generate_walks, causal):
    X = generate_walks(60, 20)
    y = integrate_trapezoid(X[..., 0] ** 2, causal)
    model = make_regressor(SquaredIntegralFamily() + Integral(), causal=causal)
    assert model.fit(X[:50], y[:50]).score(X[50:], y[50:]) > 0.9999


@pytest.mark.parametrize("causal", [False, True])
def test_family_parameters_are_trained_on_a_copy(generate_walks, causal):
    X = generate_walks(200, 10)
    X = (X - X[:, 0].mean()) / X.std()
    y = integrate_trapezoid(np.cos(1.3 * X[..., 0]), causal)
    family = CosineFamily()
    model = make_regressor(family, causal=causal, max_steps=400).fit(X, y)
    [trained_frequency] = model.network_.family.parameters()
    assert trained_frequency.item() == pytest.approx(1.3, abs=0.1)
    assert family.frequency.item() == 1


def test_family_with_look_ahead_or_wrong_shape_is_rejected(generate_walks):
    with pytest.raises(ValueError, match=r"LookAheadFamily.*causal=True"):
        make_regressor(LookAheadFamily(), causal=True).fit(generate_walks(9), generate_walks(9))
    with pytest.raises(ValueError, match=r"LookAheadFamily.*shape"):
        make_regressor(LookAheadFamily()).fit(generate_walks(9), np.arange(9))


def test_seeded_fit_is_reproducible_and_preserves_global_state(dataset):
    def get_global_state():
        _, numpy_keys, numpy_position, *_ = np.random.get_state()  # noqa: NPY002
        return {
            "numpy": (numpy_keys.tolist(), numpy_position),
            "python": random.getstate(),
            "torch": torch.get_rng_state().tolist(),
            "thread_count": torch.get_num_threads(),
        }

    def fit_predict(seed):
        X, y = dataset
        return make_regressor(random_state=seed, max_steps=20, n_jobs=1).fit(X, y).predict(X)

    initial_state = get_global_state()
    seeded_predictions = fit_predict(1)
    assert_array_equal(fit_predict(1), seeded_predictions)
    assert not np.array_equal(fit_predict(None), seeded_predictions)
    assert get_global_state() == initial_state


def test_warm_start_resumes_training(dataset):
    X, y = dataset
    model = make_regressor("integral", 16, solver="adam", max_steps=15, warm_start=True).fit(X, y)
    initial_shape = model.network_.hidden.weight.shape
    initial_error = rmse(y, model.predict(X))
    model.set_params(max_steps=500).fit(X, y)
    assert model.network_.hidden.weight.shape == initial_shape
    assert rmse(y, model.predict(X)) < 0.7 * initial_error
    # A fit that restarted from new weights would return to initial_error after 15 steps.
    model.set_params(max_steps=15).fit(X, y)
    assert rmse(y, model.predict(X)) < 0.7 * initial_error


def test_keyboard_interrupt_keeps_the_best_weights_and_propagates(dataset):
    def interrupt_training(fraction):
        if 0.4 < fraction < 1:
            raise KeyboardInterrupt

    model = make_regressor("integral", solver="adam", max_steps=400)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*dataset, progress=interrupt_training)
    assert model.interrupted_
    assert model.score(*dataset) > 0.8


def test_learned_density_matches_the_true_density(rng):
    times = np.linspace(10, 14, 101)
    X = 5 * rng.normal(size=(400, 101, 1))
    X[:, [0, -1]] = 0
    y = 100 * np.trapezoid(np.sin(times) * X[..., 0], times)
    model = make_regressor(Integral(size=8), solver="random").fit(Paths(X, times), y)
    positions, values = model.densities(9)["integral"]
    assert_allclose(positions[:, 0], np.linspace(10, 14, 9))
    assert_allclose(values[-1, :, 0] * model.readouts()[-1], 100 * np.sin(positions[:, 0]), atol=2)
    assert model.strengths().argmax() == len(values) - 1


@pytest.mark.parametrize(
    ("params", "pattern"),
    [
        ({"family": "spline"}, "family.*'spline'"),
        ({"family": "expectation"}, "family='expectation'.*Paths"),
        ({"family": "risk"}, "Scenarios"),
        ({"width": 0}, "width"),
        ({"width": 10**9}, "width=1000000000.*limit"),
        ({"activation": torch.square}, "activation.*polynomial"),
        ({"activation": "swish"}, "activation.*'swish'"),
        ({"solver": "random", "layers": (4,)}, 'solver="random".*layers'),
        ({"device": "cuda:99"}, 'device="cpu"'),
    ],
)
def test_invalid_parameters_are_rejected(dataset, params, pattern):
    with pytest.raises(ValueError, match=pattern):
        make_regressor(**params).fit(*dataset)
