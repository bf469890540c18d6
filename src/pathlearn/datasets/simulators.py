"""Seeded path simulators, with no discretization error at the grid times."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import numpy as np

from pathlearn.data.checks import check_integer
from pathlearn.data.lazy import Lazy
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.cluster import Parts, require_dask
from pathlearn.runtime.memory import require_memory

type Seed = int | np.random.Generator | np.random.SeedSequence | None


def _support_chunks[Simulator: Callable[..., Any]](simulate: Simulator) -> Simulator:
    """Implement the ``chunks`` parameter of a simulator, which makes its result `Lazy`."""

    @wraps(simulate)
    def simulate_chunks(n_paths: int, *args: Any, chunks: int | None = None, **kwargs: Any) -> Any:
        if chunks is None:
            return simulate(n_paths, *args, **kwargs)
        full_chunk_count, remainder = divmod(
            check_integer(n_paths, "n_paths"), check_integer(chunks, "chunks")
        )
        sizes = [chunks] * full_chunk_count
        if remainder:
            sizes.append(remainder)
        rng = np.random.default_rng(kwargs.pop("random_state", None))
        simulate(1, *args, **kwargs)  # Validates the arguments eagerly.
        # Seeds, not generators: recomputing a part must reproduce it.
        seeds = np.random.SeedSequence(rng.integers(2**63, size=2).tolist()).spawn(len(sizes))
        # The wrapper, unlike simulate, is importable by name, so it pickles by reference.
        simulate_delayed = require_dask().delayed(simulate_chunks)
        parts = [
            simulate_delayed(size, *args, **kwargs, random_state=seed)
            for size, seed in zip(sizes, seeds, strict=True)
        ]
        return Lazy(Parts(parts), sizes)

    return cast(Simulator, simulate_chunks)


@_support_chunks
def brownian(
    n_paths: int,
    length: int = 100,
    channels: int = 1,
    *,
    drift: Any = 0.0,
    volatility: Any = 1.0,
    horizon: float = 1.0,
    random_state: Seed = None,
    chunks: int | None = None,
) -> Any:
    """``x(t) = drift * t + volatility * W(t)``, with independent channels.

    Parameters
    ----------
    n_paths, length, channels : int
        The shape of the result.
    drift, volatility : float or array (channels,)
    horizon : float
        The times are ``linspace(0, horizon, length)``.
    random_state : int or numpy.random.Generator, optional
    chunks : int, optional
        Return `Lazy` paths, which Dask simulates in parts of this size with independent seeds.
    """
    times = _build_time_grid(n_paths, length, channels, horizon)
    noise = np.random.default_rng(random_state).standard_normal((n_paths, length - 1, channels))
    step = times[1]
    increments = noise * np.sqrt(step) * volatility + np.multiply(drift, step)
    return _accumulate_increments(increments, times)


@_support_chunks
def geometric_brownian(
    n_paths: int,
    length: int = 100,
    channels: int = 1,
    *,
    start: Any = 1.0,
    drift: Any = 0.0,
    volatility: Any = 0.2,
    horizon: float = 1.0,
    random_state: Seed = None,
    chunks: int | None = None,
) -> Any:
    """``x(t) = start * exp((drift - volatility^2 / 2) t + volatility * W(t))``.

    ``start`` is a float or an array (channels,). The other parameters are as for `brownian`.
    """
    log_paths = brownian(
        n_paths,
        length,
        channels,
        drift=drift - np.square(volatility) / 2,
        volatility=volatility,
        horizon=horizon,
        random_state=random_state,
    )
    return log_paths.replace(values=np.exp(log_paths.values) * start)


@_support_chunks
def fractional_brownian(
    n_paths: int,
    length: int = 100,
    channels: int = 1,
    *,
    hurst: float,
    volatility: Any = 1.0,
    horizon: float = 1.0,
    random_state: Seed = None,
    chunks: int | None = None,
) -> Any:
    """Gaussian paths from 0 with ``E (x(t) - x(s))^2 = volatility^2 |t - s|^(2 hurst)``.

    They are drawn by circulant embedding (Davies and Harte), in ``length * log(length)`` time.
    ``hurst`` lies in (0, 1). The other parameters are as for `brownian`.
    """
    if not 0 < hurst < 1:
        raise InputError(f"hurst must lie in (0, 1), not {hurst!r}. 0.5 is Brownian motion.")
    times = _build_time_grid(n_paths, length, channels, horizon)
    fft_size = 2 * (length - 1)
    autocovariance = np.diff(np.abs(np.arange(-1, length + 1)) ** (2.0 * hurst), 2) / 2
    spectrum = np.maximum(np.fft.hfft(autocovariance, fft_size)[:length], 0)
    white_noise = np.random.default_rng(random_state).standard_normal((n_paths, fft_size, channels))
    fractional_noise = np.fft.irfft(
        np.fft.rfft(white_noise, axis=1) * np.sqrt(spectrum)[:, None], fft_size, axis=1
    )
    increments = fractional_noise[:, : length - 1] * times[1] ** hurst * volatility
    return _accumulate_increments(increments, times)


def _build_time_grid(n_paths: int, length: int, channels: int, horizon: float) -> Array:
    """Validate the simulators' common arguments and memory use, and return the times."""
    point_count = check_integer(n_paths, "n_paths") * check_integer(length, "length", 2)
    value_count = point_count * check_integer(channels, "channels")
    require_memory(
        32 * value_count, f"Simulating {value_count:,} values", "Lower n_paths or length."
    )
    if not 0 < horizon < np.inf:
        raise InputError(f"horizon must be a positive number, not {horizon!r}.")
    return np.linspace(0, horizon, length)


def _accumulate_increments(increments: Array, times: Array) -> Paths:
    values = np.zeros((len(increments), len(times), increments.shape[2]))
    np.cumsum(increments, axis=1, out=values[:, 1:])
    return Paths(values, times)
