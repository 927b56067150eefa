"""Choosing samples gives what screening just those samples does, in every call."""

from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpuscreen as gs
from gpuscreen.preprocess.conditions import rows_matching

N = 48
RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(N, 60))
VALUES[:, 1] = VALUES[:, 0] + 0.1 * RNG.normal(size=N)
SAMPLES = [f"S{k}" for k in range(N)]
SHEET = pd.DataFrame(
    {
        "lineage": np.where(np.arange(N) % 4, "B", "T"),
        "arm": np.repeat(["x", "y", "z"], N // 3),
        "age": [f"{20 + k},5" if k != 5 else "NA" for k in range(N)],
    },
    SAMPLES,
)
MATRIX = gs.Matrix(VALUES, [f"G{k}" for k in range(60)], SAMPLES, SHEET)
CHOICE = {"where": ["Lineage = b", "age>22"], "skip_samples": ["s9", "S4?"]}
CHOSEN = [k for k in range(2, 40) if k % 4 and k not in (5, 9)]


def with_column(values):
    return replace(MATRIX, sample_info=pd.DataFrame({"group": values}, SAMPLES))


@pytest.mark.parametrize(
    "call",
    [
        lambda m, **o: gs.auto(m, rho=0.3, **o).edges,
        lambda m, **o: gs.auto(m, rho=0.3, covariates="arm", **o).edges,
        lambda m, **o: gs.cross(m, variables="G0", rho=0.1, **o).edges,
        lambda m, **o: gs.cross(gs.Matrix(m.values[:, :3]), m, rho=0.3, **o).edges,
        lambda m, **o: gs.cross(m, m.take_samples(range(m.n)[::-1]), rho=0.3, **o).edges,
        lambda m, **o: gs.persistent(m, by="arm", compare=["y", "x"], rho=0.3, **o).edges,
        lambda m, **o: gs.mixture.discover(m, groups="arm", compare=["X", "y"], **o).cases,
        lambda m, **o: gs.mixture.detect(m, outcome="G0", **o).cases,
        lambda m, **o: pd.DataFrame(gs.uscores(m, **o)),
    ],
)
def test_chosen_samples_give_the_result_of_those_samples(call):
    expected = call(MATRIX.take_samples(CHOSEN))
    assert len(expected) > 5
    pd.testing.assert_frame_equal(call(MATRIX, **CHOICE), expected)


def test_the_choice_is_reported_and_the_scatter_repeats_it():
    result = gs.auto(MATRIX, **CHOICE)
    assert result.n == len(CHOSEN)
    assert "9 of the samples were skipped: 'S9', 'S40', 'S41' and 6 more." in result.notes
    assert "Only the samples with Lineage = b and age>22" in gs.plots.methods(result).methods
    drawn = gs.plots.scatter(result, MATRIX).data[1].hovertext
    assert sorted(drawn) == sorted(SAMPLES[k] for k in CHOSEN)
    assert gs.estimate("auto", MATRIX, **CHOICE).edges == result.n_edges == 1


def test_unnamed_and_sparse_samples_are_skipped_by_position(monkeypatch):
    monkeypatch.setattr("gpuscreen.runtime.storage.DENSE_UP_TO", 0)
    result = gs.auto(sparse.csr_array(VALUES), skip_samples=[0, 47], rho=0.9)
    assert result.edges["r"].item() == pytest.approx(np.corrcoef(VALUES[1:47, :2].T)[0, 1])


def test_a_value_or_a_name_need_occur_in_only_one_treatment():
    halves = [MATRIX.take_samples(range(16)), MATRIX.take_samples(range(16, N))]
    result = gs.persistent(halves, where=["arm=x", "y"], skip_samples="S20")
    assert result.n == [16, 15]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"skip_samples": "S470"}, "'S470' is not among the samples. Did you mean 'S47'"),
        ({"skip_samples": "QC*"}, r"'QC\*' is not among the samples"),
        ({"where": "linage=B"}, "Did you mean 'lineage'"),
        ({"where": "lineage=NK"}, "No row has 'lineage=NK'. Choose from 'T', 'B'"),
        ({"where": "lineage"}, "is not a condition"),
        ({"where": "lineage>3"}, "needs numbers on both sides"),
        ({"where": "age>66"}, "leave 2 of the 48 samples"),
        ({"compare": ["x", "w"], "by": "arm"}, "compare names 'w'.*Choose from 'x', 'y', 'z'"),
        ({"compare": ["x", "y"]}, "Name that column in by"),
        ({"compare": "x", "by": "arm"}, "compare names 1"),
    ],
)
def test_a_mistaken_choice_is_named(options, message):
    with pytest.raises(gs.InputError, match=message):
        (gs.persistent if "compare" in options else gs.auto)(MATRIX, **options)


@pytest.mark.parametrize(
    ("conditions", "rows"),
    [
        (["dose=1"], [0]),
        (["dose=1.0", "dose=2.5"], [0, 1]),
        (["dose>=2.5"], [1, 3]),
        (["dose>1", "dose<10"], [1]),
        (["dose!=1"], [1, 3]),
        (["dose="], [2]),
        (["allele=Aa"], [1, 3]),
        (["allele!=AA", "aa"], [1, 3]),
        (["allele=Aa", "dose<=2.5"], [1]),
    ],
)
@pytest.mark.parametrize("dose", [[1, 2.5, np.nan, 10], ["1", "2.5", "", "10"]])
def test_conditions(conditions, rows, dose):
    table = pd.DataFrame({"dose": dose, "allele": ["AA", "Aa", "aa", "Aa"]})
    assert np.flatnonzero(rows_matching(table, conditions)).tolist() == rows


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_groups_that_differ_in_case_or_spacing_are_one(dtype):
    clean = np.repeat(["B cell", "T cell"], N // 2).astype(object)
    typed = clean.copy()
    typed[[0, 1, -1]] = "b cell", "Bcell", " T  cell"
    typed, clean = with_column(pd.array(typed, dtype)), with_column(clean)
    result = gs.persistent(typed, by="group", compare=["tcell", "B CELL"])
    assert (result.treatments, result.n) == (["T cell", "B cell"], [24, 24])
    assert any("'b cell' for 'B cell'" in note for note in result.notes)
    for call in (
        lambda m: gs.auto(m, covariates="group").edges,
        lambda m: gs.mixture.discover(m, groups="group").cases,
    ):
        pd.testing.assert_frame_equal(call(typed), call(clean))


@pytest.mark.parametrize(
    "groups",
    [["AA", "Aa", "aa"], ["AA", "Aa", "aa", "unknown"], ["AaBb", "aabb", "Vrn/vrn", "vrn/vrn"]],
)
def test_genotypes_stay_apart(groups):
    matrix = with_column(np.repeat(groups, N // len(groups)))
    assert gs.persistent(matrix, by="group").treatments == groups
    assert gs.persistent(matrix, by="group", compare=groups[1::-1]).treatments == groups[1::-1]


def test_a_treatment_that_is_too_small_is_named():
    matrix = with_column(["a"] * 23 + ["b"] * 22 + ["c"] * 3)
    result = gs.persistent(matrix, by="group")
    assert "samples in treatment 'c'" in result.headline()
    assert any("'c' has 3" in note and "compare" in note for note in result.notes)
    found = gs.persistent(matrix, by="group", compare=["a", "b"]).discoveries["variable"]
    assert sorted(found) == ["G0", "G1"]


def test_two_matrices_match_names_that_r_has_changed():
    dotted = gs.Matrix(VALUES[:, :1], samples=[f"X{k}.a" for k in range(N)])
    spaced = gs.Matrix(VALUES[::-1, 1:], samples=[f"{k} a" for k in range(N)][::-1])
    result = gs.cross(dotted, spaced, skip_samples="0 a")
    assert result.edges["r"].item() == pytest.approx(np.corrcoef(VALUES[1:, :2].T)[0, 1])
    assert any("without regard to letter case" in note for note in result.notes)


def test_missing_values_are_not_called_ties():
    values = VALUES.copy()
    values[5:, 10] = np.nan
    (reason,) = gs.auto(values).dropped["reason"]
    assert reason.startswith("too many missing values")


def test_a_layer_of_an_anndata_in_memory():
    data = anndata.AnnData(np.ones_like(VALUES), obs=SHEET, layers={"logs": VALUES})
    for call in (
        lambda m, **o: gs.auto(m, where="arm!=z", **o).edges["r"],
        lambda m, **o: gs.persistent(m, by="arm", **o).edges["r"],
        lambda m, **o: gs.mixture.detect(m, groups="lineage", **o).cases["z"],
    ):
        expected = call(MATRIX)
        assert len(expected)
        pd.testing.assert_series_equal(call(data, layer="logs"), expected)
