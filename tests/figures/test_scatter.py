"""The scatter behind an edge holds the values that were correlated."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import gpuscreen as gs
from gpuscreen import plots
from gpuscreen.figures import catalogue
from tests.support.figures import study, xy

M = study()
TOP = {"top": 30, "calibration": "theory"}


def panels(figure):
    """For each panel, the names of the samples and their two values."""
    marks = [each for each in figure.data if each.mode == "markers"]
    return [(list(each.hovertext), *xy(each)) for each in marks]


def of_edge(result, data, row, **options):
    edge = result.edges.iloc[row]
    ends = {name: edge[name] for name in ("source_index", "target_index")}
    return edge, panels(plots.scatter(result, data, **ends, **options))


def cosine(x, y):
    return x @ y / np.sqrt((x @ x) * (y @ y))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"transform": "log2", "min_mean": 29.9},
        {"most_variable": 20},
        {"method": "spearman"},
        {"method": "rank-normal", "covariates": "batch"},
        {"covariates": ["batch", "age"], "transform": "log1p"},
        {"remove_pcs": 2, "most_variable": 30},
        {"method": "bicor"},
        {"sample_weights": "weight"},
        {"sample_weights": "auto", "covariates": "age"},
    ],
    ids=str,
)
def test_its_r_is_the_edges(options):
    result = gs.auto(M, **TOP, **options)
    about_zero = "sample_weights" in options or options.get("method") == "bicor"
    for row in 0, -1:
        edge, [(samples, x, y)] = of_edge(result, M, row)
        r = cosine(x, y) if about_zero else np.corrcoef(x, y)[0, 1]
        assert r == pytest.approx(edge["r"], abs=1e-12)
        assert samples == M.samples


def test_it_shows_the_values_themselves_and_their_line():
    figure = plots.scatter(gs.auto(M, transform="log2", **TOP), M, "g7", "g6")
    [(_, x, y)] = panels(figure)
    np.testing.assert_array_equal([x, y], np.log2(M.values[:, [7, 6]].T))
    across, up = xy(figure.data[0])
    np.testing.assert_allclose(up, np.polyval(np.polyfit(x, y, 1), across))
    assert figure.layout.xaxis.title.text == "g7 (log2)"
    [(_, x, _)] = panels(plots.scatter(gs.auto(M, method="spearman", **TOP), M, "g7", "g6"))
    np.testing.assert_array_equal(x, stats.rankdata(M.values[:, 7]))


@pytest.mark.parametrize(("mean", "noted"), [(60, "size factor"), (0.8, "Pearson residual")])
def test_counts_are_normalised_by_all_the_genes(mean, noted):
    rng = np.random.default_rng(0)
    counts = rng.poisson(mean * rng.uniform(1, 4, (30, 1)) * rng.gamma(3, 1 / 3, (30, 1_000)))
    result = gs.auto(counts, seed=3, **TOP)
    assert noted in result.notes[0]
    edge, [(_, x, y)] = of_edge(result, counts, 0)
    assert np.corrcoef(x, y)[0, 1] == pytest.approx(edge["r"], abs=1e-12)


@pytest.mark.parametrize("method", ["pearson", "spearman", "rank-normal"])
def test_only_shared_samples_are_drawn(method):
    missing = np.random.default_rng(0).random(M.values.shape) < 0.1
    missing[:, 6:8] = False
    holed = replace(M, values=np.where(missing, np.nan, M.values))
    result = gs.auto(holed, method=method, **TOP)
    for row in 0, 3, -1:
        edge, [(samples, x, y)] = of_edge(result, holed, row)
        assert np.corrcoef(x, y)[0, 1] == pytest.approx(edge["r"], abs=1e-12)
        shared = ~missing[:, [edge["source_index"], edge["target_index"]]].any(axis=1)
        assert samples == np.array(M.samples)[shared].tolist()


def test_a_cross_screen_matches_its_samples_by_name():
    b = replace(M, values=M.values[:, :9] + study(seed=1).values[:, :9] / 3, variables=None)
    b = b.take_samples(np.arange(39, 4, -1))
    result = gs.cross(M, b, transform=["none", "log2"], covariates="batch", **TOP)
    edge, [(samples, x, y)] = of_edge(result, (M, b), -1)
    assert np.corrcoef(x, y)[0, 1] == pytest.approx(edge["r"], abs=1e-12)
    assert samples == M.samples[5:]


def test_some_variables_against_the_rest():
    result = gs.cross(M, variables=["g7"], **TOP)
    edge, [(_, x, y)] = of_edge(result, M, 0)
    np.testing.assert_array_equal([x, y], M.values[:, [7, edge["target_index"]]].T)
    with pytest.raises(gs.InputError, match="not on side a"):
        plots.scatter(result, M, "g6", "g7")


def test_each_treatment_has_its_panel():
    other = study(n=25, seed=1)
    shuffled = replace(other, values=other.values[:, ::-1], variables=other.variables[::-1])
    groups = np.resize(["p", "q"], M.n)
    for data, options, again in [
        ({"one": M, "two": shuffled}, {"method": "spearman"}, {}),
        (M, {"by": "batch", "covariates": "age"}, {}),
        (M.values, {"by": groups}, {"by": groups}),
    ]:
        result = gs.persistent(data, calibration="theory", **options)
        edge, drawn = of_edge(result, data, -1, **again)
        expected = [edge[f"r_{name}"] for name in result.treatments]
        assert [np.corrcoef(x, y)[0, 1] for _, x, y in drawn] == pytest.approx(expected, abs=1e-12)


def test_groups_get_their_own_marks():
    figure = plots.scatter(gs.auto(M, **TOP), M, colour_by="batch")
    assert [samples for samples, _, _ in panels(figure)] == [M.samples[::2], M.samples[1::2]]


def test_very_many_samples_are_thinned_but_all_give_r():
    big = study(n=5_000, p=8)
    result = gs.auto(big, top=1, calibration="theory")
    plot = catalogue.draw(result, "scatter", data=big)
    assert len(plot.data[1]["x"]) == 3_000
    assert f"r = {result.edges['r'][0]:.4f}" in plot.caption


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_size_of_the_values_does_not_matter(scale):
    values = M.values * scale
    result = gs.auto(values, **TOP)
    assert f"r = {result.edges['r'][0]:.4f}" in catalogue.draw(result, "scatter", data=values).alt


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (study(seed=1), {}, "This edge has r = "),
        (M.values.T, {}, "had 40 x 60 samples x variables, and data has 60 x 40"),
        ([M, M], {}, "had 1 matrix"),
        (None, {}, "Give data"),
        (M, {"source": "g1"}, "needs two variables"),
        (M, {"source": "g1", "target": "g1"}, "same variable"),
        (M, {"source": "g1", "target_index": 60}, "no variable at index 60"),
        (M, {"source": "g1", "target": "g30"}, "left out of the screen: not among the most"),
        (M, {"colour_by": "age"}, "at most 8"),
    ],
)
def test_other_data_and_other_pairs_are_refused(data, options, message):
    with pytest.raises(gs.InputError, match=message):
        plots.scatter(gs.auto(M, most_variable=7, **TOP), data, **options)
