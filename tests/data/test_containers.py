"""Measures, Fields, Scenarios and Inputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import train_test_split

from pathlearn import Fields, Inputs, Measures, Scenarios, signature
from pathlearn.errors import InputError, InputTypeError


def test_scattered_quadrature_is_independent_of_sampling_density(rng):
    positions = np.vstack([rng.random((1_000, 2)), rng.random((2_000, 2)) / 4])
    field = Fields([positions.prod(axis=1)], positions)
    assert field.masses @ field.values[:, 0] == pytest.approx(1 / 4, abs=3e-3)


def test_grid_quadrature_is_exact_for_bilinear_fields():
    u, v = np.array([0, 0.1, 1]), np.array([0, 1.5, 1.7, 2])
    field = Fields.on_grid(np.outer(u, v)[None], [u, v])
    assert field.masses @ field.values[:, 0] == pytest.approx(1 / 2)
    assert_allclose(field.positions.prod(axis=1), field.values[:, 0])


def test_splitting_inputs_keeps_parts_aligned(generate_walks):
    X = generate_walks(4)
    sizes = np.array([1, 2, 3, 4])
    measures = Measures([np.full(size, size) for size in sizes])
    train, _, indices, _ = train_test_split(
        Inputs(X, measures, static=sizes), np.arange(4), random_state=0
    )
    train_paths, train_measures = train.parts
    point_sizes = np.repeat(sizes[indices], sizes[indices])
    assert_array_equal(train_paths, X[indices])
    assert_array_equal(train_paths.static[:, 0], sizes[indices])
    assert_array_equal(train_measures.values[:, 0], point_sizes)
    assert_allclose(train_measures.masses, 1 / point_sizes)


@pytest.mark.parametrize(
    ("constructor", "arguments", "message"),
    [
        (Measures, [np.zeros((3, 4))], r"points\[:, :, None\]"),
        (Measures, [[[0, 1], [np.nan]]], "points is nan in sample 1"),
        (Measures, [[[0, 1], [2]], [[1], [1, 1]]], "one mass for each"),
        (Measures, [[[0, 1], [2]], [[1, 1], [np.inf]]], "masses is inf in sample 1"),
        (Scenarios, [[[0, 1]], [0.5, 0.6]], "sum to 1"),
        (Fields, [np.zeros((2, 5)), np.zeros((4, 2))], "positions has 4"),
        (Fields.on_grid, [np.zeros((2, 5))], "values has shape"),
        (Inputs, [np.zeros((2, 3, 1)), np.zeros((3, 3, 1))], r"\[2, 3\] samples"),
    ],
)
def test_invalid_arguments_raise_input_error(constructor, arguments, message):
    with pytest.raises(InputError, match=message):
        constructor(*arguments)


def test_signature_rejects_measures():
    measures = Measures([[0, 1], [2]])
    with pytest.raises(InputTypeError, match="must be paths here, not Measures"):
        signature(measures, 2)
