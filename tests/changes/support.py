"""Inputs with changes, and the statistics of a differential screen by brute force."""

import numpy as np
import pandas as pd

from gpuscreen.changes.groups import prepared_groups
from gpuscreen.changes.kind import Differential
from gpuscreen.changes.levels.pairs import PairScans, statistics
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pipeline import request_of


def related(seed=0, n=(41, 26), p=150):
    """Groups whose pairs have every correlation, with a copy and a mirror image, and no change."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(2, p)) * rng.uniform(0, 2, p) ** 3
    groups = [rng.normal(size=(size, p)) + rng.normal(size=(size, 2)) @ loadings for size in n]
    for x in groups:
        x[:, -1], x[:, -2] = x[:, -3], -x[:, -3]
    return groups


def changed(seed=0, n=(50, 40), p=80):
    """In the second group 0-1 is gained, 2-3 lost and 4-5 reversed. 6-7 stays."""
    rng = np.random.default_rng(seed)
    first, second = (rng.normal(size=(size, p)) for size in n)
    second[:, 1] += 4 * second[:, 0]
    first[:, 3] -= 4 * first[:, 2]
    for x, sign in (first, 1), (second, -1):
        x[:, 5] += sign * 2 * x[:, 4]
        x[:, 7] += 4 * x[:, 6]
    return [first, second]


def with_missing(groups, share=0.2):
    """In every third variable."""
    rng = np.random.default_rng(1)
    thirds = np.arange(groups[0].shape[1]) % 3 == 1
    return [np.where(thirds & (rng.random(x.shape) < share), np.nan, x) for x in groups]


def brute_z(first, second, lost=(0, 0)):
    """The matrix of statistics, from Pearson's r on the samples that each pair shares."""
    r = [pd.DataFrame(x).corr().to_numpy() for x in (first, second)]
    shared = [np.isfinite(x).T.astype(float) @ np.isfinite(x) for x in (first, second)]
    fewest = np.minimum(*shared)
    with np.errstate(all="ignore"):
        a, b = (np.arctanh(np.clip(x, 0.25 / fewest - 1, 1 - 0.25 / fewest)) for x in r)
        z = (b - a) / np.sqrt(sum(1 / (m - k - 3) for m, k in zip(shared, lost, strict=True)))
    return np.where(fewest >= 5, np.nan_to_num(z), 0)


def prepared(data, **options):
    request = request_of(Differential, [data], {"threads": 1} | options)
    return prepared_groups(request, 1), Scanner(request.options, None)


def assert_scans_are_exact(data, **options):
    """At cuts just below some pairs' own statistics, which a filter is the likeliest to lose."""
    groups, scanner = prepared(data, method="pearson", **options)
    z = np.abs(np.triu(brute_z(*(x[:, groups.index] for x in data)), 1))[: groups.tested]
    ordered = np.sort(z[z > 1e-3])
    for cut in ordered[[-1, -5, -len(ordered) // 30, -len(ordered) // 2]] - 1e-7:
        pairs, count = PairScans(groups).above(scanner, groups.vectors, cut, None)
        assert sorted(zip(pairs.i, pairs.j, strict=True)) == [*map(tuple, np.argwhere(z > cut))]
        assert count == len(pairs.r)
        np.testing.assert_allclose(statistics(pairs), z[pairs.i, pairs.j], atol=1e-8)
