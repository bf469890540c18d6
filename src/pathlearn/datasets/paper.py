"""The experiment in section 7 of Cuchiero, Schmocker and Teichmann."""

from typing import NamedTuple

from pathlearn.data.paths import Paths
from pathlearn.datasets.functionals import floored_average, running_maximum
from pathlearn.datasets.simulators import Seed, brownian
from pathlearn.runtime.arrays import Array

# Unweighted test RMSE, derived from the authors' plots as docs/benchmarks.md explains.
PUBLISHED_RMSE = {
    "running maximum": {"network": 0.090, "signature": 0.090},
    "floored average": {"network": 0.023, "signature": 0.045},
}


class PaperExperiment(NamedTuple):
    """Training and test paths, and for each target's name its (training, test) values."""

    train: Paths
    test: Paths
    targets: dict[str, tuple[Array, Array]]


def paper_experiment(n_paths: int = 50_000, *, random_state: Seed = 0) -> PaperExperiment:
    """Brownian paths of 100 points with steps of variance 1/100; the last 20% are the test set.

    The targets, "running maximum" and "floored average", have shape (samples, 100).
    """
    paths = brownian(n_paths, 100, volatility=0.99**0.5, random_state=random_state)
    train_count = n_paths * 4 // 5
    train, test = paths[:train_count], paths[train_count:]
    functionals = {"running maximum": running_maximum, "floored average": floored_average}
    targets = {
        name: (functional(train), functional(test)) for name, functional in functionals.items()
    }
    return PaperExperiment(train, test, targets)
