"""The three screens under the closed form, against brute force and SciPy."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuscreen as gs
from tests.support.brute_force import (
    at_edges,
    correlations,
    degrees_of,
    edge_set,
    modular,
    pair_p,
    pairs_where,
)

auto, cross, persistent = (
    partial(f, calibration="theory") for f in (gs.auto, gs.cross, gs.persistent)
)
A, B, C = [1, 2, 3, 4, 5], [2, 1, 4, 3, 5], [5, 4, 3, 2, 1]
SAMPLES = ["s1", "s2", "s3", "s4", "s5"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("kernel", ["auto", "blas"])
def test_auto_screen(rng, kernel):
    values = modular(rng, 30, 700)
    untouched = values.copy()
    result = auto(values, kernel=kernel)
    upper = correlations(values)
    r = upper + upper.T
    pairs, found = 700 * 699 / 2, result.discoveries

    assert np.array_equal(values, untouched)
    assert (result.n, result.p, result.rho) == (30, 700, gs.theory.threshold(n=30, p=700))
    assert result.rho_c == gs.theory.critical_threshold(n=30, p=700)
    assert edge_set(result) == pairs_where(np.abs(upper) > result.rho)
    assert result.n_edges == len(result.edges) > 100
    assert not result.edges_truncated
    assert result.edges["r"].to_numpy() == pytest.approx(at_edges(r, result), abs=1e-12)
    assert result.edges["r"].abs().is_monotonic_decreasing
    assert np.allclose(
        result.edges["p_value"],
        -np.expm1(-pairs * pair_p(result.edges["r"], 30)),
        rtol=1e-8,
        atol=0,
    )
    assert np.array_equal(degrees_of(result), (np.abs(r) > result.rho).sum(axis=1))
    assert np.array_equal(found["partner"], np.abs(r).argmax(axis=1)[found["index"]])
    assert np.allclose(found["max_r"], r[found["index"], found["partner"]])
    assert np.allclose(
        10 ** found["log10_p"], -np.expm1(-pairs * pair_p(found["max_r"], 30)), rtol=1e-8, atol=0
    )
    assert found.equals(found.sort_values(["log10_p", "index"]))
    assert result.false_positive_rate == pytest.approx(0.05) == result.poisson.false_positive_rate
    assert result.expected_false_edges == pytest.approx(pairs * pair_p(result.rho, 30))
    assert result.expected_false_discoveries == pytest.approx(
        2 * result.expected_false_edges, rel=1e-3
    )


def test_cross_screen(rng):
    values = modular(rng, 25, 600)
    a, b = values[:, :150], values[:, 150:]
    result, r = cross(a, b, alpha=0.1), correlations(a, b)
    passed = np.abs(r) > gs.theory.threshold(n=25, p=(150, 450), kind="cross", alpha=0.1)

    assert result.p == (150, 450)
    assert edge_set(result) == pairs_where(passed)
    assert np.array_equal(degrees_of(result, "a"), passed.sum(axis=1))
    assert np.array_equal(degrees_of(result, "b"), passed.sum(axis=0))
    of_b = result.discoveries.query("side == 'b'")
    assert np.array_equal(of_b["partner"], np.abs(r).argmax(axis=0)[of_b["index"]])
    assert np.allclose(of_b["p_value"], -np.expm1(-r.size * pair_p(of_b["max_r"], 25)))


@pytest.mark.parametrize("require", ["jointly", "each"])
def test_persistent_screen(rng, require):
    sizes = [20, 35, 26]
    treatments = np.split(modular(rng, sum(sizes), 500, strength=2), np.cumsum(sizes)[:-1])
    treatments[1][:, ::2] *= -1
    result = persistent(dict(zip("xyz", treatments, strict=True)), require=require, subsets=True)
    upper = np.array([correlations(values) for values in treatments])
    p = np.array([pair_p(r + r.T, n) for r, n in zip(upper, sizes, strict=True)])
    rate = -np.log1p(-0.05)
    levels = {
        name: 1 - (1 - (rate / 500) ** power) ** (1 / 499)
        for name, power in (("jointly", 1 / 3), ("each", 1))
    }
    passed, found = p < levels[require], result.discoveries

    assert result.n == sizes
    assert pair_p(result.thresholds["rho"], np.array(sizes)) == pytest.approx(
        levels[require], rel=1e-6
    )
    assert np.array_equal(degrees_of(result), passed.sum(axis=2).min(axis=0))
    assert np.array_equal(found["degree_y"], passed[1].sum(axis=1)[found["index"]])
    assert np.array_equal(found["partner_z"], p[2].argmin(axis=1)[found["index"]])
    assert np.array_equal(
        found["significant_in_each"], (p.min(axis=2).max(axis=0) < levels["each"])[found["index"]]
    )
    assert found["p_value"].max() < 0.05
    assert edge_set(result) == pairs_where(np.triu(passed.all(axis=0)))
    each_r = np.array([at_edges(r, result) for r in upper])
    assert np.allclose(result.edges[["r_x", "r_y", "r_z"]].T, each_r)
    assert np.allclose(result.edges["r"].abs(), np.abs(each_r).min(axis=0))
    assert np.array_equal(result.edges["same_sign"], np.abs(np.sign(each_r).sum(axis=0)) == 3)
    assert result.edges["same_sign"].nunique() == 2
    linked = passed.any(axis=2)
    assert np.array_equal(
        result.subsets.sort_values("index")[["in_x", "in_y", "in_z"]].T,
        linked[:, linked.any(axis=0)],
    )
    assert set(result.subsets.query("subset == 'x & y & z'")["index"]) == set(found["index"])


@pytest.mark.parametrize(
    "screen",
    [
        lambda x: auto(x[0], alpha=0.2),
        lambda x: auto(x[0], alpha=0.2, sign="negative"),
        lambda x: auto(x[0], alpha=0.2, hub_degree=2),
        lambda x: cross(x[0], x[1, :, :40], alpha=0.2),
        lambda x: persistent([x[0], x[1, :12]], alpha=0.2),
    ],
    ids=["auto", "one-sided", "hubs", "cross", "persistent"],
)
def test_familywise_error_on_gaussian_data_is_as_stated(rng, screen):
    errors = sum(len(screen(rng.normal(size=(2, 20, 120))).discoveries) > 0 for _ in range(400))
    assert stats.binomtest(errors, 400, 0.2).pvalue > 0.002


@pytest.mark.parametrize("kept", [0, 1, 50])
def test_max_edges_keeps_the_strongest_and_the_exact_count(rng, kept):
    values = modular(rng, 30, 400)
    whole, cut = auto(values, rho=0.4, max_edges=None), auto(values, rho=0.4, max_edges=kept)
    assert cut.edges.equals(whole.edges.head(kept))
    assert (cut.n_edges, cut.edges_truncated) == (len(whole.edges), True)
    assert cut.discoveries.equals(whole.discoveries)


def test_threads_and_kernel_do_not_change_the_answer(rng):
    values = modular(rng, 40, 3_000)
    first, *others = (
        gs.auto(values, threads=t, kernel=k) for t, k in ((1, "auto"), (5, "auto"), (2, "blas"))
    )
    for other in others:
        assert other.edges.equals(first.edges)
        assert other.discoveries.equals(first.discoveries)


def test_too_few_samples_for_alpha_is_an_empty_result(rng):
    result = gs.auto(rng.normal(size=(6, 5_000)))
    needed = result.samples_needed
    assert (result.attainable, result.n_edges, len(result.discoveries)) == (False, 0, 0)
    assert (
        gs.theory.threshold(n=needed, p=5_000) <= 0.999 < gs.theory.threshold(n=needed - 1, p=5_000)
    )
    assert f"at least {needed} samples" in result.summary()
    assert gs.auto(rng.normal(size=(4, 50)), rho=0.9).rho_c is None


def test_constant_variables_are_dropped_and_named():
    seven = np.arange(7.0)
    frame = pd.DataFrame({"a": 0.1, "b": 0.7, "c": 0.0, "d": seven + 1e6, "e": seven**2})
    result = gs.auto(frame, rho=0.5)
    assert result.dropped.to_numpy().tolist() == [
        [name, k, "constant"] for k, name in enumerate("abc")
    ]
    assert (result.p, edge_set(result)) == (2, {(3, 4)})


def test_repeated_names_are_separate_variables():
    result = gs.auto(gs.Matrix(np.transpose([A, B, C]), ["G1", "G1", "G2"]), rho=0.7)
    assert result.edges["r"].tolist() == [-1, 0.8, -0.8]
    assert any("repeat: 'G1'" in note for note in result.notes)
    assert set(result.to_networkx()) == {"G1 [0]", "G1 [1]", "G2"}


def test_names_that_look_like_values_survive():
    names = ["nan", "NA", "001", "1-Mar"]
    result = gs.auto(gs.Matrix(np.transpose([A, B, C, A]), names), rho=0.7)
    records = json.loads(json.dumps(result.to_dict(), allow_nan=False))["discoveries"]
    assert sorted(row["variable"] for row in records) == sorted(names)


def test_rounding_past_one_and_large_means():
    twice = gs.auto([[1, 1], [2, 2], [4, 4]], rho=0.5, calibration="theory")
    assert twice.edges["r"].tolist() == [1]
    assert 0 < twice.discoveries["p_value"][0] < 1e-6
    assert gs.auto(np.float32(np.transpose([A, B]) + 1e4), rho=0.5).edges["r"].tolist() == [0.8]


def test_tiny_p_values_keep_their_logs(rng):
    x, y = np.linalg.qr(np.column_stack([np.ones(1_000), rng.normal(size=(1_000, 2))]))[0].T[1:]
    result = auto(np.column_stack([x, 0.95 * x + np.sqrt(1 - 0.95**2) * y]))
    assert result.discoveries["log10_p"].tolist() == pytest.approx([-506.06] * 2, abs=0.005)


def test_samples_are_matched_by_name():
    x = pd.DataFrame({"x": A}, SAMPLES)
    y = pd.DataFrame({"y": [0, 10, 8, 6, 4, 2]}, ["s9", *SAMPLES[::-1]])
    result = gs.cross(x, y, rho=0.5)
    assert (result.n, result.edges["r"].tolist()) == (5, [1])
    assert any("1 only in matrix b" in note for note in result.notes)
    with pytest.raises(gs.InputError, match=r"0 sample names in common.*'s1'.*'t9'"):
        gs.cross(x, y.rename(lambda name: name.replace("s", "t")))
    assert gs.cross(x, y.rename(str.upper), rho=0.5).edges["r"].tolist() == [1]


def test_named_variables_against_the_rest(rng):
    frame = pd.DataFrame(modular(rng, 30, 90, strength=3)).add_prefix("G")
    result = cross(frame, variables=["g7", "G2"], rho=0.2)
    passed = np.abs(correlations(frame.to_numpy(), frame.to_numpy())) > 0.2
    assert result.p == (2, 88)
    assert edge_set(result) == {
        (i, j) for i, j in pairs_where(passed) if i in (2, 7) and j not in (2, 7)
    }
    with pytest.raises(gs.InputError, match=r"'G777'.*'G77'"):
        gs.cross(frame, variables="G777")


def test_treatments_from_a_column_or_from_matrices_in_any_order(rng):
    frame = pd.DataFrame(modular(rng, 41, 80, strength=3)).add_prefix("G")
    frame.iloc[1:40:2, 5] = 1
    labels = [*["x", "y"] * 20, "NA"]
    split = persistent(
        gs.Matrix(frame.to_numpy(), list(frame), None, pd.DataFrame({"Arm": labels})), by="arm"
    )
    given = persistent({"x": frame[0:40:2], "y": frame[1:40:2].iloc[:, ::-1].assign(extra=1.0)})
    assert split.n == [20, 20]
    assert split.dropped.to_numpy().tolist() == [["G5", 5, "constant in treatment 'y'"]]
    assert len(split.edges)
    assert split.edges.equals(given.edges)
    assert split.discoveries.equals(given.discoveries)
    assert split.discoveries.equals(persistent(frame, by=labels).discoveries)


X = np.random.default_rng(0).normal(size=(12, 30))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gs.auto(X[:2]), "at least 3 samples"),
        (lambda: gs.auto(X[:, :1]), "at least 2 usable"),
        (lambda: gs.auto(X[:, :0]), "at least 2 usable"),
        (lambda: gs.auto(X * 0), "30 constant"),
        (lambda: gs.auto(np.where(X[3, 4] == X, np.inf, X)), "variable 4, sample 3 is infinite"),
        (lambda: gs.auto(X, alpha=0.1, rho=0.5), "alpha and rho"),
        (lambda: gs.auto(X, alpha=1), "alpha must be"),
        (lambda: gs.auto(X, alhpa=0.1), "Did you mean 'alpha'"),
        (lambda: gs.auto(X, progress="yes"), "progress must be"),
        (lambda: gs.auto(X, hub_degree=30), "Lower hub_degree"),
        (lambda: gs.auto(X, hub_degree=2, top=5), "top selects pairs"),
        (lambda: gs.auto(X, fdr=0.1, calibration="permutation"), "familywise rates only"),
        (lambda: gs.auto(X, permutations=99, calibration="theory"), "runs no permutations"),
        (lambda: gs.auto(X, alpha=1e-5, calibration="permutation"), "permutations=100000"),
        (lambda: gs.auto(X, transform=["none", "log2"]), "2 values"),
        (lambda: gs.cross(X), "needs a second matrix"),
        (lambda: gs.cross(X, X[:9]), "12 samples in matrix a and 9 in matrix b"),
        (lambda: gs.persistent([X]), "from 2 to 100 treatments"),
        (lambda: gs.persistent([X, X[:, :9]]), "has 30 variables"),
        (lambda: gs.persistent([X, X], top=10), "no option 'top'"),
        (lambda: gs.persistent(X, by="arm"), "no sample sheet"),
        (lambda: gs.persistent(X, by=[*"aaaaaaaaaabb"]), "correlation: 'b'"),
        (lambda: gs.persistent(X, by=[1, 2]), "2 values for 12 samples"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(gs.InputError, match=message):
        call()


def test_progress_reaches_its_total_and_can_cancel(rng):
    values, seen = rng.normal(size=(20, 300)), []
    gs.auto(
        values, calibration="permutation", permutations=19, progress=lambda *now: seen.append(now)
    )
    assert [done for done, _ in seen] == sorted(done for done, _ in seen)
    assert seen[-1][0] == seen[-1][1] >= 20 * 300 * 299 // 2
    with pytest.raises(ZeroDivisionError):
        gs.auto(values, progress=lambda done, total: 1 / 0)


def test_names_of_any_type_reach_the_outputs(tmp_path):
    names = pd.Index([np.nan, None, pd.Timestamp("2020-03-01"), 7])
    matrix = gs.Matrix(np.transpose([A, B, C, A]), names, pd.Index(SAMPLES))
    result = gs.auto(matrix, rho=0.7, edges_to=tmp_path / "edges.parquet")
    assert set(result.to_networkx()) == {"nan", "None", "2020-03-01 00:00:00", "7"}
    assert len(pd.read_parquet(tmp_path / "edges.parquet")) == 6


def test_treatments_whose_names_read_alike_are_refused():
    a, b = np.random.default_rng(0).normal(size=(2, 10, 5))
    with pytest.raises(gs.InputError, match="read alike"):
        gs.persistent({1: a, "1": b})
