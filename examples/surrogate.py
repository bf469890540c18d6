"""Fit a fast surrogate of a functional, to a tolerance in the weighted sup norm."""

import sys

import numpy as np

import pathlearn as pl

model = pl.approximate(
    lambda X: np.exp(X[..., 0] / 2).mean(axis=1),
    lambda path_count, rng: pl.datasets.brownian(path_count, 20, random_state=rng),
    weight=pl.Weight(),
    tol=0.05 if "--small" in sys.argv else 0.02,
    estimator=pl.SignatureRegressor(extrapolation="none"),
    random_state=0,
)
print(f"Converged: {model.converged_}, with a weighted sup error of about {model.error_:.2g}")

ax = pl.plot.convergence(model)
ax.set_xlabel("depth of the signature")
ax.figure.savefig("surrogate.png")
