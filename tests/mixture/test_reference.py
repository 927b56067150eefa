"""The mixture calls against reference values, and on public score files."""

import doctest
import importlib
import json
import math
import pkgutil

import numpy as np
import pytest
from scipy import special

import gpuscreen as gs
from gpuscreen import mixture
from gpuscreen.mixture.models import TwoPoint, kernel
from gpuscreen.mixture.statistics import rules
from studies.mixture_papers import oracle_sizes

TESTS = {
    "hc": "hc",
    "hcabs": "hc-abs",
    "hcplus": "hc-plus",
    "bj1": "berk-jones",
    "bj2": "berk-jones-two-sided",
}


def close(value, rel=1e-6):
    return pytest.approx(value, rel=rel, abs=0 if value else 1e-12)


def quantiles(count):
    return special.ndtri(np.arange(0.5, count) / count)


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "methods" / "mixtures.json").read_text())


def test_the_examples_in_the_docstrings():
    for found in pkgutil.iter_modules(mixture.__path__, "gpuscreen.mixture."):
        assert not doctest.testmod(importlib.import_module(found.name)).failed


def test_the_worked_example():
    z = np.append(quantiles(900), 3 + quantiles(100))
    known = {"proportion": 0.1, "signal_mean": 3}
    assert len(mixture.discover(z, **known).selected) == 65
    assert len(mixture.screen(z, **known).selected) == 174
    for independent in (False, True):
        assert 63 <= len(mixture.discover(z, rule="lfdr", independent=independent).selected) <= 67
        assert 0.09 <= mixture.fit(z, independent=independent).proportion <= 0.11
        assert abs(len(mixture.screen(z, independent=independent).selected) - 286) <= 3
    assert mixture.discover(z, independent=True).rule == "lfdr"
    assert mixture.detect(z, test="hc-abs").statistic == close(284.924876)
    assert mixture.detect(z, test="berk-jones").statistic == close(113.205801)
    assert kernel.jin_cai_null(np.sort(z)) == pytest.approx((-0.361786973, 1.04818743), rel=1e-6)
    assert mixture.fit(z, estimator="kernel").proportion == close(0.100051151)


def test_a_score_whose_p_value_underflows():
    found = mixture.detect(np.append(quantiles(999), 40), test="berk-jones")
    assert found.statistic == close(796.00804)
    assert (found.calibration, found.p_value) == ("bound", 0)
    assert found.log10_p == close((math.log(500) - 796.00804) / math.log(10))


def test_boundaries(reference):
    for point in reference["boundaries"]["points"]:
        found = mixture.boundaries(beta=point["beta"], sigma=point["sigma"])
        for name, value in point.items():
            assert getattr(found, name) == (None if value is None else close(value))


def test_design(reference):
    columns = {
        "kappa": "kappa",
        "beta": "beta",
        "N_S": "paper_screening",
        "N_C": "paper_classification",
        "N_D": "paper_discovery",
        "retention_at_ceil_N_S": "paper_retention",
        "power_at_ceil_N_C_fpr05": "paper_power",
        "N_exact_mdr05": "screening_needed",
        "N_exact_fpr05_mdr05": "discovery_needed",
    }
    for row in reference["design"]:
        given = {name: row.pop(name) for name in ("n", "signals", "capacity", "effect")}
        plan = mixture.design(**given).plans.iloc[0]
        for name, value in row.items():
            assert plan[columns[name]] == close(value)


def test_oracle_sizes(reference):
    for row in reference["table2_recomputed"]["rows"]:
        expected = row["oracle_size_stage1"], row["oracle_size_stage2"]
        assert oracle_sizes(row["n"], row["beta"]) == pytest.approx(expected, rel=1e-6)


def test_bayes_and_guaranteed_cuts(reference):
    pieces = {"above": 1, "between": 1, "none": 0, "outside": 2, "all": 1}
    for row in reference["bayes_rule"]:
        model = TwoPoint(row["eps"], row["mean"], row["sigma"])
        region = model.region(-math.log(row["false_positive_cost"]))
        assert len(region) == pieces[row["select"]]
        cuts = [end for piece in region for end in piece if math.isfinite(end)]
        assert cuts == pytest.approx(row["cut"], rel=1e-6)
    for row in reference["guaranteed_screen"]:
        assert rules.guaranteed_cut(row["min_effect"], row["mdr"], 1) == close(row["one_sided_cut"])
        assert rules.guaranteed_cut(row["min_effect"], row["mdr"], 0) == close(row["two_sided_cut"])


def test_limit_laws(reference):
    for row in reference["limit_laws"]:
        law = mixture.limit_law(beta=row["beta"], sigma=row["sigma"])
        assert (law.index, law.scale) == (close(row["index_a"]), close(row["C"]))
        assert law.exponent(1.0) == close(complex(*row["psi0_at_1"]))
        errors = law.type_1_error, law.type_2_error
        assert errors == pytest.approx((row["type1"], row["type2"]), abs=6e-5)


def test_tail_probabilities(reference):
    for part, tolerance in (("values", 1e-6), ("large_n", 0.005)):
        for row in reference["tail_probabilities"][part]:
            test = TESTS[row["statistic"]]
            found = mixture.tail_probability(test=test, n=row["n"], statistic=row["c"])
            assert found == close(row["p"], tolerance)


def test_critical_values_and_the_log_log_rule(reference):
    for row in reference["critical_values"]:
        test = TESTS[row["statistic"]]
        found = mixture.tail_probability(test=test, n=row["n"], statistic=row["critical"])
        assert found == close(row["level"], 1e-3)
    for row in reference["loglog_rule_size"]["rows"]:
        for delta, size in zip(row["delta"], row["size"], strict=True):
            cut = math.sqrt(2 * (1 + delta) * math.log(math.log(row["n"])))
            found = mixture.tail_probability(test="hc-abs", n=row["n"], statistic=cut)
            assert found == close(size, 1e-6 if row["n"] <= 10_000 else 0.005)


def test_the_hiv_null_is_that_of_locfdr(shared):
    # R: locfdr(hivdata)$fp0["mlest", ] gives delta -0.116, sigma 0.754 and p0 0.934.
    found = mixture.fit(gs.io.read_table(shared / "data/scores/hiv_z.tsv"), null="empirical")
    figures = found.null_mean, found.null_sd, 1 - found.proportion
    assert figures == pytest.approx((-0.116, 0.754, 0.934), abs=0.02)


def test_the_rnai_screen_recovers_its_positive_controls(shared):
    wells = gs.io.read_table(shared / "data/scores/kcviab_rnai_screen.tsv.gz")
    raw = {"column": ["raw_1", "raw_2"], "plate": "Plate", "transform": "log2"}
    for options in ({}, raw | {"reference": "Content=sample"}):
        hits = wells["Content"][mixture.discover(wells, direction="down", **options).selected]
        assert (hits == "pos").sum() >= 53
        assert not (hits == "neg").any()
        assert len(hits) < 800  # The replicates share artefacts, so 4,000 agree in sign.


def test_limma_and_deseq2_tables_keep_their_own_adjustment(shared):
    limma = gs.io.read_table(shared / "data/formats/GSE42872_limma_deg.csv.gz")
    cases = mixture.discover(limma, rule="bh").cases
    np.testing.assert_allclose(cases["q_value"], limma["adj.P.Val"], rtol=1e-8)
    assert (np.sign(cases["z"]) == np.sign(limma["t"])).all()
    assert cases["id"][0] == "CD36"

    deseq = gs.io.read_table(shared / "data/formats/SRP254919.salmon.merged.deseq2.results.tsv")
    found = mixture.discover(deseq)
    assert len(found.missing) == 23
    np.testing.assert_allclose(
        found.cases["z"].dropna(), deseq["stat"].drop(found.missing), atol=1e-4
    )
