"""The default models on the UCR, UEA and TSER archives, against MiniRocket and published results.

Usage: archives.py DATA_DIRECTORY [ucr uea tser hydra]

Times are of fit plus predict, with all cores, after a warm-up.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from aeon.classification.convolution_based import MiniRocketClassifier, MultiRocketHydraClassifier
from aeon.regression.convolution_based import MiniRocketRegressor
from scipy.stats import gmean
from sklearn.metrics import log_loss
from tables import format_duration, format_speedup, print_header, print_paragraph, print_row

from pathlearn import FNNClassifier, FNNRegressor, rmse

HYDRA_SAMPLE_STRIDE = 8
WARM_UP_FILE_COUNT = 4  # Both sides compile for each kind of input.


def read_dataset(file):
    """Return X_train, y_train, X_test and y_test, where each X is a list of unpadded paths."""
    arrays = np.load(file)

    def remove_padding(X):
        return [path[: np.flatnonzero(~np.isnan(path).all(axis=1))[-1] + 1] for path in X]

    return (
        remove_padding(arrays["X_train"]),
        arrays["y_train"],
        remove_padding(arrays["X_test"]),
        arrays["y_test"],
    )


def resample_for_aeon(paths, length):
    """Interpolate linearly, across gaps too, to shape (samples, channels, length)."""

    def resample_channel(values):
        is_observed = ~np.isnan(values)
        positions = np.linspace(0, 1, len(values))[is_observed]
        return np.interp(np.linspace(0, 1, length), positions, values[is_observed])

    return np.array([[resample_channel(channel) for channel in path.T] for path in paths])


def measure_model(model, method_name, X_train, y_train, X_test):
    """Return the test outputs and the duration in seconds."""
    start = time.perf_counter()
    outputs = getattr(model.fit(X_train, y_train), method_name)(X_test)
    return outputs, time.perf_counter() - start


def measure_peer(peer_class, X_train, y_train, X_test):
    length = max(*map(len, X_train), 9)
    X_train, X_test = (resample_for_aeon(X, length) for X in (X_train, X_test))
    return measure_model(peer_class(n_jobs=-1, random_state=0), "predict", X_train, y_train, X_test)


def compare_classifiers(file, peer_class):
    *arguments, y_test = read_dataset(file)
    model = FNNClassifier(random_state=0)
    probabilities, seconds = measure_model(model, "predict_proba", *arguments)
    peer_labels, peer_seconds = measure_peer(peer_class, *arguments)
    return {
        "accuracy": np.mean(model.classes_[probabilities.argmax(axis=1)] == y_test),
        "log_loss": log_loss(y_test, probabilities, labels=model.classes_),
        "peer_accuracy": np.mean(peer_labels == y_test),
        "seconds": seconds,
        "time_ratio": seconds / peer_seconds,
    }


def compare_regressors(file, peer_class):
    *arguments, y_test = read_dataset(file)
    predictions, seconds = measure_model(FNNRegressor(random_state=0), "predict", *arguments)
    peer_predictions, peer_seconds = measure_peer(peer_class, *arguments)
    return {
        "rmse": rmse(y_test, predictions),
        "peer_rmse": rmse(y_test, peer_predictions),
        "seconds": seconds,
        "time_ratio": seconds / peer_seconds,
    }


def compare_on_files(compare, files, peer_class):
    """Return a frame with one row for each file, with the published results beside it."""
    for file in files[:WARM_UP_FILE_COUNT]:
        compare(file, peer_class)
    results = pd.DataFrame.from_dict(
        {file.stem: compare(file, peer_class) for file in files}, orient="index"
    )
    return results.join(pd.read_csv(files[0].parents[1] / "published.csv", index_col="dataset"))


def benchmark_classification(directory):
    files = sorted(directory.glob("*.npz"))
    results = compare_on_files(compare_classifiers, files, MiniRocketClassifier)
    columns = ["accuracy", "HIVE-COTE 2", "peer_accuracy", "log_loss"]
    print_header(
        directory.name.upper(),
        *("Accuracy", "HIVE-COTE 2", "MiniRocket", "Log loss", "Time", "Over MiniRocket's"),
    )
    for name, row in results.iterrows():
        scores = ["" if np.isnan(score) else f"{score:.3f}" for score in row[columns]]
        print_row(name, *scores, format_duration(row["seconds"]), f"{row['time_ratio']:.2f}")
    published = results.dropna(subset="HIVE-COTE 2")
    print_row(
        f"**Mean of the {len(published)} with a record**",
        *(f"**{score:.4f}**" for score in published[columns].mean()),
        "",
        f"**{gmean(results['time_ratio']):.2f}**",
    )
    gaps = (published["accuracy"] - published["HIVE-COTE 2"]).round(4)
    print_paragraph(
        f"Against HIVE-COTE 2: {(gaps > 0).sum()} wins, {(gaps == 0).sum()} ties and "
        f"{(gaps < 0).sum()} losses. The largest loss is {-gaps.min():.3f}, on {gaps.idxmin()}."
    )


def benchmark_regression(directory):
    files = sorted(directory.glob("*.npz"))
    results = compare_on_files(compare_regressors, files, MiniRocketRegressor)
    results["record"] = results[["ROCKET", "DrCIF", "FreshPRINCE", "RIST"]].min(axis=1)
    ratios = results[["rmse", "record", "peer_rmse"]].div(results["ROCKET"], axis=0)
    print_header(
        "TSER: RMSE over ROCKET's",
        *("Default", "Best published", "MiniRocket", "Time", "Over MiniRocket's"),
    )
    for name, row in results.iterrows():
        scores = [f"{ratio:.3f}" for ratio in ratios.loc[name]]
        print_row(name, *scores, format_duration(row["seconds"]), f"{row['time_ratio']:.2f}")
    print_row(
        "**Geometric mean**",
        *(f"**{ratio:.3f}**" for ratio in gmean(ratios)),
        "",
        f"**{gmean(results['time_ratio']):.2f}**",
    )


def benchmark_hydra(directory):
    files = sorted(directory.glob("*.npz"))[::HYDRA_SAMPLE_STRIDE]
    results = compare_on_files(compare_classifiers, files, MultiRocketHydraClassifier)
    print_paragraph(
        f"On every {HYDRA_SAMPLE_STRIDE}th UCR set ({len(files)} sets), the default is "
        f"{format_speedup(1 / gmean(results['time_ratio']))} as fast as aeon's MultiRocketHydra, "
        f"with a mean accuracy of {results['accuracy'].mean():.3f} against "
        f"{results['peer_accuracy'].mean():.3f}."
    )


BENCHMARKS = {
    "ucr": (benchmark_classification, "ucr"),
    "uea": (benchmark_classification, "uea"),
    "tser": (benchmark_regression, "tser"),
    "hydra": (benchmark_hydra, "ucr"),
}


def main():
    for name in sys.argv[2:] or BENCHMARKS:
        benchmark, archive = BENCHMARKS[name]
        benchmark(Path(sys.argv[1]) / "archives" / archive)


if __name__ == "__main__":
    main()
