"""Tests of traits against SciPy and least squares, and their error rate."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuscreen as gs
from tests.support.module_study import study
from tests.support.modules import named, planted_modules

N = 60


@pytest.fixture(scope="module")
def matrix():
    values, _, factors = planted_modules(n=N)
    rng = np.random.default_rng(1)
    sheet = pd.DataFrame(
        {
            "treated": np.where(factors[:, 0] + rng.normal(size=N) > 0, "yes", "no"),
            "weight": 70 - 5 * factors[:, 1] + 5 * rng.normal(size=N),
            "stage": np.array(["I", "II", "III"])[np.digitize(factors[:, 2], [-0.5, 0.5])],
            "site": list("abc") * (N // 3),
            "visits": rng.integers(20, size=N) * 3 + 5,
            "barcode": [f"b{k}" for k in range(N)],
            "tissue": "liver",
            "comment": None,
        }
    )
    sheet.loc[:4, "weight"], sheet.loc[10:12, "stage"] = np.nan, "NA"
    return named(values, sheet)


def test_values_are_scipys(matrix):
    result, sheet = gs.modules(matrix), matrix.sample_info
    traits = result.traits
    assert set(traits["trait"]) == {"treated", "weight", "stage", "site", "visits"}
    for row in traits.itertuples():
        known = (sheet[row.trait].notna() & (sheet[row.trait] != "NA")).to_numpy()
        x, y = sheet[row.trait][known], result.eigengenes[f"module_{row.module}"].to_numpy()[known]
        assert row.n == known.sum()
        if row.groups > 2:
            groups = {name: y[x == name] for name in set(x)}
            assert row.p_unadjusted == pytest.approx(stats.f_oneway(*groups.values()).pvalue)
            assert row.group == max(groups, key=lambda name: groups[name].mean())
        else:
            expected = stats.pearsonr((x == row.group if row.groups else x).astype(float), y)
            assert (row.r, row.p_unadjusted) == pytest.approx(tuple(expected), rel=1e-6)
    larger = traits[["p_unadjusted", "p_shuffled"]].max(axis=1)
    np.testing.assert_allclose(traits["p_value"], stats.false_discovery_control(larger))
    np.testing.assert_allclose(traits["p_shuffled"], traits["p_unadjusted"], atol=0.04)
    assert result.modules["trait"].tolist() == ["treated", "weight", "stage"]


@pytest.mark.parametrize("weighted", [False, True])
def test_after_covariates_it_is_the_f_test_of_the_larger_model(matrix, weighted):
    weights = np.linspace(1, 3 if weighted else 1, N)
    sheet = matrix.sample_info.assign(place=matrix.sample_info["site"].str.upper())
    options = {"sample_weights": weights} if weighted else {}
    result = gs.modules(named(matrix.values, sheet), covariates="site", **options)
    assert "'place'" in " ".join(result.notes)
    for row in result.traits.query("trait == 'weight'").itertuples():
        roots = np.sqrt(weights[5:, None])
        y = roots * result.eigengenes[[f"module_{row.module}"]].to_numpy()[5:]
        larger = roots * np.c_[pd.get_dummies(sheet["site"]), sheet["weight"]][5:]
        without, within = (np.linalg.lstsq(x, y)[1].item() for x in (larger[:, :3], larger))
        f = (without - within) / within * (55 - 4)
        assert row.p_unadjusted == pytest.approx(stats.f.sf(f, 1, 55 - 4), rel=1e-6)


def test_factors_says_how_a_trait_is_read(matrix):
    def groups(**options):
        return gs.modules(matrix, **options).traits.query("trait == 'visits'")["groups"].iloc[0]

    assert groups() == 0
    assert groups(factors="visits") == matrix.sample_info["visits"].nunique()


def test_small_groups_do_not_follow_a_skewed_eigengene_by_chance():
    values, _, _ = planted_modules(n=N, sizes=(60,))
    values[0, :60] += 8
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame({f"t{k}": rng.permutation(N) < 2 for k in range(150)})
    traits = gs.modules(named(values, sheet)).traits
    assert stats.false_discovery_control(traits["p_unadjusted"]).min() < 0.05
    assert traits["p_value"].min() > 0.05


def eight_samples(**others):
    rng, treated = np.random.default_rng(0), np.arange(8) % 2
    values = rng.normal(size=(8, 600))
    values[:, :100] += 8 * treated[:, None]
    sheet = pd.DataFrame(rng.normal(size=(8, 3)), columns=["x", "y", "z"]).assign(treated=treated)
    return gs.modules(named(values, sheet.assign(**others)))


def test_four_samples_against_four_can_prove_a_trait():
    traits = eight_samples().traits
    assert traits.query("p_value <= 0.05")["trait"].tolist() == ["treated"]
    assert traits["p_value"].min() == pytest.approx(2 / 70, abs=0.01)


def test_the_summary_names_a_trait_that_too_few_samples_cannot_prove():
    result = eight_samples(sex=np.arange(8) // 4, site=np.arange(8) // 2 % 2)
    assert result.traits["p_value"].min() > 0.05
    assert "None passes" in result.summary()
    assert "module 1 with 'treated' (r = 1.00 for '1')" in result.summary()


def test_a_measurement_with_a_stray_word_is_pointed_out(matrix):
    assert not gs.modules(matrix).notes
    sheet = pd.DataFrame({"age": [*map(str, range(21, 20 + N)), ">89"], "tags": [["a"]] * N})
    (note,) = gs.modules(named(matrix.values, sheet)).notes
    assert "'age' holds numbers, but also '>89'" in note


def test_the_names_of_the_samples_are_no_measurement(matrix):
    names = [*map(str, range(1, N)), "LAL4"]
    sheet = pd.DataFrame({"sample": names})
    assert not gs.modules(gs.Matrix(matrix.values, samples=names, sample_info=sheet)).notes


def test_the_summary_leads_with_the_module_that_follows_a_trait():
    listed = re.findall(r"^  Module (\d)", gs.modules(study()).summary(), re.MULTILINE)
    assert listed == ["2", "1", "3"]
