"""Estimators on a PyTorch device, and tensors that NumPy cannot read in place of arrays."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from typer.testing import CliRunner

import pathlearn as pl
from pathlearn.cli import app
from pathlearn.runtime import devices

DEVICE = "cuda" if torch.cuda.is_available() else "cpu:0"


@pytest.fixture(autouse=True)
def transfers(monkeypatch):
    """Send small matrices to the device too, and count the tensors that come back."""
    monkeypatch.setattr(devices, "_MIN_EIGH_SIZE", 0)
    monkeypatch.setattr(devices, "_MIN_PRODUCT_COST", 0)
    monkeypatch.setattr("pathlearn.features.kernel_sum._MAX_BLOCK_SIZE", 25)
    monkeypatch.setattr("pathlearn.signatures.blocks._DEVICE_BLOCK_BYTES", 2**13)
    sizes, to_numpy = [], torch.Tensor.numpy

    def record_transfer(tensor, **options):
        sizes.append(tensor.numel())
        return to_numpy(tensor, **options)

    monkeypatch.setattr(torch.Tensor, "numpy", record_transfer)
    return sizes


def compute_outputs(model, X):
    if hasattr(model, "transform"):
        return model.transform(X)
    return np.concatenate(
        model.predict_proba(X) if is_classifier(model) else model.predict(X), None
    )


ESTIMATORS = {
    "linear": pl.SignatureRegressor(3),
    "wide linear": pl.SignatureRegressor(5),
    "causal": pl.SignatureRegressor(3, causal=True),
    "linear classifier": pl.SignatureClassifier(2),
    "process": pl.SignatureGPRegressor(),
    "inducing": pl.SignatureGPRegressor(solver="inducing", n_inducing=12),
    "untruncated": pl.SignatureGPRegressor(
        None, lift="linear", optimize=None, noise=0.01, normalize=True
    ),
    "weighted levels": pl.SignatureGPRegressor(level_weights=[1, 2, 3], lift="linear"),
    "process classifier": pl.SignatureGPClassifier(),
    "random network": pl.FNNRegressor("integral", solver="random", random_state=0),
    "transformer": pl.SignatureTransformer(basis="brackets"),
    "kernel": pl.SignatureKernel(bandwidth=1.0),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_device_gives_the_cpus_model(generate_walks, rng, transfers, tmp_path, name):
    X, X_test = (generate_walks(rng.integers(3, 12, count), channels=2) for count in (60, 9))
    model = clone(ESTIMATORS[name])
    y = np.array([x[:, 0].max() + 0.1 * rng.normal() for x in X])
    if name == "causal":
        y = [np.maximum.accumulate(x[:, 0]) for x in X]
    y = y > 0.5 if is_classifier(model) else y
    expected = compute_outputs(clone(model).fit(X, y), X_test)
    transfers.clear()
    actual = compute_outputs(model.set_params(device=DEVICE).fit(X, y), X_test)
    assert transfers
    tolerance = 1e-3 if name in ("process", "inducing", "process classifier") else 1e-6  # float32
    assert_allclose(actual, expected, atol=tolerance)
    pl.save(model.set_params(device="cuda:99"), tmp_path / "model")  # As on a machine without it.
    assert_allclose(compute_outputs(pl.load(tmp_path / "model"), X_test), actual, atol=tolerance)
    with pytest.raises(ValueError, match="device='cuda:99' cannot be used"):
        model.fit(X, y)


def test_commands_take_a_device(generate_walks, transfers, tmp_path):
    X = generate_walks(40, 8)[..., 0]
    data, model = str(tmp_path / "data.csv"), str(tmp_path / "fit.model")
    pd.DataFrame(X).assign(y=X.max(axis=1)).to_csv(data, index=False)
    for arguments in (
        ["fit", data, "--target", "y", "--model", "gp", "-o", model],
        ["predict", model, data],
        ["evaluate", model, data],
        ["features", data, "--target", "y"],
    ):
        transfers.clear()
        result = CliRunner().invoke(app, [*arguments, "--device", DEVICE])
        assert result.exit_code == 0, result.output
        assert transfers
        assert "cannot be used" in CliRunner().invoke(app, [*arguments, "--device", "gpu"]).output


def fit_bands(X, y):
    return pl.ConformalBands(pl.SignatureRegressor(2), random_state=0).fit(X, y).predict_interval(X)


def fit_causal(X, y):
    model = pl.SignatureRegressor(2, causal=True).fit(X, X[..., 0] ** 2, sample_weight=y**2)
    return model.vertical_derivative(X), model.outside(X), model.predict(list(X))


CALLS = {
    "paths": lambda X, y: pl.Paths(X, abs(X[..., 0]).cumsum(1), y, ids=y).times,
    "channels first": lambda X, y: pl.Paths.from_channels_first(X).values,
    "measures": lambda X, y: pl.Measures(X, abs(X[..., 0])).values,
    "scenarios": lambda X, y: pl.Scenarios(X[..., 0], abs(y[:8]) / abs(y[:8]).sum()).values,
    "fields": lambda X, y: pl.Fields(X, X[0]).values,
    "inputs": lambda X, y: pl.Inputs(X, X).parts[1].values,
    "norms": lambda X, y: (pl.holder_norm(X, 0.4), pl.p_variation(X, 2.1), pl.Weight()(X)),
    "errors": lambda X, y: (pl.rmse(y, y**2, abs(y) + 1), pl.sup_error(X, X**2)),
    "online": lambda X, y: pl.OnlineSignature(2).update(X[0]),
    "functional": lambda X, y: pl.SignatureFunctional.from_terms(y[:6], 2, 2)(X),
    "brownian": lambda X, y: pl.BrownianMotion(y[:2], y[:2] ** 2).expected_signature(2),
    "regressor": lambda X, y: pl.SignatureRegressor(2).fit(X, y, groups=y.round()).score(X, y),
    "table": lambda X, y: pl.SignatureRegressor(2).partial_fit(X[..., 0], y).predict(X[..., 0]),
    "classifier": lambda X, y: pl.SignatureClassifier(2).fit(X, y.round().clip(0, 1)).predict(X),
    "process": lambda X, y: pl.SignatureGPRegressor(2, lift="rbf").fit(X, y).predict(X, True),
    "curves": lambda X, y: (
        pl.FNNRegressor("integral", solver="random", random_state=0).fit(X, X[..., 0]).predict(X)
    ),
    "transformers": lambda X, y: (
        pl.SignatureTransformer().fit_transform(X),
        pl.FilterBankTransformer(random_state=0).fit_transform(X),
        pl.SignatureKernel(2, channels=2).fit_transform(X.reshape(len(X), -1)),
    ),
    "bands": fit_bands,
    "causal": fit_causal,
    "backtest": lambda X, y: (
        pl.run_backtest(
            pl.SignatureRegressor(1, causal=True),
            X.reshape(1, -1, 2),
            X.reshape(1, -1, 2)[..., 0] ** 2,
            initial_window=200,
            refit_interval=200,
            horizon=1,
        )
        .forecasts.select_dtypes("number")
        .to_numpy()
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_tensors_stand_in_for_arrays(generate_walks, name):
    """NumPy refuses a tensor that requires a gradient, as it does one on a GPU."""
    X = generate_walks(40, 8, 2)
    y = X[..., 0].max(axis=1)
    tensors = (torch.tensor(array, device=DEVICE, requires_grad=True) for array in (X, y))
    actual, expected = CALLS[name](*tensors), CALLS[name](X, y)
    for actual_part, part in (
        zip(actual, expected, strict=True) if type(actual) is tuple else [(actual, expected)]
    ):
        assert type(actual_part) is type(part)
        assert_allclose(actual_part, part, atol=1e-8)
