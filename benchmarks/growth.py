"""How the default models' fit time and peak memory grow with the number of recordings."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
from tables import format_duration, print_header, print_row
from timing import get_peak_memory_mb, measure_time

from pathlearn import FNNClassifier, FNNRegressor

LENGTH = 200
SAMPLE_COUNTS = (10_000, 100_000)


def generate_recordings(sample_count, seed):
    """Return noisy sines of random phase, and their frequencies."""
    rng = np.random.default_rng(seed)
    frequencies = rng.uniform(0.2, 1, sample_count)
    X = np.outer(frequencies, np.arange(LENGTH)) + rng.uniform(0, 7, (sample_count, 1))
    np.sin(X, out=X)
    X += rng.normal(size=X.shape)
    return X, frequencies


def measure_fit(estimator_class, sample_count):
    def generate_dataset(count, seed):
        X, frequencies = generate_recordings(count, seed)
        return X, (5 * frequencies).astype(int) if estimator_class is FNNClassifier else frequencies

    model = estimator_class(random_state=0).fit(*generate_dataset(100, seed=2))  # Warm-up.
    seconds = measure_time(model.fit, *generate_dataset(sample_count, seed=0))
    score = model.score(*generate_dataset(1_000, seed=1))
    return format_duration(seconds), f"{get_peak_memory_mb() / 1024:.1f} GB", f"{score:.3f}"


def main():
    print_header("Model", "Recordings", "Fit", "Peak memory", "Accuracy or r²")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
        for estimator_class in (FNNClassifier, FNNRegressor):
            for sample_count in SAMPLE_COUNTS:
                cells = executor.submit(measure_fit, estimator_class, sample_count).result()
                print_row(f"`{estimator_class.__name__}`", f"{sample_count:,}", *cells)


if __name__ == "__main__":
    main()
