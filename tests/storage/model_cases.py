"""One small object for each kind of state that a model file can hold, and its outputs.

``python tests/storage/model_cases.py DIRECTORY`` writes NAME.model and NAME.npz for each case.
Run it once for a new format version, and never rewrite the files of a released one.

The stored outputs depend on the data and the queries, so add cases instead of changing them.
Only the public API is used, so that these modules run on every release.
"""

import sys
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from case_commands import define_command_case, write_long_table, write_parquet_directory
from case_data import (
    ARRAYS,
    DATED_PATHS,
    DATED_SERIES,
    PATHS,
    STAMPED_PATHS,
    TABLE,
    PathData,
    PointData,
    compute_causal_labels,
    compute_curves,
    compute_entropic_risk,
    compute_integer_labels,
    compute_maximum,
    compute_partial_labels,
    compute_running_maximum,
    compute_text_labels,
    compute_three_targets,
    compute_volatility,
)
from case_definitions import (
    Case,
    define_estimator_case,
    define_state_case,
    define_unfitted_case,
    fit_by_approximation,
    fit_in_batches,
    fit_streamed,
    fit_twice,
    fit_with_derivatives,
    fit_with_pandas_output,
    fit_with_request,
    fit_with_weights_and_groups,
)
from case_objects import (
    PLANAR_PATHS,
    build_functional,
    build_module,
    build_online_signature,
    build_paths,
    build_weight,
    evaluate_functional,
    evaluate_module,
    evaluate_online_signature,
    evaluate_paths,
    evaluate_weight,
)
from case_outputs import evaluate_kernel, evaluate_partial_fit, evaluate_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline

import pathlearn as pl
from pathlearn import nn

# User classes. A model file stores them as "model_cases:NAME".


class Waves(nn.AdditiveFamily):
    """A family with a trainable parameter, a buffer and a plain attribute."""

    def __init__(self, frequency_count=2):
        super().__init__()
        self.frequency_count = frequency_count
        self.frequency = torch.nn.Parameter(torch.ones(()))
        self.register_buffer("phase", torch.tensor(0.25))

    def forward(self, batch):
        angles = [k * self.frequency * batch.values for k in range(1, self.frequency_count + 1)]
        return batch.integrate(torch.sin(torch.cat(angles, dim=-1) + self.phase))


class NormalizedReadout(torch.nn.Module):
    """A readout made of stock layers, of which Dropout depends on the training mode."""

    def __init__(self, width, output_count):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.LayerNorm(width), torch.nn.Dropout(0.2), torch.nn.Linear(width, output_count)
        )

    def forward(self, x):
        return self.layers(x)


TRUSTED_CLASSES = (Waves, NormalizedReadout, Pipeline, Ridge)


# The cases

create_regressor = partial(pl.FNNRegressor, width=3, max_steps=20, cv=2, random_state=0)
create_classifier = partial(pl.FNNClassifier, width=3, max_steps=20, cv=2, random_state=0)

NETWORK_CASES = {
    "network-auto": define_estimator_case(
        pl.FNNRegressor(max_steps=20, cv=2, random_state=0), TABLE
    ),
    # ReLU joins the search only beyond 12,000 rows.
    "network-mixed-activations": define_estimator_case(
        pl.FNNRegressor(
            nn.Occupation(knots=3), causal=True, solver="adam", max_steps=20, random_state=0
        ),
        PathData(2500),
        compute_partial_labels,
    ),
    "network-causal-chord": define_estimator_case(
        create_regressor(causal=True, extrapolation="chord"), STAMPED_PATHS, compute_running_maximum
    ),
    "network-modes-per-target": define_estimator_case(
        create_regressor(nn.Integral(size=2), width=12, solver="random"),
        PathData(80, 4, has_varying_starts=False),
        compute_three_targets,
    ),
    "network-fourier-sum": define_estimator_case(
        create_regressor(
            nn.Integral("fourier", 3, masses=[0.3, 0.6]) + nn.Occupation(knots=3, directions=2),
            activation=torch.sin,
            solver="adam",
            extrapolation="constant",
            weight=pl.Weight(),
        ),
        DATED_PATHS,
        fit=fit_with_weights_and_groups,
    ),
    "network-pca-layers": define_estimator_case(
        create_regressor(
            nn.Integral("pca", 2), layers=[3, 2], activation=torch.nn.PReLU(), extrapolation="none"
        ),
        PathData(stamps="duration", is_ragged=True),
    ),
    "network-learned-basis-readout": define_estimator_case(
        create_regressor(
            nn.Integral("network", 3),
            readout=NormalizedReadout,
            activation=torch.nn.functional.gelu,
            extrapolation="chord",
            time_origin="start",
        ),
        replace(STAMPED_PATHS, start_time_step=4),
    ),
    "network-epochs-warm-start": define_estimator_case(
        create_regressor(
            nn.Integral(size=2, masses=[0.5]),
            causal=True,
            warm_start=True,
            activation="tanh",
            time_origin="absolute",
            extrapolation="constant",
        ),
        replace(DATED_PATHS, start_time_step=30),
        compute_partial_labels,
        fit_twice,
    ),
    "network-occupation-sup": define_estimator_case(
        create_regressor("occupation", loss="sup", weight=pl.Weight(), solver="random"), ARRAYS
    ),
    "network-derivative-labels": define_estimator_case(
        create_regressor(nn.Integral(size=2), causal=True),
        ARRAYS,
        compute_running_maximum,
        fit_with_derivatives,
    ),
    "network-memory-auto": define_estimator_case(
        create_regressor("memory", causal=True, solver="random"), DATED_SERIES, compute_volatility
    ),
    "network-memory-logarithm": define_estimator_case(
        create_regressor(
            nn.Memory(longest=8, levels=[1], log_above=[-8.0, np.nan], skip_pauses=True)
            + nn.Memory(longest=4, changes=False),
            causal=True,
            cv=pl.TimeBlocks(2, gap=2, forward=True),
            extrapolation="chord",
        ),
        replace(DATED_SERIES, channel_count=2),
        compute_volatility,
    ),
    "network-local-causal": define_estimator_case(
        create_regressor(nn.Local(4), causal=True, solver="random"),
        PathData(length=12, channel_count=2),
        compute_running_maximum,
    ),
    "network-user-family": define_estimator_case(
        create_regressor(Waves() + nn.Occupation(knots=3), causal=True),
        PATHS,
        compute_running_maximum,
    ),
    "network-curves": define_estimator_case(
        create_regressor("integral", extrapolation="chord"),
        replace(STAMPED_PATHS, length=4),
        compute_curves,
    ),
    "network-measures-auto": define_estimator_case(
        pl.FNNRegressor(solver="random", cv=2, random_state=0), PointData("measures", 16)
    ),
    "network-measures-cells": define_estimator_case(
        create_regressor(nn.Occupation(knots=3, directions=2) + nn.Cells(4), solver="random"),
        PointData("measures", has_covariates=True),
    ),
    "network-fields": define_estimator_case(
        create_regressor(nn.Integral(size=2) + nn.Occupation(knots=3), solver="random"),
        PointData("fields"),
    ),
    "network-expectation": define_estimator_case(
        create_regressor("expectation", solver="adam", penalty=[1e-4, 1e-2]),
        PointData("scenarios", has_covariates=True),
        compute_entropic_risk,
    ),
    "network-risk": define_estimator_case(
        create_regressor("risk"), PointData("scenarios"), compute_entropic_risk
    ),
    "network-several-inputs": define_estimator_case(
        create_regressor([nn.Integral(size=2), nn.Occupation(3, 2)], solver="random"),
        PointData("inputs", has_covariates=True),
    ),
    "network-streamed": define_estimator_case(
        create_regressor(nn.Occupation(knots=3), solver="random", checkpoint=Path("checkpoint")),
        ARRAYS,
        fit=fit_streamed,
    ),
    "network-classifier-local": define_estimator_case(
        create_classifier(nn.Local(6), class_weight="balanced"),
        PathData(length=14, stamps="numeric", is_ragged=True, has_covariates=True),
        compute_text_labels,
    ),
    "network-classifier-causal": define_estimator_case(
        create_classifier(nn.Memory(longest=4), causal=True, solver="random"),
        DATED_PATHS,
        compute_causal_labels,
    ),
}

SIGNATURE_CASES = {
    "signature-weighted": define_estimator_case(
        pl.SignatureRegressor(2, weight=pl.Weight(), extrapolation="chord"),
        replace(STAMPED_PATHS, sample_count=60),
        compute_three_targets,
        fit_with_weights_and_groups,
        evaluate_partial_fit,
    ),
    "signature-modes-per-target": define_estimator_case(
        pl.SignatureRegressor(cv=KFold(3, shuffle=True, random_state=0)),
        PathData(80, 4, has_varying_starts=False),
        compute_three_targets,
    ),
    "signature-partial-labels": define_estimator_case(
        pl.SignatureRegressor(causal=True, cv=2),
        PathData(40, 6, has_varying_starts=False, is_ragged=True),
        compute_partial_labels,
        evaluate=evaluate_partial_fit,
    ),
    "signature-sample-space": define_estimator_case(
        pl.SignatureRegressor(3, extrapolation="constant", cv=2),
        replace(DATED_PATHS, sample_count=12, has_covariates=False),
        compute_three_targets,
    ),
    "signature-sample-space-causal": define_estimator_case(
        pl.SignatureRegressor(5, causal=True, extrapolation="chord", cv=2),
        PathData(6, 5, has_varying_starts=False, stamps="duration"),
        compute_running_maximum,
    ),
    "signature-unscaled-sup": define_estimator_case(
        pl.SignatureRegressor(
            2,
            scale=False,
            basepoint=False,
            add_time=False,
            loss="sup",
            extrapolation="none",
            cv=[(np.arange(20), np.arange(20, 30)), (np.arange(10, 30), np.arange(10))],
        ),
        PLANAR_PATHS,
    ),
    "signature-level-weights": define_estimator_case(
        pl.SignatureRegressor(level_weights=[1.0, 0.5, 0.25], noise=0.01, causal=True),
        replace(STAMPED_PATHS, start_time_step=2),
        compute_running_maximum,
        evaluate=evaluate_partial_fit,
    ),
    "signature-partial-fit": define_estimator_case(
        pl.SignatureRegressor(2, causal=True, weight=pl.Weight(), penalty=[1e-3, 1e-1], cv=3),
        replace(DATED_PATHS, sample_count=44),
        compute_partial_labels,
        fit_in_batches,
        evaluate_partial_fit,
    ),
    "signature-series": define_estimator_case(
        pl.SignatureRegressor(2, causal=True, cv=pl.TimeBlocks(3, gap=1)),
        DATED_SERIES,
        compute_volatility,
    ),
    "signature-streamed": define_estimator_case(
        pl.SignatureRegressor(2), ARRAYS, fit=fit_streamed, evaluate=evaluate_partial_fit
    ),
    "signature-approximation": define_estimator_case(
        pl.SignatureRegressor(2), PATHS, fit=fit_by_approximation
    ),
    "signature-fit-request": replace(
        define_estimator_case(pl.SignatureRegressor(2), TABLE, fit=fit_with_request),
        is_loadable=False,
    ),
    "signature-classifier": define_estimator_case(
        pl.SignatureClassifier(2, class_weight={-10: 2.0, 0: 1.0, 10: 0.5}),
        TABLE,
        compute_integer_labels,
    ),
    "signature-classifier-causal": define_estimator_case(
        pl.SignatureClassifier(2, causal=True, cv=2), DATED_PATHS, compute_causal_labels
    ),
    "transformer-windows": define_estimator_case(
        pl.SignatureTransformer(2, basis="brackets", levels=2, lead_lag=True),
        DATED_PATHS,
        evaluate=evaluate_transformer,
    ),
    "transformer-pandas": define_estimator_case(
        pl.SignatureTransformer(2, scale=False),
        TABLE,
        fit=fit_with_pandas_output,
        evaluate=evaluate_transformer,
    ),
}

KERNEL_CASES = {
    "process-auto": define_estimator_case(
        pl.SignatureGPRegressor(), replace(DATED_PATHS, sample_count=24), compute_three_targets
    ),
    "process-inducing": define_estimator_case(
        pl.SignatureGPRegressor(
            2, solver="inducing", n_inducing=6, max_length=4, extrapolation="chord"
        ),
        STAMPED_PATHS,
    ),
    "process-linear-untruncated": define_estimator_case(
        pl.SignatureGPRegressor(
            None, lift="linear", center=False, scale=False, optimize=None, noise=0.05, bandwidth=3.0
        ),
        PathData(12),
    ),
    "process-rbf-loo": define_estimator_case(
        pl.SignatureGPRegressor(
            3,
            lift="rbf",
            optimize="loo",
            normalize=True,
            weight=pl.Weight(),
            extrapolation="constant",
        ),
        replace(TABLE, sample_count=16),
    ),
    "process-level-weights": define_estimator_case(
        pl.SignatureGPRegressor(
            2,
            level_weights=[1.0, 0.5, 0.25],
            bandwidth=[1.0, 2.0],
            normalize=True,
            add_time=False,
            basepoint=False,
        ),
        replace(PLANAR_PATHS, sample_count=12),
    ),
    "process-classifier": define_estimator_case(
        pl.SignatureGPClassifier(), PathData(16), compute_text_labels
    ),
    "process-classifier-inducing": define_estimator_case(
        pl.SignatureGPClassifier(
            2, lift="rbf", solver="inducing", n_inducing=6, class_weight="balanced", cv=3
        ),
        STAMPED_PATHS,
        compute_integer_labels,
    ),
    "kernel": define_estimator_case(
        pl.SignatureKernel(3, bandwidth=2.0, normalize=True, add_time=True),
        replace(PLANAR_PATHS, sample_count=5, is_ragged=True),
        evaluate=evaluate_kernel,
    ),
}

BAND_CASES = {
    "bands-causal": define_estimator_case(
        pl.ConformalBands(pl.SignatureRegressor(2, causal=True)),
        replace(STAMPED_PATHS, sample_count=80),
        compute_running_maximum,
    ),
    "bands-fitted-width": define_estimator_case(
        pl.ConformalBands(
            pl.SignatureRegressor(2), 0.9, calibration_size=0.8, weight=pl.Weight(alpha=0.3)
        ),
        PathData(400, 4),
        compute_three_targets,
    ),
    "bands-series": define_estimator_case(
        pl.ConformalBands(
            create_regressor(nn.Memory(longest=4), causal=True, solver="random"), 0.9
        ),
        DATED_SERIES,
        compute_volatility,
    ),
    "bands-curves": define_estimator_case(
        pl.ConformalBands(create_regressor(nn.Occupation(knots=3), solver="random"), 0.85),
        PATHS,
        compute_curves,
    ),
    "bands-process": define_estimator_case(
        pl.ConformalBands(pl.SignatureGPRegressor(2, lift="rbf"), 0.85, calibration_size=0.5),
        STAMPED_PATHS,
        fit=fit_with_weights_and_groups,
    ),
    "bands-pipeline": define_estimator_case(
        pl.ConformalBands(make_pipeline(pl.SignatureTransformer(2), Ridge()), 0.85), TABLE
    ),
    "bands-several-inputs": define_estimator_case(
        pl.ConformalBands(create_regressor(nn.Occupation(3, 2), solver="random"), 0.85),
        PointData("inputs"),
    ),
}

create_online_regressor = partial(create_regressor, causal=True, solver="random")

STATE_CASES = {
    "state-unstamped": define_state_case(
        create_online_regressor(nn.Occupation(knots=3), extrapolation="none"),
        PATHS,
        compute_running_maximum,
    ),
    "state-numeric-chord": define_state_case(
        create_online_regressor(nn.Integral(size=2, masses=[0.5]), extrapolation="chord"),
        STAMPED_PATHS,
        compute_running_maximum,
    ),
    "state-dated-constant": define_state_case(
        create_online_regressor(nn.Memory(longest=4), extrapolation="constant"),
        DATED_PATHS,
        compute_partial_labels,
    ),
    "state-pandas-timestamp": replace(
        define_state_case(
            create_online_regressor(nn.Occupation(knots=3), extrapolation="none"),
            DATED_PATHS,
            compute_running_maximum,
            convert_time=pd.Timestamp,
        ),
        is_loadable=False,
    ),
    "state-local": define_state_case(
        create_online_regressor(nn.Local(4), extrapolation="none"),
        PathData(length=12, stamps="duration"),
        compute_running_maximum,
    ),
    "state-classifier": define_state_case(
        create_classifier(nn.Occupation(knots=3), causal=True, solver="random"),
        STAMPED_PATHS,
        compute_causal_labels,
    ),
}

LONG_OPTIONS = "--target target --id sample --time date --static strike --model signature --depth 2"

COMMAND_CASES = {
    "command-wide": define_command_case(
        "--target target --id sample --model gp --depth 2", ARRAYS, compute_maximum
    ),
    "command-long-causal": define_command_case(
        f"{LONG_OPTIONS} --causal --date-format %d/%m/%Y",
        DATED_PATHS,
        compute_running_maximum,
        write_long_table,
    ),
    "command-parquet": define_command_case(
        LONG_OPTIONS,
        replace(DATED_PATHS, sample_count=40),
        compute_maximum,
        write_parquet_directory,
    ),
    "command-classifier": define_command_case(
        "--target target --id sample --model signature --depth 2", ARRAYS, compute_text_labels
    ),
    "command-curves": define_command_case("--id sample", ARRAYS, compute_curves),
}

OTHER_CASES = {
    "unfitted-network": define_unfitted_case(
        create_regressor(
            nn.Integral("fourier", 3) + Waves(), activation=torch.nn.ELU, weight=pl.Weight()
        )
    ),
    "unfitted-process": define_unfitted_case(pl.SignatureGPClassifier(3, bandwidth=np.ones(2))),
    "unfitted-bands": define_unfitted_case(
        pl.ConformalBands(pl.SignatureRegressor(3, cv=pl.TimeBlocks(4)), 0.9)
    ),
    "functional": Case(build_functional, evaluate_functional),
    "online-signature": Case(partial(build_online_signature, None), evaluate_online_signature),
    "online-signature-window": Case(partial(build_online_signature, 4), evaluate_online_signature),
    "weight": Case(build_weight, evaluate_weight),
    "paths": Case(build_paths, evaluate_paths),
    "module": Case(build_module, evaluate_module),
}

CASES: dict[str, Case] = (
    NETWORK_CASES
    | SIGNATURE_CASES
    | KERNEL_CASES
    | BAND_CASES
    | STATE_CASES
    | COMMAND_CASES
    | OTHER_CASES
)


def write_fixture(name, directory):
    case = CASES[name]
    model_file = Path(directory) / f"{name}.model"
    if case.write_model:
        case.write_model(model_file)
    else:
        model = case.build()
        pl.save(model, model_file)
    if case.is_loadable:
        model = pl.load(model_file, trusted=TRUSTED_CLASSES)
    np.savez_compressed(model_file.with_suffix(".npz"), **case.compute_outputs(model))


def write_fixtures(directory):
    Path(directory).mkdir(parents=True, exist_ok=True)
    for name in CASES:
        write_fixture(name, directory)


if __name__ == "__main__":
    # Files store the module of each user class, which must not be "__main__".
    import_module("model_cases").write_fixtures(sys.argv[1])
