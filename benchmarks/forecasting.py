"""Forecasts of series that cannot be forecast and, given data, of some that can.

Usage: forecasting.py [DATA_DIRECTORY]
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import clone
from tables import print_header, print_paragraph, print_row

from pathlearn import (
    ConformalBands,
    FNNRegressor,
    Paths,
    SignatureGPRegressor,
    SignatureRegressor,
    rmse,
)

MODELS = {
    "Network": FNNRegressor(random_state=0),
    "Linear": SignatureRegressor(),
    "Gaussian process": SignatureGPRegressor(),
}
SEED_COUNT = 100
HORIZONS = (1, 5, 21, 63)
TRAINING_LENGTHS = (500, 750, 1_000)
WINDOW_LENGTH = 12
PANEL_SIZE = 6
TRADING_DAY_COUNT = 252
VOLATILITY_HORIZON = 21


def compute_future_changes(x, horizon):
    changes = np.full(x.shape, np.nan)
    changes[:, :-horizon] = x[:, horizon:] - x[:, :-horizon]
    return changes


def measure_error_ratio(model, layout, x, y, cut, horizon):
    """The RMSE after ``cut`` over that of the training mean, for x and y (series, time)."""
    known = y[:, :cut].copy()
    known[:, -horizon:] = np.nan
    if layout == "windows":
        X, start = sliding_window_view(x[0], WINDOW_LENGTH), WINDOW_LENGTH - 1
        fitted = clone(model).fit(X[: cut - horizon - start], known[0, start:-horizon])
        predictions = fitted.predict(X[cut - start :])[None]
    else:
        fitted = clone(model).set_params(causal=True).fit(x[:, :cut], known)
        predictions = fitted.predict(x)[:, cut:]
    errors = [y[:, cut:] - forecast for forecast in (predictions, np.nanmean(known))]
    return np.sqrt(np.nanmean(errors[0] ** 2) / np.nanmean(errors[1] ** 2))


def simulate_case(layout, seed):
    """Random walks whose steps are Student's t with 3 degrees of freedom, and their changes."""
    rng = np.random.default_rng(seed)
    horizon, cut = rng.choice(HORIZONS), rng.choice(TRAINING_LENGTHS)
    steps = rng.standard_t(3, (1, 2 * cut))
    if layout == "panel":
        steps = steps + rng.standard_t(3, (PANEL_SIZE, 2 * cut))
    x = steps.cumsum(axis=1)
    return x, compute_future_changes(x, horizon), cut, horizon


def list_models(layout):
    return {
        name: model
        for name, model in MODELS.items()
        if layout == "windows" or "causal" in model.get_params()
    }


def print_ratios(label, ratios):
    ratios = np.array(ratios)
    print_row(label, f"{(ratios <= 1.1).sum()} of {len(ratios)}", f"{ratios.max():.2f}")


def benchmark_random_walks():
    print_header("Random walks", "Within 1.1 of the mean's RMSE", "Worst")
    for layout in ("series", "panel", "windows"):
        for name, model in list_models(layout).items():
            cases = (simulate_case(layout, seed) for seed in range(SEED_COUNT))
            ratios = [measure_error_ratio(model, layout, *case) for case in cases]
            print_ratios(f"{name}, {layout}", ratios)


def benchmark_returns(closes):
    cases = []
    for year, horizon in product(range(1990, 2018, 3), HORIZONS):
        x = closes[str(year) : str(year + 5)].to_numpy()[None]
        cases.append(
            (x, compute_future_changes(np.log(x), horizon), 3 * TRADING_DAY_COUNT, horizon)
        )
    print_header("S&P 500 returns", "Within 1.1 of the mean's RMSE", "Worst")
    for layout in ("series", "windows"):
        for name, model in list_models(layout).items():
            ratios = [measure_error_ratio(model, layout, *case) for case in cases]
            print_ratios(f"{name}, {layout}", ratios)


def compute_log_volatility(returns, day_count):
    return 0.5 * np.log((returns**2).rolling(day_count).mean() + 1e-7)


def forecast_with_har(returns, known):
    """Corsi's regression on past volatilities, with Corsi and Renò's leverage terms."""
    columns = [compute_log_volatility(returns, day_count) for day_count in (1, 5, 21, 63)]
    columns += [returns.rolling(day_count).mean().clip(upper=0) for day_count in (1, 5, 21)]
    features = np.column_stack([np.ones(len(returns)), *columns])
    rows = np.flatnonzero(np.isfinite(known) & np.isfinite(features[: len(known)]).all(axis=1))
    return features @ np.linalg.lstsq(features[rows], known[rows])[0]


def benchmark_volatility(closes):
    horizon, log_closes = VOLATILITY_HORIZON, np.log(closes["2000":])
    returns, cut = log_closes.diff(), log_closes.index.searchsorted("2015")
    y = compute_log_volatility(returns, horizon).shift(-horizon).to_numpy()
    known = np.r_[y[: cut - horizon], np.full(horizon, np.nan)]
    X = Paths([log_closes.to_numpy()], log_closes.index)
    model = FNNRegressor(causal=True, random_state=0)
    print_header("Log volatility of the next 21 days", "Test RMSE")
    print_row("Network", f"{rmse(y[cut:], model.fit(X[:, :cut], known).predict(X)[0, cut:]):.3f}")
    print_row("HAR with leverage", f"{rmse(y[cut:], forecast_with_har(returns, known)[cut:]):.3f}")
    print_row("Training mean", f"{rmse(y[cut:], np.full_like(y[cut:], np.nanmean(known))):.3f}")

    bands = ConformalBands(model, 0.9, horizon=horizon).fit(X[:, :cut], known)
    low, high = map(np.ravel, bands.predict_interval(X, y))
    table = pd.DataFrame({"covered": (low <= y) & (y <= high), "width": high - low}, returns.index)
    overall, crisis = table[cut:-horizon].mean(), table.loc["2020"].mean()
    print_paragraph(
        f"Its 90% intervals cover {overall['covered']:.1%} of the days, with a mean width of "
        f"{overall['width']:.2f}; in 2020, {crisis['covered']:.1%} with {crisis['width']:.2f}."
    )


def main():
    if len(sys.argv) == 1:
        benchmark_random_walks()
        return
    file = Path(sys.argv[1]) / "finance" / "spx.csv"
    closes = pd.read_csv(file, parse_dates=["Date"], index_col="Date")["Close"]
    benchmark_returns(closes)
    benchmark_volatility(closes)


if __name__ == "__main__":
    main()
