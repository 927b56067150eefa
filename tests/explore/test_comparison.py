"""Comparing two results, against Python's sets."""

import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from tests.support.screen_cases import gaussian

NAMES = [f"g{k}" for k in range(120)]


def counts(a, b):
    return len(a & b), len(a - b), len(b - a)


def numbers(overlap):
    return overlap.both, overlap.first_only, overlap.second_only


def pairs(result):
    return set(map(frozenset, result.edges[["source", "target"]].to_numpy()))


@pytest.mark.parametrize("seed", range(3))
def test_two_studies_are_matched_by_name_in_any_order(seed):
    random = np.random.default_rng(seed)
    order = random.permutation(120)[:100]
    first = gs.auto(pd.DataFrame(gaussian(random), columns=NAMES), rho=0.6)
    second = gs.auto(pd.DataFrame(gaussian(random), columns=NAMES).iloc[:, order], rho=0.6)
    compared = gs.compare(first, second)
    a, b = (set(each.discoveries["variable"]) for each in (first, second))
    assert numbers(compared.variable_overlap) == counts(a, b)
    assert numbers(compared.edge_overlap) == counts(pairs(first), pairs(second))
    table = compared.variables.set_index("variable")
    assert table.groupby("found_in").groups.keys() == {"both", "first", "second"}
    assert set(table.index[table["found_in"] == "second"]) == b - a
    degrees = second.discoveries.set_index("variable")["degree"]
    assert table["degree_second"].dropna().to_dict() == degrees.to_dict()
    assert f"{len(a & b)} in both" in compared.summary()


def test_repeated_names_are_told_apart_by_position():
    matrix = gs.Matrix(gaussian(np.random.default_rng(0)), [f"g{k % 7}" for k in range(120)])
    few, many = gs.auto(matrix, top=5), gs.auto(matrix, top=15, max_edges=12)
    compared = gs.compare(few, many)
    assert numbers(compared.variable_overlap) == (10, 0, 20)
    assert numbers(compared.edge_overlap) == (5, 0, 7)
    assert "strongest that were kept" in compared.summary()


def test_hits_can_be_compared_with_a_screen_and_a_test_cannot():
    random = np.random.default_rng(0)
    z = pd.Series(random.normal(size=120) + 8 * (np.arange(120) < 30), NAMES)
    hits, screen = gs.mixture.discover(z), gs.auto(pd.DataFrame(gaussian(random), columns=NAMES))
    compared = gs.compare(hits, screen)
    expected = counts(set(hits.selected_ids), set(screen.discoveries["variable"]))
    assert numbers(compared.variable_overlap) == expected
    assert compared.edge_overlap is None
    nothing = gs.auto(pd.DataFrame(random.normal(size=(20, 120)), columns=NAMES), rho=0.99)
    assert numbers(gs.compare(nothing, nothing).edge_overlap) == (0, 0, 0)
    with pytest.raises(gs.InputError, match="nothing to compare"):
        gs.compare(hits, gs.mixture.detect(z))


def test_each_module_is_matched_with_the_one_most_like_it():
    random = np.random.default_rng(3)

    def modules(*blocks):
        values = random.normal(size=(60, 120))
        for block in blocks:
            values[:, block] += 2 * random.normal(size=(60, 1))
        return gs.modules(pd.DataFrame(values, columns=NAMES))

    first = modules(slice(0, 40), slice(40, 70), slice(95, 120))
    matched = gs.compare(first, modules(slice(0, 30), slice(35, 75))).modules
    assert matched.to_numpy().tolist() == [
        [1, 40, 2, 30, 30 / 40],
        [2, 30, 1, 30, 30 / 40],
        [3, 25, 0, 0, 0],
    ]
