"""Classify strokes of different lengths and speeds. Load recorded strokes with read_ts."""

import sys

import numpy as np
from matplotlib import pyplot
from sklearn.model_selection import cross_val_predict

import pathlearn as pl

rng = np.random.default_rng(0)
frequencies = {"circle": [1, 1], "backwards": [1, -1], "eight": [1, 2]}


def generate_stroke(class_name):
    angles = 2 * np.pi * np.sort(rng.random((rng.integers(15, 60), 1)), axis=0)
    noise = rng.normal(0, 0.1, (len(angles), 2))
    return np.sin(angles * frequencies[class_name] + [np.pi / 2, 0]) + noise


y = rng.choice(list(frequencies), 45 if "--small" in sys.argv else 300)
X = pl.Paths([generate_stroke(class_name) for class_name in y])
y_pred = cross_val_predict(pl.SignatureGPClassifier(), X, y, cv=3)
print(f"Accuracy: {np.mean(y_pred == y):.3f}")

figure, axes = pyplot.subplots(1, 3, figsize=(8, 3), layout="constrained")
for ax, class_name in zip(axes, frequencies, strict=True):
    pl.plot.paths(X[y_pred == class_name][:3], (0, 1), ax, marker=".")
    ax.set(title=f"taken for {class_name}", aspect="equal")
figure.savefig("gestures.png")
