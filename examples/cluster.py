"""Fit on lazy paths that never load all at once. Pass Client an address to use your cluster."""

import sys

from distributed import Client

import pathlearn as pl

if __name__ == "__main__":  # The worker processes import this file.
    path_count = 2_000 if "--small" in sys.argv else 500_000
    X = pl.datasets.brownian(path_count, chunks=path_count // 20, random_state=0)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        model = pl.SignatureRegressor(5, causal=True).fit(X, pl.datasets.running_maximum(X))

    X_test = pl.datasets.brownian(1_000, random_state=1)
    y_test = pl.datasets.running_maximum(X_test)
    y_pred = model.predict(X_test)
    print(f"Test RMSE: {pl.rmse(y_test, y_pred):.3f}")

    ax = pl.plot.path_fits(X_test, y_test, {"signature": y_pred})
    ax.figure.savefig("cluster.png")
