"""Learn expected shortfall with a network that is monotone, convex and cash-invariant."""

import sys

import numpy as np

import pathlearn as pl

is_small = "--small" in sys.argv
rng = np.random.default_rng(0)
prices = np.exp(0.2 * rng.normal(size=200))
payoffs = np.maximum(prices - np.linspace(0.8, 1.2, 8)[:, None], 0)  # (calls, scenarios)
gains = rng.normal(size=(300 if is_small else 3_000, 8)) @ payoffs
X = pl.Scenarios(gains)
y = -np.sort(gains)[:, :10].mean(axis=1)  # The mean loss in the worst 5% of the scenarios.

model = pl.FNNRegressor("risk", max_steps=50 if is_small else None, random_state=0)
model.fit(X[100:], y[100:])
print(f"Test r2: {model.score(X[:100], y[:100]):.4f}")

ax = pl.plot.predicted_against_true(y[:100], {"expected shortfall": model.predict(X[:100])})
ax.figure.savefig("risk.png")
