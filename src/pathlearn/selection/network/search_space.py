"""From the argument ``family`` to adapted feature maps for validation to choose among."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from pathlearn.data.inputs import Inputs
from pathlearn.errors import InputError
from pathlearn.features.base import FeatureMap
from pathlearn.features.family import FamilyFeatures
from pathlearn.nn import AdditiveFamily, Batch, Covariates, OnInput, Sum
from pathlearn.preprocessing.scaler import Scaler, standardize_inputs
from pathlearn.runtime.arrays import Array
from pathlearn.selection.example import select_example
from pathlearn.selection.network.families import FamilyCandidate, FamilyContext
from pathlearn.selection.network.registry import FAMILIES
from pathlearn.solvers.architecture import seed_torch

_PROBE_SAMPLE_COUNT = 7


class FeatureSet(NamedTuple):
    """A `FamilyCandidate` whose terms are ready to evaluate."""

    name: str
    feature_maps: tuple[FeatureMap, ...]
    error_multiplier: float
    needs_low_noise: bool


def build_search_space(
    family: Any,
    inputs: Inputs,
    scalers: tuple[Scaler, ...],
    steps: Array | None,
    rng: np.random.Generator,
    has_recording_search: bool,
) -> list[FeatureSet]:
    """For the labeled training ``inputs``. The sets share the maps that they have in common.

    ``steps`` are those of the rows, if they are validated forward in time.
    """
    if has_recording_search and family != "auto":
        return []
    example_inputs, standardized = select_example(inputs), standardize_inputs(inputs, scalers)
    contexts = [
        FamilyContext(
            samples, scalers, index, True, steps, example_inputs, rng, has_recording_search
        )
        for index, samples in enumerate(standardized.parts)
    ]
    candidates = _list_candidates(family, contexts)
    terms = dict.fromkeys(term for candidate in candidates for term in candidate.terms)
    families = [term for term in terms if isinstance(term, AdditiveFamily)]
    subsample = select_example(standardized)
    example = Batch.of(subsample, scalers[0].causal, torch.float64)
    probe = Batch.of(subsample[:_PROBE_SAMPLE_COUNT], scalers[0].causal, torch.float64)
    with seed_torch(rng), torch.no_grad():
        for term in families:
            term.adapt(replace(example))
    adapted = {term: FamilyFeatures.from_example(term.eval(), scalers, probe) for term in families}
    return [
        FeatureSet(
            name,
            tuple(adapted[term] if isinstance(term, AdditiveFamily) else term for term in terms),
            error_multiplier,
            needs_low_noise,
        )
        for name, terms, error_multiplier, needs_low_noise in candidates
    ]


def _list_candidates(family: Any, contexts: list[FamilyContext]) -> list[FamilyCandidate]:
    input_count = len(contexts)
    choices = list(family) if isinstance(family, (list, tuple)) else [family] * input_count
    if len(choices) != input_count:
        raise InputError(
            f"family lists {len(choices)} families for {input_count} inputs. Give one for each "
            "input; to use several on one input, add them: Integral() + Occupation()."
        )
    candidates_by_input = []
    for index, (choice, context) in enumerate(zip(choices, contexts, strict=True)):
        candidates = _propose_candidates(choice, replace(context, is_automatic=choice == "auto"))
        if context.samples.static is not None:
            covariates = Covariates()
            candidates = [c._replace(terms=(*c.terms, covariates)) for c in candidates]
        candidates_by_input.append(
            _route_terms(candidates, index) if input_count > 1 else candidates
        )
    # Several inputs move through their lists together, from the plainest candidate to the richest.
    return [
        _join_candidates([options[min(rank, len(options) - 1)] for options in candidates_by_input])
        for rank in range(max(map(len, candidates_by_input)))
    ]


def _propose_candidates(choice: Any, context: FamilyContext) -> list[FamilyCandidate]:
    if isinstance(choice, AdditiveFamily):
        family = deepcopy(choice).double()
        terms = tuple(family.terms) if isinstance(family, Sum) else (family,)
        return [FamilyCandidate(type(family).__name__, terms)]
    names = ("auto", *FAMILIES, "risk")
    if not isinstance(choice, str) or choice not in names:
        raise InputError(f"family must be an AdditiveFamily or one of {names}, not {choice!r}.")
    if choice == "auto":
        return [candidate for propose in FAMILIES.values() for candidate in propose(context)]
    if choice in FAMILIES and (candidates := FAMILIES[choice](context)):
        return candidates
    applicable = ["auto", *(name for name, propose in FAMILIES.items() if propose(context))]
    raise InputError(
        f"family={choice!r} does not apply to {type(context.samples).__name__}. Use one of "
        f"{applicable}."
    )


def _route_terms(candidates: list[FamilyCandidate], input_index: int) -> list[FamilyCandidate]:
    """Apply each family to one of several inputs. A feature map picks its own."""
    routed = {
        term: OnInput(input_index, term) if isinstance(term, AdditiveFamily) else term
        for candidate in candidates
        for term in candidate.terms
    }
    return [c._replace(terms=tuple(routed[term] for term in c.terms)) for c in candidates]


def _join_candidates(candidates: list[FamilyCandidate]) -> FamilyCandidate:
    return FamilyCandidate(
        ", ".join(candidate.name for candidate in candidates),
        tuple(term for candidate in candidates for term in candidate.terms),
        candidates[0].error_multiplier,
        all(candidate.needs_low_noise for candidate in candidates),
    )
