"""Learn the antiderivative operator, against DeepXDE's DeepONet with layers of 40 neurons."""

import os
import sys
from contextlib import redirect_stdout

import numpy as np
from simulated import compute_relative_error, generate_antiderivative_dataset
from tables import format_duration, print_header, print_row
from timing import measure_time

# DeepXDE reads DDE_BACKEND and prints to stdout when it loads.
lazy import deepxde

from pathlearn import FNNRegressor


def measure_network(train_set, test_set):
    """Return the relative L2 test error, and the fit time in seconds."""
    X_test, y_test = test_set
    model = FNNRegressor(random_state=0)
    model.fit(*train_set)  # Warm-up: loads PyTorch's lazy modules.
    seconds = measure_time(model.fit, *train_set)
    return compute_relative_error(y_test.values, model.predict(X_test).values), seconds


def measure_deeponet(train_set, test_set):
    """Return the relative L2 test error, and the fit time in seconds."""
    os.environ["DDE_BACKEND"] = "pytorch"
    grid = np.linspace(0, 1, 100, dtype=np.float32)[:, None]
    X_train, y_train, X_test, y_test = (
        np.asarray(paths, np.float32)[..., 0] for paths in (*train_set, *test_set)
    )
    # DeepXDE evaluates its test set during training, so it gets the training set twice.
    data = deepxde.data.TripleCartesianProd((X_train, grid), y_train, (X_train, grid), y_train)
    network = deepxde.nn.DeepONetCartesianProd([100, 40, 40], [1, 40, 40], "relu", "Glorot normal")
    model = deepxde.Model(data, network)
    model.compile("adam", lr=1e-3, verbose=0)
    seconds = measure_time(lambda: model.train(iterations=10_000, verbose=0))
    return compute_relative_error(y_test, model.predict((X_test, grid))), seconds


def main():
    train_set = generate_antiderivative_dataset(1_000, 100, seed=0)
    test_set = generate_antiderivative_dataset(500, 100, seed=1)
    results = {"`FNNRegressor`": measure_network(train_set, test_set)}
    with redirect_stdout(sys.stderr):
        results["DeepXDE's DeepONet"] = measure_deeponet(train_set, test_set)
    print_header("Antiderivative", "Relative L2 error", "Fit")
    for label, (error, seconds) in results.items():
        print_row(label, f"{error:.2g}", format_duration(seconds))


if __name__ == "__main__":
    main()
