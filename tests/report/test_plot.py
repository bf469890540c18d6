import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from pathlearn import Fields, FNNRegressor, Paths, plot


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize("family", ["integral", "occupation", "memory"])
def test_densities_plots_neurons_by_descending_strength(ax, generate_walks, family):
    X = generate_walks(30, 20)
    model = FNNRegressor(family, 5, causal=True, max_steps=5, random_state=0).fit(X, X**2)
    lines = plot.densities(model, family, 3, ax=ax).lines
    assert len(lines) == 3
    expected = model.densities()[family].values[model.strengths().argmax(), :, 0]
    assert_allclose(lines[0].get_ydata(), expected)
    with pytest.raises(ValueError, match=rf"'{family}'.*'local'"):
        plot.densities(model, "local", ax=ax)


def test_field_densities_and_curve_readouts_are_plotted(ax, rng):
    images = rng.normal(size=(30, 6, 6))
    y = Paths(images[:, :, :1], np.arange(6))
    model = FNNRegressor("integral", 4, max_steps=5, random_state=0).fit(Fields.on_grid(images), y)
    [contours] = plot.densities(model, ax=ax).collections
    density = model.densities()["integral"].values[model.strengths().argmax(), :, 0]
    assert_allclose([contours.zmin, contours.zmax], [density.min(), density.max()])
    lines = plot.readouts(model, 2, ax=Figure().subplots()).lines
    assert_allclose(lines[1].get_xdata(), np.arange(6))
    assert_allclose(lines[0].get_ydata(), model.readouts()[model.strengths().argmax()][:, 0])


def test_paths_plots_a_channel_against_time_or_another_channel(ax):
    X = Paths([[[0, 1], [2, 3]], [[4, 5], [6, 7], [8, 9]]], [[1, 2], [1, 3, 5]])
    lines = plot.paths(X, 1, ax, label="x").lines
    assert [line.get_xydata().tolist() for line in lines] == [
        [[1, 1], [2, 3]],
        [[1, 5], [3, 7], [5, 9]],
    ]
    assert ax.get_legend_handles_labels()[1] == ["x"]
    assert_allclose(plot.paths(X, (0, 1), ax).lines[-1].get_xydata(), X[1])
