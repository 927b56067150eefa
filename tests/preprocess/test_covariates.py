"""A sample sheet's columns are typed in one way, wherever the sheet came from."""

import anndata
import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs

N = 90
SAMPLES = [f"S{k}" for k in range(N)]
RNG = np.random.default_rng(0)
NOISE = RNG.normal(8, 1, (N, 200))
AGES = RNG.integers(20, 70, N)
PATIENTS = np.repeat(RNG.choice(np.arange(100, 900), N // 3, replace=False), 3)


def with_sheet(values=NOISE, **columns):
    return gs.Matrix(values, samples=SAMPLES, sample_info=pd.DataFrame(columns, SAMPLES))


def from_file(folder, values, name, column):
    pd.DataFrame(values, SAMPLES).add_prefix("G").T.rename_axis("gene").to_csv(folder / "x.csv")
    sheet = pd.DataFrame({"sample": SAMPLES, name: column})
    sheet.to_csv(folder / "sheet.tsv", sep="\t", index=False)
    return gs.read(folder / "x.csv", sample_sheet=folder / "sheet.tsv")


def regressed(matrix, name, **options):
    notes = gs.auto(matrix, covariates=name, calibration="theory", **options).notes
    return next(note for note in notes if note.startswith("Regressed out"))


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("batch", np.arange(N) % 15 + 1, "15 groups"),
        ("unheard_of", np.arange(N) % 15 + 1, "15 groups"),
        ("unheard_of", np.arange(N) % 5 * 24, "5 groups"),
        ("batch", (np.arange(N) % 15 + 1).astype(float), "15 groups"),
        ("prep_day", np.arange(N) % 15 + 1, "15 groups"),
        ("read_group", PATIENTS, "30 groups"),
        ("patient_sbp", np.arange(N) * 7 % 83 + 90, "a number"),
        ("RIN", np.arange(N) % 5 + 5, "a number"),
        ("PatientID", PATIENTS, "30 groups"),
        ("unheard_of", [f"{k:04}" for k in PATIENTS], "30 groups"),
        ("treatment", ["none", "low", "high"] * 30, "3 groups"),
        ("age_at_diagnosis", AGES, "a number"),
        ("run_order", np.arange(N) + 1, "a number"),
        ("unheard_of", RNG.integers(10**6, 10**7, N), "a number"),
        ("rin", RNG.uniform(5, 10, N).round(1), "a number"),
        ("rin", [f"{k:.1f}".replace(".", ",") for k in RNG.uniform(5, 10, N)], "a number"),
        ("reads", [f"{k:,}" for k in RNG.integers(10**6, 10**8, N)], "a number"),
    ],
)
def test_a_column_has_one_type_in_a_file_in_memory_and_in_an_anndata(
    tmp_path, name, column, expected
):
    annotated = anndata.AnnData(NOISE, obs=pd.DataFrame({name: column}, SAMPLES))
    sources = [from_file(tmp_path, NOISE, name, column), with_sheet(**{name: column}), annotated]
    assert {regressed(own, name) for own in sources} == {f"Regressed out {name!r} (as {expected})."}


def test_numbered_batches_leave_no_edge():
    batch = np.arange(N) % 15
    values = NOISE + np.random.default_rng(1).normal(0, 1.5, (15, 200))[batch]
    assert gs.auto(values).n_edges > 100
    assert gs.auto(with_sheet(values, batch=batch + 1), covariates="batch").n_edges == 0
    assert gs.auto(values, covariates=batch).n_edges == 0


def test_decimal_commas_give_the_correlations_that_points_do():
    rin = RNG.uniform(5, 10, N).round(1)
    pointed, commas = (
        gs.auto(with_sheet(rin=column), covariates="rin", rho=0.3).edges
        for column in (rin, [str(value).replace(".", ",") for value in rin])
    )
    assert len(pointed)
    pd.testing.assert_frame_equal(pointed, commas)


def test_a_column_that_could_be_either_is_asked_about():
    matrix = with_sheet(code=PATIENTS)
    with pytest.raises(gs.InputError, match=r"'code' has 30 whole.*--factors.*--continuous"):
        gs.auto(matrix, covariates="code")
    assert "30 groups" in regressed(matrix, "code", factors="CODE")
    assert "a number" in regressed(matrix, "code", continuous=["code"])


def test_numbered_categories_are_groups_at_a_service(server):
    lots = pd.DataFrame({"lot": pd.Categorical(np.arange(N) % 15 / 10)})
    notes = gs.Client(server.url).auto(NOISE, covariates=lots, calibration="theory").notes
    assert "Regressed out 'lot' (as 15 groups)." in notes


def test_categories_of_an_h5ad_file_are_groups(tmp_path):
    obs = pd.DataFrame({"code": pd.Categorical(PATIENTS)}, SAMPLES)
    anndata.AnnData(NOISE, obs=obs).write_h5ad(tmp_path / "x.h5ad")
    assert "30 groups" in regressed(gs.read(tmp_path / "x.h5ad"), "code")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": "age", "factors": "sex"}, "'sex' is not among the covariates"),
        ({"covariates": "age", "factors": "age", "continuous": "age"}, "Keep it in one"),
        ({"covariates": "sex", "continuous": "sex"}, "holds text such as 'F', 'M'"),
        ({"covariates": "mass"}, "'1,250' could be a decimal or a number of thousands"),
        ({"covariates": "empty"}, "90 of the 90 samples have no 'empty'"),
    ],
)
def test_contradictions_are_named(options, message):
    matrix = with_sheet(age=AGES, sex=["F", "M"] * 45, mass=["950", "1,250"] * 45, empty="")
    with pytest.raises(gs.InputError, match=message):
        gs.auto(matrix, **options)


def test_samples_with_a_blank_covariate_are_left_out_of_every_screen():
    ages, arm = AGES.astype(object), np.arange(N) % 2
    ages[[3, 8]] = "NA", "-"
    whole = with_sheet(age=ages, arm=arm)
    fewer = whole.take_samples(~np.isin(np.arange(N), [3, 8]))
    other = gs.Matrix(NOISE[:, ::-1] ** 2, samples=SAMPLES)
    for screen in (
        gs.auto,
        lambda data, **options: gs.cross(data, other, **options),
        lambda data, **options: gs.cross(other, data, **options),
        lambda data, **options: gs.persistent(data, by="arm", **options),
    ):
        result, expected = (screen(own, covariates="age", rho=0.25) for own in (whole, fewer))
        assert len(result.edges)
        pd.testing.assert_frame_equal(result.edges, expected.edges)
        assert any("have no 'age', and were left out: 'S3', 'S8'" in n for n in result.notes)


def test_a_cross_screen_finds_covariates_in_either_sheet():
    batch, b = np.arange(N) % 3, NOISE[:, ::-1] ** 2
    both = gs.cross(with_sheet(age=AGES, batch=batch), b, covariates=["age", "batch"], rho=0.3)
    shuffled = with_sheet(b, batch=batch).take_samples(RNG.permutation(N))
    apart = gs.cross(with_sheet(age=AGES), shuffled, covariates=["age", "batch"], rho=0.3)
    pd.testing.assert_frame_equal(apart.edges, both.edges)


def test_the_kidney_patients_are_groups(shared):
    folder = shared / "data/matrices"
    sheet = folder / "kidney_gds507_log2.samples.tsv"
    matrix = gs.read(folder / "kidney_gds507_log2.tsv.gz", sample_sheet=sheet)
    in_memory = gs.Matrix(matrix.values, sample_info=pd.read_table(sheet, dtype=str))
    for own in (matrix, in_memory):
        assert "as 10 groups" in regressed(own, "individual", most_variable=100)


def test_a_series_follows_the_index_of_a_dataframe_and_the_order_of_an_array():
    rng = np.random.default_rng(0)
    batch = pd.Series(np.repeat(["a", "b", "c"], 10))
    frame = pd.DataFrame(rng.normal(size=(30, 40)) + 9 * pd.factorize(batch)[0][:, None])
    order = rng.permutation(30)
    for data, covariate in [
        (frame.iloc[order], batch),
        (frame, batch.iloc[order]),
        (frame.iloc[order].to_numpy(), batch.iloc[order]),
    ]:
        assert gs.auto(data, covariates=covariate, rho=0.8).n_edges == 0
    assert gs.auto(frame, rho=0.8).n_edges == 40 * 39 // 2
