"""Define a custom additive family, and compare it with a built-in one."""

import numpy as np
import torch

import pathlearn as pl


class FourierFamily(pl.nn.AdditiveFamily):
    """h(x) = integral of a learned trigonometric polynomial of x(s)."""

    def forward(self, batch):
        angles = torch.cat([frequency * batch.values for frequency in (1, 2, 3)], dim=-1)
        return batch.integrate(torch.cat([angles.sin(), angles.cos()], dim=-1))


X = pl.datasets.brownian(500, 30, random_state=0)
y = np.cos(3 * X[..., 0]).mean(axis=1)

predictions = {}
for name, family in {"integral": "integral", "Waves": FourierFamily()}.items():
    model = pl.FNNRegressor(family, solver="random", random_state=0).fit(X[100:], y[100:])
    predictions[name] = model.predict(X[:100])
    print(f"{name}: test RMSE {pl.rmse(y[:100], predictions[name]):.3f}")

ax = pl.plot.predicted_against_true(y[:100], predictions)
ax.figure.savefig("custom_family.png")
