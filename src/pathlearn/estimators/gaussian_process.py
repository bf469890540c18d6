"""Gaussian processes with signature kernels."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, ClassVar

import numpy as np

from pathlearn.data.checks import check_integer
from pathlearn.data.lazy import is_lazy
from pathlearn.data.paths import TimeOrigin
from pathlearn.errors import InputError, InputTypeError
from pathlearn.estimators.classifier import PathClassifier
from pathlearn.estimators.regressor import PathRegressor
from pathlearn.estimators.state import EstimatorRecord
from pathlearn.features.base import Query
from pathlearn.features.kernel import KernelFeatures
from pathlearn.predictors.gaussian_process import (
    GaussianProcessSummary,
    Hyperparameters,
    predict_covariance,
)
from pathlearn.predictors.model import TrainingSummary, create_query
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.preprocessor import InputPreprocessor
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.devices import prefer_own_device
from pathlearn.runtime.schema import register_kind
from pathlearn.selection.kernel.fitting import (
    GaussianProcessModel,
    fit_gaussian_process,
    fit_gaussian_process_classifier,
)
from pathlearn.selection.kernel.settings import KernelSettings
from pathlearn.selection.progress import Progress
from pathlearn.selection.training_data import TrainingData
from pathlearn.solvers.readout import LinearReadout
from pathlearn.weights.weight import Weight

PARAMETERS = """
    depth : int or None
        The highest level; None is the untruncated kernel.
    lift : "auto", "linear" or "rbf"
        "linear" is the paper's true kernel, and "rbf" lifts the points first. "auto" learns a sum
        of several lifted kernels, of the points and of their slopes; if you give ``bandwidth``,
        ``level_weights`` or ``depth=None``, it is "rbf".
    bandwidth : float or array (channels,), optional
        The paths, as the other options prepare them, are divided by it; time comes first. By
        default it is learned.
    level_weights : array (depth + 1,), optional
        The ``a_k^2``, which then set the depth. By default they are learned.
    normalize : "auto", True or False
        Divide each learned level, or else the whole kernel, by its norms. "auto" lets the sum of
        kernels use both forms, and is False otherwise.
    optimize : "likelihood", "loo" or None
        Learn the settings above, the scale and the noise by the marginal likelihood or by
        leave-one-out density, on up to 600 samples; or learn nothing.
    horizon : int, optional
        How many points a label looks ahead, on series or windows. Validation leaves a gap of that
        length. By default it is inferred from the labels.
    weight : Weight, optional
        Multiply each sample's noise by its psi.
    add_time, basepoint, scale : bool
        Add time as a channel; let the model see where the path starts; remove all units.
    max_length : int, "auto" or None
        Average longer paths down to this many points. "auto" is 64 for the sum of kernels, and
        otherwise None.
    solver : "auto", "exact" or "inducing"
        "inducing" projects on ``n_inducing`` shortened training paths, in time linear in the
        samples and in constant memory. "auto" is exact up to 2,000 samples, or fewer long ones.
    n_inducing : int, optional
        By default 512, or 256 past 20,000 samples.
    tol : float
        Of the untruncated kernel.
    time_origin : "auto", "start" or "absolute"
    device : str
        A PyTorch device such as "cuda", for the Gram matrices and the solves.
        A model that is fitted there also runs on a machine without it.
    n_jobs : int, optional
        Threads; by default the available cores."""


class GaussianProcessMixin:
    """The settings and the fitted kernel, which the regressor and the classifier share."""

    _summary_class: ClassVar[type[TrainingSummary]] = GaussianProcessSummary
    _get_state: Callable[[], GaussianProcessModel]
    _create_query: Callable[[Any], tuple[InputBatch, Query]]

    @property
    def solver_(self) -> str:
        return self._get_state().summary.solver

    @property
    def components_(self) -> list[dict[str, Any]]:
        kernel = self._get_features().kernel
        return [
            {"lift": component.lift, "scales": component.scales, "weights": weights}
            for component, weights in zip(kernel.components, kernel.weights, strict=True)
        ]

    @prefer_own_device
    def kernel(self, X: Any, Y: Any = None) -> Array:
        """The fitted kernel between inputs such as ``predict`` takes, for standardized targets."""
        other = None if Y is None else self._create_query(Y)[1]
        return self._get_features().compute_gram(self._create_query(X)[1], other)

    @prefer_own_device
    def kernel_shares(self, X: Any) -> list[tuple[str, float]]:
        """What each part of the kernel looks at, and its share of the prior variance over ``X``."""
        features = self._get_features()
        _, query = self._create_query(X)
        paths = features.kernel_input.prepare_paths(query)
        fractions = features.kernel.compute_variance_fractions(paths, query.thread_count)
        names = [part.describe_channels(paths.n_channels) for part in features.kernel.components]
        return list(zip(names, fractions.tolist(), strict=True))

    def _get_features(self) -> KernelFeatures:
        return self._get_state().get_feature_map(KernelFeatures)

    def _create_settings(self) -> KernelSettings:
        return KernelSettings(
            **{field.name: getattr(self, field.name) for field in fields(KernelSettings)}
        )


@register_kind("gaussian_process_regressor", EstimatorRecord)
class SignatureGPRegressor(GaussianProcessMixin, PathRegressor[GaussianProcessSummary]):
    __doc__ = f"""The Gaussian process ``Z(x) = sum_I a_|I| xi_I S^I(x)``, observed with noise.

    Its covariance is the signature kernel. Several targets share a kernel, and have their own scale
    and noise. Copies and replicates count as one observation. With ``groups`` or overlapping
    windows, the scale and the noise come from held-out errors.

    Parameters
    ----------{PARAMETERS}
    noise : float, optional
        The variance of the noise, in the squared units of ``y``. By default it is learned.
    center : bool
        Add an unknown constant, with a flat prior.
    extrapolation : "auto", "chord", "secant", "constant" or "none"
        How to extrapolate beyond the training range, as for `FNNRegressor`.

    Attributes
    ----------
    solver_ : "exact" or "inducing"
    noise_, amplitude_ : float or array (targets,)
        The covariance of ``y`` is ``amplitude_ * kernel(X) + noise_ * I``.
    cameron_martin_norm_ : float or array (targets,)
        Of the posterior mean, less its constant.
    components_ : list of dict
        Each part of the kernel: its lift, the factors of its channels, and its levels' weights.
    extrapolation_ : str or array (targets,)
    """

    def __init__(
        self,
        depth: int | None = 4,
        *,
        lift: str = "auto",
        bandwidth: Any = None,
        level_weights: Any = None,
        normalize: bool | str = "auto",
        noise: float | None = None,
        optimize: str | None = "likelihood",
        horizon: int | None = None,
        weight: Weight | None = None,
        extrapolation: str = "auto",
        add_time: bool = True,
        basepoint: bool = True,
        scale: bool = True,
        center: bool = True,
        max_length: int | str | None = "auto",
        solver: str = "auto",
        n_inducing: int | None = None,
        tol: float = 1e-6,
        time_origin: TimeOrigin = "auto",
        device: str = "cpu",
        n_jobs: int | None = None,
    ) -> None:
        self.depth = depth
        self.lift = lift
        self.bandwidth = bandwidth
        self.level_weights = level_weights
        self.normalize = normalize
        self.noise = noise
        self.optimize = optimize
        self.horizon = horizon
        self.weight = weight
        self.extrapolation = extrapolation
        self.add_time = add_time
        self.basepoint = basepoint
        self.scale = scale
        self.center = center
        self.max_length = max_length
        self.solver = solver
        self.n_inducing = n_inducing
        self.tol = tol
        self.time_origin = time_origin
        self.device = device
        self.n_jobs = n_jobs

    @property
    def noise_(self) -> Any:
        return self._decode_outputs(self._get_hyperparameters().noise)

    @property
    def amplitude_(self) -> Any:
        return self._decode_outputs(self._get_hyperparameters().amplitude)

    @property
    def cameron_martin_norm_(self) -> Any:
        readout = self.predictor_.first_member.readout
        assert isinstance(readout, LinearReadout)
        amplitude = np.maximum(self._get_hyperparameters().amplitude, 1e-300)
        return self._decode_outputs(
            np.linalg.norm(readout.coefficients, axis=0) / np.sqrt(amplitude)
        )

    @prefer_own_device
    def predict(
        self, X: Any, return_std: bool = False, return_cov: bool = False, *, with_noise: bool = True
    ) -> Any:
        """The posterior mean, shape (samples,) or (samples, targets).

        Parameters
        ----------
        return_std : bool
            Also give the standard deviation, in the same shape.
        return_cov : bool
            Instead, also give the covariance (samples, samples) or (samples, samples, targets).
        with_noise : bool
            Whether those are of new observations, or of the function alone.
        """
        if return_std and return_cov:
            raise InputError("Pass return_std or return_cov, not both.")
        if not return_cov:
            return self._predict_with_std(X, with_noise) if return_std else super().predict(X)
        if is_lazy(X):
            raise InputTypeError(
                "return_cov needs X in memory. Pass X.compute(), or use return_std."
            )
        mean, covariance = predict_covariance(self.predictor_, self._create_query(X)[1], with_noise)
        return self._decode_outputs(mean), self._decode_outputs(covariance)

    @prefer_own_device
    def sample_y(
        self, X: Any, n_samples: int = 1, random_state: Any = None, *, prior: bool = False
    ) -> Array:
        """Draws of the function, without noise: (samples, n_samples), or with targets between.

        They come from the posterior or, with ``prior``, from the fitted kernel. A model that is not
        fitted draws from its settings as they stand, with ``X`` to set any scaling.
        """
        draw_count = check_integer(n_samples, "n_samples")
        if self._state is None:
            mean, covariance = np.zeros(1), self._compute_unfitted_gram(X)[..., None]
        elif prior:
            hyperparameters = self._get_hyperparameters()
            mean = self._state.add_present_value(
                hyperparameters.prior_mean, self._create_query(X)[1]
            )
            covariance = self.kernel(X)[..., None] * hyperparameters.amplitude
        else:
            mean, covariance = predict_covariance(
                self._state, self._create_query(X)[1], with_noise=False
            )
        eigenvalues, eigenvectors = np.linalg.eigh(covariance.T)
        normals = np.random.default_rng(random_state).standard_normal(
            (*eigenvalues.shape, draw_count)
        )
        deviations = eigenvectors @ (np.sqrt(eigenvalues.clip(0))[..., None] * normals)
        draws: Array = mean[..., None] + deviations.swapaxes(0, 1)
        has_target_axis = self._state is not None and np.ndim(self.noise_) == 1
        return draws if has_target_axis else draws[:, 0]

    def _fit_model(self, data: TrainingData, progress: Progress) -> GaussianProcessModel:
        if self.noise is not None and not 0 <= self.noise < np.inf:
            raise InputError(f"noise must be a variance, 0 or more, not {self.noise!r}.")
        settings, extrapolation = self._create_settings(), self._check_extrapolation()
        return fit_gaussian_process(
            data, settings, self.noise, bool(self.center), extrapolation, progress
        )

    def _may_add_present_value(self) -> bool:
        return bool(self.optimize and self.center and self.basepoint) and self.noise is None

    def _get_hyperparameters(self) -> Hyperparameters:
        hyperparameters = self.predictor_.summary.hyperparameters
        assert hyperparameters is not None
        return hyperparameters

    def _compute_unfitted_gram(self, X: Any) -> Array:
        settings = replace(self._create_settings(), optimize=None)
        preprocessor, batch = InputPreprocessor.fit(X, False, self.time_origin)
        query = create_query(batch, self.n_jobs)
        paths = settings.create_kernel_input(preprocessor.scalers[0]).prepare_paths(query)
        return settings.build_prior_kernel(paths).compute_gram(paths, None, query.thread_count)


@register_kind("gaussian_process_classifier", EstimatorRecord)
class SignatureGPClassifier(GaussianProcessMixin, PathClassifier[GaussianProcessSummary]):
    __doc__ = f"""A Gaussian process for each class's indicator, turned into probabilities.

    They are a softmax of the posterior means, whose sharpness and offsets are calibrated on
    held-out folds.

    Parameters
    ----------{PARAMETERS}
    class_weight : "balanced" or dict, optional
        A weight for each class's samples. Probabilities then describe the weighted data.
    cv : int, splitter or iterable of splits, optional
        For the calibration; by default 5 folds.

    Attributes
    ----------
    classes_ : array (classes,)
    solver_, components_
        As for `SignatureGPRegressor`.
    """

    def __init__(
        self,
        depth: int | None = 4,
        *,
        lift: str = "auto",
        bandwidth: Any = None,
        level_weights: Any = None,
        normalize: bool | str = "auto",
        optimize: str | None = "likelihood",
        horizon: int | None = None,
        weight: Weight | None = None,
        class_weight: Any = None,
        add_time: bool = True,
        basepoint: bool = True,
        scale: bool = True,
        max_length: int | str | None = "auto",
        solver: str = "auto",
        n_inducing: int | None = None,
        tol: float = 1e-6,
        time_origin: TimeOrigin = "auto",
        cv: Any = None,
        device: str = "cpu",
        n_jobs: int | None = None,
    ) -> None:
        self.depth = depth
        self.lift = lift
        self.bandwidth = bandwidth
        self.level_weights = level_weights
        self.normalize = normalize
        self.optimize = optimize
        self.horizon = horizon
        self.weight = weight
        self.class_weight = class_weight
        self.add_time = add_time
        self.basepoint = basepoint
        self.scale = scale
        self.max_length = max_length
        self.solver = solver
        self.n_inducing = n_inducing
        self.tol = tol
        self.time_origin = time_origin
        self.cv = cv
        self.device = device
        self.n_jobs = n_jobs

    def _fit_model(self, data: TrainingData, progress: Progress) -> GaussianProcessModel:
        return fit_gaussian_process_classifier(data, self._create_settings(), progress)
