"""The labels of a DataFrame or an AnnData are judged as those of a file are."""

import anndata
import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs

VALUES = np.random.default_rng(0).normal(size=(40, 12))
PLAIN = [f"X{k}" for k in range(40)]


@pytest.mark.parametrize(
    ("frame", "evidence"),
    [
        (pd.DataFrame(VALUES, [f"ENSG{k:011}" for k in range(40)]), "rows named like variables"),
        (pd.DataFrame(VALUES, [f"{k}_at" for k in range(40)]), "rows named like variables"),
        (pd.DataFrame(VALUES, ["Actb", "Myc", "Vim", *PLAIN[3:]]), "rows named like variables"),
        (pd.DataFrame(VALUES, PLAIN).add_prefix("GSM1000"), "columns named like samples"),
        (pd.DataFrame(VALUES, PLAIN, ["ACGTACGTACGTAC"] * 12), "columns named like samples"),
        (pd.DataFrame(VALUES, pd.Index(PLAIN, name="gene_id")), "rows headed 'gene_id'"),
    ],
)
def test_genes_in_rows_are_refused_with_the_remedy(frame, evidence):
    with pytest.raises(gs.InputError, match=f"{evidence}.*data.T"):
        gs.auto(frame)
    assert (gs.auto(frame.T).n, gs.auto(gs.Matrix(frame.to_numpy())).n) == (12, 40)


def test_an_anndata_with_genes_as_observations_is_refused():
    obs = pd.DataFrame(index=[f"ENSG{k:011}" for k in range(40)])
    with pytest.raises(gs.InputError, match="The AnnData has rows named like variables"):
        gs.auto(anndata.AnnData(VALUES, obs=obs))


def test_samples_named_for_the_genes_that_were_knocked_out_are_samples():
    symbols = ["MYC", "JUN", "FOS", *PLAIN[3:]]
    assert gs.auto(pd.DataFrame(VALUES, symbols, symbols[:12])).n == 40


def test_integer_labels_match_samples_and_variables():
    frame = pd.DataFrame(VALUES)
    for a, b in ((frame, frame.sample(frac=1, random_state=0)), (frame[::-1], frame)):
        assert gs.cross(a, b, rho=0.99).edges["r"].tolist() == [1] * 12
    assert gs.cross(frame, frame[10:], rho=0.99).n == 30
    assert gs.cross(frame, frame.set_axis(range(1, 41)), rho=0.99).n_edges == 12

    frame[1] = frame[0] + 0.1 * frame[1]
    edges = gs.persistent([frame[:20], frame.iloc[20:, ::-1]]).edges
    assert edges[["source", "target"]].to_numpy().tolist() == [[0, 1]]


def test_covariates_follow_the_integer_labels_of_sorted_samples():
    batch = pd.Series(np.arange(40) % 2, name="batch")
    frame = pd.DataFrame(VALUES + 5 * batch.to_numpy()[:, None]).sample(frac=1, random_state=0)
    assert gs.auto(frame, covariates=batch).n_edges == 0
    assert gs.auto(frame, covariates=batch[frame.index].to_numpy()).n_edges == 0


@pytest.mark.parametrize("heading", ["specimen_ref", "generation", "mouse_genetic_line"])
def test_an_index_whose_name_only_contains_a_word_for_genes_is_accepted(heading):
    assert gs.auto(pd.DataFrame(VALUES, pd.Index(PLAIN, name=heading))).n == 40
