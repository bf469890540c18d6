"""Inputs and targets of the saved-model cases. The recorded outputs depend on them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import pathlearn as pl

TRAINING_SEED = 0
QUERY_SEED = 1
BATCH_SEED = 2
QUERY_COUNT = 3
TIME_STEP = 0.25
FIRST_DATE = np.datetime64("2024-01-01", "ns")

# Inputs


@dataclass(frozen=True)
class PathData:
    """Random walks in one of the forms that users pass.

    `stamps` is None, "numeric", "dated" or "duration", and `container` is "paths", "array" or
    "frame". Path ``i`` starts ``i * start_time_step`` steps after the first.
    """

    sample_count: int = 30
    length: int = 5
    channel_count: int = 1
    stamps: str | None = None
    start_time_step: int = 0
    container: str = "paths"
    is_ragged: bool = False
    has_names: bool = False
    has_covariates: bool = False
    has_varying_starts: bool = True

    def generate_inputs(self, seed, scale=1.0, shift=0.0, time_shift=0, has_gaps=False):
        rng = np.random.default_rng(seed)
        steps = rng.normal(size=(self.sample_count, self.length, self.channel_count))
        steps *= rng.uniform(0.3, 0.8, (self.sample_count, 1, 1))
        if not self.has_varying_starts:
            steps[:, 0] = 0
        values = 1 + shift + scale * steps.cumsum(axis=1)
        covariates = shift + scale * rng.uniform(1, 2, (self.sample_count, 1))
        if has_gaps:
            values[:, 1, 0] = np.nan
            values[0, 0, -1] = np.nan
            values[-1, :, -1] = np.nan
            covariates[0] = np.nan
        if self.container == "array":
            return values
        if self.container == "frame":
            return pd.DataFrame(values[..., 0], columns=[f"band{i}" for i in range(self.length)])
        paths = list(values)
        if self.is_ragged:
            paths = [path[: self.length - index % 3] for index, path in enumerate(paths)]
        times = None
        if self.stamps:
            times = [
                self.generate_times(len(path), time_shift + index * self.start_time_step)
                for index, path in enumerate(paths)
            ]
        return pl.Paths(
            paths,
            times,
            covariates if self.has_covariates else None,
            channels=["price", "volume"][: self.channel_count] if self.has_names else None,
            static_names=["strike"] if self.has_names and self.has_covariates else None,
        )

    def generate_times(self, length, first_step):
        """Every fifth step is three times as long, like a weekend."""
        steps = first_step + np.arange(length) + 2 * (np.arange(length) // 5)
        if self.stamps == "dated":
            return FIRST_DATE + steps * np.timedelta64(1, "D")
        if self.stamps == "duration":
            return steps * np.timedelta64(90, "s")
        return 2 + TIME_STEP * steps

    def generate_queries(self):
        data = replace(self, sample_count=QUERY_COUNT)
        queries = {
            "inside": data.generate_inputs(QUERY_SEED, scale=0.7),
            "scaled": data.generate_inputs(QUERY_SEED, scale=3.0),
            "shifted": data.generate_inputs(QUERY_SEED, shift=6.0, time_shift=7),
            "gaps": data.generate_inputs(QUERY_SEED, has_gaps=True),
        }
        if self.container == "paths":
            longer = replace(data, length=3 * self.length)
            queries["longer"] = longer.generate_inputs(QUERY_SEED, scale=2.0)
        if self.container == "frame":
            queries["reordered"] = queries["inside"].iloc[:, ::-1]
        return queries


@dataclass(frozen=True)
class SeriesData(PathData):
    """One long, positive, drifting series, like a price."""

    sample_count: int = 1
    length: int = 80

    def generate_inputs(self, seed, scale=1.0, shift=0.0, time_shift=0, has_gaps=False):
        steps = np.random.default_rng(seed).normal(0.02, 0.04, (self.length, self.channel_count))
        values = (20 + 10 * shift) * np.exp(scale * steps.cumsum(axis=0))
        if has_gaps:
            values[[1, 7, 8], 0] = np.nan
        times = self.generate_times(self.length, time_shift) if self.stamps else None
        return pl.Paths(values[None], times)

    def generate_queries(self):
        data = replace(self, length=20)
        return {
            "inside": data.generate_inputs(QUERY_SEED),
            "scaled": data.generate_inputs(QUERY_SEED, scale=6.0),
            "shifted": data.generate_inputs(QUERY_SEED, shift=20.0, time_shift=700),
            "gaps": data.generate_inputs(QUERY_SEED, has_gaps=True),
            "longer": replace(self, length=2 * self.length).generate_inputs(QUERY_SEED),
        }


@dataclass(frozen=True)
class PointData:
    """Inputs other than paths alone. `kind` is "measures", "fields", "scenarios" or "inputs"."""

    kind: str
    sample_count: int = 30
    has_covariates: bool = False

    def generate_inputs(self, seed, scale=1.0, shift=0.0):
        rng = np.random.default_rng(seed)
        values = shift + scale * rng.normal(size=(self.sample_count, 6, 2))
        static = shift + rng.normal(size=self.sample_count) if self.has_covariates else None
        if self.kind == "scenarios":
            return pl.Scenarios(values[..., 0], np.arange(1, 7) / 21, static)
        if self.kind == "fields":
            return pl.Fields(values[..., 0], rng.uniform(size=values.shape), static)
        clouds = [cloud[: 6 - index % 3] for index, cloud in enumerate(values)]
        masses = [rng.uniform(0.1, 0.3, len(cloud)) for cloud in clouds]
        if self.kind == "measures":
            return pl.Measures(clouds, masses, static)
        paths = PathData(self.sample_count, 4, stamps="numeric").generate_inputs(seed, scale, shift)
        return pl.Inputs(paths, pl.Measures(clouds, masses), static=static)

    def generate_queries(self):
        data = replace(self, sample_count=QUERY_COUNT)
        return {
            "inside": data.generate_inputs(QUERY_SEED, scale=0.7),
            "scaled": data.generate_inputs(QUERY_SEED, scale=3.0),
            "shifted": data.generate_inputs(QUERY_SEED, shift=6.0),
        }


PATHS = PathData()
ARRAYS = PathData(length=4, container="array")
TABLE = PathData(length=4, container="frame")
STAMPED_PATHS = PathData(stamps="numeric", has_names=True, has_covariates=True)
DATED_PATHS = PathData(
    length=7,
    channel_count=2,
    stamps="dated",
    start_time_step=3,
    is_ragged=True,
    has_names=True,
    has_covariates=True,
)
DATED_SERIES = SeriesData(stamps="dated")


# Targets


def extract_first_channel(X):
    """Return one 1-D array for each sample, with zero at gaps."""
    if isinstance(X, pl.Inputs):
        X = X.parts[0]
    if isinstance(X, pd.DataFrame):
        X = X.sort_index(axis=1).to_numpy()[..., None]
    return [np.nan_to_num(np.asarray(X[index])[:, 0]) for index in range(len(X))]


def compute_maximum(X):
    return np.array([x.max() + 0.1 * np.sin(40 * x[-1]) for x in extract_first_channel(X)])


def compute_three_targets(X):
    """Linear, bounded and cubic, so that they get different depths and extrapolation modes."""
    increments = np.array([x[-1] - x[0] for x in extract_first_channel(X)])
    noise = 0.02 * np.sin(400 * increments)
    return np.column_stack([increments + noise, np.tanh(4 * increments), increments**3 + noise])


def compute_running_maximum(X):
    return [np.maximum.accumulate(x) + 0.1 * np.sin(40 * x) for x in extract_first_channel(X)]


def compute_partial_labels(X):
    """Three causal targets; the last is labeled at every second point only."""
    targets = []
    for x in extract_first_channel(X):
        increments = x - x[0]
        y = np.column_stack([increments, increments**2, np.maximum.accumulate(x)])
        y += 0.05 * np.sin(400 * x)[:, None]
        y[1::2, 2] = np.nan
        targets.append(y)
    return targets


def compute_volatility(X):
    returns = [np.diff(np.log1p(x), prepend=np.log1p(x[0])) for x in extract_first_channel(X)]
    return [np.convolve(np.abs(r), 0.7 ** np.arange(8))[: len(r)] for r in returns]


def compute_curves(X):
    curves = [np.column_stack([x.cumsum(), np.sin(x)])[:4] for x in extract_first_channel(X)]
    return pl.Paths(curves, np.array([0.0, 1.0, 2.5, 3.0]), channels=["total", "sine"])


def compute_entropic_risk(X):
    return np.array([np.log(np.exp(-x).mean()) for x in extract_first_channel(X)])


def compute_text_labels(X):
    return np.array(["up" if x[-1] > x[0] else "down" for x in extract_first_channel(X)])


def compute_integer_labels(X):
    return 10 * np.digitize([x[-1] - x[0] for x in extract_first_channel(X)], [-0.3, 0.3]) - 10


def compute_causal_labels(X):
    """A class at each point but the first, which has no label."""
    return [
        np.array([None, *np.where(x[1:] > x[0], "up", "down").tolist()], dtype=object)
        for x in extract_first_channel(X)
    ]
