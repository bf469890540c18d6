"""The families and solvers that the network search knows. Each is one line here."""

from collections.abc import Callable
from dataclasses import replace

from pathlearn.selection import defaults
from pathlearn.selection.network import families
from pathlearn.selection.network.families import FamilyCandidate, FamilyContext
from pathlearn.selection.network.settings import RunContext
from pathlearn.solvers.architecture import Architecture
from pathlearn.solvers.base import Solver
from pathlearn.solvers.random_layer import RandomLayerSolver


def _create_linear_solver(context: RunContext) -> Solver:
    return RandomLayerSolver(
        Architecture(1, "relu"), 0.0, context.ridge_penalties, context.rng, context.thread_count
    )


def _create_random_solver(context: RunContext) -> Solver:
    architecture = replace(context.architecture, layers=(), readout=None)
    if not context.has_fixed_width:
        architecture = replace(architecture, width=defaults.RANDOM_LAYER_WIDTH)
    return RandomLayerSolver(
        architecture,
        defaults.RANDOM_NEURON_STD,
        context.ridge_penalties,
        context.rng,
        context.thread_count,
    )


# The values of ``family=``. "auto" tries the proposals of all, in this order: cheapest first.
FAMILIES: dict[str, Callable[[FamilyContext], list[FamilyCandidate]]] = {
    "integral": families.propose_integral,
    "expectation": families.propose_expectation,
    "occupation": families.propose_occupation,
    "memory": families.propose_memory,
    "extremes": families.propose_extremes,
    "local": families.propose_local,
    "filter_bank": families.propose_filter_bank,
}

# Each is tried on every family and whitening, before Adam is on the best of those. A new one is
# also a value of ``solver=``.
SOLVERS: dict[str, Callable[[RunContext], Solver]] = {
    "linear": _create_linear_solver,
    "random": _create_random_solver,
}
