"""A path-dependent portfolio of two trending assets, trained for growth in a PyTorch loop."""

import sys

import torch
from matplotlib import pyplot

import pathlearn as pl

torch.manual_seed(0)
paths = pl.datasets.fractional_brownian(2_000, 30, 2, hurst=0.65, volatility=0.2, random_state=0)
log_prices, _ = pl.nn.collate(paths)
X_train, X_test = log_prices.chunk(2)

policy = pl.nn.FunctionalNetwork(pl.nn.Memory(), width=16, n_outputs=2, causal=True)
policy.adapt(X_train)


def compute_log_wealth(log_prices, logits):
    """Average over paths. The weights at time t apply to the returns from t to t + 1."""
    weights = logits[:, :-1].softmax(dim=-1)
    gross_returns = log_prices.diff(dim=1).exp()
    return (weights * gross_returns).sum(dim=-1).log().cumsum(dim=1).mean(dim=0)


optimizer = torch.optim.Adam(policy.parameters(), lr=0.05)
for _ in range(10 if "--small" in sys.argv else 200):
    optimizer.zero_grad()
    loss = -compute_log_wealth(X_train, policy(X_train))[-1]
    loss.backward()
    optimizer.step()

figure, ax = pyplot.subplots(layout="constrained")
strategies = {"learned": policy(X_test).detach(), "half and half": torch.zeros_like(X_test)}
for name, logits in strategies.items():
    log_wealth = compute_log_wealth(X_test, logits)
    ax.plot(log_wealth, label=name)
    print(f"{name}: mean log wealth {log_wealth[-1]:.3f} on new paths")
ax.set(xlabel="step", ylabel="mean log wealth on new paths")
ax.legend()
figure.savefig("portfolio.png")
