"""A summary gives one threshold and one error rate, and says what to do next."""

import numpy as np
import pytest

import gpuscreen as gs
from tests.support.brute_force import modular

VALUES = np.exp(modular(np.random.default_rng(0), 60, 900, strength=6, modules=1) / 12)


def parts(result):
    return dict(line.split(": ", 1) for line in result.summary().splitlines()[:-1])


def test_a_dense_screen_points_to_modules():
    result = gs.auto(gs.Matrix(VALUES, source="liver.tsv"), transform="log2")
    said = parts(result)
    assert said["Correlation screen of liver.tsv"] == "900 variables, 60 samples."
    assert f"in {result.n_edges:,} pairs" in said["Found"]
    assert said["To quote"].endswith("at a familywise error rate of 5%.")
    assert said["To quote"].count("0.") == 1
    assert said["Data"].startswith("log2 taken.")
    assert "gs.modules" in said["Next"]
    assert not [note for note in result.notes if "outliers" not in note]
    theory = said["Hero and Rajaratnam's theory, for independent Gaussian variables"]
    assert f"critical threshold {result.rho_c:.4f}" in theory


def test_the_poisson_rate_is_that_of_the_threshold_quoted():
    result = gs.auto(VALUES**4)
    table = result.thresholds.sort_values("rho")
    typical = np.median(np.repeat(table["rho"], table["pairs"]))
    at_typical = gs.auto(VALUES, rho=typical, calibration="theory").poisson.rate
    assert result.poisson.rate > result.poisson.rate_at_typical == pytest.approx(at_typical)
    assert f"{at_typical:.3g}, at that threshold" in result.summary()


def test_finding_nothing_has_a_next_step_too():
    said = parts(gs.auto(np.random.default_rng(0).normal(size=(30, 200))))
    assert said["Found"].startswith("no variable")
    assert "fdr" in said["Next"]


def test_neighbours_alone_say_how_many_are_significant():
    result = gs.auto(VALUES, neighbours=3)
    count = gs.auto(VALUES, neighbours=3, alpha=0.05).n_edges
    assert 0 < count < result.n_edges
    assert f"{count:,} of them are significant" in result.headline()


def test_two_matrices_are_named_by_their_files():
    names = [f"s{k}" for k in range(60)]
    a = gs.Matrix(VALUES[:, :9], samples=names, source="mrna.tsv")
    b = gs.Matrix(VALUES[2:, 9:], samples=names[2:], source="protein.csv")
    result = gs.cross(a, b, transform=["none", "log2"])
    assert "of mrna.tsv and protein.csv:" in result.summary()
    assert "2 only in mrna.tsv and 0 only in protein.csv" in result.notes[0]
    assert [step.matrix for step in result.run.steps if step.name == "log2"] == ["protein.csv"]


def test_treatments_of_unequal_size_are_not_given_one_threshold():
    result = gs.persistent([VALUES[:45, :200], VALUES[45:, :200]], calibration="theory")
    low, high = np.floor(100 * result.thresholds["rho"]) / 100
    assert f"from {low:g} to {high:g}, by treatment" in result.headline()
