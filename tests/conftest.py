import os

import numpy as np
import pytest
import torch

if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")  # Triton reads it when it is imported.


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def generate_walks(rng):
    """Random walks of size about 1 from random starts: an array, or a list if given lengths."""

    def generate_paths(path_count, length=20, channels=1):
        if np.ndim(path_count):
            return [generate_paths(1, path_length, channels)[0] for path_length in path_count]
        steps = rng.normal(size=(path_count, length, channels)) / np.sqrt(length)
        return steps.cumsum(axis=1) + 0.5 * rng.normal(size=(path_count, 1, channels))

    return generate_paths
