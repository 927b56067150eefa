"""One entry for a file, with its sheet, its other readings and its companions."""

import gzip
import io

import numpy as np
import pandas as pd
import scipy.io
from playwright.sync_api import expect
from scipy import sparse

from tests.browser.support import expression, saved


def sheet_of(genes, path, **columns):
    return saved(pd.DataFrame(columns, genes.columns.rename("sample")), path)


def test_a_file_keeps_its_sheet_and_one_entry_and_is_deleted_whole(open_visitor, tmp_path):
    visitor, page = open_visitor, open_visitor.new_tab()
    genes, uploads = expression(31), visitor.site.server.data_dir / "users/default/uploads"
    before = set(uploads.glob("*"))
    visitor.upload(saved(genes, tmp_path / "first-name.tsv"))
    page.get_by_role("link", name="New screen").click()
    visitor.upload(saved(genes, tmp_path / "kept-name.tsv"))
    visitor.give_file(
        "Attach a sample sheet", sheet_of(genes, tmp_path / "old.tsv", dose=["low", "high"] * 15)
    )
    expect(page.locator(".pairs dd span")).to_have_text(["low (15)", "high (15)"])
    visitor.button("Remove the sample sheet").click()
    visitor.give_file("Attach a sample sheet", tmp_path / "old.tsv")
    visitor.give_file(
        "Replace the sample sheet", sheet_of(genes, tmp_path / "new.tsv", site=["p", "q", "q"] * 10)
    )
    expect(page.locator(".pairs dd span")).to_have_text(["p (10)", "q (20)"])
    for shape in ("30 genes by 60 samples", "60 genes by 30 samples"):
        visitor.button("Swap genes and samples").click()
        expect(page.get_by_text(shape)).to_be_visible()
    expect(page.locator(".pairs dd span")).to_have_text(["p (10)", "q (20)"])
    expect(visitor.chips).to_have_count(1)
    visitor.run()

    page.get_by_role("link", name="History").click()
    rows = page.locator("tr", has_text="-name.tsv")
    expect(rows).to_contain_text(["Correlated genes in kept-name.tsv", "30 samples · with new.tsv"])
    expect(rows).to_have_count(2)
    visitor.check_view()
    visitor.button("Delete kept-name.tsv").click()
    expect(page.locator("dialog li")).to_have_text(["Correlated genes in kept-name.tsv"])
    visitor.button("Delete for good").click()
    expect(rows).to_have_count(0)
    assert set(uploads.glob("*")) <= before


def test_two_worksheets_are_one_entry_and_the_second_has_a_preview(open_visitor, tmp_path):
    visitor, page = open_visitor, open_visitor.new_tab()
    genes, proteins = expression(32), expression(33).iloc[4:14].add_prefix("P", axis=0)
    proteins.iloc[0] = genes.loc["TP53"]
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        genes.to_excel(book, sheet_name="mRNA")
        proteins.to_excel(book, sheet_name="protein")
    visitor.refusals.add(422)
    visitor.give_file("Choose a matrix", path)
    expect(page.get_by_role("alert")).to_contain_text("Set Worksheet or file inside to one of")
    visitor.button("Read mRNA").click()
    expect(page.locator("h1")).to_have_text("book.xlsx (mRNA)")
    page.get_by_label("Which follow another set?").check()
    visitor.give_file("Upload another file", path)
    visitor.button("Read protein").click()
    second = page.get_by_role("region", name="book.xlsx (protein)")
    expect(second.get_by_role("cell", name="PG4", exact=True)).to_be_visible()
    expect(second.get_by_role("button", name="Swap genes and samples")).to_be_visible()
    second.get_by_text("More ways to read it").click()
    second.get_by_label("Skip columns").fill("K5")
    expect(visitor.chips.filter(has_text="book.xlsx: Skip columns: K5")).to_be_visible()
    visitor.check_view()
    visitor.run()
    expect(page.locator("h1")).to_contain_text("in book.xlsx (mRNA) and book.xlsx (protein)")
    result = visitor.result()
    assert (result["n"], result["n_edges"]) == (29, 4)

    page.get_by_role("link", name="History").click()
    row = page.get_by_label("Data", exact=True).locator("tr", has_text="book.xlsx")
    expect(row).to_have_count(1)
    expect(row.get_by_role("link")).to_have_text(["book.xlsx (protein)", "book.xlsx (mRNA)"])


def test_a_10x_folder_or_its_three_files_can_be_dropped(open_visitor, tmp_path):
    visitor, page = open_visitor, open_visitor.new_tab()
    (folder := tmp_path / "pbmc").mkdir()
    counts = sparse.coo_array(np.random.default_rng(34).poisson(1, (12, 20)))
    scipy.io.mmwrite(market := io.BytesIO(), counts)
    (folder / "GSM1_matrix.mtx.gz").write_bytes(gzip.compress(market.getvalue()))
    (folder / "GSM1_features.tsv").write_text("".join(f"E{k}\tG{k}\n" for k in range(12)))
    (folder / "GSM1_barcodes.tsv").write_text("".join(f"C{k}\n" for k in range(20)))
    for name, paths in {"pbmc": [folder], "GSM1": list(folder.iterdir())}.items():
        box = page.locator(".drop").first.bounding_box()
        # Only the browser itself can make a drop that holds a folder.
        session = page.context.new_cdp_session(page)
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            place = {"x": box["x"] + 20, "y": box["y"] + 20}
            session.send("Input.dispatchDragEvent", {"type": step, "data": data} | place)
        expect(page.locator("h1")).to_have_text(name)
        expect(page.get_by_text("12 genes by 20 samples")).to_be_visible()
        page.get_by_role("link", name="New screen").click()
        expect(visitor.button("Choose a matrix")).to_be_visible()
