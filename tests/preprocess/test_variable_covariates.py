"""A gene as a covariate is the same as its prepared values in the sample sheet."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuscreen as gs
from tests.support.brute_force import at_edges, edge_set, modular

NAMES = [f"g{k}" for k in range(60)]
VALUES = np.exp(modular(np.random.default_rng(0), 40, 60, strength=2) / 3)
SHEET = pd.DataFrame({"batch": np.resize(["x", "y"], 40), "g9": np.arange(40.5, 0.5, -1)})
MATRIX = gs.Matrix(VALUES, NAMES, sample_info=SHEET, symbols=["A", "A", *[""] * 58])


def given(values, covariates):
    """The correlations of what is left of `values` after regression on `covariates`."""
    design = np.column_stack([np.ones(len(values)), covariates])
    residuals = values - design @ np.linalg.lstsq(design, values)[0]
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.corrcoef(residuals.T)


@pytest.mark.parametrize(
    ("options", "prepared"),
    [
        ({}, VALUES),
        ({"transform": "log2", "most_variable": 20}, np.log2(VALUES)),
        ({"method": "spearman"}, stats.rankdata(VALUES, axis=0)),
    ],
)
def test_the_gene_is_transformed_like_the_rest(options, prepared):
    result = gs.auto(MATRIX, covariates=["G2", "batch"], rho=0.2, **options)
    expected = given(prepared, np.column_stack([prepared[:, 2], SHEET["batch"] == "x"]))
    assert len(result.edges)
    np.testing.assert_allclose(result.edges["r"], at_edges(expected, result), atol=1e-11)
    assert 2 in result.dropped["index"].tolist()


def test_a_symbol_stands_for_all_its_probes_and_a_column_comes_first():
    result = gs.auto(MATRIX, covariates=["A", "g9"], rho=0.2)
    expected = given(VALUES, np.column_stack([VALUES[:, :2], SHEET["g9"]]))
    np.testing.assert_allclose(result.edges["r"], at_edges(expected, result), atol=1e-11)
    assert result.dropped["variable"].tolist() == ["g0", "g1"]


def test_in_a_cross_screen_the_gene_may_be_on_either_side():
    a, b = gs.Matrix(VALUES[:, :20], NAMES[:20]), gs.Matrix(VALUES[:, 20:], NAMES[20:])
    expected = given(VALUES, VALUES[:, 30])
    result = gs.cross(a, b, covariates="g30", rho=0.2)
    np.testing.assert_allclose(result.edges["r"], at_edges(expected[:, 20:], result), atol=1e-11)
    named = gs.cross(MATRIX, variables="g3", covariates="g30", rho=0.2)
    np.testing.assert_allclose(named.edges["r"], at_edges(expected, named), atol=1e-11)


def test_each_treatment_is_adjusted_for_its_own_values_of_the_gene():
    result = gs.persistent(MATRIX, by="batch", covariates="g2", rho=0.3)
    expected = given(VALUES[1::2], VALUES[1::2, 2])
    assert len(result.edges)
    np.testing.assert_allclose(result.edges["r_y"], at_edges(expected, result), atol=1e-11)


def test_pairs_that_only_share_a_regulator_go():
    values = np.random.default_rng(0).normal(size=(60, 60))
    values[:, 1:10] += 3 * values[:, :1]
    values[:, 20] += 3 * values[:, 21]
    assert gs.auto(gs.Matrix(values, NAMES)).n_edges == 46
    assert edge_set(gs.auto(gs.Matrix(values, NAMES), covariates="g0")) == {(20, 21)}


def test_refusals():
    with pytest.raises(gs.InputError, match=r"no such column.*'batch'.*Did you mean 'g2"):
        gs.auto(MATRIX, covariates="g2x")
    with pytest.raises(gs.InputError, match=r"'g2', which was left out \(mean"):
        gs.auto(gs.Matrix(VALUES * (np.arange(60) != 2), NAMES), covariates="g2", min_mean=0.1)
    holed = np.where((np.arange(40)[:, None] == 5) & (np.arange(60) == 2), np.nan, VALUES)
    with pytest.raises(gs.InputError, match="'g2', which has missing"):
        gs.auto(gs.Matrix(holed, NAMES), covariates="g2")
