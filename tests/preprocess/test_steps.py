"""Measures, transforms, filters and adjustments, each against an independent implementation."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from scipy.sparse import csc_array

import gpuscreen as gs
from gpuscreen.preprocess.measures import MEASURES
from studies.null_data import FAMILIES
from tests.support.brute_force import at_edges, correlations, modular

every_pair = partial(gs.auto, rho=1e-6, calibration="theory")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_correlations(result, expected, p):
    assert result.n_edges > 0.95 * p * (p - 1) / 2
    assert np.allclose(result.edges["r"], at_edges(expected, result), atol=1e-10)


def biweight_midcorrelation(x, y):
    """Langfelder and Horvath's definition, one pair at a time."""

    def weighted(v):
        if (mad := stats.median_abs_deviation(v)) == 0:
            return v - v.mean()
        u = (v - np.median(v)) / (9 * mad)
        return (v - np.median(v)) * (1 - u**2) ** 2 * (abs(u) < 1)

    x, y = weighted(x), weighted(y)
    return x @ y / np.sqrt((x @ x) * (y @ y))


@pytest.mark.parametrize("n", [24, 25])
def test_measures(rng, n):
    values = np.round(np.exp(modular(rng, n, 40)), 1)
    values[:17, 0] = 0
    blom = stats.norm.ppf((stats.rankdata(values, axis=0) - 3 / 8) / (n + 1 / 4))
    expected = {
        "spearman": stats.spearmanr(values).statistic,
        "rank-normal": np.corrcoef(blom.T),
        "bicor": [[biweight_midcorrelation(x, y) for x in values.T] for y in values.T],
    }
    for method, r in expected.items():
        assert_correlations(every_pair(values, method=method), r, 40)


def test_ranks_leave_gaps_where_they_are(rng):
    frame = pd.DataFrame(np.round(rng.normal(size=(30, 20)), 1)).mask(rng.random((30, 20)) < 0.1)
    assert_correlations(every_pair(frame, method="spearman"), frame.rank().corr(), 20)
    blom = ((frame.rank() - 3 / 8) / (frame.count() + 1 / 4)).apply(stats.norm.ppf)
    assert_correlations(every_pair(frame, method="rank-normal"), blom.corr(), 20)


@pytest.mark.parametrize(
    ("name", "function"), [("log2", np.log2), ("log1p", np.log1p), ("logit", special.logit)]
)
def test_transforms(rng, name, function):
    values = rng.random((15, 30))
    assert_correlations(every_pair(values, transform=name), correlations(function(values)), 30)
    across = gs.cross(values, values, rho=0.1, transform=["none", name])
    assert np.allclose(across.edges["r"], at_edges(correlations(values, function(values)), across))
    values[4, 9] = -1
    with pytest.raises(gs.InputError, match=f"{name} of variable 9, sample 4 is not finite"):
        gs.auto(values, transform=name)


def test_filters(rng):
    values = rng.normal(size=(15, 60)) * rng.uniform(1, 5, 60) + rng.uniform(0, 10, 60)
    high = np.flatnonzero(values.mean(axis=0) >= 4)
    kept = high[np.argsort(-values[:, high].var(axis=0))[:12]]
    result = every_pair(values, min_mean=4, most_variable=12)
    assert set(result.discoveries["index"]) == set(kept)
    assert result.dropped["reason"].value_counts().to_dict() == {
        "mean below min_mean": 60 - len(high),
        "not among the most variable": len(high) - 12,
    }
    assert_correlations(result, correlations(values), 12)


def residuals(values, *terms, weights=1.0):
    roots = np.sqrt(weights) * np.ones(len(values))
    design = np.column_stack([np.ones(len(values)), *terms]) * roots[:, None]
    weighted = values * roots[:, None]
    return weighted - design @ np.linalg.lstsq(design, weighted)[0]


def test_covariates_give_partial_correlations_and_cost_samples(rng):
    batch, age = np.arange(30) % 3, rng.uniform(20, 80, 30)
    values = rng.normal(size=(30, 40)) + age[:, None] + rng.normal(size=(3, 40))[batch]
    values[:, 39] = 2 * age + batch
    sheet = pd.DataFrame(
        {"Batch": (batch + 1).astype(str), "age": age.astype(str), "same": batch.astype(str)}
    )
    result = every_pair(gs.Matrix(values, sample_info=sheet), covariates=["batch", "age", "same"])
    expected = correlations(residuals(values, batch == 1, batch == 2, age))
    assert_correlations(result, expected, 39)
    assert result.dropped["index"].tolist() == [39]
    assert any("'batch' (as 3 groups), 'age' (as a number)" in note for note in result.notes)

    as_array = gs.auto(
        values[:, :39], covariates=np.column_stack([batch, age]), calibration="theory"
    )
    assert as_array.rho == pytest.approx(gs.theory.threshold(n=27, p=39))


def test_covariates_are_matched_by_sample_name(rng):
    frame = pd.DataFrame(rng.normal(size=(20, 10)), [f"s{k}" for k in range(20)])
    dose = pd.Series(rng.normal(size=20), frame.index, name="dose")
    assert every_pair(frame, covariates=dose[::-1]).edges.equals(
        every_pair(frame, covariates=dose.to_numpy()).edges
    )


@pytest.mark.parametrize("p", [15, 80])
def test_principal_components(rng, p):
    values = modular(rng, 25, p)
    components = np.linalg.svd(stats.zscore(values), full_matrices=False)[0][:, :2]
    assert_correlations(
        every_pair(values, remove_pcs=2), correlations(residuals(values, components)), p
    )


def test_sample_weights(rng):
    values, weights = rng.normal(size=(20, 30)), rng.uniform(0.2, 3, 20)
    covariance = np.cov(values.T, aweights=weights)
    spread = np.sqrt(covariance.diagonal())
    assert_correlations(
        every_pair(values, sample_weights=weights), covariance / spread / spread[:, None], 30
    )


def test_estimated_weights_tame_a_noisy_sample(rng):
    values = pd.DataFrame(rng.normal(size=(30, 1_500)), [f"s{k}" for k in range(30)])
    values.loc["s4"] *= 5
    plain, weighted = gs.auto(values, calibration="theory"), gs.auto(values, sample_weights="auto")
    assert any("outliers in many variables: 's4'" in note for note in plain.notes)
    assert plain.n_edges > 100
    assert (weighted.n_edges, weighted.inflation) == (0, pytest.approx(1, abs=0.05))


def test_diagnostics_name_a_batch(rng):
    batch = np.arange(24) % 2
    noise = rng.normal(size=(24, 600))
    values = noise + 2 * rng.normal(size=(2, 600))[batch]
    sheet = pd.DataFrame({"run": batch.astype(str), "sex": (np.arange(24) // 12).astype(str)})
    assert gs.auto(noise).notes == []
    assert any("two clusters" in note for note in gs.auto(values).notes)
    result = gs.auto(gs.Matrix(values, sample_info=sheet))
    assert "batch effect" in gs.auto(values).summary()
    assert result.columns["column"][0] == "run"
    assert result.inflation == pytest.approx(
        23 * (correlations(values) ** 2).sum() / (600 * 599 / 2), rel=0.25
    )
    assert gs.auto(gs.Matrix(values, sample_info=sheet), covariates="run").n_edges == 0


X = np.random.default_rng(0).normal(size=(12, 30))
SHEET = gs.Matrix(
    X, sample_info=pd.DataFrame({"id": list("abcdefghijkl"), "age": ["NA", *range(11)]})
)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (SHEET, {"covariates": "sex"}, "no such column. Choose from 'id', 'age'"),
        (SHEET, {"sample_weights": "age"}, "blank for 0"),
        (SHEET, {"covariates": "id"}, "11 terms leaves nothing"),
        (SHEET, {"sample_weights": "id"}, "numbers above 0"),
        (X, {"remove_pcs": 10}, "at most 9"),
        (X, {"remove_pcs": 1, "method": "bicor"}, "cannot be combined with remove_pcs"),
        (X, {"remove_pcs": 1, "calibration": "permutation"}, "after remove_pcs too few are"),
        (X, {"transform": "log-normalise"}, "needs counts"),
        (
            100 * np.abs(X) * (np.arange(12) != 5)[:, None],
            {"transform": "log-normalise"},
            "Sample 5 .* no counts",
        ),
        (X, {"min_mean": 100}, "30 mean below min_mean"),
    ],
)
def test_bad_preparation_names_the_cause(data, options, message):
    with pytest.raises(gs.InputError, match=message):
        gs.auto(data, **options)


def test_values_for_each_sample_are_never_matched_by_order_when_both_have_names(rng):
    frame = pd.DataFrame(rng.normal(size=(20, 10)), [str(k) for k in range(100, 120)])
    dose = pd.Series(rng.normal(size=20), range(100, 120), name="dose")
    expected = every_pair(frame, covariates=dose.to_numpy()).edges
    assert every_pair(frame, covariates=dose[::-1]).edges.equals(expected)
    matrix = gs.Matrix(frame.to_numpy(), frame.columns, frame.index, dose[::-1].to_frame())
    assert every_pair(matrix, covariates="dose").edges["r"].equals(expected["r"])
    with pytest.raises(gs.InputError, match="exactly one row for '103'"):
        every_pair(frame, covariates=dose.rename({103: 301}))


def test_a_stray_word_does_not_turn_a_measurement_into_groups(rng):
    with pytest.raises(gs.InputError, match="holds numbers, but also 'unknown'"):
        gs.auto(X, covariates=pd.Series(["unknown", *range(30, 41)], name="age"))


def test_pairs_with_a_few_unpaired_samples_are_groups(rng):
    subjects = [*"aabbccddeeffgghhiijjkkllxyz"]
    result = gs.auto(rng.lognormal(size=(27, 30)), covariates=np.array(subjects), permutations=19)
    assert result.run.options["permutations"]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_most_variable_at_extreme_scales(scale):
    expected = every_pair(X, most_variable=5).dropped
    assert every_pair(X * scale, most_variable=5).dropped.equals(expected)


def test_ranks_tell_apart_values_that_differ_in_their_last_bit(rng):
    values = rng.integers(-3, 4, (70, 12)) * (1 + rng.integers(3, size=(70, 12)) * 2.0**-52)
    np.testing.assert_array_equal(
        MEASURES["spearman"].apply(values, 1), stats.rankdata(values, axis=0)
    )


@pytest.mark.parametrize("method", ["spearman", "rank-normal"])
def test_sparse_ranks_are_the_dense_ones_less_a_constant(rng, method):
    values = rng.integers(-2, 5, (40, 9)) * (rng.random((40, 9)) < np.linspace(0, 1, 9)) * 1.0
    values[:, -1] += 0.5
    stored = csc_array(values)
    stored.data[::7] = 0
    shifts = MEASURES[method].apply(stored, 1).toarray() - MEASURES[method].apply(
        stored.toarray(), 1
    )
    np.testing.assert_allclose(np.ptp(shifts, axis=0), 0, atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"method": "spearman"}, {"remove_pcs": 1}])
@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_variables_that_differ_in_their_last_bit_are_constant(rng, options, kind):
    values, bumped = rng.normal(size=(30, 12)).astype(kind), np.arange(30) % 3 == 0
    for k, level in enumerate(kind([0.1, -7e9, 0.3])):
        values[:, k] = np.where(bumped, np.nextafter(level, kind(np.inf)), level)
    values[:, 3] = values[:, 4] + 1e4
    result = gs.auto(values, **options)
    assert result.dropped.query("reason == 'constant'")["index"].tolist() == [0, 1, 2]
    assert result.edges.loc[0, ["source", "target"]].tolist() == [3, 4]


def test_technical_replicates_are_named(rng):
    names = [f"M{unit}_rep{k}" for unit in range(10) for k in (1, 2, 3)]
    values = np.repeat(rng.normal(8, 1, (10, 500)), 3, axis=0) + rng.normal(0, 0.15, (30, 500))
    (note,) = (n for n in gs.auto(pd.DataFrame(values, names)).notes if "near copies" in n)
    assert "'M0_rep1', 'M0_rep2', 'M0_rep3'; 'M1_rep1'" in note
    assert "5 more such groups" in note
    assert gs.auto(values.reshape(10, 3, 500).mean(axis=1)).n_edges == 0

    once = rng.normal(size=(200, 500))
    once[150] = once[7] + rng.normal(0, 0.3, 500)
    assert any("near copies of one another: 7, 150." in note for note in gs.auto(once).notes)


def test_related_samples_are_not_called_copies(rng):
    tissues = 4 * rng.normal(size=(2, 500))[np.arange(40) % 2] + rng.normal(size=(40, 500))
    for values in (modular(rng, 30, 500), tissues, FAMILIES["zero-inflated"](rng, 300, 100)):
        assert not any("near copies" in note for note in gs.auto(values, rho=0.9).notes)
