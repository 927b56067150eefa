"""Scores as people have them."""

import math

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuscreen as gs
from gpuscreen import InputError, mixture
from gpuscreen.mixture.statistics.regression import t_to_z

Z = np.append([6.0, -7.0], np.random.default_rng(0).normal(size=298))
P = 2 * stats.norm.sf(np.abs(Z))
T = np.sign(Z) * stats.t.isf(P / 2, 9)
GENES = [f"g{k}" for k in range(300)]
CALLS = mixture.detect, mixture.fit, mixture.discover, mixture.screen


def z_of(data, **options):
    return mixture.detect(data, **options).cases["z"].to_numpy()


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (Z.tolist(), {}, Z),
        (Z[:, None], {}, Z),
        (T, {"kind": "t", "df": 9}, Z),
        (T / np.sqrt(T**2 + 9), {"kind": "r", "df": 9}, Z),
        (P, {"kind": "p"}, abs(Z)),
        (pd.Series(P, name="P.Value"), {}, abs(Z)),
        (np.log(P), {"kind": "log-p"}, abs(Z)),
        (np.log10(P), {"kind": "log10-p"}, abs(Z)),
        (pd.Series(-np.log10(P), name="-log10(p)"), {}, abs(Z)),
        (stats.norm.logsf(Z), {"kind": "log-p", "p_sides": 1}, Z),
    ],
)
def test_every_kind_gives_the_same_z(values, options, expected):
    np.testing.assert_allclose(z_of(values, **options), expected, atol=1e-7)


@pytest.mark.parametrize(("t", "df"), [(96.1, 998), (1e80, 4), (40, 1e7), (36, 1e5), (1e200, 2)])
def test_t_far_in_the_tail(t, df):
    t, df = mpmath.mpf(t), mpmath.mpf(df)
    log_density = lambda x: -(df + 1) / 2 * mpmath.log1p(x * x / df)  # noqa: E731
    scale = (df + t * t) / (df * t)
    ratio = mpmath.quad(
        lambda v: mpmath.exp(log_density(t + v * scale) - log_density(t)), [0, 5, 50, mpmath.inf]
    )
    expected = mpmath.log(ratio * scale / mpmath.sqrt(df) / mpmath.beta(df / 2, 0.5)) + log_density(
        t
    )
    found = stats.norm.logsf(t_to_z(np.array([float(t)]), float(df)))
    assert found == pytest.approx(float(expected), rel=1e-8)


def test_a_correlation_keeps_its_tiny_p_value():
    found = mixture.detect([0.95], kind="r", df=998)
    assert found.log10_p == pytest.approx(-506.06, abs=0.005)


def test_gaps_among_p_values():
    p = [0, 0.01, math.nan, 0.04, 1]
    for call in (mixture.detect, mixture.discover, mixture.screen):
        found = call(p, kind="p")
        assert (found.n, found.missing.tolist(), len(found.cases)) == (4, [2], 5)
        assert any("left out" in note for note in found.notes)
        assert any("p-values of 0" in note for note in found.notes)
    assert mixture.discover(p, kind="p").selected.tolist() == [0, 1]
    assert mixture.screen(p, kind="p").selected.tolist() == [0, 1, 3]
    assert mixture.discover(p, kind="p", p_sides=1).selected.tolist() == [0, 1]


def test_nearly_all_signal():
    p = [0.001, 0.002, 0.003, 0.004]
    found = mixture.discover(p, kind="p")
    assert (found.selected.tolist(), found.rule) == ([0, 1, 2, 3], "bh")
    assert mixture.screen(p, kind="p").selected.tolist() == [0, 1, 2, 3]
    with pytest.raises(InputError, match="at least 100 scores, and there are 4"):
        mixture.fit(p, kind="p")


def test_a_count_of_no_permutations_is_no_discovery():
    p = np.random.default_rng(1).integers(0, 100, 2000) / 99
    found = mixture.discover(p.round(6), kind="p")
    assert not len(found.selected)
    assert "counts out of 99" in found.notes[0]


def test_missing_and_infinite_scores_keep_their_places():
    z = pd.Series(np.append([np.nan, np.inf], Z), ["NA", "001", *GENES], dtype="Float64")
    found = mixture.discover(z)
    assert found.selected.tolist() == [1, 2, 3]
    assert found.selected_ids == ["001", "g0", "g1"]
    assert np.isnan(mixture.fit(z).lfdr[0])
    masked = np.ma.masked_array(Z, np.arange(300) == 0)
    assert mixture.discover(masked).selected.tolist() == [1]


def test_the_input_is_neither_changed_nor_watched():
    z = Z.copy()
    found = mixture.discover(z)
    assert (z == Z).all()
    z[:] = 0
    assert (found.cases["z"] == Z).all()


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"logFC": Z / 2, "t": T, "P.Value": P, "adj.P.Val": 1.0}, GENES),
        pd.DataFrame({"gene": GENES, "baseMean": 5.0, "stat": Z, "pvalue": P, "padj": np.nan}),
        pd.DataFrame({"gene": GENES, "log2FoldChange": Z, "stat": Z**2, "pvalue": P}),
        pd.DataFrame({"kind": "gene", "name": GENES, "Z Score": Z, "p": 0.5}),
        pd.DataFrame({"gene": GENES, "anything": Z}),
    ],
)
def test_tables_are_recognised(table):
    found = mixture.discover(table)
    np.testing.assert_allclose(found.cases["z"], Z, atol=1e-9)
    assert found.selected_ids == ["g0", "g1"]


def test_deseq2_p_values_that_underflow_take_the_statistic():
    table = pd.DataFrame({"stat": [-50, 45, 1], "pvalue": [0, 0, 0.3173105]})
    np.testing.assert_allclose(z_of(table), [-50, 45, 1], rtol=1e-6)


def test_rows_can_be_chosen_and_named():
    table = pd.DataFrame({"plate": np.arange(300) % 3 + 1.0, "well": GENES, "x": Z, "y": 0})
    options = {"column": "X", "id_column": ["plate", "well"], "where": ["plate=2", "plate=3"]}
    found = mixture.discover(table, **options)
    assert (found.n, found.selected.tolist(), found.selected_ids) == (200, [1], ["2:g1"])


def test_plates_and_replicates_wide_and_long():
    rng = np.random.default_rng(2)
    plate = np.arange(600) // 100
    raw = 2 ** (plate[:, None] + 0.1 * (1 + plate[:, None]) * rng.normal(size=(600, 2)))
    raw[[5, 505]] /= 200
    wide = pd.DataFrame({"id": range(1000, 1600), "plate": plate, "a": raw[:, 0], "b": raw[:, 1]})
    wide.loc[7, "b"] = np.nan
    found = mixture.discover(wide, column=["a", "b"], plate="plate", transform="log2")
    assert found.selected_ids == [1005, 1505]

    logs = np.log2(wide[["a", "b"]]).groupby(plate)
    each = logs.transform(
        lambda v: (v - v.median()) / stats.median_abs_deviation(v.dropna(), scale="normal")
    )
    np.testing.assert_allclose(found.cases["z"], each.sum(axis=1) / each.count(axis=1) ** 0.5, 1e-5)

    long = wide.melt(["id", "plate"])
    long["plate"] = long["plate"].astype(str) + long["variable"]
    options = {"column": "value", "plate": "plate", "replicate_by": "id", "transform": "log2"}
    from_rows = mixture.discover(long, **options).cases
    pd.testing.assert_frame_equal(from_rows.loc[:, :"selected"], found.cases.loc[:, :"selected"])
    assert from_rows["plate"][505] == "5a; 5b"
    assert from_rows["effect"][505] == pytest.approx(-np.log2(200), abs=1)
    with pytest.raises(InputError, match="fewer than 8 reference wells"):
        mixture.discover(long, **options, reference="id=1000")


@pytest.fixture
def matrix():
    rng = np.random.default_rng(3)
    values = rng.normal(size=(14, 300))
    values[:, 1] = values[:, 0] + 0.01 * values[:, 1]
    values[:, 2] = 0.1
    values[0, 3] = np.nan
    info = pd.DataFrame({"arm": ["b", "a"] * 6 + ["c", None], "age": rng.normal(size=14)})
    return gs.Matrix(values, GENES, [f"s{k}" for k in range(14)], info)


def test_two_groups_give_the_pooled_t(matrix):
    values = np.delete(matrix.values, 2, axis=1)
    t = stats.ttest_ind(values[0:12:2], values[1:12:2], nan_policy="omit")
    expected = np.insert(stats.norm.ppf(stats.t.cdf(t.statistic, t.df)), 2, np.nan)
    pooled = z_of(matrix, groups="arm", compare=["a", "b"], moderated=False)
    np.testing.assert_allclose(pooled, expected, atol=1e-9)
    by_name = pd.Series(matrix.sample_info["arm"].to_numpy(), matrix.samples)[::-1]
    np.testing.assert_allclose(
        z_of(matrix, groups=by_name, compare=["b", "a"], moderated=False), -expected, atol=1e-9
    )
    with pytest.raises(InputError, match="have 'a', 'b', 'c'"):
        mixture.detect(matrix, groups="arm")


def test_the_bridge_from_correlations(matrix):
    found = mixture.discover(matrix, outcome="g0", permutations=199)
    assert (found.selected_ids, found.missing.tolist()) == (["g1"], [0, 2])
    unnamed = mixture.discover(matrix.values, outcome=np.int64(0), permutations=199)
    assert unnamed.selected_ids == [1]
    edges = gs.auto(matrix.values[:, :2], rho=0.5, calibration="theory").edges
    assert z_of(edges["r"], df=12) == pytest.approx(found.cases["z"][1])

    age = matrix.sample_info["age"]
    for transform, test in (("none", stats.pearsonr), ("rank", stats.spearmanr)):
        cases = mixture.detect(matrix, outcome="age", transform=transform, permutations=0).cases
        assert cases["p_value"][9] == pytest.approx(test(matrix.values[:, 9], age).pvalue)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "no scores"),
        ([np.nan] * 5, {}, "no scores"),
        ([2.0] * 200, {}, "200 scores are equal"),
        ([0.2, 1.5], {"kind": "p"}, r"outside \[0, 1\], such as 1.5 for case 1"),
        ([0.2, -0.1], {"kind": "p"}, "outside"),
        ([1.5, 2], {"kind": "log10-p"}, "above 1"),
        ([0.2, 2], {"kind": "r", "df": 5}, "outside"),
        (P, {}, "kind='p' or kind='z'"),
        (T, {"kind": "t"}, "degrees of freedom"),
        (T, {"df": 9}, "kind='t'"),
        (["a", "b"], {}, "must be numbers"),
        ([1j, 2], {}, "must be numbers"),
        ([1e20, 2], {}, "exceed"),
        (np.ones((5, 5)), {}, "groups or outcome"),
        ("scores.tsv", {}, "read_table"),
        (Z, {"column": "z"}, "goes with a table"),
        (Z, {"fdrr": 0.1}, "no option 'fdrr'"),
        (Z, {"null": "empirical", "null_sd": 2}, "conflicts"),
        (Z, {"proportion": 0.1}, "both"),
        (Z[:50], {"null": "empirical"}, "at least 100"),
        (P, {"kind": "p", "direction": "up"}, "needs scores with a sign"),
        (pd.DataFrame({"padj": P}), {}, "adjusted twice"),
        (pd.DataFrame({"a": Z, "b": Z}), {}, "Give column, from 'a', 'b'"),
        (pd.DataFrame({"z": Z}), {"column": "y"}, "'y' is not among the table's columns"),
        (pd.DataFrame({"z": Z}), {"where": "z"}, "COLUMN=VALUE"),
        (pd.DataFrame({"p": ["<0.001", "0.2"]}), {}, "Column 'p' must be numbers"),
        (np.eye(4), {"groups": [0, 1]}, "2 values for 4 samples"),
        (np.eye(4), {"groups": "arm"}, "sample sheet"),
        (np.ones((4, 4)), {"groups": [0, 0, 1, 1]}, "no scores"),
        (np.eye(4), {"outcome": [1, 1, 1, 1]}, "all have the same"),
    ],
)
def test_bad_input_is_refused_by_every_call(data, options, message):
    for call in CALLS:
        with pytest.raises(InputError, match=message):
            call(data, **options)


@pytest.mark.parametrize(
    "z",
    [
        np.random.default_rng(4).standard_cauchy(500),
        np.append(np.zeros(299), 5),
        np.repeat([-3.0, 3.0], 100),
        np.append(Z, 1e11),
        Z.round(),
        Z * 1e-9,
        Z * 30,
        Z - 40,
    ],
)
def test_strange_scores_get_consistent_answers(z):
    for options in ({}, {"independent": True, "direction": "up"}, {"null": "empirical"}):
        found = mixture.discover(z, kind="z", **options)
        assert (found.cases["selected"] == (found.cases["q_value"] <= 0.05)).all()
        assert 0 <= mixture.screen(z, kind="z", **options).estimated_mdr <= 0.05 + 1e-9


@pytest.mark.parametrize("size", [3, 8])
def test_a_group_sequenced_more_deeply_does_not_differ(size):
    rng, deeper = np.random.default_rng(5), np.arange(2 * size) >= size
    means = np.outer(1 + 2 * deeper, rng.lognormal(3, 2, 2000))
    values = rng.poisson(means * rng.gamma(20, 1 / 20, means.shape))
    found = mixture.discover(values, groups=deeper, permutations=99)
    assert not len(found.selected)
    assert "raw sequencing counts" in found.notes[0]
    as_they_are = mixture.discover(values, groups=deeper, permutations=99, transform="none")
    assert len(as_they_are.selected) > 500


def test_a_long_list_is_converted_in_order_on_threads():
    z = np.random.default_rng(0).normal(size=600_001)
    cases = mixture.fit(stats.norm.sf(z), kind="p", p_sides=1).cases
    np.testing.assert_allclose(cases["z"], z, atol=1e-9)
    np.testing.assert_allclose(cases["p_value"], stats.norm.sf(z), rtol=1e-9)
