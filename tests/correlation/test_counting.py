"""Tails of few samples, against every ordering of every pair."""

import itertools
import math

import numpy as np
import pytest

import gpuscreen as gs
from gpuscreen.correlation.nulls import adaptive
from gpuscreen.preprocess.uscores import unit_scores
from studies.error_rates import familywise_error
from studies.null_data import FAMILIES
from tests.support.brute_force import edge_set, units


def every_strength(values, strata, sign):
    """Variables x variables x the orderings that keep each sample in its stratum."""
    orders = np.array(list(itertools.permutations(range(len(values)))))
    orders = orders[(strata[orders] == strata).all(axis=1)]
    u = units(values).astype(np.float32)
    r = (u @ u[:, orders].reshape(-1, len(values)).T).reshape(len(u), len(u), -1)
    return sign * r if sign else np.abs(r)


@pytest.mark.parametrize("sign", [0, 1, -1])
@pytest.mark.parametrize(
    ("family", "strata"),
    [
        ("Gaussian", [0] * 7),
        ("log-normal", [0] * 7),
        ("NB raw", [0] * 7),
        ("t3", [0, 1, 0, 1, 0, 1, 0, 1]),
    ],
)
def test_thresholds_let_through_the_share_of_orderings_asked_for(family, strata, sign):
    strata, log_q = np.array(strata), math.log(2e-4)
    values = FAMILIES[family](np.random.default_rng(0), len(strata), 60)
    values = values[:, np.ptp(values, axis=0) > 0]
    vectors = unit_scores(values, 1).vectors
    shapes = adaptive.describe(vectors, len(strata), log_q, strata=strata if strata.any() else None)
    tails = adaptive.estimate_tails(shapes, log_q=log_q, sign=sign)
    assert tails.methods == {"counting"}
    strengths = every_strength(values, strata, sign)
    upper, labels = np.triu_indices(values.shape[1], 1), shapes.labels
    for log_p in log_q, log_q + 3, log_q + 6:
        cuts = tails.thresholds(log_p)[labels[:, None], labels]
        share = (strengths > cuts[..., None])[upper].mean() / math.exp(log_p)
        assert (0.1 if family == "NB raw" else 0.6) < share < 1.15


@pytest.mark.parametrize(
    ("family", "screen", "n"),
    [("Gaussian", "spearman", 11), ("NB raw", "auto", 10), ("2% heavy", "positive", 8)],
)
def test_ties_and_spikes_do_not_break_the_rate(family, screen, n):
    assert familywise_error(FAMILIES[family], screen, n, 400, 8, 50) < 0.085


def test_a_few_tied_variables_among_very_many_are_not_missed():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12, 20_000))
    values[:, :40] = np.repeat([-1.0, 0, 0, 1], 3)[:, None]
    values[:, 101] = values[:, 100] + 0.02 * values[:, 101]
    for seed in range(3):
        assert edge_set(gs.auto(values, seed=seed, alpha=0.001)) == {(100, 101)}


def test_permutations_are_run_only_where_they_set_the_threshold_or_are_asked_for():
    rng = np.random.default_rng(0)

    def permutations(n, p, **options):
        return gs.auto(rng.normal(size=(n, p)), **options).run.options["permutations"]

    assert permutations(9, 300) is None
    assert permutations(9, 300, permutations=39) == 39
    assert permutations(6, 10) == 999
    assert permutations(6, 10, rho=0.9) is permutations(6, 10, top=3) is None
    assert permutations(20, 300, permutations=39) is None
