import doctest
import inspect
import json
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import gpuscreen as gs
from gpuscreen import plots
from gpuscreen.figures import catalogue
from tests.support.figures import clicks, study, trace, xy

M = study()
R = np.corrcoef(M.values.T) - np.eye(M.p)
THEORY = {"calibration": "theory"}


def tail(rho, n):
    return stats.beta.cdf(1 - rho**2, (n - 2) / 2, 0.5)


@pytest.mark.parametrize("curve", [False, True])
@pytest.mark.parametrize("degree", [1, 3])
def test_the_phase_transition_counts_what_a_screen_at_each_threshold_would(curve, degree):
    result = gs.auto(M, curve=curve, hub_degree=degree, **THEORY)
    figure = plots.phase_transition(result)
    rho, observed = xy(trace(figure, "Observed"))
    expected = [((np.abs(R) > at + 1e-12).sum(axis=1) >= degree).sum() for at in rho]
    np.testing.assert_array_equal(observed.round(), expected)
    assert (rho.min() < result.rho - 0.01) == curve
    rho, predicted = xy(trace(figure, "Predicted"))
    chance = stats.binom.sf(degree - 1, M.p - 1, tail(rho, M.n))
    np.testing.assert_allclose(predicted, M.p * chance, rtol=1e-6, atol=1e-12)
    assert trace(figure, "Threshold").x[0] == result.rho
    assert trace(figure, "Critical").x[0] == result.rho_c


def test_the_prediction_allows_for_covariates_and_for_one_side():
    result = gs.auto(M, covariates=["batch", "age"], sign="positive", **THEORY)
    rho, predicted = xy(trace(plots.phase_transition(result), "Predicted"))
    chance = stats.binom.sf(0, M.p - 1, tail(rho, M.n - 2) / 2)
    np.testing.assert_allclose(predicted, M.p * chance, rtol=1e-6, atol=1e-12)


def test_treatments_of_unequal_size_move_together_at_one_tail():
    treatments = [M, study(n=25, seed=1)]
    rho, observed = xy(trace(plots.phase_transition(gs.persistent(treatments, **THEORY)), "Obs"))
    best = [np.abs(np.corrcoef(each.values.T) - np.eye(M.p)).max(axis=1) for each in treatments]
    weakest = np.maximum(tail(best[0], 40), tail(best[1], 25))
    fewest, most = ((weakest < tail(rho + e, 40)[:, None]).sum(axis=1) for e in (1e-4, -1e-4))
    assert observed[0] == 8
    assert ((fewest <= observed.round()) & (observed.round() <= most)).all()


def test_few_variables_give_the_histogram_of_all_their_pairs():
    result = gs.auto(M, **THEORY)
    (kept,) = result.background
    pairs = R[np.triu_indices(M.p, 1)]
    counts = np.histogram(pairs, 80, (-kept.reach, kept.reach))[0]
    assert (kept.pairs, kept.counts) == (len(pairs), counts.tolist())
    figure = plots.correlations(result)
    assert sum(trace(figure, "Observed").y) == counts.sum()
    centres, expected = xy(trace(figure, "Chance"))
    half, null = (centres[1] - centres[0]) / 2, stats.beta(M.n / 2 - 1, M.n / 2 - 1, -1, 2)
    shares = null.cdf(centres + half) - null.cdf(centres - half)
    np.testing.assert_allclose(expected, len(pairs) * shares, atol=1e-8)


def test_correlations_of_exactly_one_are_counted():
    x = np.arange(5.0)[:, None] * [1, 1, -1]
    counts = gs.auto(x, rho=0.5, **THEORY).background[0].counts
    assert (counts[0], counts[-1], sum(counts)) == (2, 1, 3)


def test_the_network_draws_the_strongest_edges_between_their_ends():
    result = gs.auto(M, rho=0.3, **THEORY)
    figure = plots.network(result, edges=40)
    first, second = np.triu_indices(M.p, 1)
    strongest = np.argsort(-np.abs(R[first, second]))[:40]
    drawn = [
        (each["source_index"], each["target_index"]) for each in clicks(figure, "source_index")
    ]
    assert drawn == list(zip(first[strongest], second[strongest], strict=True))
    middles, nodes = figure.data[-2:]
    places = dict(
        zip([each["index"] for each in nodes.customdata], np.transpose(xy(nodes)), strict=True)
    )
    expected = [(places[source] + places[target]) / 2 for source, target in drawn]
    np.testing.assert_allclose(np.transpose(xy(middles)), expected, atol=0.11)
    assert len(trace(figure, "Negative").x) == 3 * (R[first, second][strongest] < 0).sum()
    assert figure.to_json() == plots.network(result, edges=40).to_json()


def test_a_large_network_shows_a_hub_of_each_of_its_parts_and_no_twin_probes():
    rng = np.random.default_rng(0)
    signals = np.repeat(rng.normal(size=(60, 3)), [40, 30, 20], axis=1)
    genes = np.repeat(3 * signals + rng.normal(size=(60, 90)), 2, axis=1)
    symbols = [f"G{k // 2}" for k in range(180)]
    matrix = gs.Matrix(genes + 0.05 * rng.normal(size=genes.shape), symbols=symbols)
    result = gs.auto(matrix, rho=0.7, **THEORY)
    figure = plots.network(result)
    part = np.repeat([0, 1, 2], [80, 60, 40])
    shown = Counter(part[each["index"]] for each in clicks(figure, "index"))
    assert (len(shown), max(shown.values())) == (3, 11)
    pairs = {tuple(each.values()) for each in clicks(figure, "source_index")}
    assert pairs <= set(
        zip(result.edges["source_index"], result.edges["target_index"], strict=True)
    )
    assert all(symbols[one] != symbols[other] for one, other in pairs)
    assert len(set(re.findall(r"G\d+", plots.scatter(result, matrix).layout.title.text))) == 2


def test_a_neighbourhood_holds_the_partners_of_one_variable():
    result = gs.auto(M, **THEORY)
    for figure in plots.network(result, "G2"), plots.network(result, index=2):
        assert {each["name"] for each in clicks(figure, "index")} == {f"g{k}" for k in range(6)}
    assert {each["index"] for each in clicks(plots.network(result, "g7"), "index")} == {6, 7}


def test_the_sides_of_a_cross_screen_may_share_names_and_indices():
    result = gs.cross(M, replace(M, values=M.values + study(seed=1).values / 9), **THEORY)
    figure = plots.network(result, "g6", side="b")
    found = {(each["side"], each["index"]) for each in clicks(figure, "index")}
    assert found == {("b", 6), ("a", 6), ("a", 7)}
    with pytest.raises(gs.InputError, match="Give side"):
        plots.network(result, index=6)


def test_a_variable_whose_edges_were_not_kept_still_names_its_best_partner():
    result = gs.auto(M, max_edges=1, **THEORY)
    caption = catalogue.draw(result, "network", {"variable": "g0"}).caption
    assert f"strongest partner is g{np.abs(R[0]).argmax()}" in caption


def test_a_variable_with_another_partner_in_each_treatment_names_them_all():
    swapped = [f"g{k}" for k in (*range(7), 8, 7, *range(9, 60))]
    result = gs.persistent({"A": study(), "B": study(seed=1, names=swapped)}, calibration="theory")
    caption = catalogue.draw(result, "network", {"variable": "g6"}).caption
    assert re.search(r"is g7 in A \(r = -0.9\d+\), g8 in B", caption)


def test_a_threshold_near_one_is_not_shown_as_one():
    result = gs.auto(study(n=5, p=500), rho=0.99996, calibration="theory")
    assert trace(plots.phase_transition(result), "Threshold").name == "Threshold, 0.99996"


def test_the_partner_of_a_hub_has_a_neighbourhood_too():
    x = np.random.default_rng(0).normal(size=(300, 20))
    x[:, 0] = x[:, 1:4].sum(axis=1)
    result = gs.auto(x, rho=0.4, hub_degree=3, **THEORY)
    assert {each["index"] for each in clicks(plots.network(result, 2), "index")} == {0, 2}


@pytest.mark.parametrize(("p", "cut", "bar_of"), [(60, 0.3, int), (400, 0.8, int.bit_length)])
def test_hubs_and_degrees_count_every_edge(p, cut, bar_of):
    values = study(p=p).values
    values[:, 60:] += values[:, :1] * np.linspace(0, 1, p - 60)
    degrees = (np.abs(np.corrcoef(values.T)) > cut).sum(axis=1) - 1
    result = gs.auto(values, rho=cut, max_edges=5, **THEORY)
    (hubs,) = plots.hubs(result).data
    assert list(hubs.x) == sorted(degrees)[::-1][:15]
    assert list(hubs.x) == [degrees[each["index"]] for each in hubs.customdata]
    (bars,) = plots.degrees(result).data
    groups = Counter(bar_of(int(k)) for k in degrees if k)
    assert [count for count in bars.y if count] == [groups[key] for key in sorted(groups)]


def test_overlaps_need_no_option():
    treatments = {name: study(n=20, seed=k) for k, name in enumerate(["a & b", "a", "b"])}
    result = gs.persistent(treatments, rho=0.66, **THEORY)
    linked = {
        name: (np.abs(np.corrcoef(each.values.T)) > 0.66).sum(axis=1) > 1
        for name, each in treatments.items()
    }
    sets = Counter(tuple(name for name in linked if linked[name][k]) for k in range(M.p))
    del sets[()]
    assert {tuple(each.treatments): each.variables for each in result.overlaps} == sets
    assert list(plots.overlaps(result).data[0].y) == [each.variables for each in result.overlaps]
    assert result.overlaps[0].variables == len(result.discoveries)


NOISE = np.random.default_rng(0).normal(size=(30, 50))
AWKWARD = {
    "nothing found": lambda: gs.auto(NOISE, alpha=1e-6, **THEORY),
    "too few samples": lambda: gs.auto(NOISE[:3]),
    "two variables": lambda: gs.auto(NOISE[:, :2], rho=0, **THEORY),
    "identical": lambda: gs.auto(NOISE[:, [0] * 5], **THEORY),
    "one against one": lambda: gs.cross(NOISE[:, :1], NOISE[:, :1], **THEORY),
    "no edges kept": lambda: gs.auto(M, max_edges=0, hub_degree=2, **THEORY),
    "adaptive": lambda: gs.auto(np.exp(M.values - 30), fdr=0.1, components=True),
    "top": lambda: gs.auto(M, top=3, sign="negative", **THEORY),
    "many treatments": lambda: gs.persistent([study(20, 9, k) for k in range(26)], **THEORY),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_every_figure_of_an_awkward_screen_is_strict_json_with_words(name):
    result = AWKWARD[name]()
    entries = catalogue.entries(result)
    assert [each.name for each in entries if each.diagnostic][:2] == [
        "phase-transition",
        "correlations",
    ]
    for entry in entries:
        plot = catalogue.draw(result, entry.name)
        assert len(json.dumps(plot.to_dict(), allow_nan=False)) < 200_000
        assert (plot.title, plot.caption, plot.alt) == (entry.title, entry.caption, entry.alt)
        assert " nan" not in plot.caption + plot.alt
        if name != "many treatments":  # Plotly takes a second to check so many panels.
            assert plot.to_plotly().layout.title.text
    assert result.headline().count(". ") == 0
    assert "Hero" in plots.methods(result).references[-1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: plots.overlaps(r), "needs a persistent screen. This result has network"),
        (lambda r: plots.histogram(r), "needs a mixture analysis"),
        (lambda r: plots.network(r, "g66"), "Did you mean 'g6'"),
        (lambda r: plots.network(r, index=50), "has no edge"),
        (lambda r: plots.network(r, "g1", index=1), "Give one"),
        (lambda r: plots.network(r, edges=10**6), "at most 1,000"),
        (lambda r: plots.hubs(r.edges), "Expected a result"),
    ],
)
def test_refusals_name_the_remedy(call, message):
    with pytest.raises(gs.InputError, match=message):
        call(gs.auto(M, **THEORY))


def test_help_shows_the_options_and_examples_that_run():
    options = {"network": "edges", "scatter": "colour_by", "detectable": "alpha", "power": "r"}
    for name, option in options.items():
        function = getattr(plots, name)
        assert option in inspect.signature(function).parameters
        assert f"\n{option} : " in function.__doc__
    outcome = doctest.testmod(plots)
    assert (outcome.failed, outcome.attempted > 0) == (0, True)


def test_a_saved_result_draws_the_same_figures(tmp_path):
    result = gs.persistent([M, study(seed=1)], **THEORY)
    back = gs.load(gs.save(result, tmp_path))
    for name in catalogue.names(result):
        assert catalogue.draw(back, name).to_dict() == catalogue.draw(result, name).to_dict()


def test_the_planner_agrees_with_theory():
    sizes = {"p": 5_000, "alpha": 0.01, "kind": "persistent", "treatments": 3}
    figure = plots.detectable(n=25, power=0.9, **sizes)
    for name, function in [
        ("Found", lambda n: gs.theory.minimum_detectable_correlation(n=n, power=0.9, **sizes)),
        (
            "This study",
            lambda n: gs.theory.minimum_detectable_correlation(n=25, power=0.9, **sizes),
        ),
        ("Threshold", lambda n: gs.theory.threshold(n=n, **sizes)),
    ]:
        curve = trace(figure, name)
        assert list(curve.y[::9]) == [function(n) for n in curve.x[::9]]
    figure = plots.power(n=25, r=-0.6, **sizes)
    curve = trace(figure, "True r = 0.6")
    assert list(curve.y[::9]) == [gs.theory.power(n=n, r=0.6, **sizes) for n in curve.x[::9]]
    assert f"needs {gs.theory.samples_needed(r=0.6, **sizes)} " in figure.layout.title.subtitle.text


@pytest.mark.parametrize(
    "sizes",
    [
        {"n": 3, "p": 2},
        {"n": 10**9, "p": 10**9},
        {"n": [10, 50, 20], "p": 500, "kind": "persistent-edges"},
        {"n": 20, "p": [1, 20_000], "kind": "cross", "r": 0.01},
    ],
)
def test_the_planner_marks_any_study_inside_its_axes(sizes):
    for figure in plots.detectable(**sizes), plots.power(**sizes):
        low, high = figure.layout.xaxis.range
        assert low <= np.log10(np.min(sizes["n"])) <= high
