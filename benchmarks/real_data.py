"""Default networks on published data sets, each against the peer for its task.

Usage: real_data.py DATA_DIRECTORY [curves vix measures loading]

docs/benchmarks.md lists the files in DATA_DIRECTORY and their sources.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from aeon.datasets import load_from_ts_file
from skfda import FDataGrid
from skfda.ml.regression import FPLSRegression
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut
from tables import format_duration, format_speedup, print_header, print_paragraph, print_row
from timing import measure_min_times, measure_time

from pathlearn import (
    FNNRegressor,
    Measures,
    Paths,
    datasets,
    read_frame,
    read_ts,
    rmse,
)

# The stems of the input and target CSV files.
CURVE_DATASETS = {
    "Gait": ("gait-hip", "gait-knee"),
    "Canadian weather": ("canada-temperature", "canada-log10precip"),
}


def measure_model(model, train_set, test_set, metric):
    """Return the test score, and the fit time in seconds."""
    X_test, y_test = test_set
    seconds = measure_time(model.fit, *train_set)
    return metric(y_test, model.predict(X_test)), seconds


def format_result(score, seconds):
    if score > 100:
        decimals = 0
    elif score < 0.1:
        decimals = 4
    else:
        decimals = 3
    return f"{score:,.{decimals}f} ({format_duration(seconds)})"


def format_results(results):
    return [format_result(score, seconds) for score, seconds in results]


def compare_with_fpls(train_set, test_set):
    """Return (RMSE, fit seconds) for the default network and for scikit-fda's tuned FPLS."""
    peer_train_set, peer_test_set = (
        (FDataGrid(np.asarray(X)[..., 0]), y) for X, y in (train_set, test_set)
    )
    peer = GridSearchCV(FPLSRegression(), {"n_components": [5, 10, 15, 20]})

    def compute_peer_rmse(y_true, y_pred):
        return rmse(y_true, y_pred.ravel())

    return [
        measure_model(FNNRegressor(random_state=0), train_set, test_set, rmse),
        measure_model(peer, peer_train_set, peer_test_set, compute_peer_rmse),
    ]


def compare_with_ridge(X, y):
    """Return (leave-one-out RMSE, mean fit seconds) for the default network and tuned ridge."""
    X_values = X[..., 0]
    y_values = y[..., 0]
    network = FNNRegressor(random_state=0)
    ridge = RidgeCV(np.logspace(-3, 8, 45))
    predictions = np.empty((2, *y_values.shape))
    total_seconds = np.zeros(2)
    for train_indices, test_indices in LeaveOneOut().split(X_values):
        total_seconds += (
            measure_time(network.fit, X[train_indices], y[train_indices]),
            measure_time(ridge.fit, X_values[train_indices], y_values[train_indices]),
        )
        predictions[0, test_indices] = network.predict(X[test_indices])[..., 0]
        predictions[1, test_indices] = ridge.predict(X_values[test_indices])
    errors = [rmse(y_values, y_pred) for y_pred in predictions]
    return list(zip(errors, total_seconds / len(X), strict=True))


def benchmark_curves(data_directory):
    train_set = datasets.load_tecator("train")
    test_set = datasets.load_tecator("test")
    print_header("RMSE (fit time)", "Network", "Linear peer")
    results = compare_with_fpls(train_set, test_set)
    print_row("Tecator fat, beside scikit-fda's tuned FPLS", *format_results(results))
    for name, stems in CURVE_DATASETS.items():
        X, y = (
            read_frame(pd.read_csv(data_directory / "curves" / f"{stem}.csv"))[0] for stem in stems
        )
        results = compare_with_ridge(X, y)
        print_row(f"{name}, leave-one-out, beside tuned ridge", *format_results(results))


def benchmark_vix(data_directory):
    directory = data_directory / "finance"
    spx = pd.read_csv(directory / "spx.csv", parse_dates=["Date"], index_col="Date")
    vix = pd.read_csv(directory / "vix.csv", parse_dates=["DATE"], index_col="DATE")
    frame = spx[["Close"]].assign(vix=vix["CLOSE"], returns=spx["Close"].pct_change())
    frame = frame["1996":"2022-05-15"]
    train_mask = (frame.index.year >= 2000) & (frame.index.year <= 2018)
    test_mask = (frame.index.year >= 2019) & frame["vix"].notna()
    print_header("VIX from the S&P 500", "Test r² (fit time)", "Family chosen")
    for column in ("returns", "Close"):
        for times_label, times in (("dates", frame.index), ("no stamps", None)):
            X = Paths([frame[column].to_numpy()], times)
            y = frame["vix"].where(train_mask).to_numpy()[None, frame.index.year <= 2018]
            model = FNNRegressor(causal=True, random_state=0)
            seconds = measure_time(model.fit, X[:, : y.shape[1]], y)
            score = r2_score(frame["vix"][test_mask], model.predict(X)[0, test_mask])
            label = f"{column.capitalize()}, {times_label}"
            print_row(label, format_result(score, seconds), model.family_)


def benchmark_loading(data_directory):
    files = sorted(data_directory.glob("*/*.ts"))
    times = [
        measure_min_times(partial(read_ts, file), partial(load_from_ts_file, str(file)))
        for file in files
    ]
    total_seconds, peer_total_seconds = np.sum(times, axis=0)
    speedups = sorted(peer_seconds / seconds for seconds, peer_seconds in times)
    print_paragraph(
        f"{len(files)} `.ts` files load {format_speedup(peer_total_seconds / total_seconds)} as "
        "fast as with aeon's loader. "
        f"The three lowest ratios are {', '.join(map(format_speedup, speedups[:3]))}."
    )


def benchmark_measures(data_directory):
    pupils = pd.read_csv(data_directory / "measures" / "MathAchieve.csv")
    pupils = pupils.assign(Sex=pupils["Sex"] == "Female", Minority=pupils["Minority"] == "Yes")
    schools = pupils.groupby("School")
    point_clouds = [school[["SES", "Sex", "Minority"]].to_numpy(float) for _, school in schools]
    X = Measures(point_clouds)
    y = schools["MathAch"].mean().to_numpy()
    means = np.array([points.mean(axis=0) for points in point_clouds])
    network_predictions = np.empty(len(y))
    ridge_predictions = np.empty(len(y))
    for train_indices, test_indices in KFold(10, shuffle=True, random_state=0).split(y):
        network = FNNRegressor(random_state=0).fit(X[train_indices], y[train_indices])
        network_predictions[test_indices] = network.predict(X[test_indices])
        ridge = RidgeCV().fit(means[train_indices], y[train_indices])
        ridge_predictions[test_indices] = ridge.predict(means[test_indices])
    print_paragraph(
        "Schools' mean score from their pupils, 10-fold r²: "
        f"{r2_score(y, network_predictions):.3f}; ridge on the means: "
        f"{r2_score(y, ridge_predictions):.3f}."
    )


BENCHMARKS = {
    "curves": benchmark_curves,
    "vix": benchmark_vix,
    "measures": benchmark_measures,
    "loading": benchmark_loading,
}


def main():
    # Warm-up: loads PyTorch's lazy modules.
    FNNRegressor(max_steps=1).fit(*datasets.load_tecator())
    for name in sys.argv[2:] or BENCHMARKS:
        BENCHMARKS[name](Path(sys.argv[1]))


if __name__ == "__main__":
    main()
