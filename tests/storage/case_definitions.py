"""A saved-model case, and the ways to fit an estimator for one."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import chdir, contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from tempfile import TemporaryDirectory

import dask.array
import numpy as np
import pandas as pd
import sklearn
from case_data import QUERY_SEED, TRAINING_SEED, PathData, compute_maximum
from case_outputs import collect_parameters, evaluate_estimator, step_through

import pathlearn as pl


@dataclass(frozen=True)
class Case:
    """``build()`` returns the object to save, and ``evaluate(loaded)`` its nested outputs.

    ``write_model(file)``, if given, writes the file instead of `pathlearn.save`. `is_loadable` is
    False if format 1's release wrote a file that it could not load.
    """

    build: Callable
    evaluate: Callable
    write_model: Callable | None = None
    is_loadable: bool = True

    def compute_outputs(self, loaded_object):
        """Return numeric or str arrays by name. `loaded_object` is left unchanged."""
        with ignore_user_warnings():
            return flatten_outputs(self.evaluate(loaded_object))


@contextmanager
def ignore_user_warnings():
    """Queries lie beyond the training range on purpose, and the models warn of that."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield


def flatten_outputs(value, name=""):
    """Convert nested outputs to arrays whose keys are dotted paths."""
    if isinstance(value, pl.Paths):
        channels = list(value.channels or ["unnamed"])
        value = {"values": list(value), "clock": value.clock(), "channels": channels}
    elif isinstance(value, pd.DataFrame):
        value = {"columns": list(value.columns), "data": dict(value.items())}
    elif isinstance(value, (list, tuple)) and not all(map(np.isscalar, value)):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        outputs = {}
        for key, item in value.items():
            outputs |= flatten_outputs(item, f"{name}.{key}" if name else str(key))
        return outputs
    array = np.array(value)
    return {name: array.astype(str) if array.dtype == object else array}


# Ways to fit


def fit_once(model, X, y):
    return model.fit(X, y)


def fit_twice(model, X, y):
    return model.fit(X, y).fit(X, y)


def fit_in_batches(model, X, y):
    middle = len(X) // 2
    return model.partial_fit(X[:middle], y[:middle]).partial_fit(X[middle:], y[middle:])


def fit_with_weights_and_groups(model, X, y):
    indices = np.arange(len(X))
    return model.fit(X, y, sample_weight=2.0 + indices % 3, groups=indices // 2)


def fit_with_derivatives(model, X, y):
    vertical = np.ones(X.shape)
    return model.fit(X, y, vertical=vertical, horizontal=np.zeros(X.shape[:2]))


def fit_streamed(model, X, y):
    """The working directory is temporary, since `checkpoint` is a relative path."""
    with TemporaryDirectory() as directory, chdir(directory):
        return model.fit(dask.array.from_array(X, chunks=(10, -1, -1)), y)


def fit_with_request(model, X, y):
    with sklearn.config_context(enable_metadata_routing=True):
        return model.fit(X, y).set_fit_request(sample_weight=True)


def fit_with_pandas_output(model, X, y):
    return model.fit(X).set_output(transform="pandas")


def fit_by_approximation(model, X, y):
    def sample_paths(sample_count, rng):
        return PathData(sample_count).generate_inputs(rng)

    weight = pl.Weight(beta=0.1)
    return pl.approximate(
        compute_maximum,
        sample_paths,
        weight=weight,
        tol=0.5,
        estimator=model,
        budget=1000,
        random_state=0,
    )


def define_estimator_case(
    estimator, data, compute_targets=compute_maximum, fit=fit_once, evaluate=evaluate_estimator
):
    def build_estimator():
        X = data.generate_inputs(TRAINING_SEED)
        with ignore_user_warnings():
            return fit(deepcopy(estimator), X, compute_targets(X))

    return Case(build_estimator, partial(evaluate, data=data, compute_targets=compute_targets))


def define_unfitted_case(estimator):
    return Case(partial(deepcopy, estimator), collect_parameters)


def define_state_case(estimator, data, compute_targets, convert_time=None):
    """An online state that has a history of three points and has taken one step."""

    def build_state():
        model = define_estimator_case(estimator, data, compute_targets).build()
        X = data.generate_queries()["inside"][:1]
        state = model.start(X[:, :3])
        time = None if X.times is None else X.times[3]
        state.step(convert_time(time) if convert_time else time, X[0][3])
        return state

    def evaluate_state(state):
        longer = replace(data, sample_count=1, length=14)
        queries = {
            "inside": longer.generate_inputs(QUERY_SEED, scale=0.3),
            "scaled": longer.generate_inputs(QUERY_SEED, scale=3.0),
        }
        values = queries["scaled"].values.copy()
        values[[4, 7], 0] = np.nan
        queries["gaps"] = queries["scaled"].replace(values=values)
        return {
            name: step_through(deepcopy(state), X, first_index=4) for name, X in queries.items()
        }

    return Case(build_state, evaluate_state)
