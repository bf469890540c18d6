"""Seeded random paths that several benchmarks use."""

import numpy as np


def generate_random_walks(path_count, length, channel_count, dtype=np.float64):
    """Return Gaussian random walks of shape (path_count, length, channel_count)."""
    rng = np.random.default_rng(0)
    increments = rng.normal(size=(path_count, length, channel_count)) / np.sqrt(length)
    return increments.cumsum(axis=1).astype(dtype)


def generate_ragged_paths(path_count, channel_count, missing_values=False, seed=1):
    """Return a list of random walks with Pareto-distributed lengths from 3 to 2,000.

    ``missing_values`` sets each interior value to NaN with probability 0.1.
    """
    rng = np.random.default_rng(seed)
    lengths = np.minimum(3 + 20 * rng.pareto(1.5, path_count), 2_000).astype(int)
    paths = [
        rng.normal(size=(length, channel_count)).cumsum(axis=0) / length**0.5 for length in lengths
    ]
    if missing_values:
        for path in paths:
            interior = path[1:-1]
            interior[rng.random(interior.shape) < 0.1] = np.nan
    return paths
