"""The interface of an additive family, and ways to combine families."""

from typing import Annotated

import torch
from torch import Tensor, nn

from pathlearn.errors import InputError, InputTypeError
from pathlearn.nn.adaptive import AdaptiveModule
from pathlearn.nn.batch import Batch
from pathlearn.runtime.schema import Shape, register_kind


class AdditiveFamily(AdaptiveModule):
    """A vector space of functionals ``h(x) = b + w . features(x)``.

    A subclass implements `forward`, and `adapt` if it has data-dependent settings. The network
    learns ``w`` and ``b``. Features of a family without parameters are computed once before
    training; parameters, if there are any, are trained too. ``f + g`` is the sum of two families.
    ``state_dict`` holds the buffers, and the attributes that are scalars or lists of scalars.

    Examples
    --------
    >>> class Energy(AdditiveFamily):
    ...     def forward(self, batch):
    ...         return batch.integrate(batch.values**2)
    """

    same_units = False
    """Whether the features share one scale, so that a low-variance feature gets little weight."""

    def adapt(self, batch: Batch) -> None:
        """Fit data-dependent settings, such as knots and sizes, to a sample of training data."""

    def forward(self, batch: Batch) -> Tensor:
        """Shape (samples, features) or, if ``batch.causal``, (samples, length, features)."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(batch).")

    def __add__(self, other: AdditiveFamily) -> Sum:
        return Sum(self, other)


@register_kind("sum_family")
class Sum(AdditiveFamily):
    """``h = h_1 + h_2 + ...``: the concatenation of the families' features."""

    terms: list[AdditiveFamily]
    registered: nn.ModuleList

    def __init__(self, *families: AdditiveFamily) -> None:
        super().__init__()
        self.terms = []
        for family in families:
            self.terms.extend(family.terms if isinstance(family, Sum) else [family])
        self.registered = nn.ModuleList(self.terms)

    def adapt(self, batch: Batch) -> None:
        for family in self.terms:
            family.adapt(batch)

    def forward(self, batch: Batch) -> Tensor:
        return torch.cat([family(batch) for family in self.terms], dim=-1)


@register_kind("routed_family")
class OnInput(AdditiveFamily):
    """A family applied to the part of `Inputs` at ``index``."""

    index: int
    family: AdditiveFamily
    same_units: bool

    def __init__(self, index: int, family: AdditiveFamily) -> None:
        super().__init__()
        self.index = index
        self.family = family
        self.same_units = family.same_units

    def adapt(self, batch: Batch) -> None:
        self.family.adapt((batch, *batch.others)[self.index])

    def forward(self, batch: Batch) -> Tensor:
        features: Tensor = self.family((batch, *batch.others)[self.index])
        return features


@register_kind("covariates_family")
class Covariates(AdditiveFamily):
    """``h(x) = a . static``."""

    def forward(self, batch: Batch) -> Tensor:
        if batch.static is None:
            raise InputError(
                "The batch has no static covariates. Pass static=, or drop Covariates."
            )
        return batch.now(batch.static[:, None].expand(-1, batch.values.shape[1], -1))


@register_kind("expectation_family")
class Expectation(AdditiveFamily):
    """``h(X) = E[X Z]`` on fixed scenarios, with ``Z`` learned for each scenario."""

    same_units = True

    def forward(self, batch: Batch) -> Tensor:
        if batch.masses is None:
            raise InputTypeError(
                "The expectation family requires probabilities. Pass X as Scenarios."
            )
        return (batch.values * batch.masses[..., None]).flatten(1)


@register_kind("outcomes_family")
class Outcomes(AdditiveFamily):
    """The outcome on each scenario, which is the input of `RiskMeasure`."""

    def forward(self, batch: Batch) -> Tensor:
        return batch.values.flatten(1)


@register_kind("projected_family")
class Projected(AdditiveFamily):
    """An affine transform of a family's features: ``(features - mean) @ matrix``."""

    family: AdditiveFamily
    mean: Annotated[Tensor, Shape("features")]
    matrix: Annotated[Tensor, Shape("features", "coordinates")]

    def __init__(self, family: AdditiveFamily, mean: Tensor, matrix: Tensor) -> None:
        super().__init__()
        self.family = family
        self.register_buffer("mean", mean)
        self.register_buffer("matrix", matrix)

    def forward(self, batch: Batch) -> Tensor:
        return self.project_features(self.family(batch))

    def project_features(self, features: Tensor) -> Tensor:
        return (features - self.mean) @ self.matrix
