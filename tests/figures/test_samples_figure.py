"""The samples on their principal components."""

import numpy as np
import pandas as pd
from scipy import stats

import gpuscreen as gs


def overview(values, **columns):
    return gs.samples(gs.Matrix(values, sample_info=pd.DataFrame(columns) if columns else None))


def test_the_points_are_the_principal_components_and_outliers_are_ringed():
    values = np.random.default_rng(0).normal(size=(20, 300))
    values[7] *= 4
    points, rings = gs.plots.samples(overview(values)).data
    left, sizes, _ = np.linalg.svd(stats.zscore(values, ddof=1), full_matrices=False)
    np.testing.assert_allclose(
        np.abs([points.x, points.y]).T, np.abs(left * sizes)[:, :2], atol=1e-4
    )
    assert (rings.text, rings.x) == (("7",), (points.x[7],))


def test_any_column_colours_them():
    random = np.random.default_rng(1)
    ages = random.uniform(20, 80, 60).round(1)
    result = overview(
        random.normal(size=(60, 50)),
        batch=["10", "2", ""] * 20,
        age=ages.astype(str),
        donor=[f"<d{k % 20}>" for k in range(60)],
    )
    assert [trace.name for trace in gs.plots.samples(result, "batch").data] == [
        "(blank)",
        "2",
        "10",
    ]
    np.testing.assert_allclose(gs.plots.samples(result, "age").data[0].marker.color, ages)
    others, *donors = gs.plots.samples(result, "donor").data
    assert (others.name, len(others.x)) == ("(others)", 12)
    assert len({(each.marker.color, each.marker.symbol) for each in donors}) == 16
    assert not any("<" in each.name for each in donors)


def test_many_samples_are_thinned_but_not_their_outliers():
    values = np.random.default_rng(2).normal(size=(4000, 120))
    values[-1] *= 60
    points, rings = gs.plots.samples(overview(values)).data
    assert (len(points.x), rings.text) == (3000, ("3999",))
