"""Predict fat content from near-infrared spectra, with prediction intervals."""

import sys

import numpy as np

import pathlearn as pl

network = pl.FNNRegressor(solver="random" if "--small" in sys.argv else "auto", random_state=0)
bands = pl.ConformalBands(network, level=0.9).fit(*pl.datasets.load_tecator("train"))

spectra, fat = pl.datasets.load_tecator("test")
lower, upper = bands.predict_interval(spectra)
coverage = np.mean((lower <= fat) & (fat <= upper))
print(f"The 90% intervals cover {coverage:.0%}")

predictions = {"fat (%)": bands.predict(spectra)}
ax = pl.plot.predicted_against_true(fat, predictions, interval=(lower, upper))
ax.figure.savefig("spectra.png")
