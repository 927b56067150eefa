"""Error rates and power where variables are really related, or samples are not alike.

These are seeded slices of studies/decoys.py and studies/artefacts.py.
"""

import numpy as np
import pytest

import gpuscreen as gs
from gpuscreen.correlation.nulls import spread
from studies import artefacts, decoys
from tests.support.brute_force import edge_set, modular


@pytest.fixture(scope="module", params=["simulated", "leukaemia"])
def related(request):
    if request.param == "simulated":
        return np.exp(modular(np.random.default_rng(0), 128, 2_000, strength=3, modules=2) / 6)
    return gs.read(request.getfixturevalue("shared") / "data/matrices/all_leukaemia.tsv.gz").values


@pytest.mark.parametrize("screen", decoys.SCREENS)
def test_decoys_are_seldom_reported_and_real_variables_are(related, screen):
    outcome = decoys.measure(related, screen, variables=600, runs=25)
    assert outcome.any_decoy <= 0.16
    assert outcome.real_variables > (3 if screen == "persistent-4" else 15)


@pytest.mark.parametrize("screen", ["hubs", "persistent-2"])
def test_the_paper_s_lowered_thresholds_report_decoys(related, screen):
    assert decoys.measure(related, screen, 600, runs=6, calibration="theory").any_decoy > 0.5


@pytest.mark.parametrize("screen", ["auto", "hubs", "persistent-2", "persistent-4"])
def test_the_false_discovery_rate_holds_among_decoys(related, screen):
    outcome = decoys.measure(related, screen, variables=400, runs=8, fdr=0.05)
    assert outcome.false_share_of_pairs <= 0.06
    assert outcome.false_share_of_variables <= 0.06 or "persistent" not in screen
    assert outcome.real_variables > 20


@pytest.mark.parametrize("n", [20, 128, 500])
@pytest.mark.parametrize("name", ["unequal spread", "block gaps", "batch gaps"])
def test_samples_that_are_not_alike_seldom_give_a_false_pair(name, n):
    errors, power = artefacts.measure(name, n, runs=20)
    assert errors <= 0.2
    assert power > 0.25


def test_unequal_spread_is_named_and_would_fool_the_closed_form():
    rng = np.random.default_rng(0)
    spreads = 1 + np.arange(100) % 2
    values = rng.normal(size=(100, 2_000)) * spreads[:, None]
    result = gs.auto(values)
    assert result.n_edges == 0 < gs.auto(values, calibration="theory").n_edges
    assert result.effective_samples == [pytest.approx(100 * 2.5**2 / 8.5, rel=0.03)]
    assert "the thresholds count them as 7" in result.summary()
    assert "unequal variances" in gs.plots.methods(result).methods
    assert gs.auto(rng.normal(size=(100, 2_000))).effective_samples is None


@pytest.mark.parametrize("spreads", [np.geomspace(0.6, 1.7, 60), np.append(3, np.ones(59))])
def test_widened_thresholds_have_at_most_the_tail_that_was_asked_for(spreads):
    rng, r = np.random.default_rng(0), np.array([0.35, 0.45])
    plain, spread_out = (
        np.abs(np.corrcoef((rng.normal(size=(60, 1_200)) * own).T)[np.triu_indices(1_200, 1)])
        for own in (1, spreads[:, None])
    )
    for rho, wider in zip(r, spread.widened(r, spreads**2), strict=True):
        assert 0.2 < np.mean(spread_out > wider) / np.mean(plain > rho) < 1.2


@pytest.mark.parametrize("options", [{}, {"calibration": "permutation", "permutations": 99}])
def test_genes_missing_in_the_same_samples(options):
    values = np.random.default_rng(0).normal(20, 1, (30, 500))
    values[10:, :100] = np.nan
    assert gs.auto(values, **options).n_edges == 0
    values[:, 1] = values[:, 0] + 0.02 * values[:, 1]
    result = gs.auto(values, **options)
    assert edge_set(result) == {(0, 1)}
    assert result.rho > 0.7


def skewed(rng, n):
    return np.exp(modular(rng, n, 400, strength=4) * np.linspace(0.05, 0.5, 400))


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (lambda rng: skewed(rng, 38), {}),
        (lambda rng: skewed(rng, 38), {"fdr": 0.05, "method": "spearman"}),
        (lambda rng: skewed(rng, 38), {"covariates": np.arange(38) % 2}),
        (lambda rng: skewed(rng, 38), {"calibration": "permutation", "permutations": 39}),
        (lambda rng: skewed(rng, 11), {"permutations": 39, "alpha": 0.3}),
        (lambda rng: np.where(rng.random((38, 400)) < 0.1, np.nan, skewed(rng, 38)), {}),
        (lambda rng: modular(rng, 20, 400, strength=9).clip(-1, 1).round(), {"most_variable": 99}),
        (lambda rng: artefacts.single_cells(rng, 600, 400), {}),
    ],
)
def test_the_order_of_the_genes_changes_nothing(data, options):
    rng = np.random.default_rng(0)
    values, order = data(rng), rng.permutation(400)
    given, sorted_ = gs.auto(values, **options), gs.auto(values[:, order], **options)
    assert {tuple(sorted(order[[i, j]])) for i, j in edge_set(sorted_)} == edge_set(given) != set()
    assert np.allclose(sorted_.thresholds["rho"], given.thresholds["rho"], rtol=0, atol=1e-6)


@pytest.mark.parametrize("matrix_file", ["simulated", "golub"], indirect=True)
def test_sorting_the_genes_by_name_changes_no_edge(matrix_file):
    matrix = gs.read(matrix_file)
    order = np.argsort(matrix.variables)
    edges = edge_set(gs.auto(matrix.values[:, order]))
    assert {tuple(sorted(order[[i, j]])) for i, j in edges} == edge_set(gs.auto(matrix)) != set()


@pytest.mark.parametrize("factor", [np.arange(200) < 8, np.geomspace(0.01, 9, 200)])
def test_a_skewed_common_factor_is_not_taken_for_unequal_spread(factor):
    rng = np.random.default_rng(0)
    result = gs.auto(rng.normal(size=(200, 100)) + 1.5 * (factor / factor.std())[:, None])
    assert (result.n_edges, result.effective_samples) == (4_950, None)


def test_unequal_spread_is_allowed_for_in_a_small_panel():
    rng = np.random.default_rng(0)
    panels = rng.normal(size=(40, 100, 15)) * rng.lognormal(0, 0.35, (40, 100, 1))
    assert sum(gs.auto(own).n_edges > 0 for own in panels) <= 5
