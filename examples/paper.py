"""The paper's experiment: learn the running maximum of Brownian motion, at every time."""

import sys

import pathlearn as pl

is_small = "--small" in sys.argv
X_train, X_test, targets = pl.datasets.paper_experiment(100 if is_small else 50_000)
y_train, y_test = targets["running maximum"]

parameters = {"causal": True, "weight": pl.Weight()}
models = {
    "network": pl.FNNRegressor(max_steps=20 if is_small else None, random_state=0, **parameters),
    "signature": pl.SignatureRegressor(4 if is_small else 7, **parameters),
}
predictions = {name: model.fit(X_train, y_train).predict(X_test) for name, model in models.items()}
for name, y_pred in predictions.items():
    print(f"{name}: test RMSE {pl.rmse(y_test, y_pred):.3f}")

ax = pl.plot.path_fits(X_test, y_test, predictions, sample=1)
ax.figure.savefig("paper.png")
