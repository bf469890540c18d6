"""Cases for the estimators' methods.

aeon supports neither missing values nor ragged input, so it is compared only on dense arrays.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pysiglib
import torch
from aeon.classification.convolution_based import MiniRocketClassifier
from aeon.regression.convolution_based import MiniRocketRegressor
from inputs import generate_ragged_paths, generate_random_walks
from matplotlib.figure import Figure
from sklearn.linear_model import RidgeCV

import pathlearn as pl
from calls import Case, Group


def build_regressors():
    return [pl.SignatureRegressor(), pl.FNNRegressor(random_state=0), pl.SignatureGPRegressor()]


def compute_maximum(X):
    return np.array([np.nanmax(path[:, 0]) for path in X])


def generate_minirocket_cases(scale, models, peer_class, compute_target):
    X = generate_random_walks(101 * scale, 47, 2)
    X_peer = X.mT.copy()
    y = compute_target(X)
    peer = peer_class(n_jobs=-1, random_state=0)
    for model in models:
        yield Case(
            f"`{type(model).__name__}.fit`: 101* by 47 by 2",
            partial(model.fit, X, y),
            "MiniRocket",
            partial(peer.fit, X_peer, y),
        )
        # Refit at scale 1, so that only the input of the following calls depends on `scale`.
        model.fit(X[:101], y[:101])
        peer.fit(X_peer[:101], y[:101])
        for path_count in (1, 101):
            X_test = -generate_random_walks(path_count * scale, 47, 2)
            yield Case(
                f"Its `predict`: {path_count:,}*",
                partial(model.predict, X_test),
                "MiniRocket",
                partial(peer.predict, X_test.mT.copy()),
            )
        if hasattr(model, "predict_proba"):
            yield Case("Its `predict_proba`", partial(model.predict_proba, X_test))
        yield Case("Its `score`", partial(model.score, X_test, compute_target(X_test)))


def generate_regressor_cases(scale):
    models = build_regressors()
    yield from generate_minirocket_cases(scale, models, MiniRocketRegressor, compute_maximum)


def generate_classifier_cases(scale):
    models = [
        pl.SignatureClassifier(),
        pl.FNNClassifier(random_state=0),
        pl.SignatureGPClassifier(),
    ]
    yield from generate_minirocket_cases(
        scale, models, MiniRocketClassifier, lambda X: compute_maximum(X) > 0.6
    )


def generate_input_type_cases(scale):
    sample_count = 101 * scale
    frame = pd.DataFrame(generate_random_walks(sample_count, 997, 1)[..., 0]).add_prefix("a")
    for model in build_regressors():
        for label, channel_count in (
            (f"`{type(model).__name__}.fit`: 101* uneven, gaps, 1 channel", 1),
            ("30 channels", 30),
        ):
            X = generate_ragged_paths(sample_count, channel_count, missing_values=True)
            yield Case(label, partial(model.fit, X, compute_maximum(X)))
        yield Case("A frame of 101* by 997", partial(model.fit, frame, frame.max(axis=1)))
        model.fit(frame[:101], frame[:101].max(axis=1))
        yield Case("Its `predict`: 1* row of it", partial(model.predict, frame[:scale]))

    field_values = np.random.default_rng(0).normal(size=(sample_count, 17, 13))
    containers = {
        "`Measures`: 101* uneven": pl.Measures(generate_ragged_paths(sample_count, 2)),
        "`Fields`: 101* by 17 by 13": pl.Fields.on_grid(field_values),
        "`Scenarios`: 101* by 997": pl.Scenarios(frame),
    }
    for label, X in containers.items():
        model = pl.FNNRegressor(random_state=0)
        yield Case(f"`FNNRegressor.fit` on {label}", partial(model.fit, X, compute_maximum(X)))


def generate_long_series_cases(scale):
    x = generate_random_walks(1, 10_007 * scale, 1)[0, :, 0]
    # Exponentially weighted realized volatility.
    y = np.convolve(np.diff(x, prepend=0) ** 2, 0.95 ** np.arange(99))[: len(x)] ** 0.5
    network = pl.FNNRegressor(causal=True, random_state=0)
    for model in (pl.SignatureRegressor(causal=True), network):
        yield Case(f"Causal `{type(model).__name__}.fit`: 10,007*", partial(model.fit, x, y))
        if scale > 1:
            model.fit(x[:10_007], y[:10_007])
        for method_name in ("predict", "vertical_derivative", "horizontal_derivative", "outside"):
            yield Case(f"Its `{method_name}`", partial(getattr(model, method_name), x))
    yield Case("Its `start`", partial(network.start, x))
    yield Case("One `step` after that", partial(network.start(x).step, None, 0.1))
    schedule = {"initial_window": len(x) // 2, "refit_interval": len(x) // 8}
    yield Case(
        "`run_backtest`: the same, depth 3",
        partial(pl.run_backtest, pl.SignatureRegressor(3, causal=True), x, y, **schedule),
    )


def compute_peer_features(X):
    """Return pySigLib's depth-4 signatures after scaling, with a basepoint and a time channel."""
    basepoint = np.zeros((len(X), 1, 2))
    return pysiglib.sig(np.hstack([basepoint, X / X.std()]), 4, time_aug=True, n_jobs=-1)


def generate_other_method_cases(scale):
    X_small = generate_random_walks(101, 47, 2)
    y_small = compute_maximum(X_small)
    X = -generate_random_walks(101 * scale, 47, 2)
    y = compute_maximum(X)
    linear_model, network, gp = (model.fit(X_small, y_small) for model in build_regressors())

    yield Case(
        "`SignatureRegressor(4).fit`: 101*",
        partial(pl.SignatureRegressor(4).fit, X, y),
        "pySigLib, RidgeCV",
        lambda: RidgeCV(np.logspace(-6, 4, 52)).fit(compute_peer_features(X), compute_maximum(X)),
    )
    incremental_model = pl.SignatureRegressor(3).fit(X_small, y_small)
    yield Case("`partial_fit`: the same", partial(incremental_model.partial_fit, X, y))
    yield Case("`predict` with `return_std`", partial(linear_model.predict, X, return_std=True))
    yield Case("`functional`", partial(linear_model.functional, X_small[:1]))
    yield Case(
        "`SignatureGPRegressor.predict`, `return_std`", partial(gp.predict, X, return_std=True)
    )
    yield Case("Its `kernel`: with 101", partial(gp.kernel, X, X_small))
    yield Case("Its `sample_y` (cubic)", partial(gp.sample_y, X))
    yield Case("Its `kernel_shares` (quadratic)", partial(gp.kernel_shares, X))
    yield Case("`FNNRegressor.densities`: 100* points", partial(network.densities, 100 * scale))
    yield Case("Its `readouts`, `strengths`", lambda: (network.readouts(), network.strengths()))

    transformer = pl.SignatureTransformer()
    ragged_paths = generate_ragged_paths(1_001 * scale, 3, missing_values=True)
    yield Case(
        "`SignatureTransformer.fit`: 1,001* uneven, gaps", partial(transformer.fit, ragged_paths)
    )
    yield Case("Its `transform`", partial(transformer.transform, ragged_paths))
    yield Case("Its `get_feature_names_out`", transformer.get_feature_names_out)
    filter_bank = pl.FilterBankTransformer(random_state=0)
    yield Case("`FilterBankTransformer.fit`: the same", partial(filter_bank.fit, ragged_paths))
    yield Case("Its `transform`, to 16,896 features", partial(filter_bank.transform, ragged_paths))
    yield Case(
        "`SignatureTransformer.transform`: 101* by 47 by 2, depth 4",
        partial(pl.SignatureTransformer(4).fit(X_small).transform, X),
        "pySigLib",
        partial(compute_peer_features, X),
    )
    scorer = pl.WeightedScorer(pl.Weight())
    yield Case("`WeightedScorer`: 101*", partial(scorer, linear_model, X, y))

    paths = pl.datasets.brownian(1_001 * scale, 53, random_state=0)
    running_maxima = pl.datasets.running_maximum(paths)
    bands = pl.ConformalBands(pl.SignatureRegressor(4, causal=True))
    yield Case("`ConformalBands.fit`: 1,001* causal", partial(bands.fit, paths, running_maxima))
    yield Case("Its `predict_interval`", partial(bands.predict_interval, paths))
    yield Case("Its `calibrate`", partial(bands.calibrate, 0.9))
    yield Case(
        "`workflow.fit_model`: 1,001* causal",
        partial(
            pl.workflow.fit_model, pl.SignatureRegressor(4, causal=True), paths, running_maxima
        ),
    )
    weight = pl.Weight()
    yield Case(
        "`approximate`: linear, a budget of 2,000*",
        lambda: pl.approximate(
            compute_maximum,
            lambda path_count, rng: pl.datasets.brownian(path_count, 19, random_state=rng),
            estimator=pl.SignatureRegressor(),
            weight=weight,
            tol=1.0,
            budget=2_000 * scale,
            random_state=0,
        ),
        target=pl.approximate,
    )

    module = pl.nn.FunctionalNetwork(pl.nn.Integral() + pl.nn.Occupation())
    samples = generate_ragged_paths(33 * scale, 2)
    yield Case("`nn.collate`: 33* uneven", partial(pl.nn.collate, samples))
    values, lengths = pl.nn.collate(samples)
    yield Case(
        "`nn.FunctionalNetwork`: the same, and back",
        lambda: torch.sum(module(values, lengths=lengths)).backward(),
    )
    predictions = {"fit": bands.predict(paths)}
    yield Case(
        "`plot.path_fits`, drawn",
        lambda: pl.plot.path_fits(paths, running_maxima, predictions, ax=Figure().subplots()),
        target=pl.plot.path_fits,
    )

    with tempfile.TemporaryDirectory() as directory:
        model_file = Path(directory, "a.model")
        for label, model in (("linear", linear_model), ("network", network), ("process", gp)):
            yield Case(f"`save`: {label}", partial(pl.save, model, model_file))
            yield Case(f"`load`: {label}", partial(pl.load, model_file))


GROUPS = {
    "regressors": Group(
        generate_regressor_cases, {"FNNRegressor", "SignatureGPRegressor", "SignatureRegressor"}
    ),
    "classifiers": Group(
        generate_classifier_cases, {"FNNClassifier", "SignatureClassifier", "SignatureGPClassifier"}
    ),
    "input_types": Group(generate_input_type_cases),
    "long_series": Group(generate_long_series_cases, ["run_backtest"]),
    "other_methods": Group(
        generate_other_method_cases,
        {
            "ConformalBands",
            "FilterBankTransformer",
            "SignatureTransformer",
            "WeightedScorer",
            "approximate",
            "load",
            "nn",
            "plot",
            "save",
            "workflow",
        },
    ),
}
