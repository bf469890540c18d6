"""Input and labels that bring their own ids, times and axis names."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import pathlearn as pl
from pathlearn.errors import InputError

MODEL = pl.SignatureRegressor(1, penalty=1e-10)


@pytest.fixture
def samples(generate_walks, rng):
    """Paths with shuffled ids, and their increments as a series that is sorted by id."""
    X = pl.Paths(generate_walks(90, 5), ids=rng.permutation(90) + 100)
    return X, pd.Series(X[:, -1, 0] - X[:, 0, 0], pd.Index(X.ids, name="id")).sort_index()


@pytest.mark.parametrize("estimator", [MODEL, pl.ConformalBands(MODEL, 0.8)])
@pytest.mark.parametrize("index_type", [int, str])
def test_labels_pair_by_id(samples, estimator, index_type):
    X, y = samples
    expected = y[X.ids].to_numpy()
    y = y.set_axis(y.index.astype(index_type))
    model = clone(estimator).fit(X[:80], y)
    assert_allclose(model.predict(X), expected, atol=1e-6)
    assert model.score(X, y) == pytest.approx(1)


def test_partial_match_is_refused_and_an_unnamed_index_pairs_by_position(samples):
    X, y = samples
    with pytest.raises(InputError, match=r"lacks '100'.*to_numpy"):
        clone(MODEL).fit(X, y.rename({100: 7}))
    by_position = pd.Series(y[X.ids].to_numpy(), np.sort(X.ids))
    assert clone(MODEL).fit(X, by_position).score(X, y) == pytest.approx(1)


def test_dask_frames_keep_each_target_with_its_path(rng):
    dask_frames = pytest.importorskip("dask.dataframe")
    ids = np.arange(60)
    long = pd.DataFrame({"id": ids.repeat(3), "t": np.tile([0, 1, 2], 60)})
    long = long.assign(x=long["id"] * long["t"] / 2, y=long["id"])
    wide = pd.DataFrame({"x1": 0.0, "x2": 1.0, "x3": ids, "y": ids})
    for frame, roles in ((long, {"id": "id", "time": "t"}), (wide, {})):
        # As after a merge, the rows of a partition come in another order at each compute.
        shuffled = dask_frames.from_pandas(frame, 3).map_partitions(pd.DataFrame.sample, frac=1)
        X, y = pl.read_frame(shuffled, target="y", **roles)
        assert_array_equal(X.compute()[:, -1, 0], y.compute())
    series = dask_frames.from_pandas(pd.Series(ids, pd.Index(ids, name="id"))[::-1], 2, sort=False)
    X, _ = pl.read_frame(dask_frames.from_pandas(long, 3), id="id", time="t", channels="x")
    assert_allclose(clone(MODEL).fit(X, series).predict(X.compute()), ids, atol=1e-4)


def test_panel_and_nested_frames_have_a_path_for_each_case(generate_walks, rng):
    values, times = generate_walks(4, 3, 2), [0, 1, 5]
    expected = pl.SignatureTransformer(2).fit_transform(pl.Paths(values, times))
    index = pd.MultiIndex.from_product([list("abcd"), times])
    panel = pd.DataFrame(values.reshape(-1, 2), index, ["dim_0", "dim_1"])
    panel = panel.iloc[np.arange(12).reshape(4, 3)[:, ::-1].ravel()]
    nested = pd.DataFrame({f"dim_{c}": [pd.Series(x[:, c], times) for x in values] for c in (0, 1)})
    for X in (panel, nested, pl.read_frame(panel)[0], pl.read_frame(nested)[0]):
        assert_allclose(pl.SignatureTransformer(2).fit_transform(X), expected)


class DataArray:
    """The part of xarray's interface that is read."""

    def __init__(self, values, dims, indexes):
        self.values, self.dims, self.indexes, self.coords = values, dims, indexes, indexes

    def transpose(self, *dims):
        return DataArray(self.values.transpose([*map(self.dims.index, dims)]), dims, self.indexes)

    def to_numpy(self):
        return self.values


def test_data_array_is_read_by_its_axis_names(generate_walks):
    values = generate_walks(4, 3, 2)
    indexes = {"time": pd.Index([0, 1, 10]), "channel": pd.Index(["a", "b"])}
    array = DataArray(values, ("run", "time", "channel"), indexes)
    paths = pl.Paths(array.transpose("channel", "time", "run"))
    assert_array_equal(paths, values)
    assert (paths.shared_clock().tolist(), paths.channels) == ([0, 1, 10], ("a", "b"))


def test_dates_in_the_index_of_a_series_are_its_times():
    dates = pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-09", "2024-01-10"])
    series = pd.Series([0.0, 2, 1, 3], dates)
    assert_array_equal(pl.Paths(series).times, dates)
    with pytest.raises(InputError, match="times decrease"):
        pl.Paths(series[::-1])
    undated = pl.SignatureTransformer(2).fit([series.to_numpy()])
    assert_array_equal(undated.transform([series]), undated.transform([series.to_numpy()]))


@pytest.mark.parametrize("channel_count", [1, 3])
def test_time_on_the_last_axis_gives_a_warning(generate_walks, rng, channel_count):
    with pytest.warns(UserWarning, match="from_channels_first"):
        pl.SignatureTransformer(1).fit(generate_walks(20, 60, channel_count).swapaxes(1, 2))
    pl.SignatureTransformer(1).fit(rng.normal(size=(20, 3, 60)))


def test_data_grid_is_a_target_of_curves(generate_walks):
    X = generate_walks(40, 6)

    class FDataGrid:
        data_matrix, grid_points = X.cumsum(axis=1), (np.arange(6.0),)

    model = pl.FNNRegressor("integral", solver="random", random_state=0).fit(X, FDataGrid())
    assert_allclose(model.predict(X), FDataGrid.data_matrix, atol=0.05)


@pytest.mark.parametrize(
    "estimator",
    [MODEL, pl.FNNRegressor("integral", solver="random"), pl.ConformalBands(MODEL, 0.8)],
)
def test_missing_targets_are_no_labels(generate_walks, estimator):
    X = generate_walks(100, 5, 2)
    expected = X[:, -1] - X[:, 0]
    y = expected.copy()
    y[:40, 0] = y[30:70, 1] = np.nan
    assert_allclose(clone(estimator).fit(X, y).predict(X), expected, atol=0.1)


def test_process_uses_the_samples_that_have_every_target(generate_walks):
    X = generate_walks(40, 5, 2)
    y = X[:, -1].copy()
    y[:10, 0] = np.nan
    with pytest.warns(UserWarning, match="10 samples lack some target"):
        model = pl.SignatureGPRegressor().fit(X, y)
    assert_allclose(model.predict(X[10:]), y[10:], atol=0.1)
