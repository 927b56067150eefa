"""`estimate` predicts the scans and edges of a screen from a few of its variables."""

import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from gpuscreen.correlation import estimate
from tests.support.screen_cases import THEORY


def test_an_estimate_knows_the_scans_and_about_the_edges(monkeypatch):
    monkeypatch.setattr(estimate, "PROBE_WORK", {"cpu": 5e7, "gpu": 5e7})
    random = np.random.default_rng(0)
    values = random.standard_normal((40, 6_000)) + 1.5 * random.standard_normal((40, 1))
    for kind, data, options in [
        ("auto", [values], {}),
        ("auto", [values], {"fdr": 0.01, "most_variable": 3_000}),
        ("cross", [values], {"variables": list(range(50))}),
        ("cross", [values[:, :3_000], values[:, 3_000:]], {"rho": 0.7}),
    ]:
        guess = gs.estimate(kind, *data, max_edges=0, **options)
        actual = getattr(gs, kind)(*data, max_edges=0, **options)
        assert guess.edges == pytest.approx(actual.n_edges, rel=0.25)
        assert (guess.scans, guess.scratch_bytes) == (1, 0)
    assert gs.estimate("persistent", [values[:20], values[20:]]).scans == 2
    assert "1 pass over all pairs" in guess.summary()


def test_with_many_samples_an_estimate_calibrates_on_fewer(monkeypatch):
    monkeypatch.setattr(estimate, "MOST_SAMPLES_CALIBRATED", 100)
    values, seen, calibrate = (
        np.random.default_rng(0).lognormal(size=(500, 60)),
        [],
        estimate.calibrate,
    )
    monkeypatch.setattr(
        estimate, "calibrate", lambda *args: (seen.append(args[0].sides[0].n), calibrate(*args))[1]
    )
    assert gs.estimate("auto", values, covariates=np.arange(500) % 2 == 0).scans == 1
    assert seen == [100]


@pytest.fixture
def narrow_probe(monkeypatch):
    monkeypatch.setattr(estimate, "PROBE_WORK", {"cpu": 1, "gpu": 1})


@pytest.mark.parametrize(
    "options",
    [{"rho": 0.2, "min_abs_r": 0.4}, {"rho": 0.3, "hub_degree": 50}, {"top": 10**6}],
    ids=str,
)
def test_an_estimate_counts_the_edges_that_the_options_leave(options, narrow_probe):
    values = np.random.default_rng(0).standard_normal((30, 1_000))
    options = THEORY | options | {"max_edges": 0}
    edges = gs.auto(values, **options).n_edges
    assert gs.estimate("auto", values, **options).edges == pytest.approx(edges, rel=0.25)


@pytest.mark.parametrize(
    "options",
    [{"transform": "log-normalise"}, {"min_mean": 1}, {"most_variable": 40, "remove_pcs": 3}],
    ids=str,
)
def test_an_estimate_is_not_refused_for_the_few_variables_of_its_probe(options, narrow_probe):
    means = np.append(np.full(4, 3.0), np.full(3_000, 0.01))
    values = np.random.default_rng(0).poisson(means, (100, len(means)))
    assert gs.auto(values, **THEORY, **options).p >= 4
    assert gs.estimate("auto", values, **THEORY, **options).scans == 1


def test_an_estimate_finds_the_few_variables_that_treatments_share(narrow_probe):
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((40, 3_000))).add_prefix("g")
    treatments, options = [frame[:20], frame.iloc[20:, :5]], THEORY | {"rho": 0}
    assert gs.estimate("persistent", treatments, **options).edges == pytest.approx(10, abs=8)


def test_an_estimate_refuses_what_the_screen_would():
    with pytest.raises(gs.InputError, match="needs at least"):
        gs.estimate("auto", np.broadcast_to(1.0, (20, 5_000_000)), memory_limit="500MB")
    with pytest.raises(gs.InputError, match="at least 3 samples"):
        gs.estimate("auto", np.zeros((0, 500)))
    with pytest.raises(gs.InputError, match="Give one of 'auto'"):
        gs.estimate("all", np.eye(5))
