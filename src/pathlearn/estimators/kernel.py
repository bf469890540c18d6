"""The signature kernel as an object for scikit-learn's kernel methods."""

from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from pathlearn.data.checks import as_array
from pathlearn.data.paths import Paths, as_paths
from pathlearn.errors import InputError
from pathlearn.estimators.state import EstimatorRecord, FrozenStateEstimator
from pathlearn.kernels.signature_kernel import signature_kernel
from pathlearn.runtime.devices import check_device, prefer_own_device
from pathlearn.runtime.schema import register_kind


@register_kind("signature_kernel", EstimatorRecord)
class SignatureKernel(TransformerMixin, FrozenStateEstimator[Paths]):  # type: ignore[misc]
    """`signature_kernel` with its settings, as a callable and as a transformer.

    ``SVC(kernel=SignatureKernel())`` takes paths as they are. ``KernelRidge`` takes only tables and
    calls a kernel for one pair at a time, so there it is far faster as a transformer, which maps
    paths to their kernels with the training paths:
    ``make_pipeline(SignatureKernel(), KernelRidge(kernel="precomputed"))``.

    Parameters
    ----------
    depth, level_weights, bandwidth, normalize, tol, add_time, n_jobs
        As for `signature_kernel`.
    device : str
        A PyTorch device such as "cuda", for the Gram matrices.
        A model that is fitted there also runs on a machine without it.
    channels : int
        How to read a table: each row is a path (time, channels), flattened.
    """

    def __init__(
        self,
        depth: int | None = None,
        *,
        level_weights: Any = None,
        bandwidth: Any = None,
        normalize: bool = False,
        tol: float = 1e-6,
        add_time: bool = False,
        channels: int = 1,
        device: str = "cpu",
        n_jobs: int | None = None,
    ) -> None:
        self.depth = depth
        self.level_weights = level_weights
        self.bandwidth = bandwidth
        self.normalize = normalize
        self.tol = tol
        self.add_time = add_time
        self.channels = channels
        self.device = device
        self.n_jobs = n_jobs

    @property
    def paths_(self) -> Paths:
        return self._get_state()

    @prefer_own_device
    def __call__(self, X: Any, Y: Any = None) -> Any:
        """The Gram matrix, or one number for two rows of a table."""
        gram = signature_kernel(
            self._unflatten_table(X),
            None if Y is None or Y is X else self._unflatten_table(Y),
            depth=self.depth,
            level_weights=self.level_weights,
            bandwidth=self.bandwidth,
            normalize=self.normalize,
            tol=self.tol,
            add_time=self.add_time,
            n_jobs=self.n_jobs,
        )
        gram = as_array(gram)
        return gram[0, 0] if _is_table(X) and np.ndim(X) == 1 else gram

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of the paths ``X``."""
        check_device(self.device)
        paths = as_paths(self._unflatten_table(X), "X", "refuse", gaps=False)[0]
        return self._replace_state(paths.replace(values=paths.values.copy()))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self(self.fit(X).paths_)

    def transform(self, X: Any) -> Any:
        """Shape (samples, training samples)."""
        return self(X, self.paths_)

    def _accepts_state(self, state: object) -> bool:
        return isinstance(state, Paths)

    def _unflatten_table(self, X: Any) -> Any:
        X = as_array(X)
        if not _is_table(X):
            return X
        table = np.atleast_2d(X)
        if table.shape[1] % self.channels:
            raise InputError(
                f"Rows of {table.shape[1]} numbers are not paths of channels={self.channels}."
            )
        return table.reshape(len(table), -1, self.channels)


def _is_table(X: Any) -> bool:
    return getattr(X, "ndim", 3) <= 2 and getattr(X, "dtype", float) != object  # noqa: E721
