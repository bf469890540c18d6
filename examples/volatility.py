"""Predict the VIX from past returns: simulated, or a CSV with columns date, returns and vix."""

import sys

import numpy as np

import pathlearn as pl

if sys.argv[-1].endswith(".csv"):
    X, [vix] = pl.read_file(sys.argv[-1], time="date", channels="returns", target="vix")
else:
    returns = [0.0]
    vix = [16.0]
    for shock in np.random.default_rng(0).normal(size=400 if "--small" in sys.argv else 5_000):
        returns.append(shock * vix[-1] / 1_600)
        vix.append(np.sqrt(8 + vix[-1] ** 2 * (0.88 + 0.07 * (shock - 0.5) ** 2)))
    X = pl.Paths(returns, times=range(len(vix)))

train_end = len(vix) * 4 // 5
model = pl.FNNRegressor(causal=True, solver="random", random_state=0)
model.fit(X[:, :train_end], vix[:train_end])
y_pred = model.predict(X)[0, train_end:]  # Each prediction uses no later returns.
print(f"RMSE on the last fifth: {pl.rmse(vix[train_end:], y_pred):.2f} points")

test_times = X.times[train_end:]
ax = pl.plot.paths(pl.Paths(vix[train_end:], test_times), color="black", linewidth=3, label="true")
pl.plot.paths(pl.Paths(y_pred, test_times), ax=ax, color="orange", label="predicted")
ax.set(xlabel="day", ylabel="volatility (%)")
ax.legend()
ax.figure.savefig("volatility.png")
