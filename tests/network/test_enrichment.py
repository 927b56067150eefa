"""Gene sets: reading them, their tests against SciPy, and the lists that can be tested."""

import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuscreen as gs
from tests.support.modules import named, planted_modules

GENES = [f"G{k}" for k in range(600)]
SETS = {"first": GENES[:40], "second": GENES[100:140], "other": [*GENES[300:380], "UNSEEN"]}
GMT = "A, B\thttp://a\tG1\tG2\tG3\nC\t\tG4\tG5\n"


@pytest.mark.parametrize(
    "content",
    [
        GMT.encode(),
        GMT.strip().replace("\n", "\t\t\r\n\t\t\r\n").encode("utf-8-sig"),
        GMT.replace("A, B", '"A, B"').replace("G2", " G2 ").encode("utf-16"),
        gzip.compress(GMT.encode() * 2, mtime=0),
        b'A, B\t"cut short\tG1\tG2\tG3\nC\t"a definition" [source]\tG4\tG5\n',
    ],
    ids=["plain", "padded", "quoted", "compressed", "lone quotation mark"],
)
def test_a_gmt_as_people_save_it(tmp_path, content):
    (file := tmp_path / "sets.gmt").write_bytes(content)
    assert gs.io.read_gene_sets(file) == {"A, B": ["G1", "G2", "G3"], "C": ["G4", "G5"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GMT.replace("\t", ","), "Line 1 of sets.gmt has no tabs"),
        (GMT + "\nC\tagain\tG9\n", "Line 4 of sets.gmt names 'C' again"),
        (GMT + "\tabout\tG9\n", "Line 3 of sets.gmt has no name"),
        ("A\tG1\nB\tG2\n", "has no genes"),
        ("", "has no genes|empty"),
        ("gene\ts1\ts2\ts3\nG1\t0.5\t1.5\t2.5\nG2\t1.5\t0.1\t2\n", "numbers such as '1.5'"),
    ],
)
def test_a_malformed_gmt(tmp_path, text, message):
    (file := tmp_path / "sets.gmt").write_text(text)
    with pytest.raises(gs.InputError, match=message):
        gs.io.read_gene_sets(file)


def test_values_are_scipys():
    rng = np.random.default_rng(0)
    sets = {f"set{k}": set(rng.choice(GENES[: 80 + 9 * k], 40)) for k in range(50)}
    lists = {f"list{k}": set(rng.choice(GENES[: 100 + 150 * k], 60)) for k in range(4)}
    expected = {}
    for name, genes in lists.items():
        for title, members in sets.items():
            counts = [len(each) for each in (genes & members, genes - members, members - genes)]
            table = np.reshape([*counts, 600 - sum(counts)], (2, 2))
            expected[name, title] = stats.fisher_exact(table, alternative="greater").pvalue
    expected = pd.DataFrame({"p_unadjusted": expected})
    expected["p_value"] = stats.false_discovery_control(expected["p_unadjusted"])
    found = gs.enrichment(lists, sets, background=GENES).enrichment.set_index(["list", "gene_set"])
    assert set(found.index) == set(expected.query("p_unadjusted <= 0.05").index)
    np.testing.assert_allclose(found[expected.columns], expected.loc[found.index], rtol=1e-9)
    for (name, title), genes in found["genes"].items():
        assert genes.split() == sorted(lists[name] & sets[title])


def test_a_p_value_too_small_for_a_float_keeps_its_log():
    genes = [f"G{k}" for k in range(5_000)]
    (row,) = gs.enrichment(
        genes[:400], {"s": genes[:400]}, background=genes
    ).enrichment.itertuples()
    assert row.log10_p == pytest.approx(stats.hypergeom.logpmf(400, 5_000, 400, 400) / np.log(10))


def test_modules_count_each_screened_symbol_once(tmp_path):
    values = planted_modules()[0]
    values[:, 590:] = 1
    symbols = [f"Sym{k // 2}" if k < 580 or k >= 590 else "" for k in range(600)]
    (file := tmp_path / "sets.gmt").write_text(
        "s\t\tSYM0\tSYM1\tSYM1\tSYM2\tSYM3\tSYM299\tSYM200\n"
    )
    result = gs.modules(named(values, symbols=symbols), gene_sets=file)
    (row,) = result.enrichment.itertuples()
    assert (row.module, row.overlap, row.set_size, row.genes) == (1, 4, 5, "Sym0 Sym1 Sym2 Sym3")
    assert row.p_unadjusted == pytest.approx(stats.hypergeom.sf(3, 290, 5, row.size))
    assert result.run.files == ["sets.gmt"]
    again = gs.enrichment(result, file).enrichment
    pd.testing.assert_frame_equal(again.iloc[:, 1:], result.enrichment.iloc[:, 1:])


def test_genes_with_many_probes_are_not_enriched_by_chance():
    symbols = np.repeat(GENES, [4] * 100 + [1] * 500)
    matrix = named(np.zeros((3, len(symbols))), symbols=symbols)
    rng = np.random.default_rng(0)
    lists = {k: rng.choice(matrix.variables, 150) for k in range(30)}
    found = gs.enrichment(lists, {"studied": GENES[:50]}, background=matrix).enrichment
    assert (found["p_unadjusted"] < 0.001).sum() > 15
    assert found["p_value"].min() > 0.05


def test_the_discoveries_of_screens():
    values = planted_modules(sizes=(40,))[0]
    values[:, 500:] = 0
    matrix = named(values)
    halves = [matrix.take_samples(range(k, 60, 2)) for k in (0, 1)]
    for screen in (gs.auto(matrix), gs.persistent(halves), gs.cross(matrix, variables=["G0"])):
        result = gs.enrichment(screen, SETS, background=matrix)
        assert result.background == 500
        assert result.enrichment["gene_set"].tolist() == ["first"]
        assert result.enrichment["size"][0] == len(screen.discoveries)
    assert result.headline().startswith("1 of 3 gene sets is enriched")


def test_the_hits_of_a_mixture():
    scores = pd.Series(np.random.default_rng(0).normal(size=600), GENES)
    scores[100:140] += 6
    scores[:10] = np.nan
    hits = gs.mixture.discover(scores)
    result = gs.enrichment(hits, SETS)
    assert (result.background, result.sizes) == (590, {"hits": len(hits.selected)})
    assert set(result.enrichment["genes"][0].split()) == set(hits.selected_ids) & set(
        SETS["second"]
    )


def test_names_that_do_not_match_are_shown():
    with pytest.raises(gs.InputError, match=r"like 'TP53', 'MYC', 'EGFR'.*like 'G0', 'G1', 'G2'"):
        gs.modules(named(planted_modules()[0]), gene_sets={"s": ["TP53", "MYC", "EGFR"]})


@pytest.mark.parametrize(
    ("genes", "sets", "background", "message"),
    [
        (GENES[:9], SETS, None, "Give background"),
        ("G1", SETS, GENES, "must be a list of gene names"),
        (["TP53", "MYC", "G1"], SETS, GENES, "2 of the 3 in 'genes' are not in the background"),
        (GENES[:9], {"s": "G1 G2"}, GENES, "The gene set 's' must be a list"),
        (GENES[:9], {}, GENES, "gene_sets must be"),
    ],
)
def test_bad_input(genes, sets, background, message):
    with pytest.raises(gs.InputError, match=message):
        gs.enrichment(genes, sets, background=background)
