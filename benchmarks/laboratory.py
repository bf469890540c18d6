"""Default networks on spectra, intensive-care records and a worn sensor, beside the usual tools.

Usage: laboratory.py DATA_DIRECTORY [spectra records sensor]

Scores are means over five seeds, with the worst in brackets. Times are of fit plus predict.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from tables import format_duration, print_header, print_row

from pathlearn import FNNClassifier, FNNRegressor, Paths, datasets, read_frame, rmse

SEEDS = range(5)
SENSOR_CHANNELS = ["front", "vert", "lat", "antenna", "rssi"]


def measure_seeds(run):
    """Return the scores (seeds, ...) of ``run(seed)`` and its median duration, after a warm-up."""
    run(0)
    scores, durations = [], []
    for seed in SEEDS:
        start = time.perf_counter()
        scores.append(run(seed))
        durations.append(time.perf_counter() - start)
    return np.array(scores), np.median(durations)


def format_scores(scores, find_worst):
    return f"{scores.mean():.3f} ({find_worst(scores):.3f})"


def compare_with_pls(X_train, y_train, X_test, y_test):
    def run_network(seed):
        return rmse(y_test, FNNRegressor(random_state=seed).fit(X_train, y_train).predict(X_test))

    def run_pls(seed):
        search = GridSearchCV(
            PLSRegression(scale=False),
            {"n_components": range(1, 21)},
            scoring="neg_mean_squared_error",
            cv=KFold(5, shuffle=True, random_state=seed),
        )
        search.fit(np.asarray(X_train)[..., 0], y_train)
        return rmse(y_test, search.predict(np.asarray(X_test)[..., 0]).ravel())

    return *measure_seeds(run_network), *measure_seeds(run_pls)


def benchmark_spectra(data_directory):
    directory = data_directory / "spectra"
    references = pd.read_csv(directory / "pls.csv", index_col="name")["rmse"]
    print_header("RMSE over that in `pls.csv`", "Default", "PLS, run here", "Time", "Over PLS's")
    ratios = []
    for name, reference in references.items():
        arrays = np.load(directory / f"{name}.npz")
        errors, seconds, peer_errors, peer_seconds = compare_with_pls(
            *(arrays[key] for key in ("X_train", "y_train", "X_test", "y_test"))
        )
        errors, peer_errors = errors / reference, peer_errors / reference
        ratios.append([errors.mean(), peer_errors.mean(), seconds / peer_seconds])
        cells = format_scores(errors, max), format_scores(peer_errors, max)
        print_row(name, *cells, format_duration(seconds), f"{ratios[-1][2]:.2f}")
    error, peer_error, time_ratio = (f"**{mean:.3f}**" for mean in gmean(ratios))
    print_row("**Geometric mean**", error, peer_error, "", time_ratio)
    errors, seconds, peer_errors, peer_seconds = compare_with_pls(
        *datasets.load_tecator("train"), *datasets.load_tecator("test")
    )
    cells = format_scores(errors, max), format_scores(peer_errors, max)
    print_row(
        "Tecator fat: plain RMSE", *cells, format_duration(seconds), f"{seconds / peer_seconds:.2f}"
    )


def summarize_stays(X, static):
    """Each channel's first, last, least, greatest, mean and count, and the covariates."""
    stays = pd.DataFrame(X.reshape(-1, X.shape[2])).groupby(np.arange(len(X)).repeat(X.shape[1]))
    names = ["first", "last", "min", "max", "mean", "count"]
    return np.hstack([*(stays.agg(name) for name in names), static])


def benchmark_records(data_directory):
    arrays = dict(np.load(data_directory / "clinical" / "physionet2012.npz"))
    train, test = ((arrays[f"X_{side}"], arrays[f"static_{side}"]) for side in ("train", "test"))

    def score_model(model, convert):
        model.fit(convert(*train), arrays["y_train"])
        return roc_auc_score(arrays["y_test"], model.predict_proba(convert(*test))[:, 1])

    def run_network(seed):
        return score_model(
            FNNClassifier(random_state=seed),
            lambda X, static: Paths(X, np.arange(X.shape[1]), static),
        )

    def run_boosting(seed):
        model = HistGradientBoostingClassifier(learning_rate=0.05, max_iter=200, random_state=seed)
        return score_model(model, summarize_stays)

    print_header("Death in intensive care", "AUC", "Time")
    for name, run in {"Default": run_network, "Boosting on summaries": run_boosting}.items():
        scores, seconds = measure_seeds(run)
        print_row(name, format_scores(scores, min), format_duration(seconds))


def summarize_windows(frame):
    """The present values, and their means and standard deviations over the last few points."""
    trials = frame.groupby("trial")[SENSOR_CHANNELS]
    tables = [
        trials.rolling(length, min_periods=1).agg(name).droplevel(0).loc[frame.index]
        for length in (3, 10, 30)
        for name in ("mean", "std")
    ]
    return np.hstack([frame[SENSOR_CHANNELS], *tables])


def benchmark_sensor(data_directory):
    train, test = (
        pd.read_csv(data_directory / "sensors" / f"activity_{side}.csv")
        for side in ("train", "test")
    )
    (X_train, y_train), (X_test, y_test) = (
        read_frame(frame, id="trial", time="t", target="activity", causal=True)
        for frame in (train, test)
    )

    def score_labels(y_true, y_pred):
        return accuracy_score(y_true, y_pred), balanced_accuracy_score(y_true, y_pred)

    def run_network(seed):
        model = FNNClassifier(causal=True, random_state=seed).fit(X_train, y_train)
        return score_labels(np.concatenate(y_test), np.concatenate(model.predict(X_test)))

    def run_boosting(seed):
        model = HistGradientBoostingClassifier(random_state=seed)
        model.fit(summarize_windows(train), train["activity"])
        return score_labels(test["activity"], model.predict(summarize_windows(test)))

    print_header("Activity at each time", "Accuracy", "Balanced accuracy", "Time")
    for name, run in {
        "Default": run_network,
        "Boosting on rolling summaries": run_boosting,
    }.items():
        scores, seconds = measure_seeds(run)
        print_row(
            name, *(format_scores(column, min) for column in scores.T), format_duration(seconds)
        )


BENCHMARKS = {
    "spectra": benchmark_spectra,
    "records": benchmark_records,
    "sensor": benchmark_sensor,
}


def main():
    for name in sys.argv[2:] or BENCHMARKS:
        BENCHMARKS[name](Path(sys.argv[1]))


if __name__ == "__main__":
    main()
