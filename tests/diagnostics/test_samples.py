"""Principal components, and what the columns of a sample sheet explain."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuscreen as gs

N = 60


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    disease, batch = np.repeat(["ill", "well"], N // 2), np.repeat([1, 2, 3], N // 3)
    sheet = pd.DataFrame(
        {
            "id": [f"s{k}" for k in range(N)],
            "disease": disease,
            "batch": batch,
            "sex": rng.choice(["F", "f ", "M", "NA"], N),
            "age": np.where(np.arange(N) % 9, rng.uniform(20, 80, N), np.nan),
            "study": "one",
            "share": np.resize([0.5, 1.5, 2.5], N),
        }
    )
    values = rng.normal(size=(N, 400)) + np.outer(disease == "ill", rng.normal(size=400) * 2)
    values += np.outer(np.nan_to_num(sheet["age"], nan=50) / 30, rng.normal(size=400))
    return gs.Matrix(values, sample_info=sheet)


def test_components_equal_the_svd_of_the_scaled_variables(study):
    for values in study.values, study.values[:, :20]:
        left, sizes, _ = np.linalg.svd(stats.zscore(values, ddof=1), full_matrices=False)
        found = gs.samples(values)
        scores = found.samples[[f"PC{k}" for k in range(1, 6)]].to_numpy()
        np.testing.assert_allclose(np.abs(scores), np.abs(left * sizes)[:, :5], atol=1e-8)
        np.testing.assert_allclose(found.variance, (sizes**2 / (sizes**2).sum())[:5])


def test_shares_are_the_mean_adjusted_r_squared(study):
    table, sheet = gs.samples(study).columns.set_index("column"), study.sample_info
    assert table["groups"].to_dict() == {"disease": 2, "batch": 3, "age": 0, "sex": 2, "share": 0}
    f = stats.f_oneway(*(study.values[sheet["batch"] == k] for k in (1, 2, 3))).statistic
    unexplained = 1 / (1 + f * 2 / (N - 3))
    assert table["share"]["batch"] == pytest.approx(1 - unexplained.mean() * (N - 1) / (N - 3))
    known = sheet["age"].notna().to_numpy()
    r = stats.pearsonr(sheet["age"].to_numpy()[known, None], study.values[known]).statistic
    assert table["share"]["age"] == pytest.approx(np.mean(r**2) - 1 / known.sum(), abs=0.01)
    assert table["share"]["sex"] < 0.02


def test_a_screen_names_every_column_that_matters_and_which_are_confounded(study):
    result = gs.auto(study)
    pd.testing.assert_frame_equal(result.columns, gs.samples(study).columns)
    confounded = result.columns.set_index("column")["confounded_with"]
    assert confounded[confounded != ""].to_dict() == {"disease": "batch", "batch": "disease"}
    assert "weakens the other: 'disease' and 'batch'." in result.summary()
    assert not result.notes
    adjusted = gs.auto(study, covariates="disease").columns.set_index("column")
    assert adjusted["share"]["disease"] == 0


def test_the_sheet_is_kept_beside_the_components(study):
    found = gs.samples(study, skip_samples=[0, 1]).samples
    assert found["id"].tolist() == study.sample_info["id"][2:].tolist()
    assert found["share (sheet)"].tolist() == study.sample_info["share"][2:].tolist()
    assert found["share"].sum() == pytest.approx(1)


@pytest.mark.parametrize("shape", [(3, 2), (3, 500), (40, 2), (1_600, 30)])
def test_any_shape_without_a_sheet(shape):
    found = gs.samples(np.random.default_rng(0).normal(size=shape))
    assert (found.columns, len(found.samples)) == (None, shape[0])
    assert "none is an outlier" in found.summary()
