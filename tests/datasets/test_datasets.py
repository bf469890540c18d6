import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pathlearn import datasets


@pytest.mark.parametrize("hurst", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("length", [2, 9])
def test_fractional_brownian_covariance_matches_the_closed_form(hurst, length):
    paths = datasets.fractional_brownian(40_000, length, hurst=hurst, horizon=2, random_state=0)
    x = np.asarray(paths)[..., 0]
    t = np.linspace(0, 2, length)
    s = t[:, None]
    exponent = 2 * hurst
    expected = (s**exponent + t**exponent - np.abs(s - t) ** exponent) / 2
    assert_allclose(paths.shared_clock(), t)
    assert_allclose(x.T @ x / len(x), expected, atol=0.03 * expected.max())


def test_brownian_moments_match_drift_and_volatility():
    paths = datasets.brownian(
        40_000, 5, 2, drift=[0.1, -0.2], volatility=[0.2, 0.3], horizon=4, random_state=0
    )
    final_values = paths[:, -1]
    assert_allclose(final_values.mean(axis=0), [0.4, -0.8], atol=0.01)
    assert_allclose(final_values.std(axis=0), [0.4, 0.6], atol=0.01)


def test_geometric_brownian_mean_grows_at_the_drift_rate():
    prices = datasets.geometric_brownian(
        40_000, 5, 2, start=50, drift=[0.1, -0.2], volatility=[0.2, 0.3], horizon=4, random_state=0
    )
    assert_array_equal(prices[:, 0], 50)
    assert_allclose(prices[:, -1].mean(axis=0), 50 * np.exp([0.4, -0.8]), rtol=0.01)


def test_random_state_determines_the_paths():
    values = datasets.brownian(3, random_state=1).values
    assert_array_equal(datasets.brownian(3, random_state=1).values, values)
    assert not np.array_equal(datasets.brownian(3, random_state=2).values, values)


def test_paper_experiment_matches_its_definition():
    train, test, targets = datasets.paper_experiment(5_000)
    assert train.shape == (4_000, 100, 1)
    assert test.shape == (1_000, 100, 1)
    assert np.diff(train, axis=1).var() == pytest.approx(1 / 100, rel=0.005)
    t = np.linspace(0, 1, 100)
    _, maxima = targets["running maximum"]
    _, averages = targets["floored average"]
    for sample, x in enumerate(test[:5]):
        assert_allclose(maxima[sample], [x[: k + 1].max() for k in range(100)])
        expected = [0] + [max(x[:k].sum() / 100 / t[k], -0.3) for k in range(1, 100)]
        assert_allclose(averages[sample], expected)


def test_functionals_restart_on_each_ragged_path():
    maxima = datasets.running_maximum([[1, 0, 2], [-3]])
    assert [y.tolist() for y in maxima] == [[1, 1, 2], [-3]]
    first, second = datasets.floored_average([[3, -9, 2], [4, 5]], floor=-1)
    assert_allclose(first, [3, 2, -1])
    assert_allclose(second, [4, 2])


def test_tecator_has_the_published_split_and_first_record():
    X_train, y_train = datasets.load_tecator("train")
    X_test, y_test = datasets.load_tecator("test")
    assert (X_train.shape, y_train.shape) == ((172, 100, 1), (172,))
    assert (X_test.shape, y_test.shape) == ((43, 100, 1), (43,))
    assert y_train[0] == 22.5
    assert X_train[0][0, 0] == 2.61776
    assert_array_equal(X_train.shared_clock()[[0, -1]], [850, 1050])
