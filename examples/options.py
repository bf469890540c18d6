"""Price an Asian and a lookback call without simulation, and hedge the Asian."""

import sys

import numpy as np

import pathlearn as pl

path_count = 4_000 if "--small" in sys.argv else 50_000
dynamics = {"drift": -0.02, "volatility": 0.2}  # Of the log price, at a zero interest rate.
X_train = pl.datasets.brownian(path_count, 50, **dynamics, random_state=0)
X_test = pl.datasets.brownian(10 * path_count, 50, **dynamics, random_state=1)
law = pl.BrownianMotion(-0.02, 0.2**2, times=X_train.shared_clock())

payoff_functions = {
    "Asian": lambda X: np.maximum(np.exp(X[..., 0]).mean(axis=1) - 1, 0),
    "Lookback": lambda X: np.exp(X[..., 0]).max(axis=1) - 1,
}
for name, compute_payoff in payoff_functions.items():
    price = pl.SignatureRegressor(5).fit(X_train, compute_payoff(X_train)).functional().mean(law)
    payoffs = compute_payoff(X_test)
    standard_error = payoffs.std() / len(X_test) ** 0.5
    print(f"{name}: {price:.4f}; Monte Carlo {payoffs.mean():.4f} +- {standard_error:.4f}")
    assert abs(price - payoffs.mean()) < 5 * standard_error

# With the final payoff as the target at every time, a causal model learns the option's value.
y_train = np.outer(payoff_functions["Asian"](X_train), np.ones(50))
value_model = pl.SignatureRegressor(5, causal=True).fit(X_train, y_train)
deltas = value_model.vertical_derivative(X_test[:8]) / np.exp(X_test[:8])

ax = pl.plot.paths(pl.Paths(deltas, X_train.shared_clock()))
ax.set(xlabel="time", ylabel="shares held against the Asian call")
ax.figure.savefig("options.png")
