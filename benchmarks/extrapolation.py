"""Errors beyond the training range, `approximate`, and the coverage of conformal bands.

Usage: extrapolation.py [IMAGE_FILE]
"""

import sys
import time
import warnings

import numpy as np
from matplotlib.figure import Figure
from tables import format_duration, format_number, print_header, print_paragraph, print_row

import pathlearn
from pathlearn import FNNRegressor, Paths, SignatureRegressor, Weight, datasets, plot, rmse

VOLATILITIES = [1, 1.5, 2, 3, 5]


def compute_value_times_integral(X):
    """Return x(t) times the trapezoidal integral of x over [0, t], for 100 points on [0, 1]."""
    x = X[..., 0]
    return x * (x.cumsum(axis=1) - x / 2) / 99


def compute_tanh_running_maximum(X):
    return np.tanh(datasets.running_maximum(X))


def compute_maximum(X):
    return X[..., 0].max(axis=1)


def sample_paths(path_count, rng):
    return datasets.brownian(path_count, random_state=rng)


def benchmark_extrapolation(ax):
    X_train = datasets.paper_experiment().train
    test_sets = {
        volatility: datasets.brownian(5_000, volatility=volatility * 0.99**0.5, random_state=1)
        for volatility in VOLATILITIES
    }
    models = {
        "signature": SignatureRegressor(7, causal=True),
        "network": FNNRegressor(causal=True, random_state=0),
        "pure polynomial": SignatureRegressor(7, causal=True, extrapolation="none"),
    }
    targets = {
        "running maximum": (datasets.running_maximum, ["signature", "network", "pure polynomial"]),
        "tanh of it": (compute_tanh_running_maximum, ["signature", "network"]),
        "x(t) times its integral": (compute_value_times_integral, ["signature"]),
    }
    print_header("Target", "Model", "Extrapolation", *VOLATILITIES)
    for target_name, (compute_target, model_names) in targets.items():
        for model_name in model_names:
            model = models[model_name].fit(X_train, compute_target(X_train))
            errors = [rmse(compute_target(X), model.predict(X)) for X in test_sets.values()]
            print_row(target_name, model_name, model.extrapolation_, *map(format_number, errors))
            if target_name == "running maximum":
                ax.semilogy(VOLATILITIES, errors, "o-", label=model_name)
    target_std = compute_value_times_integral(test_sets[3]).std()
    print_paragraph(f"At volatility 3 the last target's own size is {target_std:.2g}.")
    ax.set(xlabel="volatility, trained at 1", ylabel="RMSE", title="Running maximum")
    ax.legend()


def benchmark_network_approximation():
    start = time.perf_counter()
    model = pathlearn.approximate(
        compute_maximum, sample_paths, weight=Weight(), tol=0.3, random_state=0
    )
    seconds = time.perf_counter() - start
    rng = np.random.default_rng(1)
    values = np.asarray(sample_paths(10_000, rng)) * rng.uniform(0.5, 4, (10_000, 1, 1))
    X = Paths(values, np.linspace(0, 1, 100))
    error = pathlearn.sup_error(compute_maximum(X), model.predict(X), Weight()(X))
    print_paragraph(
        f"`approximate` on the maximum, with `tol=0.3`, takes {format_duration(seconds)}. Its "
        f"weighted sup error is {error:.2f} on 10,000 fresh paths\nat 0.5 to 4 times the "
        f"volatility. Its own search reports `error_` {model.error_:.2f}, and `converged_` "
        f"{model.converged_}."
    )


def benchmark_linear_approximation(ax):
    """Plot a linear model's convergence: a network's error is almost constant in its width here."""
    model = pathlearn.approximate(
        compute_maximum,
        sample_paths,
        estimator=SignatureRegressor(),
        weight=Weight(),
        tol=0.3,
        budget=500_000,
        random_state=0,
    )
    first_round = model.rounds_[0]
    last_round = model.rounds_[-1]
    print_paragraph(
        f"With a linear model, `error_` goes from {first_round['error']:.2f} at depth "
        f"{first_round['size']} to {last_round['error']:.2f} at depth {last_round['size']}."
    )
    plot.convergence(model, ax).set(title="approximate", xlabel="depth of the signature")


def benchmark_band_coverage(ax):
    X_test = datasets.brownian(20_000, random_state=99)
    y_test = datasets.running_maximum(X_test)
    top_decile_indices = Weight().log(X_test).argsort()[-2_000:]
    print_header("95% bands, 8 training sets", "Whole paths covered", "In the top tenth by psi")
    for path_count in (2_000, 10_000):
        coverages = []
        for seed in range(8):
            X_train = datasets.brownian(path_count, random_state=seed)
            model = pathlearn.ConformalBands(SignatureRegressor(5, causal=True))
            model.fit(X_train, datasets.running_maximum(X_train))
            lower, upper = model.predict_interval(X_test)
            is_covered = ((lower <= y_test) & (y_test <= upper)).all(axis=1)
            coverages.append([is_covered.mean(), is_covered[top_decile_indices].mean()])
        cells = [f"{min(column):.1%} to {max(column):.1%}" for column in np.transpose(coverages)]
        print_row(f"{path_count:,} paths", *cells)
    plot.bands(X_test, y_test, model.predict(X_test), lower, upper, top_decile_indices[-50], ax)
    ax.set(title="A 95% band")


def main():
    # The output reports `converged_`, which makes the warning redundant.
    warnings.filterwarnings("ignore", "After .* evaluations")
    figure = Figure((12, 3.4), layout="constrained")
    extrapolation_ax, convergence_ax, band_ax = figure.subplots(1, 3)
    benchmark_extrapolation(extrapolation_ax)
    benchmark_network_approximation()
    benchmark_linear_approximation(convergence_ax)
    benchmark_band_coverage(band_ax)
    for image_file in sys.argv[1:]:
        figure.savefig(image_file, dpi=90)


if __name__ == "__main__":
    main()
