"""References that share no code with the product, and data to try it on."""

import numpy as np
from scipy import stats

RESOLUTION = 1e-12


def units(values):
    """Variables x samples, centred and of unit length; zeros for a constant."""
    centred = (values - values[0]).T.astype(np.float64)
    centred -= centred.mean(axis=1, keepdims=True)
    centred /= np.maximum(np.abs(centred).max(axis=1, keepdims=True), 1e-300)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300)


def correlations(a, b=None):
    """All of them, with zeros on and below the diagonal within one matrix."""
    if b is not None:
        return units(a) @ units(b).T
    return np.triu(units(a) @ units(a).T.copy(), 1)


def pair_p(r, n):
    return 2 * stats.beta(n / 2 - 1, n / 2 - 1, -1, 2).sf(np.abs(r))


def pairs_where(passed):
    return set(map(tuple, np.argwhere(passed).tolist()))


def edge_set(result):
    return set(map(tuple, result.edges[["source_index", "target_index"]].to_numpy().tolist()))


def at_edges(matrix, result):
    return np.asarray(matrix)[result.edges["source_index"], result.edges["target_index"]]


def degrees_of(result, side=None):
    found = result.discoveries
    if side:
        found = found[found["side"] == side]
    degrees = np.zeros(result.p_input[side == "b"] if side else result.p_input, int)
    degrees[found["index"]] = found["degree"]
    return degrees


def modular(rng, n, p, strength=1.5, modules=4):
    """Gaussian noise in which a third of the variables follow a few factors, with either sign."""
    values = rng.normal(size=(n, p))
    members = rng.permutation(p)[: p // 3]
    factors = rng.normal(size=(n, modules))[:, rng.integers(modules, size=len(members))]
    values[:, members] += strength * factors * rng.normal(size=len(members))
    return values


def expression_like(n=50, p=3_000):
    """Samples x genes, with modules, skew, ties, duplicates and constants, and unsorted names."""
    import pandas as pd  # `arm_check.sh` installs no pandas.

    rng = np.random.default_rng(0)
    values = np.exp(modular(rng, n, p, strength=5, modules=2) * rng.uniform(0.02, 0.2, p)).round(3)
    values[:, ::4] = rng.poisson(3 * values[:, ::4])
    values[:, 5::100] = values[:, 6::100]
    values[:, 7::500] = 0
    genes = [f"g{k}" for k in rng.permutation(p)]
    return pd.DataFrame(values, [f"s{k}" for k in range(n)], genes)


def plant(vectors, rng, correlations):
    """Give unit vector 2k + 1 the k-th of `correlations` with unit vector 2k."""
    for k, r in enumerate(correlations):
        first, other = vectors[2 * k], vectors[2 * k + 1]
        other = other - (other @ first) * first
        vectors[2 * k + 1] = r * first + np.sqrt(1 - r * r) * other / np.linalg.norm(other)
    return vectors[rng.permutation(len(vectors))]
