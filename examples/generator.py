"""Train a generator of monthly price paths on a kernel score: simulated, or a CSV with Close."""

import sys

import numpy as np
import pandas as pd
import torch

import pathlearn as pl

DAY_COUNT = 21
is_small = "--small" in sys.argv
torch.manual_seed(0)
rng = np.random.default_rng(0)
if sys.argv[-1].endswith(".csv"):
    returns = np.diff(np.log(pd.read_csv(sys.argv[-1])["Close"].to_numpy()))
    returns = returns[: len(returns) // DAY_COUNT * DAY_COUNT].reshape(-1, DAY_COUNT)
else:  # Each month has its own volatility.
    returns = 0.008 * rng.lognormal(0, 0.5, (600, 1)) * rng.normal(size=(600, DAY_COUNT))
scale = returns.sum(axis=1).std()
train, test = torch.tensor(rng.permutation(returns) / scale, dtype=torch.float32).chunk(2)


def accumulate_returns(returns):
    return pl.augment(returns[..., None], cumsum=True, basepoint=True)


class Generator(torch.nn.Module):
    """A recurrent state, from a random start, sets each day's drift and volatility."""

    def __init__(self, width=8):
        super().__init__()
        self.recurrence = torch.nn.GRU(1, width, batch_first=True)
        self.readout = torch.nn.Linear(width, 2)

    def forward(self, count):
        shocks = torch.randn(count, DAY_COUNT + 1, 1)
        start = torch.randn(1, count, self.recurrence.hidden_size)
        drift, log_volatility = self.readout(self.recurrence(shocks[:, :-1], start)[0]).unbind(-1)
        return accumulate_returns(drift / 10 + log_volatility.exp() * shocks[:, 1:, 0] / 2)


generator, score = Generator(), pl.nn.KernelScore(4, bandwidth=0.5, normalize=True)
observed = accumulate_returns(test)
print("Untrained:", pl.mmd_test(generator(len(test)), observed, random_state=0))
step_count = 5 if is_small else 400
optimizer = torch.optim.Adam(generator.parameters(), 0.03)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, step_count)
for _ in range(step_count):
    optimizer.zero_grad()
    score(generator(64), accumulate_returns(train[torch.randperm(len(train))[:64]])).backward()
    optimizer.step()
    schedule.step()
generated = generator(len(test)).detach()
print("Trained:", pl.mmd_test(generated, observed, random_state=0))  # A large p-value is good.

ax = pl.plot.paths(100 * scale * observed[:30].numpy(), color="black", label="held out")
pl.plot.paths(100 * scale * generated[:30].numpy(), ax=ax, color="orange", label="generated")
ax.set(xlabel="fraction of the month", ylabel="log return (%)")
ax.legend()
ax.figure.savefig("generator.png")
