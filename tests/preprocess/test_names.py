"""A variable is found by its name in the same way everywhere."""

import numpy as np
import pytest

import gpuscreen as gs

NAMES = ["Tp53", "TP53", "MYC", "EGFR", "KRAS"]
MATRIX = gs.Matrix(np.random.default_rng(0).normal(size=(20, 5)), NAMES)


def by_cross(name):
    return gs.cross(MATRIX, variables=name, rho=0).edges["source"].unique().item()


def by_network(name):
    figure = gs.plots.network(gs.auto(MATRIX, rho=0), name)
    (centre,) = (known for known in NAMES if known in figure.layout.title.text)
    return centre


def by_outcome(name):
    cases = gs.mixture.discover(MATRIX, outcome=name, permutations=0).cases
    (itself,) = set(NAMES) - set(cases["id"][cases["z"].notna()])
    return itself


@pytest.mark.parametrize("find", [by_cross, by_network, by_outcome])
def test_case_is_ignored_unless_it_tells_two_names_apart(find):
    assert [find(name) for name in ("myc", "Tp53", "TP53")] == ["MYC", "Tp53", "TP53"]
    with pytest.raises(gs.InputError, match="'tp53' could be any of 'TP53', 'Tp53'"):
        find("tp53")
