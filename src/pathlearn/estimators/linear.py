"""Linear functions of the signature."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from pathlearn.data.augment import get_default_channel_names
from pathlearn.data.checks import check_positive_numbers
from pathlearn.data.lazy import is_lazy
from pathlearn.data.paths import TimeOrigin
from pathlearn.errors import InputError, InputTypeError
from pathlearn.estimators.classifier import PathClassifier
from pathlearn.estimators.regressor import PathRegressor, is_sup_loss
from pathlearn.estimators.state import EstimatorRecord
from pathlearn.features.signature import SignatureFeatures
from pathlearn.kernels.arguments import read_level_weights
from pathlearn.predictors.base import Ensemble
from pathlearn.predictors.linear import LinearSummary
from pathlearn.predictors.model import TrainingSummary
from pathlearn.preprocessing.encoder import LabeledData
from pathlearn.preprocessing.inputs import get_paths
from pathlearn.preprocessing.targets import NumericTarget
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.devices import use_device
from pathlearn.runtime.schema import register_kind
from pathlearn.selection import defaults
from pathlearn.selection.baselines import subtract_present_value
from pathlearn.selection.linear.fitting import (
    LinearModel,
    fit_linear_classifier,
    fit_linear_model,
    update_linear_model,
)
from pathlearn.selection.linear.settings import LinearSettings
from pathlearn.selection.progress import Progress
from pathlearn.selection.training_data import TrainingData, read_training_batch
from pathlearn.signatures.words import check_depth
from pathlearn.solvers.readout import LinearReadout
from pathlearn.weights.weight import Weight


@register_kind("signature_regressor", EstimatorRecord)
class SignatureRegressor(PathRegressor[LinearSummary]):
    """A linear function of the signature: ``f(x) = b + sum_I c_I S^I(x)``.

    It minimizes the weighted mean squared error plus a ridge penalty on standardized terms.
    Signatures are streamed into normal equations and never held all at once. Each ``c_I`` is a
    polynomial in the starting point and the static covariates, up to a total degree of ``depth``.

    Parameters
    ----------
    depth : int, optional
        The highest level. By default it is chosen by validation, up to 8.
    causal : bool
        Predict at every time point, from the path up to that time.
    horizon : int, optional
        How many points a label looks ahead, on series or windows. Validation leaves a gap of that
        length. By default it is inferred from the labels.
    weight : Weight, optional
        Divide each error by psi of its path or, when causal, of its prefix.
    loss : "squared" or "sup"
        "sup" minimizes the largest training error, each divided by psi.
    extrapolation : "auto", "chord", "secant", "constant" or "none"
        A path beyond the training range is scaled back into it, by ``s < 1``. "constant" is then
        ``f(s x)``. "chord" continues the line from ``f(0)`` through that, and "secant" the line
        from ``f(s x / 2)``. "none" is the polynomial ``f(x)`` everywhere. "auto" fits the inner
        training paths, and takes what suits the outer ones.
    penalty : float or sequence of floats, optional
        The ridge penalties to choose from; by default 1e-13 to 1e4.
    level_weights : array (depth + 1,), optional
        Scale the terms of level ``k`` by ``a_k``, given ``a_k^2``, instead of standardizing them.
    noise : float, optional
        The variance of the noise; by default the error in validation. With ``level_weights`` it
        sets the penalty, and the model is that Gaussian process, with a free constant.
    add_time, basepoint, scale : bool
        Add time as channel 0; let the model see where the path starts; remove the units of
        channels, covariates and time.
    time_origin : "auto", "start" or "absolute"
        Where time counts from. "auto" is each path's start for dates and for paths on separate
        stretches of a numeric clock, and otherwise zero.
    thin : bool
        In a large causal fit, use evenly spaced points of each path: at least 16 a path on
        average, and 2,000 for each term.
    cv : int, splitter or iterable of splits, optional
        Splits the paths, or the points of a single series. By default 5 folds of whole paths or,
        for series, panels and overlapping windows, 5 splits forward in time.
    device : str
        A PyTorch device such as "cuda", for the features, their moments and the solves.
        A model that is fitted there also runs on a machine without it.
    n_jobs : int, optional
        Threads; by default the available cores.

    Attributes
    ----------
    coef_ : array (terms,) or (targets, terms)
        For the signature of (time, channels), as the options prepare them. Where the starting
        points or covariates vary, each level's terms are followed by lower ones times monomials.
        `functional` gives them in your own units.
    intercept_, penalty_, validation_rmse_ : float or array (targets,)
    depth_ : int
    extrapolation_ : str or array (targets,)
    """

    _summary_class: ClassVar[type[TrainingSummary]] = LinearSummary

    def __init__(
        self,
        depth: int | None = None,
        *,
        causal: bool = False,
        horizon: int | None = None,
        weight: Weight | None = None,
        loss: str = "squared",
        extrapolation: str = "auto",
        penalty: float | Sequence[float] | None = None,
        level_weights: Sequence[float] | None = None,
        noise: float | None = None,
        add_time: bool = True,
        basepoint: bool = True,
        scale: bool = True,
        time_origin: TimeOrigin = "auto",
        thin: bool = True,
        cv: Any = None,
        device: str = "cpu",
        n_jobs: int | None = None,
    ) -> None:
        self.depth = depth
        self.causal = causal
        self.horizon = horizon
        self.weight = weight
        self.loss = loss
        self.extrapolation = extrapolation
        self.penalty = penalty
        self.level_weights = level_weights
        self.noise = noise
        self.add_time = add_time
        self.basepoint = basepoint
        self.scale = scale
        self.time_origin = time_origin
        self.thin = thin
        self.cv = cv
        self.device = device
        self.n_jobs = n_jobs

    @property
    def coef_(self) -> Array:
        coefficients: Array = self._decode_outputs(self._get_readout().coefficients).T
        return coefficients

    @property
    def intercept_(self) -> Any:
        return self._decode_outputs(self._get_readout().intercept)

    @property
    def penalty_(self) -> Any:
        return self._decode_outputs(self.predictor_.summary.penalty)

    @property
    def validation_rmse_(self) -> Any:
        return self._decode_outputs(np.sqrt(self.predictor_.summary.validation_error))

    @property
    def depth_(self) -> int:
        return self.predictor_.get_feature_map(SignatureFeatures).depth

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Add a batch of whole paths to the sums, and solve again. The arguments are as for `fit`.

        The first batch fixes the scaling, so it should be typical. A channel, start or covariate
        that was constant so far joins the model once it varies. It can also follow a `fit` of up to
        512 terms, whose depth then stays.
        """
        if is_lazy(X):
            raise InputTypeError("partial_fit takes a batch in memory. Pass lazy data to fit.")
        settings, model = self._create_settings(), self._state
        state = model.summary.incremental_state if model else None
        if settings.minimize_sup or (model and not state):
            raise InputError(
                f"partial_fit cannot follow a fit of over {defaults.MAX_INCREMENTAL_TERM_COUNT} "
                'terms, nor take loss="sup". Begin with partial_fit, on a new model with '
                'loss="squared".'
            )
        if model:
            self._check_causal_unchanged()
        batch = read_training_batch(
            LabeledData(X, y, sample_weight, groups).pair_by_id(),
            self._create_encoder_settings(),
            self._create_splitter(),
            model.encoder if model else None,
            state.sample_count if state else 0,
        )
        present_value = model.present_value if model else None
        batch = subtract_present_value(batch, present_value)
        with use_device(self.device):
            model = update_linear_model(batch, settings, model)
        self._state = replace(model, present_value=present_value)
        return self

    def predict(self, X: Any, return_std: bool = False, *, with_noise: bool = True) -> Any:
        """Predict for input of the kind that the model was fitted on.

        Parameters
        ----------
        return_std : bool
            Also give the posterior standard deviation, in the same shape. When causal it allows
            for errors that are correlated along a path, and for noise that changes with time.
        with_noise : bool
            Whether that is of a new observation, or of the fitted function alone.

        Returns
        -------
        array (samples,) or (samples, targets)
            When causal, (samples, time) or (samples, time, targets), or a list of arrays for
            ragged paths. No value depends on anything later than its own time.
        """
        return self._predict_with_std(X, with_noise) if return_std else super().predict(X)

    def functional(self, like: Any = None) -> Any:
        """The fitted polynomial as a `SignatureFunctional` in your own units; a list for targets.

        It is the model inside the training range, and never the extrapolation beyond: so are its
        closed-form mean and variance. Time is in the units of `Paths.clock`.

        Parameters
        ----------
        like : one sample, as ``predict`` takes it
            Gives the starting point and the covariates, if those varied in training.
        """
        feature_map, variables = self.predictor_.get_feature_map(SignatureFeatures), np.empty(0)
        if feature_map.lift.variable_count:
            paths = None if like is None else get_paths(self._transform_input(like).inputs)
            if paths is None or len(paths) != 1:
                raise InputError(
                    "The model depends on the starting point or the covariates. Pass one sample "
                    "that has the ones you mean: functional(X[:1])."
                )
            variables = feature_map.lift.compute_variables(paths)[0]
        schema, readout = self.get_preprocessor().reader.schemas[0], self._get_readout()
        channels = schema.channel_names or get_default_channel_names(schema.channel_count)
        functionals = [
            feature_map.build_functional(coefficients, intercept, variables, channels)
            for coefficients, intercept in zip(
                readout.coefficients.T, readout.intercept, strict=True
            )
        ]
        return functionals if np.ndim(self.intercept_) else functionals[0]

    def _fit_model(self, data: TrainingData, progress: Progress) -> LinearModel:
        return fit_linear_model(data, self._create_settings(), progress)

    def _create_settings(self) -> LinearSettings:
        noise = (
            None if self.noise is None else float(check_positive_numbers(self.noise, "noise")[0])
        )
        return replace(
            _create_shared_settings(self),
            noise=noise,
            minimize_sup=is_sup_loss(self.loss),
            extrapolation=self._check_extrapolation(),
        )

    def _may_add_present_value(self) -> bool:
        return bool(self.basepoint) and self._create_settings().has_open_penalty

    def _get_readout(self) -> LinearReadout:
        """The whole polynomial, with any present value that the fit started from."""
        model = self.predictor_
        readout = model.first_member.readout
        assert isinstance(readout, LinearReadout)
        if model.present_value is None:
            return readout
        coefficients, intercept = readout.coefficients.copy(), readout.intercept.copy()
        for output, channel in enumerate(model.present_value.channels):
            if channel >= 0:
                terms, constant = model.get_feature_map(SignatureFeatures).express_channel(channel)
                coefficients[:, output] += terms
                intercept[output] += constant
        return LinearReadout(coefficients, intercept)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # scikit-learn's test table is white noise with the target in one middle column.
        tags.regressor_tags.poor_score = True
        return tags


@register_kind("signature_classifier", EstimatorRecord)
class SignatureClassifier(PathClassifier[LinearSummary]):
    """A `SignatureRegressor` of the classes' indicators, under a softmax calibrated on folds.

    Parameters
    ----------
    class_weight : "balanced" or dict, optional
        A weight for each class's samples. Probabilities then describe the weighted data.

    The other parameters are those of `SignatureRegressor`. Beyond the training range the
    extrapolation is "constant".

    Attributes
    ----------
    classes_ : array (classes,)
    depth_ : int
    regressor_ : SignatureRegressor
    """

    _summary_class: ClassVar[type[TrainingSummary]] = LinearSummary

    def __init__(
        self,
        depth: int | None = None,
        *,
        causal: bool = False,
        horizon: int | None = None,
        weight: Weight | None = None,
        class_weight: Any = None,
        penalty: float | Sequence[float] | None = None,
        level_weights: Sequence[float] | None = None,
        add_time: bool = True,
        basepoint: bool = True,
        scale: bool = True,
        time_origin: TimeOrigin = "auto",
        thin: bool = True,
        cv: Any = None,
        device: str = "cpu",
        n_jobs: int | None = None,
    ) -> None:
        self.depth = depth
        self.causal = causal
        self.horizon = horizon
        self.weight = weight
        self.class_weight = class_weight
        self.penalty = penalty
        self.level_weights = level_weights
        self.add_time = add_time
        self.basepoint = basepoint
        self.scale = scale
        self.time_origin = time_origin
        self.thin = thin
        self.cv = cv
        self.device = device
        self.n_jobs = n_jobs

    @property
    def depth_(self) -> int:
        return self.predictor_.get_feature_map(SignatureFeatures).depth

    @property
    def regressor_(self) -> SignatureRegressor:
        model, parameters = self.predictor_, self.get_params(deep=False)
        del parameters["class_weight"]
        encoder = replace(
            model.encoder, target=NumericTarget(len(self.classes_), has_target_axis=True)
        )
        uncalibrated = replace(
            model, encoder=encoder, ensemble=Ensemble.from_predictor(model.first_member)
        )
        return SignatureRegressor(extrapolation="constant", **parameters)._replace_state(
            uncalibrated
        )

    def _fit_model(self, data: TrainingData, progress: Progress) -> LinearModel:
        return fit_linear_classifier(data, _create_shared_settings(self), progress)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # As for the regressor.
        return tags


def _create_shared_settings(estimator: SignatureRegressor | SignatureClassifier) -> LinearSettings:
    """From the arguments that both estimators have. The others are as for the classifier."""
    depth, level_weights, penalties = estimator.depth, None, defaults.LINEAR_PENALTIES
    if estimator.level_weights is not None:
        level_weights = np.asarray(read_level_weights(depth, estimator.level_weights))[1:]
        depth = len(level_weights)
    if estimator.penalty is not None:
        penalties = check_positive_numbers(estimator.penalty, "penalty")
    return LinearSettings(
        depth=None if depth is None else check_depth(depth),
        penalties=penalties,
        level_weights=level_weights,
        noise=None,
        add_time=bool(estimator.add_time),
        basepoint=bool(estimator.basepoint),
        scale=bool(estimator.scale),
        thin=bool(estimator.thin),
        minimize_sup=False,
        extrapolation="constant",
    )
