"""The Tecator meat spectra, which ship with the package."""

from importlib.resources import files
from typing import Literal

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array

# Test RMSE on the published split, from the description that StatLib distributes with the data.
PUBLISHED_FAT_RMSE = {
    "Linear, 10 inputs": 2.78,
    "Network, early stopping (Borggaard and Thodberg 1992)": 0.65,
    "Bayesian network (Thodberg 1993)": 0.52,
    "Bayesian network with ARD (Thodberg 1995)": 0.36,
}
_SPLIT_ROWS = {"train": slice(172), "test": slice(172, None), "all": slice(None)}
_TARGET_COLUMNS = ("water", "fat", "protein")


def load_tecator(
    split: Literal["train", "test", "all"] = "all",
    target: Literal["water", "fat", "protein"] = "fat",
) -> tuple[Paths, Array]:
    """Near-infrared absorbance of 215 samples of chopped meat, and their content in percent.

    Recorded by Tecator AB on an Infratec Food and Feed Analyzer (Borggaard and Thodberg 1992).
    The data are in the public domain: see ``tecator-permission.txt`` beside this module.

    Parameters
    ----------
    split : "train", "test" or "all"
        The published split: the first 172 samples for training, and the last 43 for testing.
    target : "fat", "water" or "protein"

    Returns
    -------
    spectra : Paths (samples, 100, 1), with wavelengths from 850 to 1050 nm as times
    y : array (samples,)
    """
    if split not in _SPLIT_ROWS or target not in _TARGET_COLUMNS:
        raise InputError(
            f"split must be one of {list(_SPLIT_ROWS)} and target one of {list(_TARGET_COLUMNS)}, "
            f"not {split!r} and {target!r}."
        )
    with files("pathlearn.datasets").joinpath("tecator.csv").open() as file:
        table = np.loadtxt(file, delimiter=",", skiprows=1)[_SPLIT_ROWS[split]]
    spectra = Paths(table[:, len(_TARGET_COLUMNS) :, None], times=np.linspace(850, 1050, 100))
    return spectra, table[:, _TARGET_COLUMNS.index(target)]
