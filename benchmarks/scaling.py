"""Time and memory of the depth-7 causal fit on a local Dask cluster, against the in-memory fit.

Usage: scaling.py [MAX_PATH_COUNT]
"""

import sys

import numpy as np
from distributed import Client, LocalCluster
from tables import print_header, print_paragraph, print_row
from timing import get_peak_memory_mb, measure_time

from pathlearn import SignatureRegressor, datasets

BASE_PATH_COUNT = 200_000


def generate_lazy_dataset(path_count):
    X = datasets.brownian(path_count, chunks=25_000, random_state=0)
    return X, datasets.running_maximum(X)


def main():
    max_path_count = int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000
    model = SignatureRegressor(7, causal=True)
    X_test = datasets.brownian(1_000, random_state=1)
    path_counts_by_worker_count = {1: [BASE_PATH_COUNT], 2: [BASE_PATH_COUNT, max_path_count]}
    print_header("Paths", "Workers", "Seconds", "Largest process, GB")
    for worker_count, path_counts in path_counts_by_worker_count.items():
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=worker_count, **options) as cluster, Client(cluster) as client:
            model.fit(*generate_lazy_dataset(50_000))  # Warm-up: loads the compiled kernels.
            for path_count in path_counts:
                seconds = measure_time(model.fit, *generate_lazy_dataset(path_count))
                peak_gb = max(get_peak_memory_mb(), *client.run(get_peak_memory_mb).values()) / 1024
                print_row(f"{path_count:,}", worker_count, f"{seconds:.1f}", f"{peak_gb:.2f}")
                if path_count == BASE_PATH_COUNT:
                    y_distributed = model.predict(X_test)

    X, y = (lazy_array.compute() for lazy_array in generate_lazy_dataset(BASE_PATH_COUNT))
    seconds = measure_time(model.fit, X, y)
    peak_gb = get_peak_memory_mb() / 1024
    print_row(f"{BASE_PATH_COUNT:,}", "In memory, 2 threads", f"{seconds:.1f}", f"{peak_gb:.2f}")
    difference = np.abs(model.predict(X_test) - y_distributed).max() / y_distributed.std()
    print_paragraph(
        f"The distributed and the local fit differ by {difference:.0e} of the predictions' spread."
    )


if __name__ == "__main__":
    main()
