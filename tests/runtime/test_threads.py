import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pathlearn.runtime.threads import map_in_threads, resolve_thread_count

TIMEOUT_SECONDS = 30


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr("pathlearn.runtime.threads._count_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def test_results_are_in_input_order_when_items_finish_in_reverse():
    finished = [threading.Event() for _ in range(4)]

    def square_after_next_item(index):
        if index + 1 < len(finished):
            assert finished[index + 1].wait(TIMEOUT_SECONDS)
        finished[index].set()
        return index**2

    assert map_in_threads(square_after_next_item, range(4), 4) == [0, 1, 4, 9]


@pytest.mark.parametrize("fail_in_caller", [True, False])
def test_exception_in_any_thread_propagates_to_the_caller(fail_in_caller):
    caller = threading.current_thread()
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)

    def raise_in_one_thread(index):
        barrier.wait()  # Each thread gets exactly one item.
        if (threading.current_thread() is caller) == fail_in_caller:
            raise ZeroDivisionError(index)

    with pytest.raises(ZeroDivisionError):
        map_in_threads(raise_in_one_thread, range(2), 2)


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize(("n_jobs", "expected"), [(3, 3), (-1, 8), (-2, 7), (-20, 1)])
def test_n_jobs_follows_the_scikit_learn_convention(n_jobs, expected):
    assert resolve_thread_count(n_jobs) == expected


@pytest.mark.usefixtures("eight_cores")
def test_worker_threads_default_to_one_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(resolve_thread_count, None).result() == 1
        assert pool.submit(resolve_thread_count, 3).result() == 3


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize(("limit", "expected"), [("", 8), ("3", 3), ("20", 8)])
def test_omp_num_threads_limits_the_default(monkeypatch, limit, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert resolve_thread_count(None) == expected


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_invalid_n_jobs_is_rejected(n_jobs):
    with pytest.raises(ValueError, match="n_jobs"):
        resolve_thread_count(n_jobs)
