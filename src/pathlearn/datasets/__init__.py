"""Simulated paths, the paper's target functionals, and the Tecator spectra."""

from pathlearn.datasets.functionals import floored_average, running_maximum
from pathlearn.datasets.paper import PaperExperiment, paper_experiment
from pathlearn.datasets.simulators import brownian, fractional_brownian, geometric_brownian
from pathlearn.datasets.tecator import load_tecator

__all__ = [
    "PaperExperiment",
    "brownian",
    "floored_average",
    "fractional_brownian",
    "geometric_brownian",
    "load_tecator",
    "paper_experiment",
    "running_maximum",
]
