"""Sampled class tails against exact tails, full enumeration and shuffled screens."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csc_array

from gpuscreen.correlation.nulls import adaptive
from gpuscreen.correlation.nulls.adaptive import (
    CLASSES,
    actual_r,
    equivalent_r,
    estimate_tails,
)
from gpuscreen.correlation.theory import tail
from gpuscreen.preprocess.uscores import sparse_scores, unit_scores
from studies.class_tails import binary, true_over_asked


def describe(values, log_q=0.0, threads=1, **options):
    missing = np.isnan(values)
    filled = np.where(missing, np.nanmean(values, axis=0), values) if missing.any() else values
    vectors = unit_scores(filled, threads).vectors
    return adaptive.describe(
        vectors, len(values), log_q, n_missing=missing.sum(axis=0), threads=threads, **options
    )


def commonest(shapes):
    return np.bincount(shapes.labels).argmax()


def skewed(n, p, seed=0):
    """Log-normal variables, a fifth of them with the long tail downwards."""
    random = np.random.default_rng(seed)
    return np.exp(random.standard_normal((n, p))) * np.where(random.random(p) < 0.2, -1, 1)


def pairwise_strengths(x, y):
    """The equivalent correlation of each row of x with the same row of y, the slow way."""
    shared = ~np.isnan(x + y)
    x, y = (np.ma.array(side, mask=~shared) for side in np.broadcast_arrays(x, y))
    x, y = (side - side.mean(axis=1, keepdims=True) for side in (x, y))
    spreads = (x * x).sum(axis=1), (y * y).sum(axis=1)
    r = (x * y).sum(axis=1) / np.ma.sqrt(spreads[0] * spreads[1])
    r = np.where(np.minimum(*spreads) > 1e-20, r.filled(np.nan), np.nan)
    return equivalent_r(r, shared.sum(axis=1), shared.shape[1])


@pytest.mark.parametrize(("n", "log_q"), [(20, -22), (20, -31), (100, -22), (1_000, -15)])
@pytest.mark.parametrize("sign", [0, 1, -1])
def test_gaussian_tails_are_the_closed_form_at_every_depth(n, log_q, sign):
    shapes = describe(np.random.default_rng(n).standard_normal((n, 3_000)))
    tails, label = estimate_tails(shapes, log_q=log_q, sign=sign), commonest(shapes)
    for log_p, error in [(-1, 0.1), (-4, 0.3), (log_q / 2, 0.4), (log_q, 0.6)]:
        exact = tail.log_tail(tails.thresholds(log_p)[label, label], n) - math.log(1 + abs(sign))
        assert exact == pytest.approx(log_p, abs=error)


@pytest.mark.parametrize(
    ("n", "counts", "lowest"),
    [
        (100, range(15, 51), 0.4),
        (500, range(6, 21), 0.4),
        (6_000, range(30, 3_000, 90), 0.4),
        (6_000, range(3, 40), 0.2),
        # Where all pairs have the same stairs, the saddlepoint must be above each of them.
        (6_000, [2], 0),
        (6_000, [3, 2_000], 0),
        (6_000, [30], 0),
        (6_000, [45], 0),
    ],
)
def test_binary_tails_are_hypergeometric(n, counts, lowest):
    assert lowest <= true_over_asked(binary(n, counts), math.exp(-20)) < 1.4


@pytest.mark.parametrize("sign", [0, 1, -1])
@pytest.mark.parametrize("strata", [None, [7, 3, 3, 7, 3, 7, 3, 3]])
def test_the_tail_of_one_pair_is_that_of_all_its_orderings(sign, strata):
    x = np.array([0.1, 0.5, 0.2, 9, 1.3, 2.9, 0.7, 4.2])
    y = -np.array([3.3, 0, 0, 0.4, 1.1, 12, 0.9, 2.0])
    orders = np.array(list(itertools.permutations(range(8))))
    if strata:
        orders = orders[(np.take(strata, orders) == strata).all(axis=1)]
    r = pairwise_strengths(x[None], y[orders])
    strengths = sign * r if sign else np.abs(r)
    rows, columns = (describe(side[:, None], strata=strata) for side in (x, y))
    tails = estimate_tails(rows, columns, log_q=-8, sign=sign)
    for log_p in (-2, -3, -4.5):
        threshold = tails.thresholds(log_p)[rows.labels[0], columns.labels[0]]
        assert np.mean(strengths > threshold) < 1.3 * math.exp(log_p)
        assert np.mean(strengths > threshold - 0.01) > 0.6 * math.exp(log_p)


@pytest.mark.parametrize(("sign", "groups"), [(0, 1), (-1, 1), (0, 3)])
def test_shuffled_skewed_screens_hold_their_level(sign, groups):
    n, p, screens, random = 30, 200, 1_500, np.random.default_rng(1)
    values = skewed(n, p).reshape(groups, -1, p)
    values -= values.mean(axis=1, keepdims=True)
    values /= np.linalg.norm(values.reshape(n, p), axis=0)
    shapes = describe(values.reshape(n, p), strata=np.arange(n) * groups // n)
    log_q = math.log(0.0513 / math.comb(p, 2))
    thresholds = estimate_tails(shapes, log_q=log_q, sign=sign).thresholds(log_q)
    cuts = thresholds[np.ix_(shapes.labels, shapes.labels)] + 2 * np.eye(p)
    errors = 0
    for _ in range(screens):
        units = random.permuted(values, axis=1).reshape(n, p)
        r = np.einsum("ki,kj->ij", units, units)
        errors += ((sign * r if sign else np.abs(r)) > cuts).any()
    assert 0.02 < errors / screens < 0.07


@pytest.mark.parametrize("sign", [0, -1])
def test_saddlepoint_tails_are_those_of_shuffled_pairs(sign):
    n, p, log_p, random = 5_000, 400, -7, np.random.default_rng(0)
    values = skewed(n, p) * (random.random((n, p)) < np.geomspace(0.01, 1, p))
    shapes = describe(values)
    thresholds = estimate_tails(shapes, log_q=log_p, sign=sign).thresholds(log_p)
    cuts = thresholds[np.ix_(shapes.labels, shapes.labels)] + 2 * np.eye(p)
    units = (stats.zscore(values) / math.sqrt(n)).astype(np.float32)
    r = np.array([units.T @ random.permutation(units) for _ in range(4)])
    assert 0.2 < np.mean((sign * r if sign else np.abs(r)) > cuts) / math.exp(log_p) < 1.1


@pytest.mark.parametrize("pattern", ["scattered", "together", "apart", "by sample"])
def test_skewed_variables_with_missing_values_hold_their_level(pattern):
    random, n, p, pairs, log_p = np.random.default_rng(2), 40, 200, 200_000, math.log(2e-3)
    values = np.abs(skewed(n, p)) * (random.random((n, p)) < np.linspace(0.5, 2, p))
    samples, variables = np.indices((n, p))
    missing = {
        "scattered": random.random((n, p)) < 0.05,
        "together": samples >= 15 + 25 * (variables % 3 == 0),
        "apart": (samples - variables * 7) % n < 12,
        "by sample": random.random((n, p)) < samples / n * random.random(p),
    }[pattern]
    values[missing] = np.nan
    shapes = describe(values)
    i = random.integers(p, size=pairs)
    j = (i + random.integers(1, p, size=pairs)) % p
    x, y = values.T[i], values.T[j]
    for side in (x, y):  # Values are shuffled, and missing entries stay.
        shuffled = random.permuted(side, axis=1)
        side[~np.isnan(side)] = shuffled[~np.isnan(shuffled)]
    cuts = estimate_tails(shapes, log_q=log_p).thresholds(log_p)[shapes.labels[i], shapes.labels[j]]
    assert 0.5 < np.mean(np.abs(pairwise_strengths(x, y)) > cuts) / math.exp(log_p) < 1.15


@pytest.mark.parametrize("seed", range(20))
def test_no_pattern_of_missing_values_collapses_a_tail(seed):
    random = np.random.default_rng(seed)
    n, p = random.integers(12, 60), random.integers(4, 80)
    values = random.standard_t(random.choice([2, 50]), (n, p))
    for group in np.array_split(random.permutation(p), random.integers(1, 4)):
        values[np.ix_(random.permutation(n)[random.integers(4, n) :], group)] = np.nan
    tails = estimate_tails(describe(values), log_q=-10, fewest_shared=n // 2)
    assert tails.thresholds(-10).min() > 0.7 * tail.rho_at(-10, n)


def test_thresholds_and_tails_are_monotone_and_agree():
    values = skewed(40, 500)
    values[:, :100] = np.rint(values[:, :100])
    shapes = describe(values)
    tails, strengths = estimate_tails(shapes, log_q=-15), np.linspace(0, 1, 5_001)
    log_ps = np.linspace(math.log(0.5), -25, 60)
    thresholds = np.array([tails.thresholds(log_p) for log_p in log_ps])
    assert (np.diff(thresholds, axis=0) >= 0).all()
    np.testing.assert_array_equal(thresholds, thresholds.transpose(0, 2, 1))
    for a, b in itertools.product(np.unique(shapes.labels), repeat=2):
        logs = tails.log_tail(strengths, a, b)
        assert logs[0] == 0
        assert (np.diff(logs) <= 0).all()
        assert (tails.log_tail(np.nextafter(thresholds[:, a, b], 3), a, b) <= log_ps).all()


def test_tails_keep_falling_past_the_last_knot_and_stay_above_the_truth():
    n = 500
    shapes = describe(np.random.default_rng(0).random((n, 1_000)))
    strengths, label = np.linspace(0.3, 0.999, 100), commonest(shapes)
    logs = estimate_tails(shapes, log_q=-12).log_tail(strengths, label, label)
    assert (np.diff(logs) < 0).all()
    assert (logs > tail.log_tail(strengths, n)).all()
    assert logs[-1] < -24


def test_empty_and_untestable_blocks_pass_nothing():
    values = np.column_stack([np.eye(20)[:, :5], np.arange(20)])
    shapes = describe(values)
    spike, lone = shapes.labels[[0, -1]]
    thresholds = estimate_tails(shapes, log_q=-10).thresholds(-10)
    assert thresholds.shape == (CLASSES, CLASSES)
    assert np.argwhere(thresholds < 1).tolist() == [[lone, spike], [spike, lone]]
    nothing = estimate_tails(shapes.take(np.arange(0)), log_q=-10)
    assert (nothing.thresholds(-1) >= 1).all()
    assert nothing.log_tail(np.array([1.0]), 0, 0) == 0


def test_a_variable_is_not_paired_with_itself():
    shapes = describe(np.array([[0, 0, 0, 1, 2], [0, 1, 1, 1, 3.0]]).T)
    a, b = shapes.labels
    assert a == b
    for to_rank in True, False:  # By sampling, and by counting.
        within = estimate_tails(shapes, log_q=-10, to_rank=to_rank).strengths[a, b]
        across = estimate_tails(shapes, shapes.take([0, 1]), log_q=-10, to_rank=to_rank)
        assert within[within < 2].max() < 0.95 < across.thresholds(-4)[a, b]


def test_the_seed_decides_the_result_and_threads_do_not():
    values = skewed(30, 10_000)
    one, three, other = (
        estimate_tails(describe(values, threads=threads), log_q=-9, seed=seed, threads=threads)
        for threads, seed in [(1, 5), (3, 5), (1, 6)]
    )
    np.testing.assert_array_equal(one.strengths, three.strengths)
    assert not np.array_equal(one.strengths, other.strengths)


@pytest.mark.parametrize("sign", [0, -1])
def test_a_selection_is_sampled_like_the_same_variables_alone(sign):
    values, positions = skewed(30, 300), np.arange(250, 0, -2)
    taken, alone = (
        estimate_tails(shapes, log_q=-9, sign=sign)
        for shapes in (describe(values).take(positions), describe(values[:, positions]))
    )
    np.testing.assert_array_equal(taken.strengths, alone.strengths)


def test_check_can_cancel():
    def cancel():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        estimate_tails(describe(skewed(20, 100)), log_q=-10, check=cancel)


def test_sides_must_share_their_samples():
    with pytest.raises(ValueError, match="same samples"):
        estimate_tails(describe(skewed(20, 5)), describe(skewed(21, 5)), log_q=-5)


@pytest.mark.parametrize(
    "recode",
    [
        lambda counts: counts.astype(np.int8),
        lambda counts: np.asfortranarray(counts, np.float32),
        lambda counts: counts[::-1] + 1e14,
        lambda counts: counts * 1e-310,
        lambda counts: (counts - 10) * 1.5e307,
    ],
)
def test_shapes_ignore_type_layout_offset_and_scale(recode):
    counts = np.minimum(np.random.default_rng(0).geometric(0.2, (25, 50)), 20).astype(float)
    plain, recoded = describe(counts, -40), describe(recode(counts), -40)
    every = np.arange(50)
    np.testing.assert_allclose(recoded.ordered(every), plain.ordered(every), atol=3e-7)
    np.testing.assert_array_equal(recoded.labels, plain.labels)
    np.testing.assert_array_equal(recoded.untestable, plain.untestable)


@pytest.mark.parametrize(
    ("values", "strata", "orderings"),
    [
        ([1, 2, 3, 4, 5, 6], None, 720),
        ([0, 5, 0, 5, 0, 2], None, 60),
        ([0, 5, 0, 5, 0, 2], [0, 1, 0, 1, 0, 1], 3),
        ([0, 5, np.nan, 5, 0, np.nan], None, 6),
        ([0] * 28 + [1, 1], None, 435),
        ([0] * 28 + [1, 2], None, 870),
    ],
)
def test_orderings_are_counted(values, strata, orderings):
    for needed in (orderings - 0.5, orderings + 0.5):
        shapes = describe(np.array(values)[:, None], -math.log(needed), strata=strata)
        assert shapes.untestable[0] == (orderings < needed)


@pytest.mark.parametrize("sparse", [False, True])
def test_moments_and_sorted_values_are_those_of_the_variables(sparse):
    values = skewed(45, 60) * (np.random.default_rng(1).random((45, 60)) < np.linspace(0.2, 1, 60))
    scores = sparse_scores(csc_array(values), 1) if sparse else unit_scores(values, 1)
    shapes = adaptive.describe(scores.vectors, 45, -10)
    np.testing.assert_allclose(shapes.skewness, stats.skew(values))
    np.testing.assert_allclose(shapes.kurtosis, stats.kurtosis(values, fisher=False))
    expected = np.sort(stats.zscore(values), axis=0).T / math.sqrt(45)
    np.testing.assert_allclose(shapes.ordered(np.arange(60)), expected, atol=1e-7)


def test_clumped_variables_leave_the_light_class():
    random, n = np.random.default_rng(0), 18
    values = random.standard_normal((n, 3_000))
    values[:12, :60] = random.uniform(-1.5, 1.5, 60) + 0.1 * values[:12, :60]
    ordered = np.sort(stats.zscore(values), axis=0)
    clumped = (ordered[n // 2 :] - ordered[: n // 2]).min(axis=0) < 0.3
    shapes = describe(values)
    light = (shapes.kurtosis > 1.5) & (shapes.kurtosis < 5.2)
    assert clumped[light].sum() > 10
    np.testing.assert_array_equal(shapes.labels[light], 1 + clumped[light])


def test_gaussian_variables_share_a_class_that_heavy_ones_stay_out_of():
    values = np.random.default_rng(0).standard_normal((100, 2_000))
    values[:, :40] = np.exp(2 * values[:, :40])
    shapes = describe(values)
    assert np.mean(shapes.labels[40:] == commonest(shapes)) > 0.97
    assert (shapes.labels[:40] > commonest(shapes)).all()


def test_the_equivalent_correlation_keeps_the_gaussian_tail():
    r, n = np.array([-0.99, -0.6, 0.0, 0.3, 0.95]), 40
    np.testing.assert_array_equal(equivalent_r(r, n, n), r)
    for m in (30, 38):
        equivalent = equivalent_r(r, m, n)
        np.testing.assert_allclose(actual_r(equivalent, m, n), r, atol=1e-14)
        np.testing.assert_allclose(
            tail.log_tail(np.abs(equivalent), n), tail.log_tail(np.abs(r), m), atol=0.15
        )


def test_too_few_shared_samples_and_constants_have_no_strength():
    r, m = np.array([1, -1, 1, np.nan, 1 + 1e-15]), np.array([0, 2, 3, 10, 9])
    assert equivalent_r(r, m, 10).tolist() == [0, 0, 1, 0, 1]
    assert actual_r(0.5, np.array([0, 2, 10]), 10).tolist() == [1, 1, 0.5]


def test_only_nearly_gaussian_variables_skip_sampling():
    random = np.random.default_rng(0)

    def sampled(values):
        shapes = describe(values)
        first, second = (estimate_tails(shapes, log_q=-18, seed=seed) for seed in (0, 1))
        return first.thresholds(-18)[1, 1] != second.thresholds(-18)[1, 1]

    assert not sampled(random.standard_normal((200, 500)))
    assert sampled(random.standard_normal((30, 500)))
    assert sampled(random.random((200, 500)))
    assert sampled(random.beta(2, 5, (200, 500)))
