"""How the containers and other objects of the lower layers are stored."""

import datetime
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
lazy import pandas as pd

from pathlearn.data.fields import Fields
from pathlearn.data.inputs import Inputs
from pathlearn.data.measures import Measures, Scenarios
from pathlearn.data.paths import Paths
from pathlearn.data.ragged import Ragged
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.merging import Extent, KeyCounts
from pathlearn.runtime.schema import SchemaError, Shape, declare_kind, register_kind
from pathlearn.signatures.expectation import BrownianMotion
from pathlearn.signatures.functional import SignatureFunctional
from pathlearn.signatures.online import OnlineSignature
from pathlearn.signatures.shuffle import SparseLevel
from pathlearn.signatures.words import check_depth
from pathlearn.weights.weight import Weight


@dataclass(frozen=True)
class SamplesRecord:
    """`Paths` have ``times``; the others ``masses``, and `Fields` also ``positions``."""

    values: Annotated[Array, Shape("points", "channel_count")]
    offsets: Annotated[Array, Shape("boundaries", dtype_kinds="i")]
    static: Annotated[Array, Shape("sample_count", "covariates")] | None
    channels: tuple[str, ...] | None
    static_names: tuple[str, ...] | None
    ids: Annotated[Array, Shape("sample_count", dtype_kinds="biufUSOmM")] | None
    times: Annotated[Array, Shape("points", dtype_kinds="fimM")] | None
    masses: Annotated[Array, Shape("points")] | None
    positions: Annotated[Array, Shape("points", "dim")] | None

    @classmethod
    def from_object(cls, samples: Ragged) -> Self:
        return cls.from_state(vars(samples))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {name: state.get(name) for name in cls.__dataclass_fields__}
        return cls(**fields)

    @property
    def sample_count(self) -> int:
        return len(self.offsets) - 1

    def check_fields(self) -> None:
        bounds = self.offsets[[0, -1]].tolist()
        if bounds != [0, len(self.values)] or (np.diff(self.offsets) < 1).any():
            raise SchemaError(f"offsets must increase from 0 to {len(self.values)}")

    def build(self, cls: type[Ragged]) -> Ragged:
        return cls.from_flat(
            **{name: value for name, value in vars(self).items() if value is not None}
        )


@dataclass(frozen=True)
class InputsRecord:
    parts: list[Ragged]

    @classmethod
    def from_object(cls, inputs: Inputs) -> Self:
        return cls(inputs.parts)

    def build(self, cls: type[Inputs]) -> Inputs:
        return cls(*self.parts)


@dataclass(frozen=True)
class FunctionalRecord:
    letters: tuple[str, ...]
    add_time: bool
    has_channel_names: bool
    levels: dict[int, tuple[Array, Array]]  # The words' indices in each level, and coefficients.

    @classmethod
    def from_object(cls, functional: SignatureFunctional) -> Self:
        levels = {
            depth: (level.codes, level.factors) for depth, level in functional._levels.items()
        }
        return cls(
            functional.letters, bool(functional.add_time), functional._has_channel_names, levels
        )

    def build(self, cls: type) -> SignatureFunctional:
        functional: SignatureFunctional = object.__new__(cls)
        functional.letters = self.letters
        functional.add_time = self.add_time
        functional._has_channel_names = self.has_channel_names
        functional._levels = {depth: SparseLevel(*arrays) for depth, arrays in self.levels.items()}
        return functional

    def check_fields(self) -> None:
        for depth, (indices, coefficients) in self.levels.items():
            check_depth(max(depth, 1))
            if indices.ndim != 1 or indices.shape != coefficients.shape:
                raise SchemaError(
                    f"level {depth} has shapes {indices.shape} and {coefficients.shape}"
                )


@dataclass(frozen=True)
class OnlineSignatureRecord:
    depth: int
    window: int | None
    signature: Annotated[Array, Shape("terms")] | None
    point_count: int
    points_since_anchor: list[Annotated[Array, Shape("channels")]]
    after_anchor: Annotated[Array, Shape("terms")]
    before_anchor: Annotated[Array, Shape("rows", "terms")]

    @classmethod
    def from_object(cls, online: OnlineSignature) -> Self:
        return cls(
            depth=online.depth,
            window=online.window,
            signature=online.signature,
            point_count=online.n_points,
            points_since_anchor=online._points_since_anchor,
            after_anchor=online._after_anchor,
            before_anchor=online._before_anchor,
        )

    def build(self, cls: type[OnlineSignature]) -> OnlineSignature:
        online = cls(self.depth, self.window)
        online.signature = self.signature
        online.n_points = self.point_count
        online._points_since_anchor = self.points_since_anchor
        online._after_anchor = self.after_anchor
        online._before_anchor = self.before_anchor
        return online


@dataclass(frozen=True)
class BrownianMotionRecord:
    drift: Annotated[Array, Shape("channels")]
    covariance: Annotated[Array, Shape("channels", "channels")]
    horizon: float
    times: Annotated[Array, Shape("points")] | None

    @classmethod
    def from_object(cls, law: BrownianMotion) -> Self:
        return cls(law.drift, law.covariance, law.horizon, law.times)

    def build(self, cls: type[BrownianMotion]) -> BrownianMotion:
        return cls(self.drift, self.covariance, horizon=self.horizon, times=self.times)


@dataclass(frozen=True)
class TimeLabelRecord:
    """A time, duration or period, which loads as an equal one of pandas; or a date."""

    unit: Literal["timestamp", "date", "duration", "period"]
    text: str
    frequency: str | None = None

    @classmethod
    def from_object(cls, label: Any) -> Self:
        if isinstance(label, datetime.datetime):
            return cls("timestamp", label.isoformat())
        if isinstance(label, datetime.date):
            return cls("date", label.isoformat())
        if isinstance(label, datetime.timedelta):
            return cls("duration", str(pd.Timedelta(label)))
        return cls("period", str(label), label.freqstr)

    def build(self, cls: type) -> Any:
        if self.unit == "date":
            return datetime.date.fromisoformat(self.text)
        if self.unit == "period":
            return pd.Period(self.text, self.frequency)
        return pd.Timestamp(self.text) if self.unit == "timestamp" else pd.Timedelta(self.text)


TIME_LABEL_KIND = declare_kind("time_label", TimeLabelRecord)

register_kind("paths", SamplesRecord)(Paths)
register_kind("measures", SamplesRecord)(Measures)
register_kind("fields", SamplesRecord)(Fields)
register_kind("scenarios", SamplesRecord)(Scenarios)
register_kind("inputs", InputsRecord)(Inputs)
register_kind("signature_functional", FunctionalRecord)(SignatureFunctional)
register_kind("online_signature", OnlineSignatureRecord)(OnlineSignature)
register_kind("brownian_motion", BrownianMotionRecord)(BrownianMotion)
register_kind("weight")(Weight)
register_kind("extent")(Extent)
register_kind("key_counts")(KeyCounts)
