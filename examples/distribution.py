"""Learn the entropy of a distribution from samples of any size."""

import sys

import numpy as np

import pathlearn as pl

is_small = "--small" in sys.argv
rng = np.random.default_rng(0)
scales = rng.uniform(0.3, 2, 200 if is_small else 2_000)
X = pl.Measures([rng.normal(rng.normal(), scale, rng.integers(100, 400)) for scale in scales])
y = np.log(2 * np.pi * np.e * scales**2) / 2

model = pl.FNNRegressor(solver="random" if is_small else "auto", random_state=0)
model.fit(X[100:], y[100:])
print(f"Test r2: {model.score(X[:100], y[:100]):.3f}")

ax = pl.plot.predicted_against_true(y[:100], {"entropy": model.predict(X[:100])})
ax.figure.savefig("distribution.png")
