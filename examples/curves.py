"""Curve to curve: learn the antiderivative on one grid, and evaluate it on another."""

import numpy as np
from scipy.integrate import cumulative_trapezoid

import pathlearn as pl

X = pl.datasets.fractional_brownian(300, 20, hurst=0.8, random_state=0)
times = X.shared_clock()
y = pl.Paths(cumulative_trapezoid(X, times, axis=1, initial=0), times)

model = pl.FNNRegressor(random_state=0).fit(X[5:], y[5:])
print(f"Test r2: {model.score(X[:5], y[:5]):.6f}")

ax = pl.plot.paths(model.predict(X[:5], times=np.linspace(0, 1, 200)), label="predicted")
pl.plot.paths(y[:5], ax=ax, color="black", linestyle="", marker=".", label="true")
ax.set(xlabel="t", ylabel="integral of x up to t")
ax.legend()
ax.figure.savefig("curves.png")
