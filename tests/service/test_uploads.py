"""One entry for each uploaded file, however it was read."""

import gzip
import io
from itertools import chain

import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from tests.service.test_datasets import DATASETS, SHEET, table
from tests.support.planted import ENDLESS, QUICK, planted
from tests.support.service import AUTO, answer, detail

UPLOADS = "/v1/uploads"


def stored(http, sample_sheet=None, content=None, **query):
    files = sample_sheet and {"sample_sheet": ("sheet.csv", sample_sheet)}
    response = http.post(DATASETS, params=query, content=content, files=files)
    assert response.status_code in (200, 201), response.text
    return response.json()


def screened(http, dataset, **options):
    body = {"data": {"dataset": dataset["id"]}, **QUICK, **options}
    return answer(http.post(AUTO, json=body))["job"]


def test_a_file_is_listed_once_under_its_latest_name_and_reading(http):
    content = table(planted(111))
    plain = stored(http, content=content, name="first.tsv")
    total = answer(http.get(UPLOADS))["total"]
    with_sheet = stored(http, SHEET, digest=plain["digest"])
    fewer = stored(http, digest=plain["digest"], skip_columns="s0")
    assert stored(http, content=content, name="second.tsv") == plain
    listing = answer(http.get(UPLOADS, params={"limit": 1}))
    (entry,) = listing["items"]
    assert (listing["total"], entry["name"]) == (total, "second.tsv")
    assert (entry["current"], entry["earlier"]) == ([plain], [fewer, with_sheet])
    assert answer(http.get(f"{UPLOADS}/{plain['digest']}")) == entry


def test_each_worksheet_that_was_read_is_current(http):
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        for seed, name in enumerate(["mRNA", "miRNA"]):
            matrix = planted(seed, p=30)
            frame = pd.DataFrame(matrix.values.T, matrix.variables, matrix.samples)
            frame.to_excel(writer, sheet_name=name)
    digest = stored(http, content=book.getvalue(), sheet="mRNA")["digest"]
    stored(http, digest=digest, sheet="miRNA")
    stored(http, SHEET, digest=digest, sheet="mrna")
    current = answer(http.get(f"{UPLOADS}/{digest}"))["current"]
    parts = [(each["part"], bool(each["sample_sheet"])) for each in current]
    assert parts == [("mRNA", True), ("miRNA", False)]


def test_deleting_a_file_leaves_nothing_of_it(server, http):
    def files():
        return {path for path in (server.data_dir / "users").rglob("*") if path.is_file()}

    other = stored(http, content=table(planted(112)))
    screened(http, other)
    first_genes = "\t".join(["first", "", *planted().variables[:20]])
    sets = stored(http, content=first_genes, holds="gene_sets")
    unnamed = stored(http, content="\n".join(planted().variables[:9]), holds="genes")
    before = files(), answer(http.get("/v1/service"))["storage_bytes"]
    plain = stored(http, content=table(planted(113)))
    with_sheet = stored(http, SHEET.replace("arm", "secret"), digest=plain["digest"])
    screened(http, with_sheet)
    enrichment = {
        "genes": {"job": screened(http, plain)},
        "gene_sets": {"dataset": sets["id"]},
        "background": {"dataset": plain["id"]},
    }
    answer(http.post("/v1/enrichment", json=enrichment))
    answer(http.post("/v1/enrichment", json=enrichment | {"genes": {"dataset": unnamed["id"]}}))
    answer(
        http.post(
            "/v1/screens/cross",
            json={"a": {"dataset": other["id"]}, "b": {"dataset": plain["id"]}, **QUICK},
        )
    )
    url, running = f"{UPLOADS}/{plain['digest']}", http.submit({"dataset": plain["id"]}, ENDLESS)
    assert "A job needs" in detail(http.delete(url), 409)
    assert answer(http.get(url))["current"] == [with_sheet]
    answer(http.post(f"/v1/jobs/{running}/cancel"))
    assert http.delete(url).status_code == 204
    assert (files(), answer(http.get("/v1/service"))["storage_bytes"]) == before
    assert "no upload" in detail(http.delete(url), 404)


def test_results_can_outlast_their_file(http):
    dataset = stored(http, content=table(planted(114)))
    job = screened(http, dataset)
    deleted = http.delete(f"{UPLOADS}/{dataset['digest']}", params={"keep_results": True})
    assert deleted.status_code == 204
    assert answer(http.get(f"/v1/jobs/{job}/result"))["n_edges"] >= 15


def test_a_later_sheet_colours_a_result_without_changing_its_values(http):
    def scatter(job):
        figure = answer(http.get(f"/v1/jobs/{job}/figures/scatter", params={"colour_by": "arm"}))
        groups = {trace["name"]: trace["x"] for trace in figure["data"] if trace["name"]}
        return {name: len(x) for name, x in groups.items()}, sorted(chain(*groups.values()))

    plain = stored(http, content=table(planted(115)))
    before = screened(http, plain)
    adjusted = screened(http, stored(http, SHEET, digest=plain["digest"]), covariates="arm")
    assert scatter(before)[0] == {"x": 10, "y": 10}
    residuals = scatter(adjusted)[1]
    corrected = "sample,arm\n" + "".join(f"s{k},{'pq'[k < 5]}\n" for k in range(20))
    stored(http, corrected, digest=plain["digest"], skip_columns="s0")
    assert scatter(adjusted) == ({"(blank)": 1, "p": 15, "q": 4}, residuals)
    stored(http, digest=plain["digest"], holds="table")
    assert scatter(adjusted) == ({"(blank)": 1, "p": 15, "q": 4}, residuals)


def test_the_files_of_a_folder_are_one_upload(http):
    counts = np.random.default_rng(0).poisson(1, (6, 9))
    scipy.io.mmwrite(market := io.BytesIO(), sparse.coo_array(counts))
    files = [
        ("file", ("run/matrix.mtx.gz", gzip.compress(market.getvalue()))),
        ("file", ("run/features.tsv", "".join(f"E{k}\tG{k}\n" for k in range(6)))),
        ("file", ("run/barcodes.tsv", "".join(f"C{k}\n" for k in range(9)))),
    ]
    dataset = answer(http.post(DATASETS, files=files), 201)
    assert (dataset["name"], dataset["p"], dataset["n"]) == ("3 files", 6, 9)
    assert dataset["corner"]["values"] == counts[:5, :5].tolist()
    assert answer(http.post(DATASETS, files=files[::-1])) == dataset
    assert "no barcodes.tsv" in detail(http.post(DATASETS, files=files[:2]), 422)
    assert "same name" in detail(http.post(DATASETS, files=files[:1] * 2), 422)
