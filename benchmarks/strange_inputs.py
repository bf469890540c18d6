"""The share of ordinary and of corrupted spectra that outside() flags.

Usage: strange_inputs.py DATA_DIRECTORY

Each data set's published splits are pooled, and a quarter is held out at random, ten times. The
limits depend only on the inputs, so a linear model of depth 2 stands for all models.
"""

import sys
from pathlib import Path

import numpy as np
from tables import print_header, print_row

from pathlearn import SignatureRegressor

DATASETS = {
    "Biscuit dough": "biscuit_fat",
    "Corn": "corn_m5_oil",
    "Gasoline": "gasoline_octane",
    "Soil": "nirsoil_Nt",
    "Tablets": "tablets_assay_instrument1",
    "Wheat kernels": "wheat_kernels_protein",
}
SPLIT_COUNT = 10
SHIFT_POINT_COUNT = 5
SPIKE_HEIGHT = 0.25  # As a fraction of the spectrum's range, at one random point.


def create_variants(X, rng):
    spiked = X.copy()
    spike_indices = rng.integers(X.shape[1], size=len(X))
    spiked[np.arange(len(X)), spike_indices] += SPIKE_HEIGHT * np.ptp(X, axis=1)
    return {
        "Ordinary": X,
        "Blank": np.zeros_like(X),
        "Reversed": X[:, ::-1],
        "Shifted": np.roll(X, SHIFT_POINT_COUNT, axis=1),
        "Spiked": spiked,
    }


def measure_flagged_shares(X, y, seed):
    rng = np.random.default_rng(seed)
    test_indices, train_indices = np.split(rng.permutation(len(X)), [len(X) // 4])
    model = SignatureRegressor(2).fit(X[train_indices], y[train_indices])
    variants = create_variants(X[test_indices], rng)
    return [np.mean(model.outside(variant) > 1) for variant in variants.values()]


def main():
    directory = Path(sys.argv[1]) / "spectra"
    print_header("Flagged", "Spectra", "Ordinary", "Blank", "Reversed", "Shifted", "Spiked")
    for name, stem in DATASETS.items():
        arrays = np.load(directory / f"{stem}.npz")
        X = np.concatenate([arrays["X_train"], arrays["X_test"]])
        y = np.concatenate([arrays["y_train"], arrays["y_test"]])
        shares = [measure_flagged_shares(X, y, seed) for seed in range(SPLIT_COUNT)]
        print_row(name, len(X), *(f"{share:.1%}" for share in np.mean(shares, axis=0)))


if __name__ == "__main__":
    main()
