import json
import math
import pickle

import numpy as np
import pytest
from scipy import stats

import gpuscreen as gs
from gpuscreen import mixture, plots
from gpuscreen.figures import catalogue
from tests.support.figures import scores, study, trace, xy

Z = scores()


def edges_of(bars):
    return np.append(np.array(bars.x) - bars.width / 2, bars.x[-1] + bars.width / 2)


@pytest.mark.parametrize("call", [mixture.discover, mixture.screen])
def test_the_histogram_holds_the_scores_the_selection_and_their_local_fdr(call):
    z = 1.2 * Z
    result = call(np.append(z, np.nan))
    figure = plots.histogram(result)
    every, chosen = figure.data[:2]
    assert list(every.y) == np.histogram(z, edges_of(every))[0].tolist()
    assert list(chosen.y) == np.histogram(z[result.selected], edges_of(every))[0].tolist()
    assert sum(every.y) == len(z)
    centres, lfdr = xy(figure.data[-1])
    cases = result.cases.dropna().sort_values("z")
    within = np.abs(centres - 1) < 4
    expected = np.interp(centres, cases["z"], cases["lfdr"])
    np.testing.assert_allclose(lfdr[within], expected[within], atol=0.01)


def test_the_null_curve_is_the_nulls_share_of_the_cases():
    result = mixture.fit(1.3 * Z + 0.2, null="empirical")
    figure = plots.histogram(result)
    shares = np.diff(stats.norm.cdf(edges_of(figure.data[0]), result.null_mean, result.null_sd))
    expected = len(Z) * (1 - result.proportion) * shares
    np.testing.assert_allclose(trace(figure, "Fitted").y, expected, atol=1e-5)


def test_scores_without_signs_or_with_a_given_null_fill_their_curve():
    noise = scores(20_000, 0)
    for result in (
        mixture.detect(2 * stats.norm.sf(np.abs(noise)), kind="p", test="max"),
        mixture.detect(7 + 3 * noise, null=stats.norm(7, 3)),
    ):
        figure = plots.histogram(result)
        counts, expected = np.array(figure.data[0].y), np.array(trace(figure, "N(0, 1)").y)
        assert (np.abs(counts - expected) < 4 * np.sqrt(expected + 1)).all()


@pytest.mark.parametrize("direction", ["both", "up", "down"])
def test_higher_criticism_is_that_of_the_ordered_p_values(direction):
    z = scores(size=2) * (-1 if direction == "down" else 1)
    result = mixture.detect(z, test="hc", direction=direction)
    p = {"both": 2 * stats.norm.sf(np.abs(z)), "up": stats.norm.sf(z), "down": stats.norm.cdf(z)}
    p, n = np.sort(p[direction]), len(z)
    terms = math.sqrt(n) * (np.arange(1, n + 1) / n - p) / np.sqrt(p * (1 - p))
    ranks, drawn = xy(trace(plots.higher_criticism(result), "Against"))
    np.testing.assert_allclose(np.sinh(drawn), terms[ranks.astype(int) - 1], rtol=1e-4)
    assert np.sinh(drawn.max()) == pytest.approx(result.statistic, rel=1e-4)


def test_the_phase_diagram_marks_the_problem():
    n, known = len(Z), {"proportion": 0.03, "signal_mean": 4}
    place = [1 - math.log(60, n), 16 / (2 * math.log(n))]
    for result, tolerance in [
        (mixture.discover(Z, **known), 1e-5),
        (mixture.boundaries(n=n, signals=60, signal_mean=4), 1e-9),
        (mixture.discover(Z), 0.2),
    ]:
        marked = np.ravel(xy(trace(plots.phase_diagram(result), "This problem")))
        np.testing.assert_allclose(marked, place, rtol=tolerance)
    beta, upper = xy(trace(plots.phase_diagram(result), "Undetectable"))
    # Donoho and Jin's boundary.
    expected = np.where(beta < 0.75, np.maximum(beta - 0.5, 0), (1 - np.sqrt(1 - beta)) ** 2)
    np.testing.assert_allclose(upper, expected, atol=1e-4)


def test_the_phase_diagram_takes_the_more_cautious_null_and_promises_nothing():
    z = np.random.default_rng(0).normal(-0.4, 0.75, 2_000)
    z[:100] += 2.5
    z[:4] += 6
    result = mixture.discover(z)
    marks = [
        np.ravel(xy(trace(plots.phase_diagram(own), "This problem")))
        for own in (result, *(mixture.fit(z, null=null) for null in ("theoretical", "empirical")))
    ]
    ease = [r / beta for beta, r in marks]
    assert ease[0] == pytest.approx(min(ease[1:]))
    assert "no promise" in catalogue.draw(result, "phase-diagram").caption


@pytest.mark.parametrize("call", [mixture.detect, mixture.discover, mixture.screen])
def test_noise_is_not_placed_in_the_phase_diagram(call):
    plot = catalogue.draw(call(scores(signals=0)), "phase-diagram")
    assert "cannot be placed" in plot.caption
    assert "This problem" not in [own["name"] for own in plot.data]


def test_the_funnel_narrows_by_each_stage():
    staged = mixture.multistage([scores(seed=k) for k in range(3)], min_effect=2)
    design = mixture.design(n=51_840, signals=451, effect=1, capacity=4_000)
    for result, counts in [
        (staged, [2_000, *staged.stages["selected"]]),
        (design, [51_840, design.capacity, round(451 * design.power)]),
    ]:
        figure = plots.funnel(result)
        np.testing.assert_allclose(figure.data[0].x, np.divide(counts, counts[0]))
        for count, own in zip(counts, figure.layout.annotations, strict=True):
            assert f"<b>{count:,}</b>" in own.text


HEAVY = np.random.default_rng(0).standard_t(3, 3_000) + 9 * (np.arange(3_000) < 90)
AWKWARD = {
    "one score": lambda: mixture.discover([3.0]),
    "two scores": lambda: mixture.detect([0.0, 50.0], test="hc"),
    "huge": lambda: mixture.discover(np.append(Z, [1e11, -np.inf])),
    "mis-scaled": lambda: mixture.fit(1e6 + 1e3 * Z, null="empirical"),
    "far from the null": lambda: mixture.discover(40 + Z, kind="z"),
    "tiny": lambda: mixture.fit(1e-9 * Z, null="empirical"),
    "tied": lambda: mixture.screen(Z.round(), capacity=10),
    "p of 1": lambda: mixture.discover(np.resize([1, 1, 0.5, 1e-9], 200), kind="p"),
    "kernel": lambda: mixture.discover(Z, estimator="kernel", null="empirical"),
    "wide signals": lambda: mixture.detect(Z, proportion=0.1, signal_mean=0, signal_sd=3),
    "heavy tails": lambda: mixture.discover(HEAVY, direction="up"),
    "given t": lambda: mixture.screen(HEAVY, null_df=3, rule="distilled"),
    "labels": lambda: mixture.discover(study(), outcome="g0", permutations=99),
    "under way": lambda: mixture.multistage([Z], planned_stages=2),
    "no screen": lambda: mixture.design(n=100, signals=50, effect=5, capacity=100),
    "no strength": lambda: mixture.boundaries(beta=0.3, sigma=2),
    "no figure": lambda: mixture.limit_law(beta=0.6),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_every_figure_of_an_awkward_result_is_strict_json_with_words(name):
    result = AWKWARD[name]()
    notes = list(getattr(result, "notes", ()))
    for figure in catalogue.names(result):
        plot = catalogue.draw(result, figure)
        assert len(json.dumps(plot.to_dict(), allow_nan=False)) < 50_000
        assert " nan" not in plot.caption + plot.alt
        assert plot.to_plotly().layout.title.text
    assert list(getattr(result, "notes", ())) == notes
    assert result.headline().endswith(".")
    assert "gpuscreen" in plots.methods(result).methods
    assert "gs-headline" in result._repr_html_()


def test_a_profile_survives_saving_and_pickling(tmp_path):
    result = mixture.discover(Z)
    assert pickle.loads(pickle.dumps(result)).profile == result.profile
    assert gs.load(gs.save(result, tmp_path)).profile == result.profile
