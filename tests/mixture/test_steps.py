"""Results record their steps, and the methods text says what those steps did."""

import inspect

import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from gpuscreen import mixture, plots
from gpuscreen.io.saved import mixtures_v1
from tests import STORED

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(14, 150))
Z = RNG.normal(size=(2, 300)) + 6 * (np.arange(300) < 20)


def names(result):
    return [step.name for step in result.run.steps]


def methods(result):
    return plots.methods(result).methods


def test_a_table_records_its_steps_in_order_and_they_survive_saving(tmp_path):
    table = pd.DataFrame({"pvalue": RNG.random(300), "logFC": Z[0], "arm": ["a", "b", "b"] * 100})
    table.loc[1, ["pvalue", "logFC"]], table.loc[2, "pvalue"] = (1, 0), np.nan
    found = mixture.discover(table, where="arm=b")
    assert names(found) == [
        *("filter-rows", "drop-untested", "to-z", "choose-columns", "take-signs", "drop-missing")
    ]
    assert found.notes[:5] == [step.note for step in found.run.steps if step.note]
    gs.save(found, tmp_path / "found.zip")
    assert gs.load(tmp_path / "found.zip").run.steps == found.run.steps


def test_the_methods_text_does_not_depend_on_the_notes():
    found = mixture.discover(RNG.poisson(3, (8, 400)) * 4, groups=[0, 1] * 4)
    text = methods(found)
    found.notes.clear()
    assert methods(found) == text
    assert "log2(1 + x)" in text


def test_replicates_found_by_their_headings_are_told():
    assert "Replicates were combined" in methods(
        mixture.detect(pd.DataFrame({"z_1": Z[0], "z_2": Z[1]}))
    )


@pytest.mark.parametrize(
    ("samples", "options", "words"),
    [
        (6, {"test": "hc"}, "came from all 20 distinct labellings of the samples."),
        (14, {"permutations": 99}, "from 99 random permutations of the sample labels (seed 0)"),
        (12, {"covariates": pd.Series(list("aabbccddeeff"))}, "checked against all 64 distinct"),
    ],
)
def test_permutations_are_told_as_they_ran(samples, options, words):
    found = mixture.detect(VALUES[:samples], groups=np.arange(samples) % 2, **options)
    assert words in methods(found)


def test_no_permutation_is_claimed_where_none_ran():
    found = mixture.detect(VALUES[:6], groups=[0, 1] * 3)
    assert "permute" not in names(found)
    assert "labell" not in methods(found)


def test_stages_name_their_steps():
    found = mixture.multistage([pd.DataFrame({"z": z}) for z in Z])
    assert [step.matrix for step in found.run.steps] == ["stage 1", "stage 2"]


def test_results_of_the_first_release_get_their_steps():
    old = gs.load(STORED / "saved_mixtures_v1/discover_moderated.zip")
    assert names(old) == ["score", "moderate", "combine-nulls"]
    assert "Variances were moderated by empirical Bayes" in methods(old)
    assert "whichever was the more cautious" in methods(old)


def test_the_notes_of_a_first_release_table_become_steps():
    options = dict.fromkeys(["where", "kind", "replicate_by", "column"]) | {"transform": "auto"}
    notes = [
        "Scores are from 'P.Value', read as p.",
        "Their signs are those of 't'.",
        "1,200 of 9,000 cases have no score and are left out: 'a' and 1,199 more.",
    ]
    steps = mixtures_v1.completed({"run": {"options": options}, "notes": notes})["run"]["steps"]
    assert {step["name"]: step["details"] for step in steps} == {
        "choose-columns": {"columns": "'P.Value'"},
        "to-z": {"kind": "p"},
        "take-signs": {"column": "'t'"},
        "drop-missing": {"cases": 1200},
    }


def test_an_outcome_gene_is_found_in_any_case_unless_that_is_ambiguous():
    genes = pd.DataFrame(VALUES[:, :4], columns=["Tp53", "TP53", "MYC", "FOS"])
    assert mixture.detect(genes, outcome="myc", permutations=0).missing.tolist() == [2]
    assert mixture.detect(genes, outcome="TP53", permutations=0).missing.tolist() == [1]
    with pytest.raises(gs.InputError, match="differ only in case"):
        mixture.detect(genes, outcome="tp53")


@pytest.mark.parametrize("name", ["detect", "fit", "discover", "screen", "multistage"])
def test_help_shows_the_options(name):
    call = getattr(mixture, name)
    assert inspect.signature(call).parameters["permutations"].default == 999
    assert "covariates : text" in call.__doc__
