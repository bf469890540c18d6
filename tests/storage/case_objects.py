"""Saved objects other than estimators, and their outputs."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from case_data import DATED_PATHS, QUERY_SEED, TRAINING_SEED, PathData

import pathlearn as pl
from pathlearn import nn

PLANAR_PATHS = PathData(channel_count=2, stamps="numeric", has_names=True)


def build_functional():
    coefficients = {(): 0.5, ("price",): 2.0, ("volume", "time"): -1.5, ("price",) * 3: 0.25}
    return pl.SignatureFunctional(coefficients, ["price", "volume"], add_time=True)


def evaluate_functional(functional):
    X = PLANAR_PATHS.generate_queries()["scaled"]
    return {
        "text": str(functional),
        "depth": functional.depth,
        "words": [",".join(word) for word in functional.coefficients],
        "coefficients": list(functional.coefficients.values()),
        "call": functional(X),
        "stream": functional(X, stream=True),
        "square": (functional * functional)(X),
        "mean": functional.mean(X),
        "variance": functional.variance(X),
    }


def build_online_signature(window):
    online = pl.OnlineSignature(3, window)
    for point in PathData(1, 7, 2).generate_inputs(TRAINING_SEED)[0]:
        online.update(point)
    return online


def evaluate_online_signature(online):
    outputs = {"signature": online.signature, "n_points": online.n_points}
    online = deepcopy(online)
    points = PathData(1, 7, 2).generate_inputs(QUERY_SEED, scale=3.0)[0]
    outputs["update"] = np.array([np.array(online.update(point)) for point in points])
    return outputs


def build_weight():
    weight = pl.Weight(alpha=0.3, p=2.5, gamma=2.0)
    return weight.scaled_to(PLANAR_PATHS.generate_inputs(TRAINING_SEED))


def evaluate_weight(weight):
    X = PLANAR_PATHS.generate_queries()["scaled"]
    return {"call": weight(X), "log": weight.log(X), "size": weight.size(X)}


def build_paths():
    X = replace(DATED_PATHS, sample_count=3).generate_inputs(TRAINING_SEED, has_gaps=True)
    return X.replace(ids=np.array(["a", "b", "c"]))


def evaluate_paths(X):
    return {
        "paths": X,
        "times": X.times.astype(str),
        "static": X.static,
        "static_names": X.static_names,
        "ids": X.ids,
    }


def build_module():
    family = nn.Integral(size=2) + nn.Occupation(knots=3, directions=1)
    values = torch.tensor(replace(PLANAR_PATHS, container="array").generate_inputs(TRAINING_SEED))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = nn.FunctionalNetwork(family, 3, 2, layers=[2], linear=True, causal=True)
        return network.double().adapt(values)


def evaluate_module(network):
    queries = replace(PLANAR_PATHS, container="array").generate_queries()
    del queries["gaps"]
    with torch.no_grad():
        return {name: network(torch.tensor(X)).numpy() for name, X in queries.items()}
