"""Gene symbols stand beside the ids, and can be used in their place."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs

RNG = np.random.default_rng(0)
IDS = [f"{k}_at" for k in range(40)]
SYMBOLS = ["TP53", "TP53", "MYC", "", "", *(f"GENE{k}" for k in range(5, 40))]
SYMBOL_OF = dict(zip(IDS, SYMBOLS, strict=True))
VALUES = RNG.normal(size=(60, 40))
VALUES[:, :5] += 4 * RNG.normal(size=(60, 1)) + [0, 3, 0, 0, 0]
VALUES[:, 39] = 1
SHEET = pd.DataFrame({"arm": ["a", "b"] * 30})
MATRIX = gs.Matrix(VALUES, IDS, sample_info=SHEET, symbols=SYMBOLS)
CALLS = {
    "auto": gs.auto,
    "hubs": lambda m, **o: gs.auto(m, hub_degree=2, **o),
    "cross": lambda m, **o: gs.cross(m, variables=["1_at", "2_at"], **o),
    "persistent": lambda m, **o: gs.persistent(m, by="arm", subsets=True, **o),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_every_table_has_the_symbol_of_each_id(call, tmp_path):
    result, plain = call(MATRIX, edges_to=tmp_path / "e"), call(replace(MATRIX, symbols=None))
    loaded = gs.load(gs.save(result, tmp_path / "saved"))
    tables = [
        *loaded.tables.values(),
        result.to_network_tables()[0],
        pd.read_parquet(tmp_path / "e"),
    ]
    beside = {"variable": "symbol"} | {n: f"{n}_symbol" for n in ("source", "target", "partner")}
    checked = [(table, name) for table in tables for name in beside if name in table]
    assert len(checked) >= 9
    for table, name in checked:
        known = table[name].notna()
        assert table[beside[name]][known].tolist() == table[name][known].map(SYMBOL_OF).tolist()
    for name, table in plain.tables.items():
        pd.testing.assert_frame_equal(result.tables[name][table.columns], table)


def test_a_symbol_names_all_of_its_probes():
    result = gs.cross(MATRIX, variables="tp53")
    assert set(result.edges["source"]) == {"0_at", "1_at"}
    with pytest.raises(gs.InputError, match="Did you mean 'MYC'"):
        gs.cross(MATRIX, variables="MYCC")
    with pytest.raises(gs.InputError, match="'' is not among"):
        gs.cross(MATRIX, variables="")


def test_a_mixture_takes_and_gives_symbols():
    cases = gs.mixture.discover(MATRIX, outcome="MYC").cases
    assert cases["symbol"].tolist() == SYMBOLS
    assert np.flatnonzero(cases["z"].isna()).tolist() == [2, 39]
    with pytest.raises(gs.InputError, match=r"several probes\. Give one of '0_at', '1_at'"):
        gs.mixture.discover(MATRIX, outcome="TP53")


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_one_per_gene_keeps_the_probe_of_highest_mean_and_all_without_a_symbol(call):
    result = call(MATRIX, one_per_gene=True)
    assert result.dropped["variable"].tolist() == ["0_at", "39_at"]
    assert set(result.discoveries["variable"]) == set(IDS[1:5])
    assert gs.plots.scatter(result, MATRIX).data


def test_one_per_gene_is_offered_and_needs_symbols():
    assert any("one_per_gene" in note for note in gs.auto(MATRIX).notes)
    assert not any("one_per_gene" in note for note in gs.auto(MATRIX, one_per_gene=True).notes)
    with pytest.raises(gs.InputError, match="needs gene symbols"):
        gs.auto(VALUES, one_per_gene=True)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_figures_and_reports_show_and_take_symbols(call):
    result = call(MATRIX)
    assert "MYC (2_at)" in gs.plots.hubs(result).layout.yaxis.ticktext
    assert "MYC (2_at)" in gs.plots.network(result, "myc").layout.title.text
    labels = {label.text for label in gs.plots.network(result).layout.annotations}
    assert {"MYC", "TP53", "3_at"} <= labels
    scatter = gs.plots.scatter(result, MATRIX, "MYC", "0_at")
    assert "MYC (2_at) and TP53 (0_at)" in scatter.layout.title.text
    assert "partner_symbol" in gs.plots.report_html(result, data=MATRIX)
    with pytest.raises(gs.InputError, match="several probes"):
        gs.plots.network(result, "TP53")
