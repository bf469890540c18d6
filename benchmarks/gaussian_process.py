"""Default Gaussian processes: coverage, accuracy, speed and memory.

Usage: gaussian_process.py [DATA_DIRECTORY]

With DATA_DIRECTORY, its .ts files replace the simulated tasks.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import norm
from tables import format_duration, format_speedup, print_header, print_paragraph, print_row
from timing import get_peak_memory_mb, measure_min_times, measure_time

# The peers load after the peak memory is reported, so that it excludes them.
lazy import pysiglib
lazy from sklearn.gaussian_process import GaussianProcessRegressor
lazy from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, WhiteKernel

from pathlearn import SignatureGPClassifier, SignatureGPRegressor, datasets, read_ts, rmse

REGRESSION_HEADINGS = "RMSE", "Covered by 95%", "Log density", "Fit"
# For each bandwidth, the lowest order of pySigLib's solver with an error of at most 1e-6.
PEER_ORDER_BY_BANDWIDTH = {0.5: 5, 1: 4, 2: 4, 4: 3}


def benchmark_regressor(label, train_set, test_set):
    model = SignatureGPRegressor()
    seconds = measure_time(model.fit, *train_set)
    X_test, y_test = test_set
    mean, std = model.predict(X_test, return_std=True)
    coverage = np.mean(np.abs(y_test - mean) <= 1.96 * std)
    log_density = norm.logpdf(y_test, mean, std).mean()
    print_row(
        label,
        f"{rmse(y_test, mean):.3g}",
        f"{coverage:.1%}",
        f"{log_density:.2f}",
        format_duration(seconds),
    )


def generate_maximum_dataset(path_count, seed):
    X = datasets.brownian(path_count, random_state=seed)
    return X, datasets.running_maximum(X)[:, -1]


def benchmark_prior_coverage():
    rng = np.random.default_rng(0)
    coverages = []
    for parameters in ({}, {"lift": "linear"}, {"lift": "rbf", "depth": None}):
        is_covered = []
        for _ in range(10):
            X = datasets.brownian(600, 20, 2, random_state=rng)
            prior_sample = SignatureGPRegressor(**parameters).sample_y(X, random_state=rng)[:, 0]
            y = prior_sample + 0.2 * prior_sample.std() * rng.normal(size=600)
            model = SignatureGPRegressor(**parameters).fit(X[:300], y[:300])
            mean, std = model.predict(X[300:], return_std=True)
            is_covered.append(np.abs(y[300:] - mean) <= 1.96 * std)
        coverages.append(np.mean(is_covered))
    print_paragraph(
        f"On draws from three priors, 95% intervals cover {min(coverages):.1%} to "
        f"{max(coverages):.1%}."
    )


def benchmark_maximum():
    print_header("Final running maximum", *REGRESSION_HEADINGS)
    # Warm-up: loads the compiled kernels.
    SignatureGPRegressor().fit(*generate_maximum_dataset(30, seed=0))
    for path_count in (500, 5_000, 100_000):
        train_set = generate_maximum_dataset(path_count, seed=0)
        test_set = generate_maximum_dataset(1_000, seed=1)
        benchmark_regressor(f"{path_count:,} paths", train_set, test_set)
    print_paragraph(f"The process peaks at {get_peak_memory_mb() / 1024:.1f} GB.")


def fit_peer(paths, y):
    """Return the most likely of the scikit-learn fits on pySigLib's Gram matrices."""
    models = []
    for bandwidth, order in PEER_ORDER_BY_BANDWIDTH.items():
        static_kernel = pysiglib.RBFKernel(2.0 * bandwidth**2)
        gram = pysiglib.sig_kernel_gram(
            paths, paths, method="polynomial", order=order, static_kernel=static_kernel, n_jobs=-1
        )
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        kernel = ConstantKernel() * DotProduct(0, "fixed") + WhiteKernel(0.1)
        model = GaussianProcessRegressor(kernel, normalize_y=True)
        models.append(model.fit(eigenvectors * np.sqrt(eigenvalues.clip(0)), y))
    return max(models, key=lambda model: model.log_marginal_likelihood_value_)


def benchmark_fit_speed():
    """Both fits search four bandwidths of the untruncated RBF kernel, its scale and the noise."""
    X, y = generate_maximum_dataset(200, seed=0)
    values = np.asarray(X)
    augmented_paths = np.concatenate([X.times.reshape(values.shape), values / values.std()], axis=2)
    model = SignatureGPRegressor(None, lift="rbf")
    seconds, peer_seconds = measure_min_times(
        lambda: model.fit(X, y), lambda: fit_peer(augmented_paths, y), min_rounds=1
    )
    print_paragraph(
        f"A whole fit with four bandwidths is {format_speedup(peer_seconds / seconds)} as fast as "
        "the same search from pySigLib and scikit-learn."
    )


def read_archive_datasets(directory):
    """Yield the name, the training set and the test set of each pair of .ts files."""
    for test_file in sorted(directory.glob("*_TEST.ts")):
        name = test_file.stem.removesuffix("_TEST")
        yield name, read_ts(directory / f"{name}_TRAIN.ts"), read_ts(test_file)


def benchmark_real_data(data_directory):
    print_header("Gaussian process", *REGRESSION_HEADINGS)
    for name, train_set, test_set in read_archive_datasets(data_directory / "regression"):
        benchmark_regressor(name, train_set, test_set)
    benchmark_regressor("Tecator", datasets.load_tecator("train"), datasets.load_tecator("test"))

    print_header("Gaussian process", "Accuracy", "Fit")
    model = SignatureGPClassifier()
    accuracies = []
    for name, train_set, test_set in read_archive_datasets(data_directory / "classification"):
        seconds = measure_time(model.fit, *train_set)
        accuracies.append(model.score(*test_set))
        print_row(name, f"{accuracies[-1]:.3f}", format_duration(seconds))
    print_row("Mean", f"{np.mean(accuracies):.3f}", "")


def main():
    if len(sys.argv) > 1:
        benchmark_real_data(Path(sys.argv[1]))
    else:
        benchmark_maximum()
        benchmark_prior_coverage()
        benchmark_fit_speed()


if __name__ == "__main__":
    main()
