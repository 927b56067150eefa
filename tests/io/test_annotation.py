"""Gene symbols from a table of annotation, and from the annotation within a file."""

import anndata
import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from gpuscreen.errors import InputError
from gpuscreen.io.annotation import with_annotation
from gpuscreen.matrix import as_matrix

IDS, SYMBOLS = ["ENSG01.4", "ENSG02", "ENSG03", "ENSG04"], ["TP53", "MYC", "", ""]
MATRIX = gs.Matrix(np.eye(4), IDS)
PLATFORM = 'ID|Gene title|Gene symbol\nENSG01.4|5" end|TP53 /// X\nENSG02|a b|MYC\nENSG03||---\n'
SOFT = f"^PLATFORM = GPL1\n#ID = x\n!platform_table_begin\n{PLATFORM}!platform_table_end\n"


def annotated(tmp_path, text, matrix=MATRIX):
    (tmp_path / "genes.txt").write_text(text.replace("|", "\t"))
    return with_annotation(matrix, tmp_path / "genes.txt")


@pytest.mark.parametrize(
    "text",
    [
        "Probe Set ID|Gene Symbol|Title\nENSG02|MYC|x\nENSG02|Y|y\nENSG01.4|TP53|z\nENSG03|NA|\n",
        "Gene name,Type,Gene stable ID version\nTP53,a,ENSG01.9\nMYC,a,ENSG02.1\n,b,ENSG03.1\n",
        "gene,GENENAME,SYMBOL\nENSG01,tumor protein,TP53\nENSG02,an oncogene,MYC\n",
        "ID|gene_assignment\nENSG01|NM_1 // TP53 // a /// NM_2 // X // b\nENSG02|NM_3 // MYC\n",
        "ENSG01|TP53\nENSG02|MYC\n",
        "#ID = The probe, as listed\n#Gene symbol = Its gene\n" + PLATFORM,
        SOFT,
        SOFT.replace("||---", ""),
    ],
    ids=range(8),
)
def test_tables_of_ids_and_symbols(tmp_path, text):
    matrix = annotated(tmp_path, text)
    assert (matrix.variables, matrix.symbols) == (IDS, SYMBOLS)
    assert "a symbol to 2 of the 4 variables" in matrix.notes[-1]


@pytest.mark.parametrize(
    ("text", "ids", "message"),
    [
        ("id,symbol\n1_at,TP53\n", IDS, "only 0 of the 4 ids.*'ENSG01.4'.*'1_at'"),
        (",id,symbol\n1,1_at,TP53\n2,2_at,MYC\n", list("1234"), "only 0 of the 4 ids"),
        ("id,type,chr\nENSG01,coding,X\n", IDS, "no column that is evidently their symbols"),
        ("id,length\nENSG01,1500\n", IDS, "no column that is evidently their symbols"),
        ("^PLATFORM = GPL1\n", IDS, "no table of a platform"),
        (PLATFORM, None, "have no names"),
    ],
)
def test_refusals(tmp_path, text, ids, message):
    with pytest.raises(InputError, match=message):
        annotated(tmp_path, text, gs.Matrix(np.eye(4), ids))


def test_names_that_are_symbols_get_none(tmp_path):
    matrix = gs.Matrix(np.eye(2), ["MYC", "TP53"])
    assert annotated(tmp_path, "id,symbol\nENSG01,TP53\nENSG02,MYC\n", matrix).symbols is None


def test_a_series_in_soft_has_the_symbols_of_its_platform(tmp_path):
    rows = "".join(f"{name}|1.5\n" for name in IDS[::-1])
    sample = f"!Sample_platform_id = GPL1\n!sample_table_begin\nID_REF|VALUE\n{rows}"
    text = f"^SERIES = GSE1\n{SOFT}^SAMPLE = GSM1\n{sample}!sample_table_end\n"
    (tmp_path / "family.soft").write_text(text.replace("|", "\t"))
    assert gs.read(tmp_path / "family.soft").symbols == SYMBOLS[::-1]


def test_a_dataset_in_soft_has_its_identifiers(tmp_path):
    table = "ID_REF|IDENTIFIER|GSM1|GSM2\n1_at|SUC2|1|2\n2_at|GAL4|3|5\n"
    text = f"^DATASET = GDS1\n!dataset_table_begin\n{table}!dataset_table_end\n"
    (tmp_path / "yeast.soft").write_text(text.replace("|", "\t"))
    assert gs.read(tmp_path / "yeast.soft").symbols == ["SUC2", "GAL4"]


@pytest.mark.parametrize(
    ("names", "column", "symbols"),
    [
        (IDS, {"feature_name": pd.Categorical(["TP53", "MYC", None, "NA"])}, SYMBOLS),
        (IDS, {"gene_name": ["a title"] * 4, "gene_symbols": SYMBOLS}, SYMBOLS),
        (["A", "A-1", "B", "C"], {"gene_symbols": list("AABC")}, None),
        (list("ABCD"), {"gene_ids": IDS, "gene": [1, 2, 3, 4]}, None),
    ],
)
def test_anndata(tmp_path, names, column, symbols):
    data = anndata.AnnData(np.eye(4), var=pd.DataFrame(column, names))
    data.write_h5ad(tmp_path / "a.h5ad")
    assert as_matrix(data).symbols == gs.read(tmp_path / "a.h5ad").symbols == symbols


def test_symbols_survive_packing(tmp_path):
    gs.io.pack(annotated(tmp_path, PLATFORM).take_samples([0, 1]), tmp_path / "packed")
    assert gs.load(tmp_path / "packed").symbols == SYMBOLS


def test_a_public_chip(shared):
    data = shared / "data"
    chip = data / "annotation/HG_U95.chip.gz"
    symbols = gs.read(data / "matrices/all_leukaemia.tsv.gz", annotation=chip).symbols
    assert (sum(map(bool, symbols)), len(set(symbols) - {""})) == (11_588, 9_054)
