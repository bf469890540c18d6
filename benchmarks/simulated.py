"""Default networks on simulated problems with known solutions.

Usage: simulated.py [operator risk entropy derivatives delta]
"""

import sys

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm
from tables import format_duration, print_header, print_row
from timing import measure_time

from pathlearn import FNNRegressor, Measures, Paths, Scenarios, datasets, rmse


def print_result(label, score, seconds):
    print_row(label, f"{score:.4f}" if score > 0.9 else f"{score:.2g}", format_duration(seconds))


def compute_relative_error(y_true, y_pred):
    return np.linalg.norm(y_true - y_pred) / np.linalg.norm(y_true)


def generate_antiderivative_dataset(function_count, point_count, seed):
    """Return Gaussian random functions with length scale 0.2, and their antiderivatives.

    The functions do not depend on ``point_count``, which only sets the grid on [0, 1].
    """
    rng = np.random.default_rng(seed)
    frequencies = rng.normal(size=(function_count, 1, 64)) / 0.2
    phases = rng.uniform(0, 2 * np.pi, size=frequencies.shape)
    times = np.linspace(0, 1, point_count)
    angles = frequencies * times[:, None] + phases
    modes = np.cos(angles)
    integrated_modes = (np.sin(angles) - np.sin(phases)) / frequencies
    X = Paths(modes.sum(axis=2, keepdims=True) / 32**0.5, times)
    y = Paths(integrated_modes.sum(axis=2, keepdims=True) / 32**0.5, times)
    return X, y


def benchmark_operator():
    model = FNNRegressor(random_state=0)
    seconds = measure_time(model.fit, *generate_antiderivative_dataset(1_000, 100, seed=0))
    for point_count in (37, 100, 400):
        X, y = generate_antiderivative_dataset(500, point_count, seed=1)
        y_pred = model.predict(X, times=np.linspace(0, 1, point_count))
        error = compute_relative_error(y.values, y_pred.values)
        print_result(f"Antiderivative on {point_count} points, relative L2 error", error, seconds)


def benchmark_risk():
    rng = np.random.default_rng(0)
    prices = np.exp(0.2 * rng.normal(size=1_000) - 0.02)
    call_payoffs = np.maximum(prices - np.array([[0.9], [1.0], [1.1], [1.2]]), 0)
    put_payoffs = np.maximum(np.array([[0.8], [0.9], [1.0], [1.1]]) - prices, 0)
    payoffs = np.vstack([call_payoffs, put_payoffs])
    gains = rng.normal(size=(5_000, 8)) @ (payoffs - payoffs.mean(axis=1, keepdims=True))
    targets = {
        "Expected shortfall (5%)": -np.sort(gains, axis=1)[:, :50].mean(axis=1),
        "Entropic risk": logsumexp(-2 * gains, axis=1, b=1 / 1_000) / 2,
    }
    X = Scenarios(gains)
    for target_name, y in targets.items():
        for family in ("auto", "risk"):
            model = FNNRegressor(family, random_state=0)
            seconds = measure_time(model.fit, X[:4_000], y[:4_000])
            score = model.score(X[4_000:], y[4_000:])
            print_result(f'{target_name}, `family="{family}"`, r²', score, seconds)


def sample_gaussian_mixture(dimension, rng):
    """Return 500 to 1,499 points of a random mixture, and its Monte Carlo entropy."""
    means = rng.uniform(-3, 3, (3, dimension))
    scales = rng.uniform(0.2, 1.5, (3, 1))
    mixture_weights = rng.dirichlet([2, 2, 2])
    components = rng.choice(3, 20_000, p=mixture_weights)
    points = means[components] + scales[components] * rng.normal(size=(20_000, dimension))
    log_densities = norm.logpdf(points[:, None], means, scales).sum(axis=2)
    entropy = -logsumexp(log_densities, axis=1, b=mixture_weights).mean()
    return points[: rng.integers(500, 1_500)], entropy


def benchmark_entropy():
    rng = np.random.default_rng(0)
    for dimension in (1, 2):
        samples = [sample_gaussian_mixture(dimension, rng) for _ in range(2_500)]
        X = Measures([points for points, _ in samples])
        y = [entropy for _, entropy in samples]
        model = FNNRegressor(random_state=0)
        seconds = measure_time(model.fit, X[:2_000], y[:2_000])
        score = model.score(X[2_000:], y[2_000:])
        print_result(f"Entropy of a {dimension}-D Gaussian mixture, r²", score, seconds)


def generate_brownian_integrals(path_count, seed):
    """Return Brownian paths, their values x(t), and the trapezoidal integrals of x over [0, t]."""
    X = datasets.brownian(path_count, random_state=seed)
    x = np.asarray(X)[..., 0]
    return X, x, (x.cumsum(axis=1) - x / 2) / 99


def benchmark_derivatives():
    X, x, integral = generate_brownian_integrals(5_000, seed=0)
    model = FNNRegressor(causal=True, random_state=0)
    seconds = measure_time(model.fit, X, x * integral)
    X, x, integral = generate_brownian_integrals(1_000, seed=1)
    vertical_error = compute_relative_error(integral, model.vertical_derivative(X)[..., 0])
    horizontal_error = compute_relative_error(x**2, model.horizontal_derivative(X))
    print_result("Vertical derivative, relative RMSE", vertical_error, seconds)
    print_result("Horizontal derivative, relative RMSE", horizontal_error, seconds)


def benchmark_delta():
    X_train = datasets.geometric_brownian(50_000, 51, random_state=0)
    payoffs = np.maximum(np.asarray(X_train)[:, -1] - 1, 0).repeat(51, axis=1)
    model = FNNRegressor(causal=True, random_state=0)
    seconds = measure_time(model.fit, X_train, payoffs)
    X_test = datasets.geometric_brownian(2_000, 51, random_state=1)
    remaining_std = 0.2 * np.sqrt(1 - np.linspace(0, 0.9, 46))
    log_prices = np.log(np.asarray(X_test)[:, :46, 0])
    expected_delta = norm.cdf(log_prices / remaining_std + remaining_std / 2)
    error = rmse(expected_delta, model.vertical_derivative(X_test)[:, :46, 0])
    print_result("Black-Scholes delta, RMSE", error, seconds)


BENCHMARKS = {
    "operator": benchmark_operator,
    "risk": benchmark_risk,
    "entropy": benchmark_entropy,
    "derivatives": benchmark_derivatives,
    "delta": benchmark_delta,
}


def main():
    # Warm-up: loads PyTorch's lazy modules.
    FNNRegressor(max_steps=1).fit(*datasets.load_tecator())
    print_header("Task", "Result", "Fit")
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()


if __name__ == "__main__":
    main()
