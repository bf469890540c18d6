"""The class paths and attribute names of format 1. These are history, and never change."""

_KIND_NAMES_BY_MODULE = {
    "models.fnn.regressor": {"FNNRegressor": "network_regressor"},
    "models.fnn.classifier": {"FNNClassifier": "network_classifier"},
    "models.fnn.online": {"State": "online_state"},
    "models.fnn.merging": {"SideBySide": "parallel_layers", "Shifted": "shifted_layer"},
    "models.signature.regressor": {"SignatureRegressor": "signature_regressor"},
    "models.signature.classifier": {"SignatureClassifier": "signature_classifier"},
    "models.signature.transformer": {"SignatureTransformer": "signature_transformer"},
    "models.gp.regressor": {"SignatureGPRegressor": "gaussian_process_regressor"},
    "models.gp.classifier": {"SignatureGPClassifier": "gaussian_process_classifier"},
    "models.conformal": {"ConformalBands": "conformal_bands"},
    "models.kernel_object": {"SignatureKernel": "signature_kernel"},
    "models.scorers": {"WeightedScorer": "weighted_scorer"},
    "models.time_blocks": {"TimeBlocks": "time_blocks"},
    "models.evaluation": {"Baseline": "baseline"},
    "io.files": {"Columns": "columns"},
    "data.paths": {"Paths": "paths"},
    "data.measures": {"Measures": "measures", "Scenarios": "scenarios"},
    "data.fields": {"Fields": "fields"},
    "data.inputs": {"Inputs": "inputs"},
    "weights.weight": {"Weight": "weight"},
    "signatures.functional": {"SignatureFunctional": "signature_functional"},
    "signatures.online": {"OnlineSignature": "online_signature"},
    "signatures.expectation": {"BrownianMotion": "brownian_motion"},
    "nn.bases": {
        "BSplines": "bspline_basis",
        "Fourier": "fourier_basis",
        "Mixed": "linear_combination_basis",
        "Learned": "tanh_basis",
    },
    "nn.family": {
        "Sum": "sum_family",
        "OnInput": "routed_family",
        "Covariates": "covariates_family",
        "Expectation": "expectation_family",
        "Outcomes": "outcomes_family",
        "Projected": "projected_family",
    },
    "nn.cells": {"Cells": "cells_family"},
    "nn.integral": {"Integral": "integral_family"},
    "nn.local": {"Local": "local_family"},
    "nn.memory": {"Memory": "memory_family"},
    "nn.occupation": {"Occupation": "occupation_family"},
    "nn.network": {"FunctionalNetwork": "functional_network", "Elementwise": "elementwise_layer"},
    "nn.risk": {"RiskMeasure": "risk_measure"},
    "nn.signature": {"Signature": "signature_layer"},
}

# The classes that could stand alone or in a user's object. The others were parts of an estimator.
KIND_NAMES = {
    f"pathlearn.{module}:{class_name}": kind_name
    for module, names in _KIND_NAMES_BY_MODULE.items()
    for class_name, kind_name in names.items()
}

RENAMED_FIELDS = {
    "signature_functional": {"_named": "has_channel_names", "_levels": "levels"},
    "online_signature": {
        "n_points": "point_count",
        "_recent": "points_since_anchor",
        "_since": "after_anchor",
        "_up_to": "before_anchor",
    },
}

# An estimator's attributes that become its state. Any others are kept as they are.
FITTED_ATTRIBUTES = frozenset(
    """
    forms_ table_ scalings_ domains_ n_features_in_ feature_names_in_ _weight_unit _least_log_psi
    n_outputs_ _several_targets classes_ curves_ edge_ _modes origin_ _metadata_request paths_
    _lift _fits _sums _noise_profile coef_ intercept_ penalty_ validation_rmse_ depth_
    regressor_ _factor _shift
    _projection _readout _posterior _coef _intercept _penalty _amplitude _noise _trust _y_centre
    solver_ noise_ amplitude_ cameron_martin_norm_
    network_ evaluator_ _feature_counts y_centre_ y_scale_ family_ members_ history_
    validation_loss_ interrupted_
    estimator_ guaranteed_ n_calibration_ _typical _spread _width _scores _quantile
    """.split()  # noqa: SIM905
)
