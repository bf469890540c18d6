"""Networks under forks, busy cores, Ctrl-C and users' random layers."""

import multiprocessing
import time

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

from pathlearn import FNNRegressor
from pathlearn.runtime.torch_threads import iterate_threaded_steps, use_torch_threads


@pytest.fixture
def dataset(generate_walks):
    X = generate_walks(120, 30)
    return X, np.sin(2 * X.mean(axis=1)[:, 0])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="requires fork")
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_network_predicts_after_a_fork(dataset, generate_walks):
    model = FNNRegressor(family="occupation", solver="random", n_jobs=2).fit(*dataset)
    X = generate_walks(2000, 30)
    with use_torch_threads(2):
        torch.ones(10**6).exp()  # Starts PyTorch's thread pool, which the child then lacks.
        with multiprocessing.get_context("fork").Pool(1) as pool:
            actual = pool.apply_async(model.predict, (X,)).get(timeout=120)
    assert_allclose(actual, model.predict(X))


def test_small_network_trains_on_one_thread(dataset):
    thread_counts = set()

    def record_thread_count(fraction):
        if 0 < fraction < 1:
            thread_counts.add(torch.get_num_threads())

    with use_torch_threads(2):
        model = FNNRegressor(family="integral", solver="adam", max_steps=20, n_jobs=2)
        model.fit(*dataset, progress=record_thread_count)
        assert torch.get_num_threads() == 2
    assert thread_counts == {1}


@pytest.mark.parametrize(("threaded_seconds", "expected_count"), [(0.006, 2), (0.3, 1)])
def test_threads_are_dropped_when_they_stall(monkeypatch, threaded_seconds, expected_count):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    thread_counts = {}
    with use_torch_threads(1):
        for step in iterate_threaded_steps(range(100), 2):
            thread_counts[step] = torch.get_num_threads()
            clock[0] += 0.01 if thread_counts[step] == 1 else threaded_seconds
    assert list(thread_counts) == list(range(100))
    assert thread_counts[99] == expected_count
    assert clock[0] < 2


@pytest.mark.parametrize(
    "stage", ["solvers.adam._run_steps", "selection.network.fitting._fit_trial"]
)
def test_ctrl_c_stops_cross_validation(dataset, monkeypatch, stage):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(f"pathlearn.{stage}", interrupt)
    model = FNNRegressor(family="integral", solver="adam", max_steps=20)
    with pytest.raises(KeyboardInterrupt):
        cross_val_score(model, *dataset, cv=2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*dataset)
    assert model.interrupted_
    assert np.isfinite(model.predict(dataset[0])).all()


class FunctionalDropout(torch.nn.Linear):
    def forward(self, x):
        return super().forward(torch.nn.functional.dropout(x, 0.3, self.training))


def test_dropout_in_a_users_layer_follows_random_state(dataset):
    model = FNNRegressor(family="integral", readout=FunctionalDropout, max_steps=20, random_state=0)
    global_state = torch.get_rng_state()
    first = model.fit(*dataset).predict(dataset[0])
    assert torch.equal(torch.get_rng_state(), global_state)
    torch.rand(3)
    assert_array_equal(model.fit(*dataset).predict(dataset[0]), first)
