"""Time the paper's depth-7 fit against iisignature features streamed into normal equations."""

from functools import partial

import iisignature
import numpy as np
from tables import format_duration, format_speedup, print_header, print_row
from timing import measure_min_times

from pathlearn import SignatureRegressor, datasets, rmse

DEPTH = 7
PATHS_PER_CHUNK = 100


def iterate_peer_features(paths):
    """Yield each chunk's slice and features: a constant and the prefix signatures of (t, x)."""
    values = np.asarray(paths)
    augmented_paths = np.concatenate([paths.times.reshape(values.shape), values], axis=2)
    for start in range(0, len(values), PATHS_PER_CHUNK):
        chunk = slice(start, start + PATHS_PER_CHUNK)
        terms = iisignature.sig(augmented_paths[chunk], DEPTH, 2)
        features = np.zeros((*augmented_paths[chunk].shape[:2], terms.shape[2] + 1))
        features[:, :, 0] = 1
        features[:, 1:, 1:] = terms
        yield chunk, features.reshape(-1, features.shape[2])


def fit_peer(paths, y):
    """Return the ridge coefficients of the peer's features."""
    gram = 0
    cross_moment = 0
    for chunk, features in iterate_peer_features(paths):
        gram = gram + features.T @ features
        cross_moment = cross_moment + features.T @ y[chunk].ravel()
    scale = np.sqrt(gram.diagonal())
    regularized_gram = gram / np.outer(scale, scale) + 1e-10 * np.eye(len(scale))
    return np.linalg.solve(regularized_gram, cross_moment / scale) / scale


def predict_peer(paths, coefficients):
    return np.concatenate([features @ coefficients for _, features in iterate_peer_features(paths)])


def main():
    X_train, X_test, targets = datasets.paper_experiment()
    y_train, y_test = targets["running maximum"]
    models = {
        "`SignatureRegressor(7)`": SignatureRegressor(DEPTH, causal=True),
        "The same with `thin=False`": SignatureRegressor(DEPTH, causal=True, thin=False),
    }
    fit_calls = [partial(model.fit, X_train, y_train) for model in models.values()]
    peer_seconds, *fit_times = measure_min_times(
        partial(fit_peer, X_train, y_train), *fit_calls, min_rounds=1
    )
    peer_error = rmse(y_test.ravel(), predict_peer(X_test, fit_peer(X_train, y_train)))
    print_header("Fit", "Time", "Speed-up", "Test RMSE")
    print_row("iisignature and NumPy", format_duration(peer_seconds), "", f"{peer_error:.4f}")
    for (label, model), seconds in zip(models.items(), fit_times, strict=True):
        error = rmse(y_test, model.predict(X_test))
        speedup = peer_seconds / seconds
        print_row(label, format_duration(seconds), format_speedup(speedup), f"{error:.4f}")


if __name__ == "__main__":
    main()
