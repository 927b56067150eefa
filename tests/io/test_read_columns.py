"""Which columns of a table are samples, which are annotation, and which way the table lies."""

import anndata
import numpy as np
import pandas as pd
import pytest

from gpuscreen.errors import InputError
from gpuscreen.io import read

RNG = np.random.default_rng(16)
IDS, RUNS = [f"id{k}x" for k in range(48)], ["WT_1", "WT_2", "KO_1", "KO_2"]
WANTED = pd.DataFrame(RNG.lognormal(8, 1, (48, 4)).round(2), pd.Index(IDS, name="gene"), RUNS)
SYMBOLS = ["TP53", "BRCA1", "", *(f"Ab{k}" for k in range(45))]
WHOLE = RNG.permutation(900)[:48] + 1


@pytest.fixture(params=["tsv", "xlsx", "parquet", "arrow"])
def any_format(request, tmp_path):
    def write_and_read(frame, **options):
        frame, path = frame.reset_index(), tmp_path / f"t.{request.param}"
        writers = {
            "tsv": lambda: frame.to_csv(path, sep="\t", index=False),
            "xlsx": lambda: frame.to_excel(path, index=False),
            "parquet": lambda: frame.to_parquet(path),
            "arrow": lambda: frame.to_feather(path),
        }
        writers[request.param]()
        return read(path, **options)

    return write_and_read


@pytest.fixture
def as_csv(tmp_path):
    def write_and_read(table, **options):
        (tmp_path / "t.csv").write_text(table if isinstance(table, str) else table.to_csv())
        return read(tmp_path / "t.csv", **options)

    return write_and_read


def check(matrix, frame=WANTED):
    assert matrix.samples == frame.columns.tolist()
    assert matrix.variables == frame.index.tolist()
    np.testing.assert_array_equal(matrix.values.T, frame)


def measured(wanted, *others, **annotation):
    """Headings are templates. Other measures hold numbers, or the text that follows an =."""
    columns = dict(annotation)
    for k, run in enumerate(RUNS):
        for other in others:
            heading, _, text = other.partition("=")
            columns[heading.format(run, k=k)] = text or WHOLE + k
        columns[wanted.format(run, k=k)] = WANTED[run]
    return pd.DataFrame(columns, WANTED.index)


FRAGPIPE = measured(
    "{} MaxLFQ Intensity",
    *("{} Spectral Count", "{} Unique Spectral Count", "{} Total Spectral Count", "{} Intensity"),
    **{"Protein Probability": 0.99, "Combined Spectral Count": WHOLE},
)
MEASURED = {
    "fragpipe": FRAGPIPE,
    "maxquant": measured(
        "LFQ intensity {}",
        *("Peptides {}", "Sequence coverage {} [%]", "Intensity {}", "iBAQ {}", "MS/MS count {}"),
        "Identification type {}=By MS/MS",
        **{"Q-value": 0.0, "Intensity": WHOLE, "iBAQ peptides": WHOLE, "Reverse": ""},
    ),
    "genomestudio": measured(
        "{}.AVG_Signal", "{}.Detection Pval", "{}.Avg_NBEADS", "{}.BEAD_STDERR"
    ),
    "methylation": measured("{}.AVG_Beta", "{}.Intensity", "{}.Signal_A", "{}.Detection Pval"),
    "cuffdiff": measured("{}_FPKM", "{}_conf_lo", "{}_conf_hi", "{}_status=OK", length="-"),
    "mzmine": measured(
        "datafile:{}:area", "datafile:{}:rt", "datafile:{}:height", "datafile:{}:state=DETECTED"
    ),
    "discoverer": measured(
        "Abundances (Normalized): {}", "Abundance: {}", "Abundances Count: {}", **{"# PSMs": WHOLE}
    ),
    "spectronaut": measured("[{k}] {}.PG.Quantity", "[{k}] {}.PG.NrOfPrecursorsIdentified"),
    "affymetrix": measured("{}_Signal", "{}_Detection=P", "{}_Detection p-value"),
    "tximport": measured("counts.{}", "abundance.{}", "length.{}"),
    "brackets": measured("{} (TPM)", "{} (FPKM)"),
    "no separator": measured("{}TPM", "{}FPKM"),
    "bare": measured("{}", "{}.Detection.Pval"),
    "unknown word": measured("{} Intensity", "{} Spectral Count", "{} Apex Intensity"),
}


@pytest.mark.parametrize("tool", MEASURED)
def test_the_usual_measure_is_read(any_format, tool):
    check(matrix := any_format(MEASURED[tool]))
    assert "several measures for each sample" in matrix.notes[0]


def test_the_note_lists_the_other_measures(as_csv):
    note = as_csv(FRAGPIPE).notes[0]
    assert "'MaxLFQ Intensity' was read, and not 'Spectral Count', 'Unique Spectral" in note


@pytest.mark.parametrize("columns", ["Intensity", "* intensity", ["*Intensity"]])
def test_columns_names_a_measure(any_format, columns):
    check(any_format(measured("{} Intensity", "{} MaxLFQ Intensity"), columns=columns))


def test_columns_names_headings_patterns_and_numbers(as_csv):
    frame = WANTED.assign(about="some text", padj=0.5)
    check(as_csv(frame, columns=["wt_*", "5"]), WANTED[["WT_1", "WT_2", "KO_2"]])
    check(as_csv(frame, columns="KO"), WANTED[RUNS[2:]])
    check(as_csv(frame, columns="*", skip_columns="padj"))
    check(as_csv(FRAGPIPE, columns="KO* MaxLFQ*"), WANTED[["KO_1", "KO_2"]])
    check(as_csv(FRAGPIPE, skip_columns="WT_1 *"), WANTED[RUNS[1:]])
    assert "read as separate samples" in as_csv(FRAGPIPE, columns="WT_1 *").notes[0]
    with pytest.raises(InputError, match=r"no column 'LFQ \*'.*measures are 'Spectral Count'"):
        as_csv(FRAGPIPE, columns="LFQ *")
    with pytest.raises(InputError, match="No column of values is left"):
        as_csv(frame, columns="gene")


def test_columns_of_a_gct_file(as_csv):
    text = "#1.2\n48,4\n" + measured("{}", Description=SYMBOLS).to_csv()
    check(matrix := as_csv(text, columns="KO*"), WANTED[RUNS[2:]])
    assert matrix.symbols == SYMBOLS


@pytest.mark.parametrize(
    ("frame", "columns"),
    [
        (measured("{} Methylated Signal", "{} Unmethylated Signal"), "Methylated Signal"),
        (measured("Ratio H/L {}", "Intensity {}", "Intensity L {}"), "Ratio H/L"),
        (measured("{}_normalized", "{}_raw"), "normalized"),
        (measured("{}_vst", "{}_rlog", "{}_pvalue"), "*_vst"),
    ],
)
def test_without_a_usual_measure_the_reader_asks(as_csv, frame, columns):
    with pytest.raises(InputError, match=r"several measures for each sample: '.*--columns"):
        as_csv(frame)
    check(as_csv(frame, columns=columns))


def test_a_measure_in_the_middle_of_the_headings(as_csv):
    headings = [f"{group}_{kind}_{k}" for kind in ("TPM", "counts") for group in "ab" for k in "12"]
    frame = pd.concat([WANTED, 2 * WANTED], axis=1).set_axis(headings, axis=1)
    with pytest.raises(InputError, match="several measures"):
        as_csv(frame)
    check(as_csv(frame, columns="*TPM*"), frame.iloc[:, :4])


def test_a_measure_that_was_not_computed_is_passed_over(as_csv):
    check(as_csv(measured("{} Intensity", "{} MaxLFQ Intensity=0.0", "{} Spectral Count")))


def test_samples_that_lack_the_other_measure_are_kept(as_csv):
    frame = measured("{}_counts", "{}_TPM").drop(columns="KO_2_TPM")
    more = pd.DataFrame({"extra": WHOLE}, WANTED.index)
    check(as_csv(frame.join(more.add_suffix("_counts"))), WANTED.join(more))


@pytest.mark.parametrize(
    ("template", "first", "second"),
    [
        ("{1}_{0}", "WT", "KO"),
        ("P{0}_{1}", "tumour", "normal"),
        ("donor{0}_{1}", "alpha", "beta"),
        ("{1}_{0}", "IFN_beta", "TGF_beta"),
        ("{1}_{0}", "SD", "beta"),
        ("{1}_{0}", "CoV", "mock"),
        ("P{0}_{1}_TPM", "norm", "tum"),
        ("P{0}_{1}_intensity", "high", "low"),
        ("{1}_{0}_TPM", "total", "polysome"),
        ("counts P{0}{1}", "", " treated"),
    ],
)
def test_designs_are_not_measures(as_csv, template, first, second):
    headings = [template.format(k, part) for part in (first, second) for k in range(1, 5)]
    frame = pd.concat([WANTED, 2 * WANTED], axis=1).set_axis(headings, axis=1)
    check(matrix := as_csv(frame), frame)
    assert matrix.notes == []


def test_one_measure_among_other_columns(as_csv):
    frame = measured("{} Peak area", **{"calc. pI": WHOLE / 7})
    check(as_csv(frame), WANTED.add_suffix(" Peak area"))
    check(as_csv(frame, columns="Peak area"))
    with pytest.raises(InputError, match="may be samples or not: 'pool7'"):
        as_csv(frame.assign(pool7=WHOLE))


@pytest.mark.parametrize(
    ("wanted", "other", "values"),
    [
        ("{}_Ct", "{}_Quality", WHOLE / 1024),
        ("{}.gProcessedSignal", "{}.gIsWellAboveBG", WHOLE % 2),
        ("NPX {}", "Depth {}", WHOLE * 9),
        ("{}_Cq", "{}_Tm", 40_000 + WHOLE / 8),
    ],
)
def test_unfamiliar_measures_are_known_by_their_values(any_format, wanted, other, values):
    frame = measured(wanted).assign(**{other.format(run): values for run in RUNS})
    measure = wanted.strip("{}_. ")
    with pytest.raises(InputError, match=f"several measures for each sample: '{measure}', "):
        any_format(frame)
    check(any_format(frame, columns=measure))
    check(any_format(frame, columns="*"), frame)


def test_blanks_may_be_far_below_the_samples(as_csv):
    frame = measured("liver_{k}").assign(**{f"blank_{k}": WHOLE / 901 for k in range(4)})
    check(as_csv(frame), frame)


@pytest.mark.parametrize(
    "headings",
    [
        ["c1_full_length", "c2_full_length", "c1_cut", "c2_cut"],
        [f"{run}_coverage" for run in RUNS],
        [f"{run} PSMs" for run in RUNS],
        ["GFP_BioID", "bait_BioID", "TurboID", "mock"],
    ],
)
def test_samples_that_are_headed_like_annotation(as_csv, headings):
    frame = WANTED.set_axis(headings, axis=1)
    check(as_csv(frame), frame)


def test_samples_without_the_measure_are_not_dropped(as_csv):
    with pytest.raises(InputError, match="may be samples or not: 'kidney'"):
        as_csv(WANTED.set_axis(["liver_TPM", "lung_TPM", "brain_TPM", "kidney"], axis=1))


def test_summaries_of_a_peak(as_csv):
    summaries = dict.fromkeys(("mzmed", "mzmin", "rtmax", "npeaks"), WHOLE / 3)
    check(as_csv(measured("{}", **summaries)))


def test_several_comparisons_are_not_samples(as_csv):
    with pytest.raises(InputError, match="test results"):
        as_csv(measured("{}_logFC", "{}_pvalue"))


@pytest.mark.parametrize("repeat", ["Detection Pval", "Detection.Pval.{k}"])
def test_a_repeated_heading_beside_numbered_samples(as_csv, repeat):
    frame = measured("s_{k}", "x{k}")
    headings = [repeat.format(k=h[1]).removesuffix(".0") if h[0] == "x" else h for h in frame]
    check(as_csv(frame.set_axis(headings, axis=1)), frame.filter(like="s_"))


def two_headers(measures, samples_above=True):
    parts = {(run, m): WHOLE if k else WANTED[run] for run in RUNS for k, m in enumerate(measures)}
    frame = pd.DataFrame(parts, WANTED.index)
    return frame if samples_above else frame.swaplevel(axis=1)[measures]


@pytest.mark.parametrize("samples_above", [True, False])
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_two_header_rows_as_pandas_writes_them(tmp_path, samples_above, suffix):
    frame, path = two_headers(["raw_counts", "RPKM"], samples_above), tmp_path / f"t.{suffix}"
    getattr(frame, f"to_{suffix.replace('xlsx', 'excel')}")(path)
    check(read(path))
    assert read(path, columns="rpkm").values[0].tolist() == WHOLE.tolist()


def test_a_second_header_row_with_a_flag(as_csv):
    lines = ["Hybridization REF," + ",".join(np.repeat(RUNS, 3))]
    lines += ["miRNA_ID" + ",read_count,reads_per_million_miRNA_mapped,cross-mapped" * 4]
    lines += [f"{i}," + ",".join(f"{v},{v / 9},N" for v in row) for i, row in WANTED.iterrows()]
    check(matrix := as_csv("\n".join(lines)))
    assert matrix.sample_info is None


def test_a_second_header_row_that_is_a_design(as_csv):
    frame = two_headers(["tumour", "normal"])
    matrix = as_csv(frame)
    assert (matrix.n, matrix.p) == (8, 48)
    assert matrix.sample_info.iloc[:2, 0].tolist() == ["tumour", "normal"]
    assert "share a name" in matrix.notes[-1]
    check(as_csv(frame, columns="tumour"))


def test_a_treatment_that_is_named_like_a_measure(as_csv):
    frame = WANTED.set_axis(["RPM_1", "RPM_2", "ctrl_1", "ctrl_2"], axis=1)
    with pytest.raises(InputError, match=r"'\*' if every column is a sample"):
        as_csv(frame)
    check(as_csv(frame, columns="*"), frame)


def test_summaries_of_treatments_are_not_measures(as_csv):
    summaries = {f"{group}_{kind}": WHOLE / 3 for group in ("WT", "KO") for kind in ("mean", "sd")}
    check(as_csv(WANTED.assign(**summaries)))
    grouped = {f"Abundances (Grouped){cv}: {g}": WHOLE / 3 for g in "AB" for cv in ("", " CV")}
    check(as_csv(measured("Abundance: {}", **grouped)), WANTED.add_prefix("Abundance: "))
    with pytest.raises(InputError, match="may be samples or not: 'WT_1'"):
        as_csv(WANTED.assign(a_TPM=1.5, b_TPM=2.5, a_FPKM=3.5, b_FPKM=4.5))


def test_file_suffixes_and_ratios_beside_a_measure(as_csv):
    frame = measured("{}.raw Peak area", "{}.raw Peak height")
    check(as_csv(frame), WANTED.add_suffix(".raw"))
    frame = measured("Abundance: {}", **{"Abundance Ratio: (KO) / (WT)": WHOLE / 9})
    check(as_csv(frame), WANTED.add_prefix("Abundance: "))


@pytest.mark.parametrize("option", ["columns", "skip_columns"])
def test_column_options_are_refused_where_there_is_no_table(tmp_path, option):
    anndata.AnnData(WANTED.T).write_h5ad(tmp_path / "a.h5ad")
    (folder := tmp_path / "run").mkdir()
    (folder / "matrix.mtx").write_text("%%MatrixMarket matrix coordinate real general\n1 1 0\n")
    for path in (tmp_path / "a.h5ad", folder, anndata.AnnData(WANTED.T)):
        with pytest.raises(InputError, match=f"^{option} .*does not apply.*skip_samples"):
            read(path, **{option: "WT_1"})


def test_annotation_before_among_and_after_the_samples(any_format):
    band = ["0" if k % 3 else f"{k} {k}.5 cM" for k in range(48)]
    before = {"gene_symbol": SYMBOLS, "LocusID": WHOLE, "band": band, "arm": WHOLE / 2, "Chr": 1}
    frame = measured("{}", **before).assign(**{"N.Sequences": WHOLE})
    frame.insert(7, "checked on", "2020-03-04")
    check(matrix := any_format(frame))
    assert all(repr(heading) in matrix.notes[0] for heading in [*before, "checked on"])
    assert matrix.symbols == SYMBOLS


def test_a_sample_with_an_unknown_mark_is_not_annotation(as_csv):
    with pytest.raises(InputError, match="'absent'"):
        as_csv(WANTED.assign(WT_2="absent"))


def test_one_message_names_every_doubtful_column(any_format):
    late = [*map(str, WHOLE[:-1] / 2), "X"]
    with pytest.raises(InputError, match=r"skip_columns.*Columns with text: 'arm', 'band'"):
        any_format(measured("{}", arm=late, band=late))


def test_a_flag_before_the_names(as_csv):
    check(
        as_csv(WANTED.reset_index(names="Accession").set_axis([False] * 48).rename_axis("Checked"))
    )


def test_text_describes_samples_that_are_in_rows(any_format):
    traits = pd.DataFrame(
        {
            "Number": range(48),
            "weight": WANTED["WT_1"],
            "born": "3/22/02",
            "comments": ["0"] * 45 + ["died", "0", "fat liver"],
            "glucose": WANTED["WT_2"],
        }
    ).rename_axis("Mice")
    matrix = any_format(traits, variables_in="columns")
    check(matrix, traits[["weight", "glucose"]].T)
    assert list(matrix.sample_info) == ["Number", "born", "comments"]


@pytest.mark.parametrize("label", [0.03, 1, "unique"])
def test_a_mothur_table(as_csv, label):
    counts = pd.DataFrame(RNG.poisson(9, (6, 30)), list("abcdef")).add_prefix("Otu")
    frame = counts.reset_index(names="Group").set_axis([label] * 6).rename_axis("label")
    frame.insert(1, "numOtus", 30)
    check(as_csv(frame, variables_in="columns"), counts.T)


def test_filtered_is_a_missing_value(any_format):
    frame = WANTED.mask(WANTED < 1500)
    check(any_format(frame.astype(str).where(frame.notna(), "Filtered")), frame)


def test_the_log_of_zero(any_format):
    with pytest.raises(InputError, match=r"log of 0.*log\(1 \+ x\)"):
        any_format(WANTED.mask(WANTED.iloc[5, 2] == WANTED, -np.inf))


@pytest.mark.parametrize("first", [0, 3, 38, None])
def test_a_table_that_is_mostly_blank(as_csv, first):
    values = np.full((48, 40), np.nan)
    values[np.arange(1, 48), RNG.integers(0, 40, 47)] = 12
    values[44] = 5
    if first is not None:
        values[0, first] = 7
    frame = pd.DataFrame(values, [f"k__{name}" for name in IDS]).add_prefix("ERS")
    check(matrix := as_csv(frame.to_csv(float_format="%d")), frame)
    assert matrix.notes == []


def labelled(rows, columns, corner=None):
    values = RNG.normal(size=(len(rows), len(columns))).round(4)
    return pd.DataFrame(values, pd.Index(rows, name=corner), columns)


def series(template, count):
    return [template.format(k) for k in range(count)]


WORDS = [a + b + "ine" for a in ("al", "gly", "ser", "val", "pro", "leu") for b in "abcdefgh"]


def test_cell_lines_in_rows(any_format):
    frame = labelled(series("ACH-{:06}", 40), [f"Q{k}A ({k + 1})" for k in range(12)], "line")
    check(matrix := any_format(frame), frame.T)
    assert (matrix.variables_in, matrix.symbols[1]) == ("columns", "Q1A")
    check(any_format(frame, variables_in="rows"), frame)


@pytest.mark.parametrize(
    "frame",
    [
        labelled(series("S{}", 30), ["fat", "lean"], "sample"),
        labelled(series("F2_{}", 30), ["weight_g", "lean"], "Mice"),
    ],
)
def test_traits_in_columns(any_format, frame):
    check(matrix := any_format(frame), frame.T)
    assert "taken for a sample" in matrix.notes[0]


@pytest.mark.parametrize(
    "frame",
    [
        labelled(series("x{}", 60), series("y{}", 15)),
        labelled(series("x{}", 300), WORDS[:12], "id"),
        labelled(WORDS, [word.upper() for word in WORDS[:12]]),
        labelled(series("x{}", 2000), ["age", "fat", "lean", "bone"], "eid"),
        labelled(series("S{}", 200), series("y{}", 5)),
        labelled(series("G{}", 30), series("y{}", 40), "sample"),
    ],
)
def test_nothing_shows_which_way_the_table_lies(as_csv, frame):
    with pytest.raises(InputError, match="variables_in"):
        as_csv(frame)
    check(as_csv(frame, variables_in="rows"), frame)


@pytest.mark.parametrize(
    "frame",
    [
        labelled(["TP53", "CD4", "IL6", "SOX2", "NANOG", "PAX6", "LYZ"], WORDS[:6]),
        labelled(series("ENSG{:011}", 20), WORDS[:12]),
        labelled(series("ENSG{:011}", 20), ["glucose", *WORDS[:7]]),
        labelled(series("g{}", 50), series("col{}", 8)),
        labelled(series("x{}", 20), series("ctrl_{}", 12)),
        labelled(series("x{}", 20), WORDS[:12], "compound"),
        labelled(series("x{}", 1000), WORDS[:12]),
        labelled(series("x{}", 120), series("y{}", 12)),
        labelled(WORDS, series("y{}", 20)),
        labelled(series("hsa-miR-{}", 10), series("GSM100{}", 40)),
    ],
)
def test_labels_or_shape_show_that_rows_are_variables(as_csv, frame):
    check(as_csv(frame), frame)


@pytest.mark.parametrize(
    "heading", ["gene_name", "Gene Symbol", "SYMBOL", "gene_short_name", "Genes", "Description"]
)
def test_symbols_beside_ids(as_csv, heading):
    frame = measured("{}", **{heading: [symbol or "NA" for symbol in SYMBOLS]})
    assert as_csv(frame).symbols == SYMBOLS
    assert as_csv(frame, names_from=heading).symbols is None


@pytest.mark.parametrize(
    "annotation",
    [
        {"Description": "na"},
        {"Description": "TP53 tumour protein"},
        {"gene_name": IDS},
        {"Gene": series("ENSG{:011}", 48)},
    ],
)
def test_text_that_is_not_symbols(as_csv, annotation):
    assert as_csv(measured("{}", **annotation)).symbols is None


def test_ids_and_symbols_after_the_values(as_csv):
    frame = WANTED.assign(gene_name=SYMBOLS, gene_id=IDS)
    check(matrix := as_csv(frame.to_csv(index=False)))
    assert matrix.symbols == SYMBOLS


def test_symbols_within_names(as_csv):
    frame = labelled(["?|100", "A1BG|1", "TP53|7157"], RUNS, "gene_id")
    assert as_csv(frame).symbols == ["", "A1BG", "TP53"]
