"""Counts are recognised at any width, and depth does not make them correlate."""

import numpy as np
import pytest
from scipy import sparse, stats

import gpuscreen as gs
from gpuscreen.preprocess.counts import are_counts
from gpuscreen.preprocess.counts.depths import fitted_depths
from gpuscreen.runtime import storage
from studies import artefacts
from studies.null_data import negative_binomial, unequal_depths
from tests.support.brute_force import at_edges, correlations, edge_set


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def taxa(rng, n, p, level=5.0):
    return artefacts.counts(level, 1, 0.3, 0.7)(rng, rng.normal(size=(n, p)))


def transform_of(values, **options):
    return gs.auto(values, calibration="theory", max_edges=0, **options).run.options["transform"]


def test_deep_counts_are_scaled_and_logged_and_the_result_says_so_first(rng):
    counts = unequal_depths(rng, 40, 1_200)
    seen = counts[:, counts.min(axis=0) > 0]
    factors = np.exp(np.median(np.log(seen / stats.gmean(seen)), axis=1))
    scaled = counts / (factors / stats.gmean(factors))[:, None]
    result = gs.auto(gs.Matrix(counts, notes=["From the reader."]), rho=0.5)
    assert "raw sequencing counts" in result.notes[0]
    assert result.run.options["transform"] == "log-normalise"
    assert np.array_equal(result.dropped["index"], np.flatnonzero(scaled.mean(axis=0) < 5))
    assert np.allclose(result.edges["r"], at_edges(correlations(np.log1p(scaled)), result))
    assert gs.auto(counts, rho=0.5, transform="none").n_edges > 5 * result.n_edges > 0


@pytest.mark.parametrize("p", [20, 60, 300, 999, 1_000])
def test_no_number_of_genes_is_screened_raw(rng, p):
    counts = taxa(rng, 40, p)
    assert gs.auto(counts, alpha=0.01).n_edges == 0
    assert gs.auto(counts, transform="none", calibration="theory").n_edges > p * (p - 1) / 4


def test_low_counts_become_the_pearson_residuals_of_the_textbook(rng):
    cells = artefacts.single_cells(rng, 300, 1_000)
    result = gs.auto(cells, rho=0.2)
    assert result.run.options["transform"] == "residuals"
    assert np.array_equal(result.dropped["index"], np.flatnonzero((cells > 0).sum(axis=0) < 10))
    assert "Pearson residuals" in gs.plots.methods(result).methods

    cells[0, ~cells.any(axis=0)] = 1
    expected = np.outer(cells.sum(axis=1), cells.sum(axis=0)) / cells.sum()
    excess = ((cells - expected) ** 2 - expected).sum(axis=0) / (expected**2).sum(axis=0)
    residuals = (cells - expected) / np.sqrt(expected + excess.clip(0) * expected**2)
    differences = result.edges["r"] - at_edges(correlations(residuals.clip(-4, 4)), result)
    assert result.n_edges > 100
    assert np.abs(differences).mean() < 0.02


def test_single_cells_keep_their_information(rng):
    true, false = artefacts.true_and_false(gs.auto(artefacts.single_cells(rng)), 100)
    assert true >= 80
    assert false <= 1


@pytest.mark.parametrize(
    ("name", "n"), [("cells", 20), ("taxa", 60), ("bulk", 80), ("panel", 2_000)]
)
def test_depth_makes_no_false_pair(name, n):
    errors, power = artefacts.measure(name, n, runs=30, alpha=0.1)
    assert errors <= 0.27
    assert power > 0 or n == 20


def test_two_matrices_at_the_same_depths_stay_independent():
    assert artefacts.cross_error(60, runs=30) <= 0.14


def test_fitted_depths_are_as_near_the_truth_as_they_claim(rng):
    depths, spreads = rng.lognormal(0, 0.7, 2_000), rng.uniform(0.1, 0.6, 30)
    noise = rng.gamma(spreads**-2, spreads**2, (2_000, 30))
    fitted = fitted_depths(rng.poisson(depths[:, None] * rng.lognormal(3, 2, 30) * noise))
    errors = np.log(fitted.factors / depths)
    assert np.std((errors - errors.mean()) / fitted.errors) == pytest.approx(1, abs=0.1)


def test_sparse_counts_give_what_dense_ones_do(rng, monkeypatch):
    cells = artefacts.single_cells(rng, 400, 300)
    cells[5] = 0
    dense = gs.auto(cells)
    monkeypatch.setattr(storage, "DENSE_UP_TO", 0)
    assert edge_set(gs.auto(sparse.csr_array(cells))) == edge_set(dense) != set()
    assert any("without any counts add nothing to the correlations: 5." in n for n in dense.notes)


def test_the_most_variable_genes_of_low_counts_are_the_overdispersed_ones(rng):
    noise = np.where(np.arange(200) < 20, rng.gamma(1, 1, (500, 200)), 1)
    cells = rng.poisson(rng.lognormal(0, 0.7, (500, 1)) * rng.uniform(1, 3, 200) * noise)
    assert gs.auto(cells, most_variable=20).dropped["index"].tolist() == [*range(20, 200)]


def test_what_is_not_counts_is_left_alone(rng):
    depths = 3 ** rng.uniform(0, 1, (20, 1))
    intensities = taxa(rng, 20, 1_200, level=9)
    for values in (
        negative_binomial(rng, 20, 2_000),
        np.log1p(unequal_depths(rng, 20, 2_000)),
        rng.binomial(2, depths / 4, (20, 2_000)),
        unequal_depths(rng, 20, 2_000) - 5,
        np.where(rng.random(intensities.shape) < 0.2, np.nan, intensities),
        np.where(rng.random(intensities.shape) < 0.2, 0, intensities * 1_000),
        rng.integers(18, 90, (20, 8)),
    ):
        assert transform_of(values) == "none"


def test_a_10x_file_is_always_counts(rng):
    cells = rng.poisson(rng.lognormal(-2, 0.7, (400, 1)), (400, 8)).clip(max=2)
    assert are_counts(cells) == "no"
    assert transform_of(gs.Matrix(cells, format="10x HDF5")) == "residuals"


def test_a_screen_stops_where_depth_would_drive_values_that_may_be_counts(rng):
    blank_zeros = np.where((low := taxa(rng, 40, 100, level=1)) > 0, low, np.nan)
    for values in (taxa(rng, 40, 10, level=3), taxa(rng, 40, 100, level=9), blank_zeros):
        with pytest.raises(gs.InputError, match=r"-fold between samples.*--transform.*'counts'"):
            gs.auto(values)
        assert gs.auto(values, transform="counts", alpha=0.01).n_edges == 0


@pytest.mark.parametrize(("top", "p"), [(100, 25), (10, 30), (100, 2_000)])
def test_marks_with_a_common_factor_are_not_normalised_away(rng, top, p):
    scores = 0.6 + 0.12 * rng.normal(size=(300, 1)) + 0.08 * rng.normal(size=(300, p))
    marks = np.rint(top * scores.clip(0, 1))
    with pytest.raises(gs.InputError, match="cannot be told whether they are counts"):
        gs.auto(marks)
    assert gs.auto(marks, transform="none", max_edges=0).n_edges == p * (p - 1) // 2


def test_counts_that_are_all_zero_are_refused_as_constant():
    with pytest.raises(gs.InputError, match="30 constant"):
        gs.auto(np.zeros((10, 30)), transform="counts")


def test_counts_are_normalised_in_every_treatment_or_in_none(rng):
    treatments = [negative_binomial(rng, 20, 1_200), unequal_depths(rng, 20, 1_200)]
    result = gs.persistent(treatments, calibration="theory")
    assert result.run.options["transform"] == "log-normalise"
    assert result.notes[0].startswith("In treatment '1' and treatment '2': The values look like")
    assert sum("raw sequencing" in note for note in result.notes) == 1
