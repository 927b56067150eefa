"""Tables as R, pandas, BioMart and spreadsheets leave them."""

import numpy as np
import pandas as pd
import pytest

from gpuscreen.errors import InputError
from gpuscreen.io import read, source

RNG = np.random.default_rng(0)
GENES, SAMPLES = [f"G{k}x" for k in range(50)], ["s1", "s2", "s3", "s4"]
LOGS = pd.DataFrame(RNG.normal(8, 2, (50, 4)).round(4), pd.Index(GENES, name="gene"), SAMPLES)
COUNTS = (LOGS * 20).round().astype(int)
NUMBERS = RNG.permutation(5000)[:50] + 1


@pytest.fixture
def reread(tmp_path):
    def write_and_read(text, encoding="utf-8", **options):
        (tmp_path / "t.txt").write_bytes(text.encode(encoding))
        return read(tmp_path / "t.txt", **options)

    return write_and_read


def check(matrix, frame):
    assert matrix.variables == frame.index.astype(str).tolist()
    assert matrix.samples == frame.columns.tolist()
    np.testing.assert_array_equal(matrix.values.T, frame)


def after(annotation, frame):
    return pd.concat([pd.DataFrame(annotation, frame.index), frame], axis=1)


@pytest.mark.parametrize(
    "annotation",
    [
        dict.fromkeys(["chromosome_name", "start_position", "end_position"], NUMBERS),
        dict.fromkeys(["Chromosome/scaffold name", "Gene start (bp)", "Gene end (bp)"], NUMBERS),
        dict.fromkeys(["Length (bp)", "percentage_gene_gc_content", "logCPM"], NUMBERS),
        dict.fromkeys(["SD", "Max", "Unique peptides", "Mol. weight [kDa]"], NUMBERS),
        {"Copies": NUMBERS, "Annotation/Divergence": "a|b"},
        {"external_gene_name": [""] * 45 + GENES[45:]},
    ],
    ids=lambda annotation: next(iter(annotation)),
)
def test_numeric_annotation_is_no_sample(reread, annotation):
    matrix = reread(after(annotation, COUNTS).to_csv())
    check(matrix, COUNTS)
    assert all(repr(heading) in matrix.notes[0] for heading in annotation)


def test_an_unfamiliar_heading_beside_numbered_samples(reread):
    check(reread(after({"Copies": NUMBERS}, LOGS).to_csv()), LOGS)
    for frame in (after({"no drug": NUMBERS}, COUNTS), after({"no drug": NUMBERS / 8}, LOGS)):
        matrix = reread(frame.to_csv())
        check(matrix, frame)
        assert "read as samples: 'no drug'" in matrix.notes[0]


@pytest.mark.parametrize("samples", [["liver", "lung", "brain", "skin", "gut"], [*SAMPLES, "s5"]])
@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("heading", ["Size", "TSS distance hg38"])
def test_unfamiliar_annotation_is_told_by_its_values(reread, samples, centred, heading):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(300, 5)) + (0 if centred else rng.normal(8, 3, (300, 1)))
    frame = pd.DataFrame(values.round(4), [f"G{k}x" for k in range(300)], samples)
    check(reread(frame.to_csv()), frame)
    odd = after({heading: rng.lognormal(7, 1, 300).round(1)}, frame)
    with pytest.raises(InputError, match=f"{heading}'. If they are annotation.*skip_columns"):
        reread(odd.to_csv())
    check(matrix := reread(odd.to_csv(), skip_columns=heading), frame)
    assert "left out as asked" in matrix.notes[0]
    check(matrix := reread(odd.to_csv(), skip_columns="none"), odd)
    assert "read as samples" in matrix.notes[-1]


def test_a_failed_sample_is_still_a_sample(reread):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.poisson(rng.lognormal(4, 2, (300, 1)), (300, 4)), columns=SAMPLES)
    frame = frame.assign(s10=0).rename("G{}x".format)
    check(reread(frame.to_csv()), frame)


def test_row_numbers_are_not_names(reread):
    plain = LOGS.reset_index()
    check(reread(plain.set_axis(NUMBERS).to_csv()), LOGS)  # filtered and sorted
    check(reread(plain.reset_index(names="Unnamed: 0").to_csv()), LOGS)  # saved twice
    check(reread(plain.to_csv(index_label="No.")), LOGS)
    by_entrez = LOGS.set_axis(NUMBERS)
    check(reread(after({"Symbol": GENES}, by_entrez).to_csv()), by_entrez)


@pytest.mark.parametrize(
    ("separator", "mark", "option"),
    [(",", ",", "point"), ("\t", ",", "point"), (";", ".", "comma")],
)
@pytest.mark.parametrize("zeros", [False, True])
def test_thousands_in_every_cell(reread, separator, mark, option, zeros):
    frame = (COUNTS + 1000).mask(zeros & (COUNTS < 150), 0)
    text = frame.map(lambda value: f"{value:,}".replace(",", mark)).to_csv(sep=separator)
    with pytest.raises(InputError, match="decimal_mark"):
        reread(text)
    check(reread(text, decimal_mark=option), frame)


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), ("\t", "."), (";", ",")])
def test_three_decimals_in_every_cell(reread, separator, mark):
    frame = LOGS.round(3)
    check(reread(frame.to_csv(sep=separator, decimal=mark, float_format="%.3f")), frame)


def test_first_rows_all_missing(reread):
    frame = LOGS.copy()
    frame.iloc[:45] = np.nan
    check(reread(frame.to_csv(na_rep="NA")), frame)


@pytest.mark.parametrize(
    "frame",
    [
        LOGS.set_axis([f"GSM{k + 1000}" for k in range(50)]),
        LOGS.set_axis(GENES).set_axis([f"ENSG{k:011}" for k in range(4)], axis=1),
        pd.DataFrame(RNG.normal(size=(50, 50)), GENES, GENES),
    ],
    ids=["rows", "columns", "square"],
)
def test_tables_that_may_be_transposed(reread, frame):
    with pytest.raises(InputError, match="variables_in"):
        reread(frame.to_csv())
    check(reread(frame.to_csv(), variables_in="columns"), frame.T)


def test_a_small_wide_table_says_what_was_assumed(reread):
    frame = pd.DataFrame(RNG.normal(size=(8, 18)), GENES[:8], [f"c{k}" for k in range(18)])
    assert "Each row was taken for a variable" in reread(frame.to_csv()).notes[0]


def test_design_columns_are_not_variables(reread):
    text = LOGS.T.assign(label=[0, 0, 1, 1], Age=[30, 41, 52, 63]).to_csv()
    matrix = reread(text, variables_in="columns")
    check(matrix, LOGS)
    assert matrix.sample_info["label"].tolist() == ["0", "0", "1", "1"]


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(1, 51, name="gene"),
        pd.Index(NUMBERS, name="cluster_no"),
        pd.Index(NUMBERS + 0.5, name="wavelength"),
        pd.MultiIndex.from_arrays([GENES, NUMBERS], names=["gene", "k2"]),
    ],
    ids=lambda index: index.names[-1],
)
def test_the_index_of_parquet_is_no_sample(tmp_path, index):
    LOGS.set_axis(index).to_parquet(tmp_path / "t")
    check(read(tmp_path / "t"), LOGS.set_axis(index.get_level_values(0)))


def test_count_files_by_entrez_id_in_folders_of_their_own(tmp_path):
    frame = COUNTS.set_axis(NUMBERS).add_suffix(".1")
    for sample, counts in frame.items():
        (tmp_path / sample).mkdir()
        counts.to_csv(tmp_path / sample / f"{sample}.txt", sep="\t", header=False)
    check(read(tmp_path), frame)


def test_a_sheet_whose_row_numbers_equal_the_sample_names(reread, tmp_path):
    text, sheet = LOGS.set_axis(list("1234"), axis=1).to_csv(), tmp_path / "sheet.csv"
    sheet.write_text(",sample,group\n1,4,d\n2,3,c\n3,2,b\n4,1,a\n")
    assert reread(text, sample_sheet=sheet).sample_info["group"].tolist() == list("abcd")
    sheet.write_text(sheet.read_text().replace("sample", "mouse"))
    with pytest.raises(InputError, match=r"Several columns.*'mouse'"):
        reread(text, sample_sheet=sheet)


def test_an_accent_beyond_what_the_encoding_is_told_from(reread, monkeypatch):
    frame = LOGS.rename({GENES[-1]: "Müller"})
    check(reread(frame.to_csv(), "cp1252"), frame)
    monkeypatch.setattr(source, "BLOCK_BYTES", 64)
    monkeypatch.setattr(source, "ENCODING_BYTES", 256)
    check(reread(frame.to_csv()), frame)
    with pytest.raises(InputError, match="in UTF-8"):
        reread(frame.to_csv(), "cp1252")
