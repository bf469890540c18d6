"""Where the kinds of a model file are declared."""

# Together these import every module that declares a kind. Those that need PyTorch come last, so
# that other models load without it.
KIND_MODULES = (
    "pathlearn.estimators.linear",
    "pathlearn.estimators.gaussian_process",
    "pathlearn.estimators.conformal",
    "pathlearn.estimators.transformer",
    "pathlearn.estimators.filter_bank",
    "pathlearn.estimators.kernel",
    "pathlearn.estimators.scorer",
    "pathlearn.storage.metadata",
    "pathlearn.selection.comparator",
    "pathlearn.estimators.network",
)
