"""The signature of a path, updated incrementally as points are appended."""

from typing import Any

import numpy as np

from pathlearn.data.checks import as_floats, check_integer
from pathlearn.data.paths import as_paths
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array
from pathlearn.signatures.algebra import invert_terms
from pathlearn.signatures.chen import left_multiply_rows
from pathlearn.signatures.signature import signature
from pathlearn.signatures.words import check_depth

_FIRST_ROW_INDEX = np.zeros(1, np.int64)


class OnlineSignature:
    """Keeps the signature of all points so far, or of the last ``window`` of them.

    The amortized cost of an update is independent of the number of earlier points and of
    ``window``. The object can be pickled. To include time, make it a channel.

    Attributes
    ----------
    signature : array (terms,) in float64, or None before the first update
    n_points : int

    Examples
    --------
    >>> online = OnlineSignature(2)
    >>> _ = online.update([[0, 0], [1, 0]])
    >>> online.update([1, 1]).tolist()
    [1.0, 1.0, 0.5, 1.0, 0.0, 0.5]
    """

    def __init__(self, depth: int, window: int | None = None) -> None:
        self.depth = check_depth(depth)
        self.window = None if window is None else check_integer(window, "window", 2)
        self.signature: Array | None = None
        self.n_points = 0
        # The window's signature is a row of _before_anchor times _after_anchor.
        self._points_since_anchor: list[Array] = []  # Only the last if there is no window.
        self._after_anchor = np.zeros(0)  # The signature from the anchor to the last point.
        self._before_anchor = np.zeros((1, 0))  # Row k starts k points before the anchor.

    def update(self, points: Any) -> Array:
        """Add a point (channels,) or several (points, channels); return the signature (terms,)."""
        new_points = np.array(as_floats(points, "points"), np.float64, ndmin=2)
        if new_points.ndim > 2 or not new_points.size or not np.isfinite(new_points).all():
            as_paths(new_points[None], "points", "refuse", gaps=False)  # Raises the detailed error.
        channels = (
            len(self._points_since_anchor[0]) if self._points_since_anchor else new_points.shape[1]
        )
        if new_points.shape[1] != channels:
            raise InputError(
                f"points has {new_points.shape[1]} channels, but earlier points had {channels}. "
                "Pass one point as (channels,), or several as (points, channels)."
            )
        if self._points_since_anchor:
            subpath = np.concatenate([self._points_since_anchor[-1][None], new_points])
            subpath_signature = signature(subpath, self.depth, n_jobs=1)
            after_anchor = self._multiply_signatures(
                self._after_anchor, subpath_signature, channels
            )
            before_anchor = self._before_anchor
        else:
            after_anchor = signature(new_points, self.depth, n_jobs=1)
            before_anchor = np.zeros((1, len(after_anchor)))
        steps_before_anchor = (self.window or 0) - len(self._points_since_anchor) - len(new_points)
        if self.window is None:
            result = after_anchor
            self._points_since_anchor = [new_points[-1].copy()]
        elif steps_before_anchor >= 0:
            row = min(steps_before_anchor, len(before_anchor) - 1)
            result = self._multiply_signatures(before_anchor[row], after_anchor, channels)
            self._points_since_anchor += list(new_points)
        else:  # The anchor has left the window, so the last point becomes the anchor.
            points = np.concatenate(
                [np.reshape(self._points_since_anchor, (-1, channels)), new_points]
            )
            inverses = signature(points[::-1][: self.window], self.depth, stream=True)
            after_anchor = np.zeros_like(after_anchor)
            before_anchor = np.vstack([after_anchor, invert_terms(inverses, channels, self.depth)])
            result = before_anchor[-1]
            self._points_since_anchor = [new_points[-1].copy()]
        self._after_anchor = after_anchor
        self._before_anchor = before_anchor
        self.signature = result.copy()
        self.n_points += len(new_points)
        return np.array(result)

    def _multiply_signatures(self, left: Array, right: Array, channels: int) -> Array:
        product = right.copy()
        left_multiply_rows(left[None], _FIRST_ROW_INDEX, product[None], channels, self.depth)
        if not np.isfinite(product).all():
            raise InputError("The signature overflows. Scale the points down, or lower depth.")
        return product
