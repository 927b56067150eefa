"""Class tails of partial correlations."""

import math

import numpy as np
import pytest

from gpuscreen.correlation.nulls.adaptive import describe_residuals, estimate_tails
from gpuscreen.correlation.theory import tail
from tests.correlation.test_class_tails import describe


def covariates(n, k, random):
    return np.column_stack([np.ones(n), random.standard_normal((n, k))])


def table(shapes):
    return shapes.ordered(shapes.described)


def log_q_for(p):
    return math.log(0.0513 / math.comb(p, 2))


def test_gaussian_thresholds_are_those_of_fewer_samples():
    random, n, k = np.random.default_rng(0), 40, 4
    shapes = describe_residuals(random.standard_normal((n, 2_000)), covariates(n, k, random), -17)
    label = np.bincount(shapes.labels).argmax()
    threshold = estimate_tails(shapes, log_q=-17).thresholds(-17)[label, label]
    assert tail.log_tail(threshold, n - k) == pytest.approx(-17, abs=0.5)


def test_a_spike_is_not_smeared_whatever_the_effects_and_weights():
    random, n = np.random.default_rng(0), 30
    design, roots = covariates(n, 3, random), random.uniform(0.5, 2, n)
    noise = 0.01 * random.standard_normal((n, n)) + np.eye(n)
    values = noise / roots[:, None] + design @ random.normal(0, 100, (4, n)) + 1e6
    shapes = describe_residuals(values, design * roots[:, None], 0, root_weights=roots)
    np.testing.assert_allclose(table(shapes), table(describe(noise)), atol=0.03)


def test_ties_are_counted_before_the_fit_hides_them():
    random = np.random.default_rng(0)
    counts = random.poisson(1, (20, 50))
    shapes = describe_residuals(counts, covariates(20, 2, random), -20)
    assert 0 < shapes.untestable.sum() < 50
    np.testing.assert_array_equal(shapes.untestable, describe(counts, -20).untestable)


def test_log_normal_noise_with_large_effects_holds_its_level():
    random, n, p, screens = np.random.default_rng(0), 20, 150, 500
    design = covariates(n, 3, random)
    basis, errors = np.linalg.qr(design)[0], 0
    for screen in range(screens):
        values = np.exp(random.standard_normal((n, p))) + design @ random.standard_normal((4, p))
        shapes = describe_residuals(values, design, log_q_for(p))
        if screen % 25 == 0:
            thresholds = estimate_tails(shapes, log_q=log_q_for(p), seed=screen).thresholds(
                log_q_for(p)
            )
        units = values - basis @ (basis.T @ values)
        units /= np.linalg.norm(units, axis=0)
        r = np.triu(np.abs(np.einsum("ki,kj->ij", units, units)), 1)
        errors += (r > thresholds[np.ix_(shapes.labels, shapes.labels)]).any()
    assert 0.005 < errors / screens < 0.07


@pytest.mark.parametrize(
    ("n", "family", "outlier", "holds"),
    [
        (20, "gaussian", 0, True),
        (20, "gaussian", 30, True),
        (20, "log-normal", 0, True),
        (20, "log-normal", 2, False),
        (100, "log-normal", 30, False),
        (20, "two-log_q_for", 0, False),
        (20, "sparse", 0, False),
        (100, "two-log_q_for", 0, True),
        (100, "sparse", 0, True),
    ],
)
def test_data_that_cannot_be_calibrated_is_recognised(n, family, outlier, holds):
    random, p = np.random.default_rng(0), 1_000
    z, chance = random.standard_normal((n, p)), random.random((n, p))
    values = {
        "gaussian": z,
        "log-normal": np.exp(z),
        "two-log_q_for": (chance < 0.5) + 0.05 * z,
        "sparse": (chance < 0.2) + 0.001 * z,
    }[family]
    design = covariates(n, 1, random)
    design[:, 1] = np.linspace(-1, 1, n)
    design[0, 1] -= outlier
    assert describe_residuals(values, design, 0).holds_with_covariates(log_q_for(p)) is holds
    assert describe(values).holds_with_covariates(log_q_for(p))


def test_threads_give_the_same_shapes():
    random = np.random.default_rng(0)
    values, design = random.standard_t(3, (40, 8_000)), covariates(40, 3, random)
    expected = table(describe_residuals(values, design, 0))
    np.testing.assert_array_equal(table(describe_residuals(values, design, 0, threads=3)), expected)
