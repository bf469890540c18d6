"""The slow, obvious twin of each kernel."""

from itertools import combinations, product
from math import factorial

import numpy as np
lazy import torch


def multiply_tensors(left, right):
    """The truncated product of two lists of levels, each from level 0."""
    return [
        sum(np.multiply.outer(left[k], right[level - k]) for k in range(level + 1))
        for level in range(len(left))
    ]


def compute_prefix_signatures(path, depth):
    """Chen's identity, one straight segment at a time: (length, terms)."""
    path = np.asarray(path, float)
    levels = [np.array(1.0)] + [np.zeros((path.shape[1],) * k) for k in range(1, depth + 1)]
    rows = [flatten_levels(levels)]
    for step in np.diff(path, axis=0):
        powers = [np.array(1.0)]
        for _ in range(depth):
            powers.append(np.multiply.outer(powers[-1], step))
        levels = multiply_tensors(levels, [p / factorial(k) for k, p in enumerate(powers)])
        rows.append(flatten_levels(levels))
    return np.array(rows)


def compute_signature(path, depth):
    return compute_prefix_signatures(path, depth)[-1]


def flatten_levels(levels):
    return np.concatenate([level.ravel() for level in levels[1:]])


def split_levels(terms, channels, depth):
    parts = np.split(terms, np.cumsum([channels**k for k in range(1, depth)]))
    return [np.array(1.0)] + [part.reshape((channels,) * (k + 1)) for k, part in enumerate(parts)]


def list_shuffles(u, v):
    if not u or not v:
        return [u + v]
    return [(u[0], *w) for w in list_shuffles(u[1:], v)] + [
        (v[0], *w) for w in list_shuffles(u, v[1:])
    ]


def compute_holder_norm(path, times, alpha):
    ratios = [
        np.linalg.norm(path[j] - path[i]) / (times[j] - times[i]) ** alpha
        for i, j in combinations(range(len(path)), 2)
    ]
    return np.linalg.norm(path[0]) + max(ratios, default=0)


def compute_p_variation(path, p):
    best = np.zeros(len(path))
    for j in range(1, len(path)):
        best[j] = (best[:j] + np.linalg.norm(path[:j] - path[j], axis=1) ** p).max()
    return np.linalg.norm(path[0]) + best[-1] ** (1 / p)


def compute_p_variation_by_partitions(path, p):
    sums = [
        (np.linalg.norm(np.diff(path[list(points)], axis=0), axis=1) ** p).sum()
        for size in range(2, len(path) + 1)
        for points in combinations(range(len(path)), size)
    ]
    return np.linalg.norm(path[0]) + max(sums) ** (1 / p)


def fit_ridge(features, y, weights, penalty, factors):
    """Dense weighted ridge with a free intercept. Returns the fitted values."""
    normalized_weights = weights / weights.sum()
    centered = (features - normalized_weights @ features) * factors
    normal = centered.T @ (centered * normalized_weights[:, None]) + penalty * np.eye(len(factors))
    return normalized_weights @ y + centered @ np.linalg.solve(
        normal, centered.T @ (normalized_weights * (y - normalized_weights @ y))
    )


def compute_expanded_log_signature(path, depth):
    x = split_levels(compute_signature(path, depth), np.shape(path)[1], depth)
    x[0] = np.array(0.0)
    power, total = x, flatten_levels(x)
    for k in range(2, depth + 1):
        power = multiply_tensors(power, x)
        total = total + (-1) ** (k + 1) * flatten_levels(power) / k
    return total


def list_lyndon_words(channels, depth):
    words = (w for k in range(1, depth + 1) for w in product(range(channels), repeat=k))
    return [w for w in words if all(w < w[i:] for i in range(1, len(w)))]


def expand_bracket(word, channels):
    """The standard bracketing of a Lyndon word, multiplied out as a tensor."""
    if len(word) == 1:
        return np.eye(channels)[word[0]]
    split_index = min(range(1, len(word)), key=lambda i: word[i:])
    head, tail = (
        expand_bracket(word[:split_index], channels),
        expand_bracket(word[split_index:], channels),
    )
    return np.multiply.outer(head, tail) - np.multiply.outer(tail, head)


def compute_rough_distances(path, levels):
    """``max_k |S^k_(s,t)|^(1/k)`` for s < t, shape (length, length)."""
    distances = np.zeros((len(path), len(path)))
    for s in range(len(path)):
        for t, terms in enumerate(compute_prefix_signatures(path[s:], levels), s):
            parts = split_levels(terms, path.shape[1], levels)[1:]
            distances[s, t] = max(np.linalg.norm(p) ** (1 / k) for k, p in enumerate(parts, 1))
    return distances


def lift_paths(paths, bandwidth):
    """The paths in explicit coordinates of the RBF kernel's feature space."""
    points = np.vstack(paths) / bandwidth
    spectrum, basis = np.linalg.eigh(np.exp(-np.square(points[:, None] - points).sum(axis=2) / 2))
    return np.split(basis * np.sqrt(spectrum.clip(0)), np.cumsum([len(x) for x in paths])[:-1])


def compute_kernel_levels(x, y, depth):
    """Each level's inner product, from explicit signatures."""
    left, right = (split_levels(compute_signature(p, depth), p.shape[1], depth) for p in (x, y))
    return np.array([(a * b).sum() for a, b in zip(left, right, strict=True)])


def compute_kernel(x, y, order=40):
    """Solve ``k_st = c k`` on each cell by its full double power series, in extended precision."""
    products = np.diff(np.longdouble(x), axis=0) @ np.diff(np.longdouble(y), axis=0).T
    one = np.eye(1, order, dtype=np.longdouble)[0]
    bottoms, left = [one] * products.shape[1], one
    for row in products:
        left = one
        for column, c in enumerate(row):
            series = np.zeros((order, order), np.longdouble)
            series[:, 0], series[0] = bottoms[column], left
            for i in range(1, order):
                series[i, 1:] = c * series[i - 1, :-1] / (i * np.arange(1, order))
            bottoms[column], left = series.sum(axis=1), series.sum(axis=0)
    return float(left.sum())


def compute_tensor_kernel(x, y, bandwidth=None, order=16):
    """`compute_kernel` of two PyTorch tensors in float64, which autograd can differentiate."""
    x, y = x.double(), y.double()
    static = x @ y.T
    if bandwidth is not None:
        static = (-(x[:, None] - y).square().sum(dim=2) / (2 * bandwidth**2)).exp()
    one = x.new_tensor(np.eye(1, order)[0])
    divisors = x.new_tensor(np.arange(1, order))
    bottoms, left = [one] * (len(y) - 1), one
    for row in static.diff(dim=0).diff(dim=1):
        left = one
        for column, c in enumerate(row):
            series = [left]
            for i in range(1, order):
                tail = c * series[-1][:-1] / (i * divisors)
                series.append(torch.cat([bottoms[column][i : i + 1], tail]))
            bottoms[column], left = torch.stack(series).sum(dim=1), sum(series)
    return left.sum()


def compute_tensor_prefixes(path, depth):
    """`compute_prefix_signatures` of a PyTorch tensor, which autograd can differentiate."""
    levels = [path.new_ones(1)] + [path.new_zeros(path.shape[1] ** k) for k in range(1, depth + 1)]
    rows = [torch.cat(levels[1:])]
    for z in path.diff(dim=0):
        powers = [path.new_ones(1)]
        for k in range(1, depth + 1):
            powers.append(torch.kron(powers[-1], z.contiguous()) / k)
        levels = [
            sum(torch.kron(levels[j], powers[k - j]) for j in range(k + 1))
            for k in range(depth + 1)
        ]
        rows.append(torch.cat(levels[1:]))
    return torch.stack(rows)
