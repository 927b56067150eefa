"""Jobs started over HTTP, so that the tests of a result's views do not hang on the form."""

import numpy as np
import pandas as pd
from playwright.sync_api import expect

import gpuscreen as gs
from tests.browser.support import HOSTILE, expression
from tests.support.service import AUTO, answer


def study(seed=1):
    """`expression`, with a sheet in which one column is mostly another, and a constant gene."""
    genes = expression(seed)
    genes.loc["G59"] = 1.0
    sheet = pd.DataFrame(
        {HOSTILE: ["one"] * 15 + ["two"] * 15, "batch": ["x"] * 13 + ["y"] * 17}, genes.columns
    )
    sheet["age"] = np.linspace(20.5, 70.5, 30)[np.random.default_rng(seed).permutation(30)]
    genes.iloc[40:59] += 1.5 * (sheet[HOSTILE] == "two")
    return genes, matrix_of(genes, sample_info=sheet)


def matrix_of(genes, **more):
    return gs.Matrix(genes.T.to_numpy(), list(genes.index), list(genes.columns), **more)


def finished(visitor, path=AUTO, name="liver.tsv.gz", **body):
    """The id of a job that has succeeded. Matrices among `body` are uploaded."""
    http = visitor.site.server.http

    def sent(value):
        if isinstance(value, gs.Matrix):
            return http.upload(value, name=name) | {"name": name}
        return list(map(sent, value)) if isinstance(value, list) else value

    return answer(http.post(path, json={key: sent(value) for key, value in body.items()}))["job"]


def opened(visitor, job, view=""):
    page = visitor.new_tab(f"#/jobs/{job}{view}")
    expect(page.locator("h1")).to_be_visible()
    return page


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def column(table, number):
    return table.locator(f"tbody td:nth-child({number})")


def numbers(cells):
    return np.array([float(text.replace(",", "")) for text in cells.all_inner_texts()])


def saved_as(visitor, button):
    """The name and the path of what a button downloads."""
    with visitor.page.expect_download() as download:
        button.click()
    return download.value.suggested_filename, download.value.path()
