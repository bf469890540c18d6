import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pathlearn import Paths, signature
from pathlearn.signatures.blocks import SignatureBlocks

L_PATH = np.array([[0.0, 0], [1, 0], [1, 1]])
L_SIGNATURE = [1, 1, 1 / 2, 1, 0, 1 / 2]


def copy_read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "path",
    [
        L_PATH,
        L_PATH.tolist(),
        list(L_PATH),
        L_PATH.astype(np.int64),
        L_PATH.astype(np.float32),
        L_PATH.astype(">f8"),
        np.asfortranarray(L_PATH),
        L_PATH.repeat(2, axis=0)[::2],
        copy_read_only(L_PATH),
    ],
)
def test_signature_is_independent_of_input_type_and_layout(path):
    result = signature(path, 2)
    assert_array_equal(result, L_SIGNATURE)
    assert result.dtype == (np.float32 if np.asarray(path).dtype == np.float32 else np.float64)
    assert_array_equal(path, L_PATH)


def test_signature_matches_closed_forms():
    assert_array_equal(signature(np.array([[3], [1]], np.uint8), 1), [-2])
    assert_array_equal(signature([L_PATH[:2], L_PATH], 2), [[1, 0, 1 / 2, 0, 0, 0], L_SIGNATURE])
    assert_array_equal(signature([[5.0, 7.0]], 2), np.zeros(6))
    assert signature([[5.0, 7.0]], 2, stream=True).shape == (0, 6)
    assert_allclose(signature([0, 1, 3], 3), [3, 9 / 2, 27 / 6])
    paths = Paths([0, 1, 1], times=[0, 0.1, 1])
    assert_allclose(signature(paths, 2, add_time=True), [[1, 1, 1 / 2, 1 / 20, 19 / 20, 1 / 2]])
    assert_array_equal(signature(L_PATH[1:], 2, basepoint=True), L_SIGNATURE)


@pytest.mark.parametrize("length", [2, 3, 33, 129, 1000])
def test_signature_of_line_is_independent_of_point_count(length):
    assert_allclose(signature(np.linspace([0, 0], [1, 2], length), 2), [1, 2, 1 / 2, 1, 1, 2])


def test_missing_values_raise_unless_filled():
    path = [[0, 0], [np.nan, 1], [2, 2]]
    with pytest.raises(ValueError, match=r"sample 0, channel 0.*Paths.fill"):
        signature(path, 2)
    assert_allclose(signature(Paths([path]).fill(), 2), [[2] * 6])
    assert_allclose(signature(Paths([path]).fill("forward"), 2), [[2, 2, 2, 1, 3, 2]])


@pytest.mark.parametrize(
    ("channels", "depth"), [(1, 6), (2, 1), (2, 7), (3, 4), (4, 3), (5, 4), (7, 2), (27, 2)]
)
def test_signature_matches_naive_reference(generate_walks, channels, depth):
    X = generate_walks([1, 2, 3, 9, 33, 34, 70, 400, 5, 17, 64], channels=channels)
    expected = [naive.compute_prefix_signatures(x, depth) for x in X]
    assert_allclose(signature(X, depth), [rows[-1] for rows in expected], atol=1e-11)
    for actual, rows in zip(signature(X, depth, stream=True), expected, strict=True):
        assert_allclose(actual, rows[1:], atol=1e-11)


def test_float32_signature_matches_naive_reference(generate_walks):
    X = generate_walks(19, 50, 3).astype(np.float32)
    expected = np.array([naive.compute_prefix_signatures(x, 4)[1:] for x in X])
    prefixes = signature(X, 4, stream=True)
    assert prefixes.dtype == np.float32
    assert_allclose(prefixes, expected, atol=2e-5)
    assert_allclose(signature(X, 4), expected[:, -1], atol=2e-5)


@pytest.mark.parametrize("seed", range(10))
def test_signature_satisfies_chen_and_shuffle_identities(seed):
    rng = np.random.default_rng(seed)
    channels = rng.integers(2, 4)
    length = rng.integers(3, 300)
    path = rng.normal(size=(length, channels)).cumsum(axis=0) / 10
    split_index = rng.integers(1, length - 1)
    levels, left, right = (
        naive.split_levels(signature(subpath, 5), channels, 5)
        for subpath in (path, path[: split_index + 1], path[split_index:])
    )
    assert_allclose(
        naive.flatten_levels(naive.multiply_tensors(left, right)),
        naive.flatten_levels(levels),
        atol=1e-10,
    )
    u, v = tuple(rng.integers(channels, size=2)), tuple(rng.integers(channels, size=3))
    shuffle_sum = sum(levels[5][word] for word in naive.list_shuffles(u, v))
    assert_allclose(levels[2][u] * levels[3][v], shuffle_sum, atol=1e-10)


def test_signature_is_independent_of_batch_and_thread_count(generate_walks, rng):
    X = generate_walks([*rng.integers(1, 300, 200), 50_000], channels=3)
    expected = [signature(x, 4, n_jobs=1) for x in X]
    for n_jobs in (1, 2, 3):
        assert_allclose(signature(X, 4, n_jobs=n_jobs), expected, atol=1e-11)


def test_blocks_match_prefix_signatures_at_selected_points(generate_walks, rng):
    paths = Paths(generate_walks([3, 20_000, 2, 700, 40], channels=2))
    step_ends = np.setdiff1d(np.arange(len(paths.values)), paths.offsets)
    mask = rng.random(len(step_ends)) < 0.7
    blocks = SignatureBlocks(paths, step_ends[mask], 3)
    actual_blocks = [
        terms
        for partition in blocks.partition_samples(2)
        for _, terms in blocks.iterate_blocks(partition)
    ]
    assert len(actual_blocks) > 2
    expected = np.vstack(signature(paths, 3, stream=True))[mask]
    assert_allclose(np.vstack(actual_blocks), expected, atol=1e-11)


def test_peak_memory_is_proportional_to_point_count(generate_walks):
    X = [*generate_walks(10_000, 5, 2), generate_walks(1, 1_000_000, 2)[0]]
    signature(X[-2:], 3)  # Compile before measuring.
    tracemalloc.start()
    signature(X, 3)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 3 * 1_050_000 * 2 * 8


def test_signature_is_identical_in_threads_and_child_processes(generate_walks):
    X = generate_walks(2_000, 100, 3)
    expected = signature(X, 4, n_jobs=2)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: signature(X, 4, n_jobs=2), range(4)):
            assert_array_equal(result, expected)
    for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert_array_equal(pool.apply_async(signature, (X, 4), {"n_jobs": 2}).get(60), expected)


@pytest.mark.parametrize(
    ("X", "depth", "message"),
    [
        (np.zeros((2, 304_128)), 2, r"transpose"),
        (np.zeros((9, 5, 5)), 30, r"depth=30.*GiB.*Lower depth"),
        (L_PATH, 10**9, "depth"),
        (np.float32([L_PATH, L_PATH * [1e20, 1]]), 3, "sample 1 of X overflows float32"),
        (L_PATH, 0, "depth"),
        (L_PATH, 2.0, "depth"),
        (np.zeros((0, 3, 2)), 2, "X is empty"),
        ([], 2, "X is empty"),
        (np.zeros((2, 2, 2, 2)), 2, "X has shape"),
        ([L_PATH, L_PATH[:, :1]], 2, "sample 1 has 1 channels"),
        ([L_PATH, L_PATH[:0]], 2, "sample 1"),
        ([L_PATH, L_PATH + [0, np.inf]], 2, "infinite value in sample 1, channel 1"),  # noqa: RUF005
        ([[0, 1], [0, 1, 2]], 2, r"Paths\(X\)"),
        ([["a"], ["b"]], 2, "must hold numbers"),
    ],
)
def test_invalid_input_raises(X, depth, message):
    with pytest.raises(ValueError, match=message):
        signature(X, depth)


@pytest.mark.parametrize("container", [np.asarray, list, Paths])
def test_one_channel_uses_endpoints_but_validates_every_point(generate_walks, container):
    X = generate_walks(5, 300)
    increments = X[:, -1] - X[:, 0]
    assert_allclose(signature(container(X), 4), increments ** np.arange(1, 5) / [1, 2, 6, 24])
    X[3, 150] = np.nan
    with pytest.raises(ValueError, match="NaN in sample 3"):
        signature(container(X), 4)
